#include "support/batch.h"

#include <stdlib.h>
#include <string.h>

#include "support/space.h"

struct batch_rank {
    struct space *space;
    struct tutti_kit_stream streams[BATCH_MAX_STREAMS];
    struct tutti_kit_graph *graph;
};

static int driven_by(const struct batch *batch)
{
    return batch->self->comm ? batch->self->driven : 0;
}

static int stream_count(const struct batch *batch)
{
    return batch->options.streams ? batch->options.streams : 1;
}

/* Allocating or freeing GPU memory waits for the whole process, and so for ranks that wait for this one.
 * Host ranks go on alone, to show that a rank's buffers are its own again once its call is done. */
static void gpu_ranks_meet(const struct batch *batch)
{
    if (rank_is_gpu(batch->self) || batch->options.mixed)
        tutti_test_barrier();
}

/* Whether a variable's list of names, if there is one, has `value`. */
static bool list_allows(const char *variable, const struct tutti_kit_names *names, int value)
{
    const char *list = getenv(variable);
    if (!list || !*list)
        return true;
    bool listed = false;
    for (; *list; list += strspn(list, ",; ")) {
        char *name = strndup(list, strcspn(list, ",; "));
        TUTTI_ASSERT(name);
        int found = tutti_kit_name_find(names, name);
        TUTTI_ASSERT_MSG(found >= 0, "%s has the unknown name \"%s\"", variable, name);
        listed |= found == value;
        list += strlen(name);
        free(name);
    }
    return listed;
}

struct batch batch_create(struct tutti_test_rank *self, struct batch_options options)
{
    TUTTI_ASSERT(options.streams <= (options.graph ? 1 : BATCH_MAX_STREAMS));
    return (struct batch){ .options = options, .self = self };
}

void batch_add(struct batch *batch, struct tutti_kit_call call)
{
    if (!list_allows("UT_DATATYPES", &tutti_kit_types, call.type) ||
        (tutti_kit_collective_reduces(call.collective) && !list_allows("UT_REDOPS", &tutti_kit_ops, call.op)))
        return;
    if (!batch->machines && batch->self->comm) {
        batch->machines = memory_allocate((size_t)batch->self->ranks, sizeof *batch->machines);
        TUTTI_ASSERT_OK(tutti_comm_machines(batch->self->comm, batch->machines));
    }
    call.ranks = batch->self->ranks;
    call.machines = batch->machines;
    call.root %= call.ranks;
    call.in_place &= tutti_kit_collective_runs_in_place(call.collective);
    if (!call.seed)
        call.seed = tutti_kit_random(tutti_test_seed() + call.count, (uint64_t)batch->count) >> 32;

    struct tutti_kit_call *calls = reallocarray(batch->calls, (size_t)batch->count + 1, sizeof call);
    TUTTI_ASSERT(calls);
    calls[batch->count++] = call;
    batch->calls = calls;
}

void batch_add_each_collective(struct batch *batch, ncclDataType_t type, size_t count)
{
    for (enum tutti_kit_collective collective = 0; collective < TUTTI_KIT_COLLECTIVE_COUNT; collective++)
        batch_add(batch, (struct tutti_kit_call){ collective, type, .count = count, .root = batch->count });
}

size_t batch_count_for(const struct batch *batch, struct tutti_kit_call call, size_t bytes)
{
    call.count = 1;
    call.ranks = batch->self->ranks;
    struct tutti_kit_layout unit = tutti_kit_call_layout(&call, call.root);
    return bytes / tutti_max(unit.send_bytes, unit.recv_bytes);
}

void batch_add_random(struct batch *batch, uint64_t seed, int most_bits)
{
    struct tutti_kit_call call = {
        .collective = (enum tutti_kit_collective)(tutti_kit_random(seed, 0) % TUTTI_KIT_COLLECTIVE_COUNT),
        .type = (ncclDataType_t)(tutti_kit_random(seed, 1) % ncclNumTypes),
        .op = (enum tutti_op)(tutti_kit_random(seed, 2) % TUTTI_NCCL_OP_COUNT),
        .root = (int)(tutti_kit_random(seed, 3) % TUTTI_MAX_RANKS),
        .in_place = tutti_kit_random(seed, 4) % 2,
        .old_name = tutti_kit_random(seed, 5) % 2,
        .values = tutti_kit_random(seed, 6) % 3 ? TUTTI_KIT_ORDINARY : TUTTI_KIT_EXTREME,
        .seed = seed >> 32,
    };
    /* Every order of magnitude is as likely as any other. */
    size_t most = batch_count_for(batch, call, (size_t)1 << tutti_kit_random(seed, 7) % (most_bits + 1U));
    call.count = tutti_kit_random(seed, 8) % (most + 3);
    batch_add(batch, call);
}

static void inputs_write(struct batch *batch)
{
    for (int i = 0; i < driven_by(batch); i++)
        space_write(batch->ranks[i].space);
    gpu_ranks_meet(batch);
}

void batch_prepare(struct batch *batch)
{
    if (batch->count == 0)
        TUTTI_TEST_SKIP("UT_DATATYPES and UT_REDOPS rule out its calls");
    tutti_test_note("a batch of %d calls (memories 0x%x, groups of %d, %d streams), the first being %s",
                    batch->count, batch->options.memories, batch->options.group_size, batch->options.streams,
                    tutti_kit_call_describe(batch->calls).text);
    batch->ranks = memory_allocate((size_t)driven_by(batch), sizeof *batch->ranks);
    for (int i = 0; i < driven_by(batch); i++) {
        const struct tutti_test_rank *rank = &batch->self[i];
        batch->ranks[i].space = space_create(batch, rank);
        batch->ranks[i].streams[0] = rank_stream(rank);
        for (int stream = 0; stream < batch->options.streams; stream++)
            ASSERT_KIT(tutti_kit_stream_create(&batch->ranks[i].streams[stream], rank_is_gpu(rank)));
    }
    inputs_write(batch);
}

void batch_rewrite(struct batch *batch)
{
    for (int index = 0; index < batch->count; index++)
        batch->calls[index].seed++;
    inputs_write(batch);
}

static void call_issue(const struct batch *batch, int index, int driven)
{
    const struct tutti_kit_call *call = &batch->calls[index];
    const struct tutti_test_rank *rank = &batch->self[driven];
    uint64_t random = tutti_kit_random(call->seed + 1, (uint64_t)rank->rank);
    /* The longer pauses put the waiting ranks to sleep. */
    if (batch->options.skewed && random % 32 == 0)
        sleep_us(10U << (random >> 61));

    struct tutti_kit_operands operands = space_operands(batch->ranks[driven].space, index);
    cudaStream_t stream = batch->ranks[driven].streams[index % stream_count(batch)].handle;
    ncclResult_t result = tutti_kit_call_issue(call, rank->rank, &operands, rank->comm, stream);
    TUTTI_ASSERT_MSG(result_await(result, rank->comm) == ncclSuccess, "call %d (%s) failed on rank %d: %s",
                     index, tutti_kit_call_describe(call).text, rank->rank, tutti_kit_error());
}

static void calls_issue(const struct batch *batch)
{
    bool grouped = batch->options.group_size || driven_by(batch) > 1;
    int step = batch->options.group_size ? batch->options.group_size : 1;
    for (int first = 0; first < batch->count;) {
        int end = step < batch->count - first ? first + step : batch->count;
        if (grouped)
            TUTTI_ASSERT_OK(ncclGroupStart());
        for (int i = 0; i < driven_by(batch); i++)
            for (int index = first; index < end; index++)
                call_issue(batch, index, i);
        if (grouped)
            TUTTI_ASSERT_OK(result_await(ncclGroupEnd(), batch->self->comm));
        first = end;
    }
}

void batch_capture(struct batch *batch)
{
    for (int i = 0; i < driven_by(batch); i++)
        ASSERT_KIT(tutti_kit_capture_begin(batch->ranks[i].streams[0]));
    calls_issue(batch);
    for (int i = 0; i < driven_by(batch); i++)
        ASSERT_KIT(tutti_kit_capture_end(batch->ranks[i].streams[0], &batch->ranks[i].graph));
    gpu_ranks_meet(batch);
}

void batch_issue(struct batch *batch)
{
    if (driven_by(batch) == 0 || !batch->ranks->graph) {
        calls_issue(batch);
        return;
    }
    for (int i = 0; i < driven_by(batch); i++)
        ASSERT_KIT(tutti_kit_graph_launch(batch->ranks[i].graph, batch->ranks[i].streams[0]));
}

void batch_wait(struct batch *batch)
{
    for (int i = 0; i < driven_by(batch); i++)
        for (int stream = 0; stream < stream_count(batch); stream++)
            ASSERT_KIT(tutti_kit_stream_synchronize(batch->ranks[i].streams[stream]));
    gpu_ranks_meet(batch);
}

void batch_check(struct batch *batch)
{
    batch_wait(batch);
    for (int i = 0; i < driven_by(batch); i++)
        space_check(batch->ranks[i].space);
}

void batch_destroy(struct batch *batch)
{
    for (int i = 0; i < driven_by(batch); i++) {
        if (batch->ranks[i].graph)
            ASSERT_KIT(tutti_kit_graph_destroy(batch->ranks[i].graph));
        for (int stream = 0; stream < batch->options.streams; stream++)
            ASSERT_KIT(tutti_kit_stream_destroy(batch->ranks[i].streams[stream]));
        space_destroy(batch->ranks[i].space);
    }
    gpu_ranks_meet(batch);
    free(batch->ranks);
    free(batch->calls);
    free(batch->machines);
    *batch = (struct batch){ 0 };
}

void batch_run(struct batch *batch)
{
    batch_prepare(batch);
    if (batch->options.graph) {
        batch_capture(batch);
        batch_issue(batch);
        batch_check(batch);
        batch_rewrite(batch);
    }
    batch_issue(batch);
    batch_check(batch);
    batch_destroy(batch);
}

void comm_exercise(struct tutti_test_rank *self)
{
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    batch_add_each_collective(&batch, ncclFloat32, 37);
    batch_run(&batch);
}
