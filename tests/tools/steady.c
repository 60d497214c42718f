/* A job for the cluster tests. It checks a short and a long allreduce, and rank 0 says what took part.
 *
 * With UNTIL_FAILURE set it makes the file RANK.ready, repeats them until one fails, and shrinks first.
 * With ID_FILE set its id comes from ncclGetUniqueId(), through that file.
 * With WARM_UPS set it first makes that many other communicators.
 * With PARTING set to exit or destroy, rank 0 ends with broadcasts and leaves at once in that way. With
 * LONG_LAST set too, the last is long. With LAST_WORD set it makes a call from an exit handler. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

enum { LONG_COUNT = 300000 };

static void check(ncclResult_t result)
{
    if (result == ncclSuccess)
        return;
    printf("%s\n", ncclGetLastError(NULL));
    exit(EXIT_FAILURE);
}

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : -1;
}

static ncclResult_t join_through(const char *path, ncclComm_t *comm)
{
    ncclUniqueId id;
    int rank = number_in("TUTTI_RANK"), file = open(path, O_RDWR | O_CREAT, 0600);
    if (rank == 0)
        check(ncclGetUniqueId(&id));
    while ((rank == 0 ? pwrite(file, &id, sizeof id, 0) : pread(file, &id, sizeof id, 0)) != sizeof id)
        usleep(1000);
    close(file);
    return ncclCommInitRank(comm, number_in("TUTTI_RANKS"), id, rank);
}

static ncclResult_t sum(ncclComm_t comm, int count)
{
    static int values[LONG_COUNT];
    int rank, ranks;
    check(ncclCommUserRank(comm, &rank));
    check(ncclCommCount(comm, &ranks));
    for (int i = 0; i < count; i++)
        values[i] = i + rank;
    ncclResult_t result = ncclAllReduce(values, values, (size_t)count, ncclInt, ncclSum, comm, NULL);
    for (int i = 0; i < count && result == ncclSuccess; i++)
        if (values[i] != i * ranks + ranks * (ranks - 1) / 2)
            abort();
    return result;
}

static ncclComm_t outlive_failure(ncclComm_t comm)
{
    char ready[32];
    int failed[TUTTI_MAX_RANKS], count;
    ncclComm_t smaller;
    check(sum(comm, LONG_COUNT));
    snprintf(ready, sizeof ready, "%d.ready", number_in("TUTTI_RANK"));
    close(creat(ready, 0600));
    while (sum(comm, 1) == ncclSuccess && sum(comm, LONG_COUNT) == ncclSuccess)
        usleep(10000);
    printf("%s\n", ncclGetLastError(NULL));
    check(tutti_comm_failed_ranks(comm, failed, &count));
    check(ncclCommShrink(comm, failed, count, &smaller, NULL, NCCL_SHRINK_ABORT));
    check(ncclCommDestroy(comm));
    return smaller;
}

static void part(ncclComm_t comm, int rank, const char *way)
{
    static char block[1 << 20];
    for (char turn = 1; turn <= 40; turn++) {
        size_t bytes = turn == 40 && getenv("LONG_LAST") ? sizeof block : 32 << 10;
        memset(block, rank == 0 ? turn : 0, bytes);
        check(ncclBroadcast(block, block, bytes, ncclChar, 0, comm, NULL));
        if (block[bytes - 1] != turn)
            abort();
    }
    if (strcmp(way, "exit") == 0)
        exit(EXIT_SUCCESS);
}

static ncclComm_t kept;

static void have_last_word(void)
{
    if (sum(kept, 1) != ncclSuccess)
        printf("%s\n", ncclGetLastError(NULL));
}

int main(void)
{
    ncclComm_t comm;
    int rank, ranks, machines[TUTTI_MAX_RANKS];
    const char *id_file = getenv("ID_FILE"), *parting = getenv("PARTING");
    check(tutti_rank_kind_set(TUTTI_RANK_HOST));
    if (getenv("LAST_WORD") && atexit(have_last_word) == 0)
        return tutti_comm_from_env(&kept);
    for (int left = number_in("WARM_UPS"); left > 0; left--) {
        check(tutti_comm_from_env(&comm));
        check(ncclCommDestroy(comm));
    }
    check(id_file ? join_through(id_file, &comm) : tutti_comm_from_env(&comm));
    if (getenv("UNTIL_FAILURE"))
        comm = outlive_failure(comm);
    check(sum(comm, 1));
    check(sum(comm, LONG_COUNT));
    check(ncclCommUserRank(comm, &rank));
    check(ncclCommCount(comm, &ranks));
    check(tutti_comm_machines(comm, machines));
    for (int other = 0; other < ranks && rank == 0; other++)
        printf("%s %d%s", other ? "" : "machines", machines[other], other == ranks - 1 ? "\n" : "");
    if (parting)
        part(comm, rank, parting);
    check(ncclCommDestroy(comm));
    return EXIT_SUCCESS;
}
