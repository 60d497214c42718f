/* Host streams. */
#include <pthread.h>
#include <semaphore.h>

#include "support/batch.h"
#include "support/comms.h"

static void gate_wait(void *gate)
{
    while (sem_wait(gate))
        continue;
}

static void value_double(void *value)
{
    *(int *)value *= 2;
}

static cudaStream_t gated_stream_create(sem_t *gate)
{
    cudaStream_t stream;
    TUTTI_ASSERT_EQ(sem_init(gate, 0, 0), 0);
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    TUTTI_ASSERT_OK(tutti_stream_query(stream));
    TUTTI_ASSERT_OK(tutti_stream_call(stream, gate_wait, gate));
    return stream;
}

TUTTI_TEST_RANKS(HostStreams, CallsReturnAtOnceAndRunInOrder, HOST)
{
    sem_t gate;
    cudaStream_t stream = gated_stream_create(&gate);
    int value = 1;
    TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, stream));
    TUTTI_ASSERT_OK(tutti_stream_call(stream, value_double, &value));
    TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclProd, self->comm, stream));
    TUTTI_ASSERT_RESULT(tutti_stream_query(stream), ncclInProgress);
    TUTTI_ASSERT_EQ(value, 1);

    sem_post(&gate);
    TUTTI_ASSERT_OK(tutti_stream_synchronize(stream));
    TUTTI_ASSERT_OK(tutti_stream_query(stream));
    unsigned expected = 1;
    for (int rank = 0; rank < self->ranks; rank++)
        expected *= 2U * (unsigned)self->ranks;
    TUTTI_ASSERT_EQ((unsigned)value, expected);
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
}

TUTTI_TEST_RANKS(HostStreams, AStoredScalarIsReadWhenTheCallRuns, .max_ranks = 2, HOST)
{
    sem_t gate;
    cudaStream_t stream = gated_stream_create(&gate);
    int scalar = 2, values[2] = { 1, 1 };
    for (ncclScalarResidence_t residence = 0; residence <= ncclScalarHostImmediate; residence++) {
        ncclRedOp_t op;
        TUTTI_ASSERT_OK(ncclRedOpCreatePreMulSum(&op, &scalar, ncclInt, residence, self->comm));
        TUTTI_ASSERT_OK(
            ncclAllReduce(&values[residence], &values[residence], 1, ncclInt, op, self->comm, stream));
        TUTTI_ASSERT_OK(ncclRedOpDestroy(op, self->comm));
    }
    scalar = 5;
    sem_post(&gate);
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
    TUTTI_ASSERT_EQ(values[ncclScalarDevice], 5 * self->ranks);
    TUTTI_ASSERT_EQ(values[ncclScalarHostImmediate], 2 * self->ranks);
}

/* The group's second stream is free, but its work must wait for the first. */
TUTTI_TEST_RANKS(HostStreams, AGroupWaitsForAllItsStreams, .max_ranks = 2, HOST)
{
    sem_t gate;
    cudaStream_t held = gated_stream_create(&gate), free_running;
    TUTTI_ASSERT_OK(tutti_stream_create(&free_running));
    int values[2] = { 1, 1 };
    TUTTI_ASSERT_OK(tutti_stream_call(held, value_double, &values[0]));
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(ncclAllReduce(&values[0], &values[0], 1, ncclInt, ncclSum, self->comm, free_running));
    TUTTI_ASSERT_OK(ncclAllReduce(&values[1], &values[1], 1, ncclInt, ncclSum, self->comm, held));
    TUTTI_ASSERT_OK(ncclGroupEnd());
    sleep_us(5000);
    TUTTI_ASSERT_RESULT(tutti_stream_query(free_running), ncclInProgress);

    sem_post(&gate);
    TUTTI_ASSERT_OK(tutti_stream_destroy(free_running));
    TUTTI_ASSERT_EQ(values[0], 2 * self->ranks);
    TUTTI_ASSERT_EQ(values[1], self->ranks);
    TUTTI_ASSERT_OK(tutti_stream_destroy(held));
}

TUTTI_TEST_RANKS(HostStreams, SynchronizeReportsAFailureOnce, EXACTLY(2), HOST, QUIET)
{
    sem_t gate;
    cudaStream_t stream = gated_stream_create(&gate);
    int values[2] = { 0 };
    TUTTI_ASSERT_OK(
        ncclAllReduce(values, values, 1 + (size_t)self->rank, ncclInt, ncclSum, self->comm, stream));
    tutti_test_barrier();
    sem_post(&gate);
    ASSERT_REFUSED(tutti_stream_synchronize(stream), ncclInvalidUsage, "count 2");
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
    TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    self->comm = NULL;
}

/* The barrier is the harness's, so nothing of the library's wakes the stream. Pauses let it fall asleep. */
TUTTI_TEST_RANKS(HostStreams, ShortCallsRunWhileTheProgramIsAway, EXACTLY(2), HOST)
{
    cudaStream_t stream;
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    for (int turn = 0; turn < 40; turn++) {
        int value = -1;
        if (self->rank == 0) {
            TUTTI_ASSERT_OK(ncclRecv(&value, 1, ncclInt, 1, self->comm, stream));
            TUTTI_ASSERT_OK(ncclSend(&value, 1, ncclInt, 1, self->comm, stream));
        }
        tutti_test_barrier();
        if (self->rank == 1) {
            TUTTI_ASSERT_OK(ncclSend(&turn, 1, ncclInt, 0, self->comm, NULL));
            TUTTI_ASSERT_OK(ncclRecv(&value, 1, ncclInt, 0, self->comm, NULL));
        }
        tutti_test_barrier();
        TUTTI_ASSERT_OK(tutti_stream_synchronize(stream));
        TUTTI_ASSERT_EQ(value, turn);
        sleep_us(turn % 4 ? 0 : 30 * turn);
    }
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
}

TUTTI_TEST_RANKS(HostStreams, AShortCallThatNeedNotWaitIsDoneOnReturn, EXACTLY(2), HOST)
{
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
    cudaStream_t stream;
    int value = self->rank ? -1 : 7;
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    tutti_test_barrier(); /* a root waits for a peer that has yet to set up its outbox */
    for (int rank = 0; rank < 2; rank++) {
        if (self->rank == rank) {
            TUTTI_ASSERT_OK(ncclBcast(&value, 1, ncclInt, 0, self->comm, stream));
            TUTTI_ASSERT_EQ(value, 7);
            TUTTI_ASSERT_OK(tutti_stream_query(stream));
        }
        tutti_test_barrier();
    }
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
}

/* Each rank's calls start before the next rank has made its own, and the program then reuses their lists. */
TUTTI_TEST_RANKS(HostStreams, ACallThatHasToWaitGoesOnInTheQueue, EXACTLY(2), HOST)
{
    cudaStream_t stream;
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    for (int listed = 0; listed < 2; listed++) {
        int sent[2] = { 1 + self->rank, 1 + self->rank }, received[3] = { 0 }, passed = 0, peer = !self->rank;
        size_t counts[2] = { 1, 1 }, places[2] = { 2, 0 }, sent_places[2] = { 0, 1 };
        for (int rank = 0; rank < 2; rank++, tutti_test_barrier()) {
            if (self->rank != rank)
                continue;
            TUTTI_ASSERT_OK(ncclGroupStart());
            TUTTI_ASSERT_OK(ncclRecv(&passed, 1, ncclInt, peer, self->comm, stream));
            TUTTI_ASSERT_OK(ncclSend(sent, 1, ncclInt, peer, self->comm, stream));
            TUTTI_ASSERT_OK(
                listed ? tutti_all_gather_v(sent, received, counts, places, ncclInt, self->comm, stream)
                       : ncclAlltoAllv(sent, counts, sent_places, received, counts, places, ncclInt,
                                       self->comm, stream));
            TUTTI_ASSERT_OK(ncclGroupEnd());
            counts[0] = counts[1] = places[0] = places[1] = SIZE_MAX;
        }
        TUTTI_ASSERT_OK(tutti_stream_synchronize(stream));
        TUTTI_ASSERT_EQ(passed, 1 + peer);
        TUTTI_ASSERT_EQ(100 * received[0] + 10 * received[1] + received[2], 201);
    }
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
}

enum { TALLIES = 4096, TALLY_TURNS = 2000 };

struct tallies {
    cudaStream_t stream;
    int counts[TALLIES];
};

static void tallies_add(void *argument)
{
    for (int i = TALLIES; i-- > 0;)
        ((struct tallies *)argument)->counts[i]++;
}

static void *tallies_add_in_turns(void *argument)
{
    struct tallies *tallies = argument;
    for (int turn = 0; turn < TALLY_TURNS; turn++) {
        TUTTI_ASSERT_OK(tutti_stream_call(tallies->stream, tallies_add, tallies));
        TUTTI_ASSERT_OK(tutti_stream_synchronize(tallies->stream));
    }
    return NULL;
}

/* Only the stream keeps the two threads' additions apart. */
TUTTI_TEST_RANKS(HostStreams, RunOneThingAtATimeForTwoThreads, EXACTLY(1), HOST)
{
    static struct tallies tallies;
    int ones[TALLIES], calls = 0;
    for (int i = 0; i < TALLIES; i++)
        ones[i] = 1, tallies.counts[i] = 0;
    pthread_t thread;
    TUTTI_ASSERT_OK(tutti_stream_create(&tallies.stream));
    TUTTI_ASSERT_EQ(pthread_create(&thread, NULL, tallies_add_in_turns, &tallies), 0);
    for (; pthread_tryjoin_np(thread, NULL); calls++) {
        TUTTI_ASSERT_OK(ncclAllReduceWithBias(ones, tallies.counts, TALLIES, ncclInt, ncclSum, self->comm,
                                              tallies.stream, tallies.counts));
        if (calls % 4 == 0)
            TUTTI_ASSERT_OK(tutti_stream_synchronize(tallies.stream));
    }
    TUTTI_ASSERT_OK(tutti_stream_destroy(tallies.stream));
    for (int i = 0; i < TALLIES; i++)
        TUTTI_ASSERT_EQ(tallies.counts[i], TALLY_TURNS + calls);
}

static void thread_note(void *thread)
{
    *(pthread_t *)thread = pthread_self();
}

TUTTI_TEST_RANKS(HostStreams, FunctionsStayOnTheStreamsThread, .max_ranks = 2, HOST)
{
    cudaStream_t stream;
    TUTTI_ASSERT_OK(tutti_stream_create(&stream));
    for (int turn = 0; turn < 50; turn++) {
        pthread_t thread = pthread_self();
        TUTTI_ASSERT_OK(tutti_barrier(self->comm, stream));
        TUTTI_ASSERT_OK(tutti_stream_call(stream, thread_note, &thread));
        TUTTI_ASSERT_OK(tutti_barrier(self->comm, stream));
        TUTTI_ASSERT_OK(tutti_stream_synchronize(stream));
        TUTTI_ASSERT(!pthread_equal(thread, pthread_self()));
    }
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
}

/* All are queued before any runs, and each reads what the one before wrote. */
TUTTI_TEST_RANKS(HostStreams, ABacklogOfEvenAndRaggedCallsKeepsItsOrder, EXACTLY(2), HOST)
{
    enum { CALLS = 300 };
    sem_t gate;
    cudaStream_t stream = gated_stream_create(&gate);
    int chain[CALLS + 1][2] = { { 1, 1 } }, expected = 1;
    for (int i = 0; i < CALLS; i++) {
        size_t counts[2] = { 1, 1 }, places[2] = { i % 2, 1 - i % 2 };
        if (tutti_kit_random(tutti_test_seed(), (uint64_t)i / 5) % 2) {
            TUTTI_ASSERT_OK(ncclAlltoAllv(chain[i], counts, places, chain[i + 1], counts, places, ncclInt,
                                          self->comm, stream));
        } else {
            TUTTI_ASSERT_OK(ncclAllReduce(chain[i], chain[i + 1], 2, ncclInt, i % 16 ? ncclMax : ncclSum,
                                          self->comm, stream));
            expected *= i % 16 ? 1 : 2;
        }
    }
    sem_post(&gate);
    TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
    TUTTI_ASSERT_EQ(chain[CALLS][0], expected);
    TUTTI_ASSERT_EQ(chain[CALLS][1], expected);
}

TUTTI_TEST_RANKS(HostStreams, ManyCallsOverThreeStreams, SPARSE, HOST)
{
    struct batch batch =
        batch_create(self, (struct batch_options){ .memories = HOST_MEMORIES, .streams = 3 });
    for (uint64_t i = 0; i < 150; i++)
        batch_add_random(&batch, tutti_kit_random(~tutti_test_seed(), i), 16);
    batch_run(&batch);
}
