/* A job that gets stuck, for trace.c. Each rank leaves its pid in a file. usage: stuck HOW */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

#include "waiters.h"

static void require(ncclResult_t result)
{
    if (result != ncclSuccess)
        exit(EXIT_FAILURE);
}

static void tell_pid(int rank)
{
    char name[32];
    snprintf(name, sizeof name, "pid%d", rank);
    FILE *file = fopen(name, "w");
    if (!file || fprintf(file, "%d", getpid()) < 0 || fclose(file) != 0)
        exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    const char *how = argv[argc - 1];
    ncclComm_t comm, other = NULL;
    float values[4] = { 0 };
    int rank, ranks;
    require(tutti_comm_from_env(&comm));
    require(ncclCommUserRank(comm, &rank));
    require(ncclCommCount(comm, &ranks));
    require(ncclBcast(values, 4, ncclFloat, 0, comm, NULL));
    if (strcmp(how, "crossed") == 0)
        require(ncclCommSplit(comm, 0, rank, &other, NULL));
    tell_pid(rank);

    if (strcmp(how, "circle") == 0)
        require(ncclRecv(values, 1, ncclFloat, (rank + 1) % ranks, comm, NULL));
    if (strcmp(how, "roots") == 0) { /* each sends, and none waits */
        require(ncclBcast(values, 1, ncclFloat, rank, comm, NULL));
        pause();
    }
    if (strcmp(how, "stopped") == 0 && rank == 1)
        raise(SIGSTOP);
    if (strcmp(how, "impatient") == 0 && rank == 0)
        require(tutti_comm_set_timeout(comm, 1));
    if (strcmp(how, "impatient") == 0 && rank == 1)
        pause();
    if (strcmp(how, "crossed") == 0 && rank == 1)
        require(tutti_barrier(other, NULL));
    if (strcmp(how, "dump") == 0 && rank == 1) {
        char *text;
        waiters_await(ranks - 1, "ncclAllReduce");
        require(ncclCommDump(comm));
        require(tutti_process_report(getpid(), 0, &text));
        fputs(text, stderr);
        free(text);
        usleep(200000); /* in which peers would miss its mark */
    }
    require(ncclAllReduce(values, values, 4, ncclFloat, ncclSum, comm, NULL));
    return ncclCommDestroy(comm);
}
