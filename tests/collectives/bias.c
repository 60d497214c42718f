/* ncclAllReduceWithBias, where every rank gives a bias of its own. */
#include "support/batch.h"

static void bias_calls_add(struct batch *batch, ncclDataType_t type, enum tutti_op op, size_t count)
{
    struct tutti_kit_call call = { TUTTI_KIT_ALL_REDUCE_BIAS, type, op, .count = count };
    batch_add(batch, call);
    call.count = count / 5 + 1;
    call.in_place = true;
    call.values = TUTTI_KIT_EXTREME;
    batch_add(batch, call);
}

static void bias_run(struct tutti_test_rank *self, ncclDataType_t type, enum tutti_op op)
{
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    bias_calls_add(&batch, type, op, 2048);
    /* Long enough for every vector loop, with elements left over. */
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE_BIAS, type, op, .count = 8209 });
    batch_run(&batch);
}

#define BIAS_CASE(type, name, op)                                            \
    TUTTI_TEST_RANKS(AllReduce, Bias##type##_##name, .min_ranks = 2, SPARSE) \
    {                                                                        \
        bias_run(self, nccl##type, TUTTI_OP_##op);                           \
    }

#define BIAS_CASES(type)      \
    BIAS_CASE(type, Sum, SUM) \
    BIAS_CASE(type, Max, MAX) \
    BIAS_CASE(type, Min, MIN) \
    BIAS_CASE(type, Prod, PROD)

BIAS_CASES(Int8)
BIAS_CASES(Uint8)
BIAS_CASES(Int32)
BIAS_CASES(Uint32)
BIAS_CASES(Int64)
BIAS_CASES(Uint64)
BIAS_CASES(Float32)
BIAS_CASES(Float64)

TUTTI_TEST_RANKS(AllReduce, BiasOfEveryTypeAndOperator, SWEEP)
{
    struct batch batch = batch_create(self, (struct batch_options){ 0 });
    for (ncclDataType_t type = 0; type < ncclNumTypes; type++)
        for (enum tutti_op op = 0; op < TUTTI_NCCL_OP_COUNT; op++)
            bias_calls_add(&batch, type, op, 131);
    bias_calls_add(&batch, ncclFloat16, TUTTI_OP_AVG, 393216);
    batch_run(&batch);
}
