/* Requests whose peers die, leave, disagree or are late, and whose communicators end. */
#include <pthread.h>
#include <stdlib.h>

#include "failures/trial.h"

#define TRIO EXACTLY(3), HOST, PROCESSES, QUIET

static int values[100000];

static tutti_ticket_t receive_post(const struct tutti_test_rank *self, size_t count, int peer)
{
    tutti_ticket_t ticket;
    TUTTI_ASSERT_OK(tutti_tagged_recv(values, count, ncclInt, peer, 7, self->comm, &ticket));
    return ticket;
}

static tutti_ticket_t send_post(const struct tutti_test_rank *self, size_t count, int peer)
{
    tutti_ticket_t ticket;
    TUTTI_ASSERT_OK(tutti_tagged_send(values, count, ncclInt, peer, 7, self->comm, &ticket));
    return ticket;
}

static tutti_ticket_t barrier_post(const struct tutti_test_rank *self)
{
    tutti_ticket_t ticket;
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    TUTTI_ASSERT_OK(tutti_group_post(0, &ticket));
    return ticket;
}

static void ticket_expect(tutti_ticket_t ticket, ncclResult_t result, const char *part)
{
    TUTTI_ASSERT_RESULT(tutti_ticket_wait(ticket, -1), result);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), part);
    tutti_ticket_free(ticket);
}

static void comm_destroy(struct tutti_test_rank *self)
{
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
}

TUTTI_TEST_RANKS(Death, OfATaggedRequestsPeer, TRIO)
{
    tutti_ticket_t ticket = self->rank == 0   ? receive_post(self, 1, 2)
                            : self->rank == 1 ? send_post(self, TUTTI_COUNT_OF(values), 2)
                                              : NULL;
    tutti_test_barrier();
    if (self->rank == 2)
        tutti_test_die();
    uint64_t started_ns = tutti_now_ns();
    while (tutti_ticket_wait(ticket, 0) == ncclInProgress) /* tests alone find it */
        sleep_us(100);
    ASSERT_WITHIN(started_ns, 1000);
    ticket_expect(ticket, ncclRemoteError, "tutti_tagged_");
    message_check_rank(2, true);
    broken_comm_end(self, ncclRemoteError);
}

TUTTI_TEST_RANKS(TicketFailures, AReceiveFromAnyRankFailsOnceAllHaveLeft, TRIO)
{
    if (self->rank) {
        sleep_us(self->rank == 2 ? 400000 : 0);
        ticket_expect(send_post(self, 1, 0), ncclSuccess, "");
        comm_destroy(self);
        return;
    }
    ticket_expect(receive_post(self, 1, TUTTI_ANY_RANK), ncclSuccess, "");
    ticket_expect(receive_post(self, 1, TUTTI_ANY_RANK), ncclSuccess, "");
    ticket_expect(receive_post(self, 1, TUTTI_ANY_RANK), ncclRemoteError, "any peer");
    broken_comm_end(self, ncclRemoteError);
}

static void disagree(struct tutti_test_rank *self, size_t sent_count, size_t received_count)
{
    tutti_ticket_t sent = self->rank == 0 ? send_post(self, sent_count, 1) : NULL;
    tutti_test_barrier();
    if (self->rank == 1) {
        ticket_expect(receive_post(self, received_count, 0), ncclInvalidUsage,
                      "a send and its receive disagree");
        char *call = text_format("rank 0 called tutti_tagged_send(count %zu, int32, peer 1)", sent_count);
        TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), call);
        free(call);
    }
    tutti_test_barrier();
    broken_comm_end(self, ncclInvalidUsage);
    tutti_ticket_free(sent);
}

TUTTI_TEST_RANKS(TicketFailures, AShortMessageDisagrees, TRIO)
{
    disagree(self, 5, 4);
}

TUTTI_TEST_RANKS(TicketFailures, ALongMessageDisagrees, TRIO)
{
    disagree(self, TUTTI_COUNT_OF(values), 4);
}

TUTTI_TEST_RANKS(TicketFailures, AReceiveTimesOutOnlyWhileItIsAwaited, TRIO)
{
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(tutti_comm_set_timeout(self->comm, 150));
        tutti_ticket_t ticket = receive_post(self, 1, 1);
        sleep_us(400000);
        TUTTI_ASSERT_RESULT(tutti_ticket_wait(ticket, 0), ncclInProgress);
        ticket_expect(ticket, ncclRemoteError, "Its timeout has passed");
        message_check_rank(1, true);
    }
    tutti_test_barrier();
    broken_comm_end(self, ncclRemoteError);
}

/* The communicator's shorter timeout does not count. */
TUTTI_TEST_RANKS(TicketFailures, ARequestsOwnTimeoutNamesAllWhoAreMissing, EXACTLY(4), HOST, PROCESSES, QUIET)
{
    TUTTI_ASSERT_OK(tutti_comm_set_timeout(self->comm, 150));
    tutti_test_barrier();
    if (self->rank % 2 == 0) {
        tutti_ticket_t ticket = barrier_post(self);
        TUTTI_ASSERT_OK(tutti_ticket_set_timeout(ticket, 400));
        ticket_expect(ticket, ncclRemoteError, "rank 1, rank 3 did not call tutti_barrier");
    }
    tutti_test_barrier();
    broken_comm_end(self, ncclRemoteError);
}

static void *abort_soon(void *comm)
{
    sleep_us(20000);
    TUTTI_ASSERT_OK(ncclCommAbort(comm));
    return NULL;
}

TUTTI_TEST_RANKS(Abort, EndsRequestsAndLeavesTheirTickets, TRIO)
{
    if (self->rank == 0) {
        tutti_ticket_t receive = receive_post(self, 1, 1), barrier = barrier_post(self);
        pthread_t thread;
        TUTTI_ASSERT_EQ(pthread_create(&thread, NULL, abort_soon, self->comm), 0);
        ticket_expect(receive, ncclInvalidUsage, "aborted");
        pthread_join(thread, NULL);
        self->comm = NULL;
        ticket_expect(barrier, ncclInvalidUsage, "aborted");
    }
    tutti_test_barrier();
}

TUTTI_TEST_RANKS(TicketFailures, DestroyAwaitsGroupsAndFailsTransfers, TRIO)
{
    tutti_ticket_t receive = receive_post(self, 1, self->rank);
    sleep_us(self->rank == 2 ? 50000 : 0);
    tutti_ticket_t barrier = barrier_post(self);
    comm_destroy(self);
    ticket_expect(barrier, ncclSuccess, "");
    ticket_expect(receive, ncclInvalidUsage, "destroyed");
}
