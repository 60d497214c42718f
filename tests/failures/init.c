/* An init that cannot succeed: every rank present gets an error that names the cause. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failures/process.h"
#include "failures/trial.h"

#define THREE_HOSTS EXACTLY(3), PROCESSES, HOST, QUIET

/* Makes `first` the first to arrive. */
static ncclUniqueId id_for_turn(const struct tutti_test_rank *self, int first)
{
    ncclUniqueId id = shared_id_create(self);
    if (self->rank != first)
        sleep_us(30000);
    return id;
}

static void init_check(ncclUniqueId id, int ranks, int rank, ncclResult_t expected, const char *cause)
{
    ncclComm_t comm;
    uint64_t started_ns = tutti_now_ns();
    TUTTI_ASSERT_RESULT(ncclCommInitRank(&comm, ranks, id, rank), expected);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), cause);
    ASSERT_WITHIN(started_ns, 1000);
    TUTTI_ASSERT(!comm);
}

TUTTI_TEST_RANKS(Init, ARankIsAbsent, THREE_HOSTS)
{
    setenv("TUTTI_TIMEOUT", "250ms", 1); /* too short for the init of the case's own communicator */
    init_check(id_for_turn(self, 1), 4, self->rank + (self->rank == 2), ncclRemoteError, "rank 2 is");
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "has not joined");
    unsetenv("TUTTI_TIMEOUT");
}

TUTTI_TEST_RANKS(Init, ARankNumberIsUsedTwice, THREE_HOSTS)
{
    for (int first = 0; first < 2; first++)
        init_check(id_for_turn(self, first), 3, self->rank != 0, ncclInvalidUsage,
                   "two callers joined as rank 1");
}

TUTTI_TEST_RANKS(Init, MayBeRetriedWithTheSameId, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    ncclComm_t comm;
    char token = 0;
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
    ncclUniqueId id = id_for_turn(self, 0);
    init_check(id, 2, 0, ncclInvalidUsage, "two callers joined as rank 0");
    TUTTI_ASSERT_OK(ncclAllReduce(&token, &token, 1, ncclChar, ncclSum, self->comm, NULL));
    sleep_us(self->rank ? 100000 : 0);
    TUTTI_ASSERT_OK(ncclCommInitRank(&comm, 2, id, self->rank));
    TUTTI_ASSERT_OK(ncclCommDestroy(comm));
}

TUTTI_TEST_RANKS(Init, SizesDiffer, THREE_HOSTS)
{
    for (int first = 0; first < 2; first++)
        init_check(id_for_turn(self, first), 3 + (self->rank == 1), self->rank, ncclInvalidUsage,
                   "rank 1 gave nranks 4");
}

/* Rank 1 alone is hampered, once as the first to arrive and once not. */
static void hampered_init_run(struct tutti_test_rank *self, int resource, rlim_t limit, const char *cause)
{
    struct rlimit usual;
    getrlimit(resource, &usual);
    for (int first = 0; first < 2; first++) {
        ncclUniqueId id = id_for_turn(self, first);
        if (self->rank == 1)
            TUTTI_ASSERT_EQ(setrlimit(resource, &(struct rlimit){ limit, usual.rlim_max }), 0);
        init_check(id, 3, self->rank, ncclSystemError, cause);
        setrlimit(resource, &usual);
        if (self->rank != 1)
            message_check_rank(1, true);
    }
}

/* A fresh process has no stack to spare, so it cannot start a thread either. */
TUTTI_TEST_RANKS(Init, OneRankRunsOutOfMemory, THREE_HOSTS, .isolated = true)
{
    hampered_init_run(self, RLIMIT_AS, process_bytes("status", "VmSize:") + 4 * TUTTI_MIB,
                      "Cannot allocate memory");
}

/* An earlier case's agent could still close descriptors below the limit. */
TUTTI_TEST_RANKS(Init, OneRankRunsOutOfDescriptors, THREE_HOSTS, .isolated = true)
{
    int first_free = open("/dev/null", O_RDONLY | O_CLOEXEC);
    close(first_free);
    hampered_init_run(self, RLIMIT_NOFILE, (rlim_t)first_free + 1, "Too many open files");
}

TUTTI_TEST_ISOLATED(Init, AFileSizeLimitRaisesNoSignal, HOST, QUIET)
{
    void *buffer;
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ TUTTI_MIB, TUTTI_MIB }), 0);
    init_check(shared_id_create(self), 1, 0, ncclSystemError, "File too large");
    TUTTI_ASSERT_RESULT(ncclMemAlloc(&buffer, 2 * TUTTI_MIB), ncclSystemError);
}

TUTTI_TEST_RANKS(Init, OneRankHasABadSetting, THREE_HOSTS)
{
    for (int first = 0; first < 2; first++) {
        if (self->rank == 1)
            setenv("TUTTI_CORES", "many", 1);
        init_check(id_for_turn(self, first), 3, self->rank, ncclInvalidArgument, "TUTTI_CORES is \"many\"");
        unsetenv("TUTTI_CORES");
    }
}

/* Once all three have come. A rank on another machine then still has to tell the others. */
static void *fork_and_die(void *pids)
{
    for (int rank = 0; rank < 3; rank++)
        free(report_await(((pid_t *)pids)[rank], "of 4 ranks", true));
    sleep_us(100000);
    orphan_start();
    tutti_test_die();
}

enum { BALLAST_FD = 200 };

static void ballast_drop(void)
{
    close(BALLAST_FD);
}

/* The kernel frees this after a death shows, and before it closes sockets with lower numbers. */
static void ballast_take(void)
{
    int fd = memfd_create("ballast", 0);
    TUTTI_ASSERT_EQ(posix_fallocate(fd, 0, 64 * TUTTI_MIB), 0);
    TUTTI_ASSERT_EQ(dup2(fd, BALLAST_FD), BALLAST_FD);
    close(fd);
    pthread_atfork(NULL, NULL, ballast_drop);
}

/* The fourth rank is still to come, and the victim leaves a forked child behind. */
static void killed_init_run(struct tutti_test_rank *self, int first, int victim)
{
    pthread_t killer;
    if (self->rank == victim && first == victim)
        ballast_take();
    pid_t pids[] = { pid_of(0), pid_of(1), pid_of(2) };
    ncclUniqueId id = id_for_turn(self, first);
    if (self->rank == victim)
        TUTTI_ASSERT_EQ(pthread_create(&killer, NULL, fork_and_die, pids), 0);
    init_check(id, 4, self->rank, ncclRemoteError, "has exited or been killed");
    message_check_rank(victim, true);

    /* The child does not hold on to the address either. But machines meet only once under an id. */
    if (ranks_are_apart())
        return;
    ncclComm_t comm;
    if (first != victim) /* which stays a moment, to tell latecomers */
        tutti_test_barrier();
    uint64_t started_ns = tutti_now_ns();
    TUTTI_ASSERT_OK(ncclCommInitRank(&comm, 2, id, self->rank - (self->rank > victim)));
    ASSERT_WITHIN(started_ns, 300);
    TUTTI_ASSERT_OK(ncclCommDestroy(comm));
}

TUTTI_TEST_RANKS(Init, Rank0ArrivesFirstAndIsKilled, THREE_HOSTS)
{
    killed_init_run(self, 0, 0);
}

TUTTI_TEST_RANKS(Init, ALaterRankIsKilled, THREE_HOSTS)
{
    killed_init_run(self, 2, 1);
}

TUTTI_TEST_RANKS(Init, TheFirstRankIsKilledBeforeItAnswers, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    pid_t second = pid_of(1);
    ncclUniqueId id = shared_id_create(self);
    if (self->rank == 0) {
        /* A forked child stands in for the rank, since it has to be stopped and then killed. */
        other_threads_await_sleep();
        pid_t first = fork();
        if (first == 0)
            _exit(ncclCommInitRank(&self->comm, 2, id, 0));
        sleep_us(100000);
        task_await_sleep(first);
        kill(first, SIGSTOP);
        process_await_stop(first);
        tutti_test_barrier();
        sleep_us(100000);
        task_await_sleep(second);
        kill(first, SIGKILL);
        TUTTI_ASSERT_EQ(child_wait(first), 128 + SIGKILL);
    } else {
        tutti_test_barrier();
        init_check(id, 2, 1, ncclRemoteError, "been killed");
    }
}
