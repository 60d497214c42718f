/* What a group does with the order of its calls. RCCL sorts collectives by size, but Tutti keeps them as
 * issued. It moves only sends and receives ahead, and on a GPU sorts those by peer. */
#include <stdlib.h>

#include "support/batch.h"

enum { STEPS = 9, MESSAGES = 3 };

TUTTI_TEST_RANKS(CommTests, AnEmptyGroupHoldsNoWork, EXACTLY(2), .layouts = TUTTI_TEST_THREADS)
{
    /* If these took a place in the order, the ranks would disagree on the calls that follow. */
    for (int depth = 1; depth <= 3 * self->rank; depth++) {
        for (int i = 0; i < 2 * depth; i++)
            TUTTI_ASSERT_OK(i < depth ? ncclGroupStart() : ncclGroupEnd());
    }
    comm_exercise(self);

    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(ncclGroupSimulateEnd(&estimate));
    TUTTI_ASSERT(estimate.estimatedTime == 0);
}

/* They rise and fall, so that no order by size is the order issued. */
static size_t step_count(int step)
{
    return (size_t)1 << (step % 3 == 2 ? step : 2 * step + 1);
}

/* Messages lie after the broadcasts' elements: those sent to each peer, then those received from each. */
static int *message_in(int *values, int ranks, bool received, int peer, int index)
{
    return values + step_count(STEPS - 2) + (size_t)((received * ranks + peer) * MESSAGES + index);
}

static int message_of(int from, int to, int index)
{
    return 1000 * (from + 1) + 10 * to + index;
}

/* Each rank goes through its peers in another order. */
static void messages_issue(const struct tutti_test_rank *rank, int *values, int index)
{
    for (int i = rank->ranks; i-- > 0;) {
        int peer = (rank->rank + index + i) % rank->ranks;
        TUTTI_ASSERT_OK(ncclRecv(message_in(values, rank->ranks, true, peer, index), 1, ncclInt, peer,
                                 rank->comm, rank->stream));
        TUTTI_ASSERT_OK(ncclSend(message_in(values, rank->ranks, false, peer, index), 1, ncclInt, peer,
                                 rank->comm, rank->stream));
    }
}

/* Broadcasts in place overlap, so an element gets the value of the root of the first that reaches it. */
static void order_check(const struct tutti_test_rank *rank, int *values)
{
    size_t reached = 0;
    for (int step = 0; step < STEPS; step++)
        for (; reached < step_count(step); reached++)
            TUTTI_ASSERT_EQ(values[reached], step % rank->ranks);
    for (int peer = 0; peer < rank->ranks; peer++)
        for (int index = 0; index < MESSAGES; index++)
            TUTTI_ASSERT_EQ(*message_in(values, rank->ranks, true, peer, index),
                            message_of(peer, rank->rank, index));
}

TUTTI_TEST_RANKS(MiscTests, Sorter, EXACTLY(4), .sparse = true)
{
    size_t count = step_count(STEPS - 2) + 2 * (size_t)self->ranks * MESSAGES;
    int *values = memory_allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = self->rank;
    for (int peer = 0; peer < self->ranks; peer++)
        for (int index = 0; index < MESSAGES; index++)
            *message_in(values, self->ranks, false, peer, index) = message_of(self->rank, peer, index);
    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, count * sizeof *values);

    TUTTI_ASSERT_OK(ncclGroupStart());
    for (int step = 0; step < STEPS; step++) {
        TUTTI_ASSERT_OK(
            ncclBcast(buffer.data, step_count(step), ncclInt, step % self->ranks, self->comm, self->stream));
        if (step % MESSAGES == self->rank % MESSAGES)
            messages_issue(self, (int *)buffer.data, step / MESSAGES);
    }
    TUTTI_ASSERT_OK(ncclGroupEnd());

    rank_buffer_collect(self, &buffer, values);
    order_check(self, values);
    free(values);
}
