/* Requests: tagged sends and receives, posted groups, and their tickets. */
#include <semaphore.h>
#include <stdlib.h>

#include "base/util.h"
#include "kit/data.h"
#include "support/comms.h"

enum { LONG_COUNT = 300000 };

static void ticket_finish(tutti_ticket_t ticket)
{
    TUTTI_ASSERT_OK(tutti_ticket_wait(ticket, -1));
    tutti_ticket_free(ticket);
}

static int *message_create(size_t count, uint64_t seed)
{
    int *values = memory_allocate(count + 1, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int)(seed * 7919 + i);
    return values;
}

/* Frees it. The element after its last is a guard. */
static void message_check(int *values, size_t count, uint64_t seed)
{
    int *expected = message_create(count, seed);
    TUTTI_ASSERT_BYTES_EQ(values, expected, (count + 1) * sizeof *values);
    free(expected);
    free(values);
}

/* ---- Tags ---- */

enum { MESSAGES = 40, TAGS = 3 };

struct message {
    int tag;
    size_t count;
    uint64_t seed;
};

static struct message message_of(int source, int dest, int index)
{
    static const size_t counts[] = { 0, 1, 12, 13, 4000, 8192, 8193, 16384, 16385, 70000 };
    uint64_t seed = tutti_kit_random(tutti_test_seed(),
                                     ((uint64_t)source * 8 + (uint64_t)dest) * MESSAGES + (uint64_t)index);
    return (struct message){ (int)(seed % TAGS) - 1, counts[(seed >> 8) % TUTTI_COUNT_OF(counts)], seed };
}

/* Every rank writes to every rank, itself too. Receives are posted tag by tag, and so out of order. */
TUTTI_TEST_RANKS(Tagged, MessagesFindTheirTagsInOrder, HOST, .max_ranks = 4)
{
    tutti_ticket_t sends[4][MESSAGES];
    int *sent[4][MESSAGES];
    for (int peer = 0; peer < self->ranks; peer++) {
        for (int i = 0; i < MESSAGES; i++) {
            struct message message = message_of(self->rank, peer, i);
            sent[peer][i] = message_create(message.count, message.seed);
            TUTTI_ASSERT_OK(tutti_tagged_send(sent[peer][i], message.count, ncclInt, peer, message.tag,
                                              self->comm, &sends[peer][i]));
        }
    }
    TUTTI_ASSERT_OK(tutti_barrier(self->comm, NULL));
    for (int tag = TAGS - 2; tag >= -1; tag--) {
        for (int i = 0; i < self->ranks * MESSAGES; i++) {
            int peer = i % self->ranks;
            struct message message = message_of(peer, self->rank, i / self->ranks);
            if (message.tag != tag)
                continue;
            tutti_ticket_t ticket;
            int *values = memory_allocate(message.count + 1, sizeof *values);
            TUTTI_ASSERT_OK(
                tutti_tagged_recv(values, message.count, ncclInt, peer, tag, self->comm, &ticket));
            ticket_finish(ticket);
            message_check(values, message.count, message.seed);
        }
    }
    for (int i = 0; i < self->ranks * MESSAGES; i++) {
        ticket_finish(sends[i / MESSAGES][i % MESSAGES]);
        free(sent[i / MESSAGES][i % MESSAGES]);
    }
}

TUTTI_TEST_RANKS(Tagged, AReceiveFromAnyRankNamesItsSender, HOST, .min_ranks = 2, .sparse = true)
{
    const size_t counts[] = { 3, LONG_COUNT };
    for (int tag = 0; tag < 2; tag++) {
        size_t count = counts[tag];
        tutti_ticket_t tickets[8] = { NULL };
        int *values[8] = { NULL };
        unsigned heard = 1;
        for (int i = 1; i < self->ranks && self->rank == 0; i++) {
            values[i] = memory_allocate(count + 1, sizeof(int));
            TUTTI_ASSERT_OK(
                tutti_tagged_recv(values[i], count, ncclInt, TUTTI_ANY_RANK, tag, self->comm, &tickets[i]));
        }
        for (int i = self->ranks - 1; i > 0 && self->rank == 0; i--) {
            TUTTI_ASSERT_OK(tutti_ticket_wait(tickets[i], -1));
            heard |= 1U << tutti_ticket_peer(tickets[i]);
            message_check(values[i], count, (uint64_t)tutti_ticket_peer(tickets[i]));
            tutti_ticket_free(tickets[i]);
        }
        if (self->rank == 0) {
            TUTTI_ASSERT_EQ(heard, (1 << self->ranks) - 1);
            continue;
        }
        values[0] = message_create(count, (uint64_t)self->rank);
        TUTTI_ASSERT_OK(tutti_tagged_send(values[0], count, ncclInt, 0, tag, self->comm, tickets));
        ticket_finish(tickets[0]);
        free(values[0]);
    }
}

/* Rank 0 makes no call between posting and the end of rank 1's part. */
TUTTI_TEST_RANKS(Tickets, AdvanceWhileTheProgramIsAway, HOST, EXACTLY(2))
{
    int *sent = message_create(LONG_COUNT, 5), *values = message_create(LONG_COUNT, 6);
    int *summed = memory_allocate(LONG_COUNT, sizeof(int));
    tutti_ticket_t transfer, group;
    summed[LONG_COUNT - 1] = 1 + self->rank;
    if (self->rank == 1)
        tutti_test_barrier();
    TUTTI_ASSERT_OK(self->rank ? tutti_tagged_recv(values, LONG_COUNT, ncclInt, 0, 9, self->comm, &transfer)
                               : tutti_tagged_send(sent, LONG_COUNT, ncclInt, 1, 9, self->comm, &transfer));
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(ncclAllReduce(summed, summed, LONG_COUNT, ncclInt, ncclSum, self->comm, NULL));
    TUTTI_ASSERT_OK(tutti_group_post(self->rank ? -1 : 0, &group));
    if (self->rank == 0) {
        TUTTI_ASSERT_RESULT(tutti_ticket_wait(group, 0), ncclInProgress);
        TUTTI_ASSERT_RESULT(tutti_ticket_wait(transfer, 5), ncclInProgress);
        tutti_test_barrier();
    } else {
        TUTTI_ASSERT(!group);
        TUTTI_ASSERT_OK(tutti_ticket_wait(transfer, -1));
    }
    tutti_test_barrier();
    ticket_finish(transfer);
    ticket_finish(group);
    TUTTI_ASSERT_EQ(summed[LONG_COUNT - 1], 3);
    message_check(values, LONG_COUNT, self->rank ? 5 : 6);
    free(summed);
    free(sent);
}

/* ---- Posted groups ---- */

/* Each doubles what the one before has left, and no ticket is kept. */
TUTTI_TEST_RANKS(Tickets, PostedGroupsRunInOrderWithOtherCalls, HOST, EXACTLY(2))
{
    int values[2] = { 1, 0 }, gathered[2];
    for (int i = 0; i < 20; i++) {
        tutti_ticket_t ticket;
        size_t counts[] = { 1, 1 }, displacements[] = { 1, 0 };
        TUTTI_ASSERT_OK(ncclGroupStart());
        TUTTI_ASSERT_OK(ncclAllReduce(values, values, 1, ncclInt, ncclSum, self->comm, NULL));
        TUTTI_ASSERT_OK(
            tutti_all_gather_v(&self->rank, gathered, counts, displacements, ncclInt, self->comm, NULL));
        TUTTI_ASSERT_OK(tutti_group_post(0, &ticket));
        tutti_ticket_free(ticket);
    }
    TUTTI_ASSERT_OK(ncclAllReduce(values, values + 1, 1, ncclInt, ncclSum, self->comm, NULL));
    TUTTI_ASSERT_EQ(values[1], 1 << 21);
    TUTTI_ASSERT(gathered[0] == 1 && gathered[1] == 0);
}

struct relay {
    ncclComm_t comm;
    tutti_ticket_t ticket;
    int value;
    sem_t done;
};

static void answer(void *argument)
{
    struct relay *relay = argument;
    ticket_finish(relay->ticket);
    relay->value++;
    TUTTI_ASSERT_OK(tutti_tagged_send(&relay->value, 1, ncclInt, 1, 0, relay->comm, &relay->ticket));
    ticket_finish(relay->ticket);
    sem_post(&relay->done);
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

TUTTI_TEST_RANKS(Tickets, ACallbackMayMakeCalls, HOST, EXACTLY(2), QUIET)
{
    struct relay relay = { self->comm, .value = 41 * self->rank };
    int calls = 0;
    sem_init(&relay.done, 0, 0);
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(tutti_tagged_recv(&relay.value, 1, ncclInt, 1, 0, self->comm, &relay.ticket));
        TUTTI_ASSERT_OK(tutti_ticket_notify(relay.ticket, answer, &relay));
        ASSERT_REFUSED(tutti_ticket_notify(relay.ticket, count_call, &calls), ncclInvalidUsage, "callback");
        tutti_test_barrier();
        sem_wait(&relay.done);
    } else {
        tutti_test_barrier();
        TUTTI_ASSERT_OK(tutti_tagged_send(&relay.value, 1, ncclInt, 0, 0, self->comm, &relay.ticket));
        ticket_finish(relay.ticket);
        TUTTI_ASSERT_OK(tutti_tagged_recv(&relay.value, 1, ncclInt, 0, 0, self->comm, &relay.ticket));
        TUTTI_ASSERT_OK(tutti_ticket_wait(relay.ticket, -1));
        TUTTI_ASSERT_OK(tutti_ticket_notify(relay.ticket, count_call, &calls));
        tutti_ticket_free(relay.ticket);
    }
    TUTTI_ASSERT_EQ(relay.value, 42);
    TUTTI_ASSERT_EQ(calls, self->rank);
}

TUTTI_TEST_RANKS(Tickets, BadArgumentsAreRefused, HOST, EXACTLY(2), QUIET)
{
    int value = 1;
    tutti_ticket_t ticket;
    ncclComm_t comm = self->comm;
    ASSERT_REFUSED(tutti_tagged_send(&value, 1, ncclInt, TUTTI_ANY_RANK, 0, comm, &ticket),
                   ncclInvalidArgument, "peer");
    ASSERT_REFUSED(tutti_tagged_recv(&value, 1, ncclInt, 2, 0, comm, &ticket), ncclInvalidArgument, "peer");
    ASSERT_REFUSED(tutti_tagged_recv(NULL, 1, ncclInt, 0, 0, comm, &ticket), ncclInvalidArgument, "recvbuff");
    ASSERT_REFUSED(tutti_tagged_recv(&value, 1, 15, 0, 0, comm, &ticket), ncclInvalidArgument, "datatype");
    ASSERT_REFUSED(tutti_tagged_send(&value, 1, ncclInt, 0, 0, NULL, &ticket), ncclInvalidArgument, "comm");
    ASSERT_REFUSED(tutti_tagged_send(&value, 1, ncclInt, 0, 0, comm, NULL), ncclInvalidArgument, "ticket");
    ASSERT_REFUSED(tutti_group_post(0, &ticket), ncclInvalidUsage, "ncclGroupStart");
    ASSERT_REFUSED(tutti_comm_set_timeout(comm, -1), ncclInvalidArgument, "timeout_ms");
    TUTTI_ASSERT_OK(ncclGroupStart());
    ncclAllReduce(NULL, &value, 1, ncclInt, ncclSum, comm, NULL);
    ASSERT_REFUSED(tutti_group_post(0, &ticket), ncclInvalidArgument, "sendbuff");
    TUTTI_ASSERT(!ticket);
    TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, comm, NULL));
    TUTTI_ASSERT_EQ(value, 2);
}
