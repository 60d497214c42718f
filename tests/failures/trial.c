#include "failures/trial.h"

#include <stdlib.h>

struct trial trial_create(const struct tutti_test_rank *rank, bool shared)
{
    struct trial trial = { 0 };
    enum tutti_kit_memory memory = shared ? TUTTI_KIT_MEM_ALLOC : rank_memory(rank);
    struct tutti_kit_buffer *buffers[] = { &trial.space.send, &trial.space.recv, &trial.space.bias };
    for (size_t i = 0; i < TUTTI_COUNT_OF(buffers); i++)
        ASSERT_KIT(tutti_kit_buffer_create(buffers[i], memory, TRIAL_BYTES, rank_is_gpu(rank)));
    return trial;
}

void trial_destroy(struct trial *trial)
{
    ASSERT_KIT(tutti_kit_buffer_destroy(&trial->space.send));
    ASSERT_KIT(tutti_kit_buffer_destroy(&trial->space.recv));
    ASSERT_KIT(tutti_kit_buffer_destroy(&trial->space.bias));
}

void trial_prepare(struct trial *trial, const struct tutti_test_rank *rank, struct tutti_kit_call call)
{
    call.ranks = rank->ranks;
    TUTTI_ASSERT(call.ranks <= (int)TUTTI_COUNT_OF(trial->machines));
    call.machines = tutti_comm_machines(rank->comm, trial->machines) == ncclSuccess ? trial->machines : NULL;
    call.root %= call.ranks;
    call.seed = call.seed ? call.seed : ++trial->calls;
    trial->call = call;
    trial->operands = tutti_kit_call_operands(&call, rank->rank, &trial->space);
    ASSERT_KIT(tutti_kit_operands_write(&call, rank->rank, &trial->operands));
}

ncclResult_t trial_issue(const struct trial *trial, const struct tutti_test_rank *rank)
{
    return tutti_kit_call_issue(&trial->call, rank->rank, &trial->operands, rank->comm, rank->stream);
}

ncclResult_t rank_await(const struct tutti_test_rank *rank)
{
    if (!rank_is_gpu(rank))
        return tutti_kit_stream_synchronize(rank_stream(rank));
    for (ncclResult_t state, error;; sleep_us(50)) {
        if ((state = tutti_kit_stream_query(rank_stream(rank))) != ncclInProgress)
            return state;
        TUTTI_ASSERT_OK(ncclCommGetAsyncError(rank->comm, &error));
        if (error != ncclSuccess)
            return error;
    }
}

ncclResult_t call_await(const struct tutti_test_rank *rank, ncclResult_t issued)
{
    return issued == ncclSuccess ? rank_await(rank) : issued;
}

void trial_check(const struct trial *trial, const struct tutti_test_rank *rank)
{
    struct tutti_kit_verdict verdict;
    ASSERT_KIT(tutti_kit_result_check(&trial->call, rank->rank, &trial->operands, &verdict));
    TUTTI_ASSERT_MSG(verdict.wrong == 0, "%s succeeded with wrong data",
                     tutti_kit_call_describe(&trial->call).text);
}

ncclResult_t trial_run(struct trial *trial, const struct tutti_test_rank *rank, struct tutti_kit_call call)
{
    trial_prepare(trial, rank, call);
    ncclResult_t result = call_await(rank, trial_issue(trial, rank));
    if (result == ncclSuccess)
        trial_check(trial, rank);
    return result;
}

void message_check_rank(int rank, bool is_named)
{
    char *name = text_format("rank %d", rank);
    TUTTI_ASSERT_MSG(text_has_word(ncclGetLastError(NULL), name) == is_named, "the message %s %s: %s",
                     is_named ? "does not name" : "names", name, ncclGetLastError(NULL));
    free(name);
}

void broken_comm_end(struct tutti_test_rank *rank, ncclResult_t expected)
{
    ncclResult_t state;
    TUTTI_ASSERT_OK(ncclCommGetAsyncError(rank->comm, &state));
    for (int pauses = 0; state == ncclSuccess && ranks_are_apart() && pauses < 500; pauses++) {
        sleep_us(1000);
        TUTTI_ASSERT_OK(ncclCommGetAsyncError(rank->comm, &state));
    }
    TUTTI_ASSERT_RESULT(state, expected);
    TUTTI_ASSERT_RESULT(ncclAllReduce(NULL, NULL, 0, ncclInt, ncclSum, rank->comm, rank->stream), expected);
    uint64_t started_ns = tutti_now_ns();
    TUTTI_ASSERT_OK(ncclCommAbort(rank->comm));
    ASSERT_WITHIN(started_ns, 100);
    rank->comm = NULL;
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(rank)));
}

void rank_shrink(struct tutti_test_rank *rank, int victim, int flags)
{
    int failed[TUTTI_MAX_RANKS], count;
    ncclComm_t parent = rank->comm;
    TUTTI_ASSERT_OK(tutti_comm_failed_ranks(parent, failed, &count));
    TUTTI_ASSERT_EQ(count, 1);
    TUTTI_ASSERT_EQ(failed[0], victim);
    TUTTI_ASSERT_OK(ncclCommShrink(parent, failed, count, &rank->comm, NULL, flags));
    TUTTI_ASSERT_OK(ncclCommDestroy(parent));

    int expected_rank = rank->rank - (rank->rank > victim), expected_ranks = rank->ranks - 1;
    rank_describe(rank);
    TUTTI_ASSERT_EQ(rank->rank, expected_rank);
    TUTTI_ASSERT_EQ(rank->ranks, expected_ranks);
}

void rank_set_timeout(struct tutti_test_rank *rank, const char *timeout)
{
    ncclUniqueId id = shared_id_create(rank);
    TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
    tutti_test_barrier();
    setenv("TUTTI_TIMEOUT", timeout, 1);
    TUTTI_ASSERT_OK(ncclCommInitRank(&rank->comm, rank->ranks, id, rank->rank));
    unsetenv("TUTTI_TIMEOUT");
}
