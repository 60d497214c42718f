/* Each collective on its own: in and out of place, in a graph, and on managed or registered memory. */
#include "support/batch.h"
#include "support/comms.h"

#define ON_GPU SPARSE, GPU

#define MANAGED .options.memories = MEMORY_BIT(TUTTI_KIT_MANAGED)
#define GRAPH .options.graph = true
#define REGISTERED .options.registered = true
#define IN_PLACE .call.in_place = true

struct scenario {
    struct tutti_kit_call call;
    struct batch_options options;
    bool every_pair; /* of type and operator, rather than each type once */
};

static void small_calls_add(struct batch *batch, struct scenario scenario)
{
    static const size_t counts[] = { 384, 1, 131, 7, 0, 1021, 33 };
    struct tutti_kit_call call = scenario.call;
    bool every_op = scenario.every_pair && tutti_kit_collective_reduces(call.collective);
    int turn = batch->self->ranks;
    for (call.type = 0; call.type < ncclNumTypes; call.type++) {
        for (int i = 0; i < (every_op ? TUTTI_NCCL_OP_COUNT : 1); i++, turn++) {
            call.op = (enum tutti_op)(turn % TUTTI_NCCL_OP_COUNT);
            call.count = counts[turn % (int)TUTTI_COUNT_OF(counts)];
            call.root = turn;
            batch_add(batch, call);
        }
    }
}

static void large_calls_add(struct batch *batch, struct tutti_kit_call call)
{
    call.type = ncclFloat32;
    call.count = batch_count_for(batch, call, 1536 * TUTTI_KIB);
    batch_add(batch, call);
    call.type = ncclBfloat16;
    call.root = batch->self->ranks - 1;
    call.count = batch_count_for(batch, call, 106654);
    batch_add(batch, call);
}

static void scenario_run_once(struct tutti_test_rank *self, struct scenario scenario)
{
    struct batch batch = batch_create(self, scenario.options);
    small_calls_add(&batch, scenario);
    large_calls_add(&batch, scenario.call);
    batch_run(&batch);
}

static void scenario_run(struct tutti_test_rank *self, struct scenario scenario)
{
    scenario_run_once(self, scenario);
    /* Host ranks take another path with buffers that their peers can reach. */
    if (!rank_is_gpu(self)) {
        scenario.options.memories = MEMORY_BIT(TUTTI_KIT_MEM_ALLOC);
        scenario.every_pair = false;
        scenario_run_once(self, scenario);
    }
}

#define CASE(suite, name, sweep, kind, ...)                                                        \
    TUTTI_TEST_RANKS(suite, name, sweep)                                                           \
    {                                                                                              \
        scenario_run(self, (struct scenario){ .call.collective = TUTTI_KIT_##kind, __VA_ARGS__ }); \
    }

#define CASES(suite, kind)                                          \
    CASE(suite, OutOfPlace, SWEEP, kind, .every_pair = true)        \
    CASE(suite, OutOfPlaceGraph, ON_GPU, kind, GRAPH)               \
    CASE(suite, InPlace, SWEEP, kind, IN_PLACE, .every_pair = true) \
    CASE(suite, InPlaceGraph, ON_GPU, kind, IN_PLACE, GRAPH)        \
    CASE(suite, ManagedMem, ON_GPU, kind, MANAGED)                  \
    CASE(suite, ManagedMemGraph, ON_GPU, kind, MANAGED, GRAPH)

CASES(AllReduce, ALL_REDUCE)
CASES(AllGather, ALL_GATHER)
CASES(AlltoAll, ALL_TO_ALL)
CASES(AlltoAllv, ALL_TO_ALL_V)
CASES(Broadcast, BROADCAST)
CASES(Gather, GATHER)
CASES(Scatter, SCATTER)
CASES(Reduce, REDUCE)
CASES(ReduceScatter, REDUCE_SCATTER)

CASE(AllReduce, UserBufferRegistration, SPARSE, ALL_REDUCE, REGISTERED)
CASE(AllReduce, ManagedMemUserBufferRegistration, ON_GPU, ALL_REDUCE, REGISTERED, MANAGED)
CASE(AllGather, UserBufferRegistration, SPARSE, ALL_GATHER, REGISTERED)
CASE(AllGather, ManagedMemUserBufferRegistration, ON_GPU, ALL_GATHER, REGISTERED, MANAGED)
CASE(SendRecv, Ring, SWEEP, SEND_RECV, )
CASE(SendRecv, RingGraph, ON_GPU, SEND_RECV, GRAPH)
CASE(SendRecv, UserBufferRegister, SPARSE, SEND_RECV, REGISTERED)

/* The older entry points. */
#define OLD_NAME .call.old_name = true
CASE(Broadcast, Bcast, SPARSE, BROADCAST, OLD_NAME, IN_PLACE)
CASE(AllToAll, OutOfPlace, SPARSE, ALL_TO_ALL, OLD_NAME)
CASE(AllToAll, OutOfPlaceGraph, ON_GPU, ALL_TO_ALL, OLD_NAME, GRAPH)
CASE(AllToAll, ManagedMem, ON_GPU, ALL_TO_ALL, OLD_NAME, MANAGED)
CASE(AllToAll, ManagedMemGraph, ON_GPU, ALL_TO_ALL, OLD_NAME, MANAGED, GRAPH)
CASE(AllToAllv, OutOfPlace, SPARSE, ALL_TO_ALL_V, OLD_NAME)
CASE(AllToAllv, OutOfPlaceGraph, ON_GPU, ALL_TO_ALL_V, OLD_NAME, GRAPH)

TUTTI_TEST_RANKS(AllReduce, PreMultScalar, SPARSE)
{
    static const size_t counts[] = { 393216, 12288, 8209, 384 };
    for (int stored = 0; stored <= 1; stored++) {
        struct batch batch = batch_create(self, (struct batch_options){ .stored_scalars = stored });
        struct tutti_kit_call call = { TUTTI_KIT_ALL_REDUCE, ncclFloat32, TUTTI_OP_PREMULSUM, .count = 0 };
        for (size_t i = 0; i < TUTTI_COUNT_OF(counts); i++) {
            call.count = counts[i];
            batch_add(&batch, call);
        }
        for (call.type = 0; call.type < ncclNumTypes; call.type++)
            batch_add(&batch, call);
        batch_run(&batch);
    }
}

/* Tutti has no channels. Asking for many must not change the results. */
static void channels_run(struct tutti_test_rank *self, enum tutti_kit_collective collective, size_t blocks)
{
    for (int graph = 0; graph <= rank_is_gpu(self); graph++) {
        struct batch batch = batch_create(self, (struct batch_options){ .graph = graph });
        batch_add(&batch,
                  (struct tutti_kit_call){ collective, ncclBfloat16, .count = 2 * TUTTI_MIB / blocks });
        batch_add(&batch, (struct tutti_kit_call){ collective, ncclBfloat16, .count = 1024 });
        batch_run(&batch);
    }
}

#define EIGHT_RANKS .min_ranks = 8, .layouts = TUTTI_TEST_ONE_THREAD

TUTTI_TEST_RANKS(AllReduce, Channels, EIGHT_RANKS,
                 .variants = { "NCCL_MIN_NCHANNELS=84", "NCCL_MIN_NCHANNELS=112" })
{
    channels_run(self, TUTTI_KIT_ALL_REDUCE, 1);
}

TUTTI_TEST_RANKS(AlltoAll, Channels, EIGHT_RANKS, .env = { "NCCL_MIN_NCHANNELS=112" })
{
    channels_run(self, TUTTI_KIT_ALL_TO_ALL, (size_t)self->ranks);
}

/* DropIn.AProfilerSeesRanges reads the ranges themselves. */
TUTTI_TEST_RANKS(AllReduce, ROCTX, EIGHT_RANKS, .env = { "RCCL_LOG_ROCTX=1" })
{
    scenario_run(self, (struct scenario){ .call.collective = TUTTI_KIT_ALL_REDUCE });
}

TUTTI_TEST_RANKS(NonBlocking, SingleCalls, SPARSE)
{
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    struct tutti_test_rank *ranks = ranks_join_again(self, &config);
    comm_exercise(ranks);
    ranks_destroy(ranks);
}
