/* Faults of the connection between two machines, which are two names on loopback. */
#include <netinet/in.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failures/trial.h"

#define TWO_MACHINES                    \
    EXACTLY(2), PROCESSES, HOST, QUIET, \
        .isolated = true, .env = { "TUTTI_TEST_MACHINES=0,1", "NCCL_SOCKET_IFNAME=lo", "NCCL_NET=Socket" }

/* Longer than a rank doubts that the network is at fault. */
enum { LONG_WAIT_US = 3500000 };

static char data[TUTTI_MIB];

static ncclResult_t pass(const struct tutti_test_rank *self, int sender, size_t bytes)
{
    return self->rank == sender ? ncclSend(data, bytes, ncclChar, !sender, self->comm, NULL)
                                : ncclRecv(data, bytes, ncclChar, sender, self->comm, NULL);
}

static void connections_reset(void)
{
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_in6 peer = { 0 };
        if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof peer }) == 0 &&
            peer.sin6_family != AF_UNIX)
            TUTTI_ASSERT_EQ(connect(fd, &(struct sockaddr){ AF_UNSPEC, "" }, sizeof(struct sockaddr)), 0);
    }
}

static struct rlimit usual_limit;

static void descriptors_deny(void)
{
    getrlimit(RLIMIT_NOFILE, &usual_limit);
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, usual_limit.rlim_max }), 0);
}

static void *descriptors_allow_soon(void *unused)
{
    usleep(200000);
    setrlimit(RLIMIT_NOFILE, &usual_limit);
    return unused;
}

/* A message may be lost with it, so even a rank that only receives cannot go on waiting. */
TUTTI_TEST_RANKS(Network, AResetFailsThoseWhoWait, TWO_MACHINES)
{
    TUTTI_ASSERT_OK(pass(self, 0, 1));
    tutti_test_barrier();
    if (self->rank == 0)
        connections_reset();
    ASSERT_REFUSED(pass(self, !self->rank, 1), ncclSystemError, "plain TCP could not carry");
    tutti_test_barrier();
    broken_comm_end(self, ncclSystemError);
}

TUTTI_TEST_RANKS(Network, IsNotBlamedForADeathInALongWait, TWO_MACHINES)
{
    TUTTI_ASSERT_OK(pass(self, 1, sizeof data));
    if (self->rank == 1) {
        usleep(LONG_WAIT_US);
        tutti_test_die();
    }
    TUTTI_ASSERT_RESULT(pass(self, 1, sizeof data), ncclRemoteError);
    message_check_rank(1, true);
    broken_comm_end(self, ncclRemoteError);
}

TUTTI_TEST_RANKS(Network, ForgetsALackOfDescriptorsThatHasPassed, TWO_MACHINES)
{
    pthread_t thread;
    if (self->rank == 0) {
        descriptors_deny();
        TUTTI_ASSERT_EQ(pthread_create(&thread, NULL, descriptors_allow_soon, NULL), 0);
    }
    TUTTI_ASSERT_OK(pass(self, 0, 1));
    if (self->rank == 0)
        pthread_join(thread, NULL);
    else
        usleep(LONG_WAIT_US);
    TUTTI_ASSERT_OK(pass(self, 1, 1));
}

TUTTI_TEST_RANKS(Network, NamesALackOfDescriptorsToAnswerWith, TWO_MACHINES)
{
    if (self->rank == 0)
        descriptors_deny();
    tutti_test_barrier();
    ncclResult_t result = pass(self, 1, 1);
    if (self->rank == 0) {
        setrlimit(RLIMIT_NOFILE, &usual_limit);
        ASSERT_REFUSED(result, ncclSystemError, "Too many open files");
    }
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    self->comm = NULL;
}
