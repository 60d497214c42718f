/* A split that cannot succeed: every rank present gets the cause, and the parent's other children go on. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failures/process.h"
#include "failures/trial.h"

/* Between machines that makes a tree with leaves, an inner rank and a pair at the top. */
#define FIVE_HOSTS EXACTLY(5), PROCESSES, HOST, QUIET

static ncclResult_t split_whole(ncclComm_t parent, ncclComm_t *child)
{
    return ncclCommSplit(parent, 0, 0, child, NULL);
}

static void child_check(const struct tutti_test_rank *self, ncclComm_t child)
{
    int sum = 1;
    TUTTI_ASSERT_OK(ncclAllReduce(&sum, &sum, 1, ncclInt, ncclSum, child, NULL));
    TUTTI_ASSERT_EQ(sum, self->ranks);
}

static void parent_check(const struct tutti_test_rank *self, ncclComm_t parent)
{
    ncclComm_t child;
    TUTTI_ASSERT_OK(split_whole(parent, &child));
    child_check(self, child);
    TUTTI_ASSERT_OK(ncclCommDestroy(child));
}

static void blame_check(ncclComm_t parent, int culprit)
{
    int failed[TUTTI_MAX_RANKS], count;
    TUTTI_ASSERT_OK(tutti_comm_failed_ranks(parent, failed, &count));
    TUTTI_ASSERT_EQ(count, 1);
    TUTTI_ASSERT_EQ(failed[0], culprit);
}

TUTTI_TEST_RANKS(SplitFault, AllNameTheRankThatIsLate, FIVE_HOSTS)
{
    for (int late = 0; late < self->ranks; late++) {
        struct tutti_test_rank *parent = ranks_join_again(self, NULL);
        ncclComm_t child;
        setenv("TUTTI_TIMEOUT", "700ms", 1);
        if (self->rank != late) {
            ASSERT_REFUSED(split_whole(parent->comm, &child), ncclRemoteError, "late");
            message_check_rank(late, true);
            blame_check(parent->comm, late);
        }
        unsetenv("TUTTI_TIMEOUT");
        tutti_test_barrier();
        ranks_destroy(parent);
    }
}

static void *abort_comm(void *comm)
{
    ncclCommAbort(comm);
    return NULL;
}

/* Rank 2's group also splits a communicator that another thread aborts before the group's end. */
TUTTI_TEST_RANKS(SplitFault, AllLearnOfASplitThatIsCalledOff, FIVE_HOSTS)
{
    ncclComm_t lone, children[2];
    pthread_t aborter;
    TUTTI_ASSERT_OK(ncclCommSplit(self->comm, self->rank, 0, &lone, NULL));
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(split_whole(self->comm, &children[0]));
    if (self->rank == 2)
        TUTTI_ASSERT_OK(split_whole(lone, &children[1]));
    TUTTI_ASSERT_EQ(pthread_create(&aborter, NULL, abort_comm, lone), 0);
    pthread_join(aborter, NULL);
    if (self->rank == 2)
        ASSERT_REFUSED(ncclGroupEnd(), ncclInvalidArgument, "not a live communicator");
    else
        ASSERT_REFUSED(ncclGroupEnd(), ncclInvalidUsage, "rank 2's part");
    parent_check(self, self->comm);
}

TUTTI_TEST_RANKS(SplitFault, AllNameTheRankThatHasDied, FIVE_HOSTS)
{
    int victim = (int)(tutti_kit_random(tutti_test_seed(), 0) % 5);
    parent_check(self, self->comm);
    tutti_test_barrier();
    if (self->rank == victim)
        tutti_test_die();
    ncclComm_t child;
    uint64_t started_ns = tutti_now_ns();
    ASSERT_REFUSED(split_whole(self->comm, &child), ncclRemoteError, "of the parent");
    ASSERT_WITHIN(started_ns, 2000);
    message_check_rank(victim, true);
    blame_check(self->comm, victim);
    rank_shrink(self, victim, NCCL_SHRINK_ABORT);
    parent_check(self, self->comm);
}

/* One rank gives up while it waits for another, which comes only afterwards. */
TUTTI_TEST_RANKS(SplitFault, AnAbortReachesThoseThatComeLater, FIVE_HOSTS)
{
    for (int quitter = 0; quitter < self->ranks; quitter++) {
        ncclComm_t child;
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        if (self->rank == quitter) {
            TUTTI_ASSERT_RESULT(ncclCommSplit(self->comm, 0, 0, &child, &config), ncclInProgress);
            sleep_us(5000);
            TUTTI_ASSERT_OK(ncclCommAbort(child));
        }
        tutti_test_barrier();
        uint64_t started_ns = tutti_now_ns();
        if (self->rank != quitter) {
            TUTTI_ASSERT(split_whole(self->comm, &child) != ncclSuccess);
            message_check_rank(quitter, true);
        }
        ASSERT_WITHIN(started_ns, 2000);
        tutti_test_barrier();
        parent_check(self, self->comm);
    }
}

/* A sibling stays, so that there is no spare segment and the ranks have their connections. */
TUTTI_TEST_RANKS(SplitFault, OneRankCannotMakeItsChild, FIVE_HOSTS)
{
    ncclComm_t sibling, child;
    TUTTI_ASSERT_OK(split_whole(self->comm, &sibling));
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    for (int hampered = 0; hampered < self->ranks; hampered += 3) {
        tutti_test_barrier();
        if (self->rank == hampered) {
            int first_free = open("/dev/null", O_RDONLY | O_CLOEXEC);
            close(first_free);
            TUTTI_ASSERT_EQ(
                setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)first_free + 1, usual.rlim_max }), 0);
        }
        uint64_t started_ns = tutti_now_ns();
        ASSERT_REFUSED(split_whole(self->comm, &child), ncclSystemError, "Too many open files");
        setrlimit(RLIMIT_NOFILE, &usual);
        ASSERT_WITHIN(started_ns, 2000);
        if (self->rank != hampered)
            message_check_rank(hampered, true);
    }
    child_check(self, sibling);
    TUTTI_ASSERT_OK(ncclCommDestroy(sibling));
    parent_check(self, self->comm);
}

/* Rank 0's long send has no receive, and rank 1's short ones have none either. */
TUTTI_TEST_RANKS(SplitFault, AChildOutlivesItsFamilysAborts, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    static char data[4 * TUTTI_MIB];
    struct tutti_test_rank *parent = ranks_join_again(self, NULL);
    ncclComm_t doomed[2] = { parent->comm }, child;
    TUTTI_ASSERT_OK(split_whole(parent->comm, &doomed[1]));
    TUTTI_ASSERT_OK(split_whole(parent->comm, &child));
    for (int i = 0; i < 2; i++) {
        cudaStream_t stream;
        TUTTI_ASSERT_OK(ncclAllReduce(data, data, sizeof data, ncclChar, ncclSum, doomed[i], NULL));
        TUTTI_ASSERT_OK(tutti_stream_create(&stream));
        for (int sends = self->rank ? 40 : 1; sends > 0; sends--)
            TUTTI_ASSERT_OK(
                ncclSend(data, self->rank ? 100 : sizeof data, ncclChar, !self->rank, doomed[i], stream));
        child_check(self, child);
        TUTTI_ASSERT_OK(ncclCommAbort(doomed[i]));
        tutti_stream_destroy(stream);
        child_check(self, child);
    }
    free(parent);
    struct tutti_test_rank rank = *self;
    rank.comm = child;
    comm_exercise(&rank);
    parent_check(self, child);
    TUTTI_ASSERT_OK(ncclCommDestroy(child));
}

static void *continue_later(void *process)
{
    sleep_us(150000);
    kill(*(pid_t *)process, SIGCONT);
    return NULL;
}

/* A stopped peer stands for a slow link: it cannot say that it has the split's last letter. */
TUTTI_TEST_RANKS(SplitFault, ARevokedParentStillSeesItsLettersArrive, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    if (!ranks_are_apart())
        TUTTI_TEST_SKIP("needs several machines");
    pid_t peer = pid_of(1);
    ncclComm_t none;
    TUTTI_ASSERT_OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
    TUTTI_ASSERT_OK(ncclCommSplit(self->comm, NCCL_SPLIT_NOCOLOR, 0, &none, NULL));
    tutti_test_barrier();
    if (self->rank == 0) {
        pthread_t waker;
        kill(peer, SIGSTOP);
        process_await_stop(peer);
        TUTTI_ASSERT_EQ(pthread_create(&waker, NULL, continue_later, &peer), 0);
        TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
        bool is_too_soon = task_is(peer, "stopped");
        pthread_join(waker, NULL);
        TUTTI_ASSERT(!is_too_soon);
    }
    tutti_test_barrier();
    if (self->rank == 1)
        TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
}
