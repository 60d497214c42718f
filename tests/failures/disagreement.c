/* Ranks that make different calls: nobody hangs or gets wrong data, and the message shows both calls. */
#include "failures/trial.h"

#define FEW_RANKS .min_ranks = 2, .max_ranks = 3, .sparse = true, QUIET

static void message_check_calls(const char *one, const char *other)
{
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), one);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), other);
    TUTTI_ASSERT_EQ(text_count(ncclGetLastError(NULL), " called nccl"), 2);
}

struct disagreement {
    struct tutti_kit_call usual, odd;
    const char *usual_word, *odd_word;
    size_t extra; /* elements in the odd call */
};

/* The last rank makes the odd call. One that only gives may learn of it at its next call. */
static void disagreement_run(struct tutti_test_rank *self, struct disagreement given)
{
    /* One for each route, the last on shared memory. */
    static const size_t counts[] = { 2, 3000, 70000, 70000 };
    for (size_t i = 0; i < TUTTI_COUNT_OF(counts); i += rank_is_gpu(self) ? 2 : 1) {
        struct trial trial = trial_create(self, i == TUTTI_COUNT_OF(counts) - 1);
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        TUTTI_ASSERT_OK(trial_run(&trial, rank, MEETING));
        bool is_odd = self->rank == self->ranks - 1;
        struct tutti_kit_call call = is_odd ? given.odd : given.usual;
        call.count = call.count * counts[i] + (is_odd ? given.extra : 0);
        call.root = call.root ? self->ranks - 1 : 0;
        tutti_test_note("a count of %zu", counts[i]);

        ncclResult_t result = trial_run(&trial, rank, call);
        if (result == ncclSuccess && (tutti_kit_collective_has_root(call.collective) || call.count == 0))
            result = trial_run(&trial, rank, MEETING);
        TUTTI_ASSERT_RESULT(result, ncclInvalidUsage);
        message_check_calls(given.usual_word, given.odd_word);
        message_check_rank(self->ranks - 1, true);
        broken_comm_end(rank, ncclInvalidUsage);
        ranks_destroy(rank);
        trial_destroy(&trial);
    }
}

#define DISAGREEMENT(name, ...)                                       \
    TUTTI_TEST_RANKS(Disagreement, name, FEW_RANKS)                   \
    {                                                                 \
        disagreement_run(self, (struct disagreement){ __VA_ARGS__ }); \
    }
#define SOME(kind, type, ...) CALL(kind, type, __VA_ARGS__.count = 1)

DISAGREEMENT(OnCountByOne, SOME(ALL_REDUCE, Float, ), SOME(ALL_REDUCE, Float, ), "count", "count", 1)
DISAGREEMENT(OnCountAndRoute, SOME(ALL_REDUCE, Float, ), SOME(ALL_REDUCE, Float, ), "count", "count", 1500000)
DISAGREEMENT(OnCountOfAGather, SOME(GATHER, Float, ), SOME(GATHER, Float, ), "count", "count", 1)
DISAGREEMENT(OnCountWithZero, SOME(ALL_GATHER, Int, ), CALL(ALL_GATHER, Int, .count = 0), "count", "count 0",
             0)
DISAGREEMENT(OnType, SOME(ALL_TO_ALL, Float, ), SOME(ALL_TO_ALL, Int, ), "float32", "int32", 0)
DISAGREEMENT(OnOperator, SOME(REDUCE_SCATTER, Int, ), SOME(REDUCE_SCATTER, Int, TUTTI_OP_MAX, ), "sum", "max",
             0)
DISAGREEMENT(TwoRootsGive, SOME(BROADCAST, Int, ), SOME(BROADCAST, Int, .root = 1, ), "root 0", "root", 0)
DISAGREEMENT(TwoRootsTake, SOME(REDUCE, Int, ), SOME(REDUCE, Int, .root = 1, ), "root 0", "root", 0)
DISAGREEMENT(OnCollective, SOME(ALL_REDUCE, Int, ), SOME(REDUCE, Int, ), "ncclAllReduce(", "ncclReduce(", 0)
DISAGREEMENT(OnEvenness, SOME(ALL_TO_ALL, Int, ), SOME(ALL_TO_ALL_V, Int, ), "ncclAlltoAll(",
             "ncclAlltoAllv(", 0)

/* Neither root waits, so neither call can notice. */
TUTTI_TEST_RANKS(Disagreement, ShowsAtFinalize, EXACTLY(2), HOST, QUIET)
{
    int value = 0;
    if (self->rank == 1)
        sleep_us(20000);
    TUTTI_ASSERT_OK(ncclBcast(&value, 1, ncclInt, self->rank, self->comm, NULL));
    TUTTI_ASSERT_RESULT(ncclCommFinalize(self->comm), ncclInvalidUsage);
    message_check_calls("root 0", "root 1");
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
}

/* Were the refused call forgotten, that rank's second call would pair with its peers' first. */
static void refusal_run(struct tutti_test_rank *self, bool grouped)
{
    struct trial trial = trial_create(self, false);
    struct tutti_kit_call call = CALL(ALL_REDUCE, Int, .count = 5);
    tutti_test_barrier();
    if (self->rank == 1) {
        trial_prepare(&trial, self, call);
        if (grouped)
            TUTTI_ASSERT(ncclGroupStart() == ncclSuccess && trial_issue(&trial, self) == ncclSuccess);
        ASSERT_REFUSED(ncclAllReduce(NULL, NULL, 5, ncclInt, ncclSum, self->comm, self->stream),
                       ncclInvalidArgument, "sendbuff");
        if (grouped)
            TUTTI_ASSERT_RESULT(ncclGroupEnd(), ncclInvalidArgument);
    }
    TUTTI_ASSERT_RESULT(trial_run(&trial, self, call), ncclInvalidUsage);
    message_check_calls("ncclAllReduce(count 5", "rank 1 called ncclAllReduce(refused");
    broken_comm_end(self, ncclInvalidUsage);
    tutti_test_barrier();
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Disagreement, OneRankPassesAnInvalidArgument, FEW_RANKS)
{
    refusal_run(self, false);
}

TUTTI_TEST_RANKS(Disagreement, OneRanksGroupHasAnInvalidCall, FEW_RANKS)
{
    refusal_run(self, true);
}

TUTTI_TEST_RANKS(Disagreement, OnlyTheSendIsInvalid, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    if (self->rank == 0) {
        TUTTI_ASSERT_RESULT(ncclSend(NULL, 2, ncclInt, 1, self->comm, self->stream), ncclInvalidArgument);
    } else {
        ncclResult_t result = ncclRecv(trial.space.recv.data, 2, ncclInt, 0, self->comm, self->stream);
        TUTTI_ASSERT_RESULT(call_await(self, result), ncclInvalidUsage);
        message_check_calls("ncclRecv(count 2", "ncclSend(refused");
    }
    tutti_test_barrier();
    broken_comm_end(self, ncclInvalidUsage);
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Disagreement, BetweenASendAndItsReceive, EXACTLY(2), PROCESSES, QUIET)
{
    static const size_t counts[][2] = { { 2, 3 }, { 3, 2 }, { 0, 1 }, { 400000, 5 }, { 400000, 400001 } };
    struct trial trial = trial_create(self, false);
    for (size_t i = 0; i < TUTTI_COUNT_OF(counts); i++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        char *data = trial.space.recv.data;
        ncclResult_t result =
            call_await(rank, rank->rank ? ncclRecv(data, counts[i][1], ncclInt, 0, rank->comm, rank->stream)
                                        : ncclSend(data, counts[i][0], ncclInt, 1, rank->comm, rank->stream));
        if (result == ncclSuccess && rank->rank == 0)
            result = trial_run(&trial, rank, MEETING);
        TUTTI_ASSERT_RESULT(result, ncclInvalidUsage);
        message_check_calls("rank 0 called ncclSend(count", "rank 1 called ncclRecv(count");
        broken_comm_end(rank, ncclInvalidUsage);
        ranks_destroy(rank);
    }
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Disagreement, BetweenAlltoAllvCounts, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    const size_t places[] = { 0, 2 }, gives[] = { 1, 1 }, takes[] = { 1 + (size_t)self->rank, 1 };
    ncclResult_t result =
        call_await(self, ncclAlltoAllv(trial.space.send.data, gives, places, trial.space.recv.data, takes,
                                       places, ncclInt, self->comm, self->stream));
    if (result == ncclSuccess && self->rank == 0)
        result = trial_run(&trial, self, MEETING);
    TUTTI_ASSERT_RESULT(result, ncclInvalidUsage);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL),
                          "rank 0 has sendcounts[1] = 1, but rank 1 has recvcounts[0] = 2");
    broken_comm_end(self, ncclInvalidUsage);
    trial_destroy(&trial);
}

/* A rank that only gives learns at its next call. */
static void uneven_failure_check(struct tutti_test_rank *self, struct trial *trial, ncclResult_t result,
                                 const char *text)
{
    result = call_await(self, result);
    TUTTI_ASSERT_RESULT(result == ncclSuccess ? trial_run(trial, self, MEETING) : result, ncclInvalidUsage);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), text);
    broken_comm_end(self, ncclInvalidUsage);
    trial_destroy(trial);
}

TUTTI_TEST_RANKS(Disagreement, BetweenGatheredCounts, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    const size_t places[] = { 0, 2 }, takes[] = { 0, 3 };
    uneven_failure_check(self, &trial,
                         tutti_gather_v(trial.space.send.data, 0, trial.space.recv.data, takes, places,
                                        ncclInt, 0, self->comm, self->stream),
                         "rank 1 has sendcounts[0] = 0, but rank 0 has recvcounts[1] = 3");
}

/* On several machines the two ends then expect the block on different routes. */
static void short_and_long_run(struct tutti_test_rank *self, size_t given, size_t taken, const char *text)
{
    struct trial trial = trial_create(self, false);
    const size_t places[] = { 0, 100000, 200000, 300000 };
    size_t gives[] = { 1, 1, 1, 1 }, takes[] = { 1, 1, 1, 1 };
    gives[1] = self->rank == 0 ? given : 1;
    takes[0] = self->rank == 1 ? taken : 1;
    ncclResult_t result =
        call_await(self, ncclAlltoAllv(trial.space.send.data, gives, places, trial.space.recv.data, takes,
                                       places, ncclInt, self->comm, self->stream));
    TUTTI_ASSERT(self->rank != 1 || result != ncclSuccess);
    uneven_failure_check(self, &trial, result, text);
}

TUTTI_TEST_RANKS(Disagreement, ALongBlockForAShortOne, .min_ranks = 3, .max_ranks = 4, PROCESSES, HOST, QUIET)
{
    short_and_long_run(self, 100000, 2,
                       "rank 0 has sendcounts[1] = 100000, but rank 1 has recvcounts[0] = 2");
}

TUTTI_TEST_RANKS(Disagreement, AShortBlockForALongOne, .min_ranks = 3, .max_ranks = 4, PROCESSES, HOST, QUIET)
{
    short_and_long_run(self, 2, 100000,
                       "rank 0 has sendcounts[1] = 2, but rank 1 has recvcounts[0] = 100000");
}

TUTTI_TEST_RANKS(Disagreement, OnTheOperatorOfAScan, FEW_RANKS, HOST)
{
    struct trial trial = trial_create(self, false);
    bool is_odd = self->rank == self->ranks - 1;
    ncclResult_t result = tutti_scan(trial.space.send.data, trial.space.recv.data, 5, ncclInt,
                                     is_odd ? ncclMax : ncclSum, self->comm, NULL);
    TUTTI_ASSERT(!is_odd || result != ncclSuccess);
    uneven_failure_check(self, &trial, result, "called tutti_scan(count 5, int32, max)");
}

TUTTI_TEST_RANKS(Disagreement, OnTheOrderOfListedCounts, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    const size_t counts[] = { 1, 2, 1 };
    uneven_failure_check(self, &trial,
                         tutti_reduce_scatter_v(trial.space.send.data, trial.space.recv.data,
                                                counts + self->rank, ncclInt, ncclSum, self->comm,
                                                self->stream),
                         "rank 1 called tutti_reduce_scatter_v(counts up to 2");
}

/* The block that rank 1 scatters has the length that rank 0 gathers. */
TUTTI_TEST_RANKS(Disagreement, OnWhichRaggedCall, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    const size_t places[] = { 0, 1 }, counts[] = { 1, 1 };
    void *send = trial.space.send.data, *recv = trial.space.recv.data;
    ncclResult_t result =
        self->rank ? tutti_scatter_v(send, counts, places, recv, 1, ncclInt, 1, self->comm, self->stream)
                   : tutti_gather_v(send, 1, recv, counts, places, ncclInt, 0, self->comm, self->stream);
    TUTTI_ASSERT(self->rank || call_await(self, result) != ncclSuccess);
    uneven_failure_check(self, &trial, result, "rank 1 called tutti_scatter_v(int32, root 1)");
}

/* The last rank gives to the first, which on several machines is its neighbour if there are four. */
static void far_behind_run(struct tutti_test_rank *self, const char *text)
{
    struct trial trial = trial_create(self, false);
    ncclResult_t result = ncclSuccess;
    for (int call = 0; call < 5000 && result == ncclSuccess; call++)
        result = self->rank == self->ranks - 1
                     ? tutti_gather_v(&call, 1, NULL, NULL, NULL, ncclInt, 0, self->comm, NULL)
                     : tutti_barrier(self->comm, NULL);
    uneven_failure_check(self, &trial, result, text);
}

TUTTI_TEST_RANKS(Disagreement, FarBehindARankThatOnlyGives, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    far_behind_run(self, "rank 0 called tutti_barrier, but rank 1 called tutti_gather_v");
}

TUTTI_TEST_RANKS(Disagreement, FarBehindANeighbourThatOnlyGives, EXACTLY(4), PROCESSES, HOST, QUIET)
{
    far_behind_run(self, "called tutti_barrier, but rank 3 called tutti_gather_v");
}

/* Empty calls fill its history three times as fast, and it gives by each route in turn. */
TUTTI_TEST_RANKS(Disagreement, FarBehindARankThatGivesInManyWays, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    struct trial trial = trial_create(self, false);
    ncclResult_t result = self->rank ? tutti_barrier(self->comm, NULL) : ncclSuccess;
    for (int call = 0, value = 0; call < 9000 && result == ncclSuccess; call++)
        result = call % 3   ? ncclAllReduce(NULL, NULL, 0, call % 3 == 1 ? ncclInt : ncclFloat, ncclSum,
                                            self->comm, NULL)
                 : call % 2 ? tutti_scan(&value, &value, 1, ncclInt, ncclSum, self->comm, NULL)
                            : ncclBcast(&value, 1, ncclInt, 0, self->comm, NULL);
    uneven_failure_check(
        self, &trial, result,
        "rank 0 called ncclBroadcast(count 1, int32, root 0), but rank 1 called tutti_barrier");
}

/* With nobody reacting, the stream is held for 10 s, and the output then cannot pass for a result. */
TUTTI_TEST_RANKS(Disagreement, AnIgnoredFailureSpoilsTheOutput, EXACTLY(2), PROCESSES, GPU, QUIET)
{
    struct trial trial = trial_create(self, false);
    trial_prepare(&trial, self, CALL(ALL_REDUCE, Float, .count = 1000 + (size_t)self->rank));
    ASSERT_KIT(tutti_kit_buffer_fill(trial.space.recv, 0));
    struct tutti_test_log *log = tutti_test_log_begin("WARN", NULL);
    tutti_test_barrier();
    uint64_t started_ns = tutti_now_ns();
    TUTTI_ASSERT_OK(trial_issue(&trial, self));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    TUTTI_ASSERT(tutti_now_ns() - started_ns >= 10 * TUTTI_SECOND_NS);
    ASSERT_WITHIN(started_ns, 11300);
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "ranks disagree");
    tutti_test_log_end(log);

    uint32_t words[1002];
    ASSERT_KIT(tutti_kit_buffer_download(tutti_kit_buffer_slice(trial.space.recv, 0, sizeof words), words));
    for (size_t i = 0; i < TUTTI_COUNT_OF(words); i++)
        TUTTI_ASSERT_EQ(words[i], i < trial.call.count ? UINT32_MAX : 0);
    broken_comm_end(self, ncclInvalidUsage);
    trial_destroy(&trial);
}

/* Far more empty calls than a history holds, of two kinds, after calls that agree. */
TUTTI_TEST_RANKS(Disagreement, OneRankRunsAheadOnEmptyCalls, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    for (int agreed = 0; agreed <= 5; agreed += 5) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        for (int call = 0; call < (rank->rank ? agreed : 3000); call++)
            TUTTI_ASSERT_OK(ncclAllReduce(NULL, NULL, 0, call > 9 && call % 2 ? ncclFloat : ncclInt, ncclSum,
                                          rank->comm, rank->stream));
        tutti_test_barrier();
        if (rank->rank) {
            TUTTI_ASSERT_RESULT(trial_run(&trial, rank, CALL(ALL_REDUCE, Int, .count = 4)), ncclInvalidUsage);
            message_check_calls("rank 0 called ncclAllReduce(count 0", "rank 1 called ncclAllReduce(count 4");
            TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), agreed ? "collective 6:" : "collective 1:");
        }
        tutti_test_barrier();
        broken_comm_end(rank, ncclInvalidUsage);
        ranks_destroy(rank);
    }
    trial_destroy(&trial);
}

/* Its second message must not pass for its first, and waiting for the answer must not hang both. */
TUTTI_TEST_RANKS(Disagreement, ARefusedSendIsNotForgotten, EXACTLY(2), PROCESSES, QUIET)
{
    struct trial trial = trial_create(self, false);
    for (int sends_again = 0; sends_again < 2; sends_again++) {
        struct tutti_test_rank *rank = ranks_join_again(self, NULL);
        char *data = trial.space.recv.data;
        if (rank->rank == 0)
            TUTTI_ASSERT_RESULT(ncclSend(NULL, 2, ncclInt, 1, rank->comm, rank->stream), ncclInvalidArgument);
        if (rank->rank == 0 && sends_again)
            TUTTI_ASSERT_OK(ncclSend(data, 2, ncclInt, 1, rank->comm, rank->stream));
        TUTTI_ASSERT_RESULT(
            call_await(rank, ncclRecv(data, 2, ncclInt, !rank->rank, rank->comm, rank->stream)),
            ncclInvalidUsage);
        message_check_calls("rank 1 called ncclRecv(count 2", "rank 0 called ncclSend(refused");
        broken_comm_end(rank, ncclInvalidUsage);
        ranks_destroy(rank);
    }
    trial_destroy(&trial);
}

TUTTI_TEST_RANKS(Disagreement, ShowsToASenderAtFinalize, EXACTLY(2), HOST, QUIET)
{
    int values[3] = { 0 };
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclSend(values, 2, ncclInt, 1, self->comm, NULL));
        TUTTI_ASSERT_RESULT(ncclCommFinalize(self->comm), ncclInvalidUsage);
    } else {
        sleep_us(20000);
        TUTTI_ASSERT_RESULT(ncclRecv(values, 3, ncclInt, 0, self->comm, NULL), ncclInvalidUsage);
    }
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
}

TUTTI_TEST_RANKS(Disagreement, SparesTheGroupsOtherCommunicators, EXACTLY(2), PROCESSES, HOST, QUIET)
{
    struct trial trial = trial_create(self, false);
    struct tutti_test_rank *broken = ranks_join_again(self, NULL);
    TUTTI_ASSERT_RESULT(trial_run(&trial, broken, CALL(ALL_REDUCE, Int, .count = 1 + (size_t)self->rank)),
                        ncclInvalidUsage);
    trial_prepare(&trial, self, MEETING);
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(trial_issue(&trial, self));
    if (self->rank == 0)
        TUTTI_ASSERT_RESULT(trial_issue(&trial, broken), ncclInvalidUsage);
    TUTTI_ASSERT_RESULT(ncclGroupEnd(), self->rank ? ncclSuccess : ncclInvalidUsage);
    trial_check(&trial, self);
    ranks_destroy(broken);
    trial_destroy(&trial);
}
