/* The level's share of all 2^32 pairs of 16-bit floats, through two ranks. */
#include <inttypes.h>
#include <stdlib.h>

#include "kit/reference.h"
#include "support/check.h"

#define PAIRS (UINT64_C(1) << 32)
#define MOST_PAIRS_AT_ONCE TUTTI_MIB

/* Rank 0 gives the low half of each pair, and rank 1 the high half. They check every other result in turn. */
static void pairs_reduce(const struct tutti_test_rank *self, const uint32_t *pairs, size_t count,
                         ncclDataType_t type, ncclRedOp_t op)
{
    uint16_t *values = memory_allocate(count, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (uint16_t)(pairs[i] >> 16 * self->rank);
    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, count * sizeof *values);
    TUTTI_ASSERT_OK(ncclAllReduce(buffer.data, buffer.data, count, type, op, self->comm, self->stream));
    rank_buffer_collect(self, &buffer, values);

    for (size_t i = (size_t)self->rank; i < count; i += 2) {
        uint64_t inputs[] = { pairs[i] & UINT16_MAX, pairs[i] >> 16 };
        uint64_t due = tutti_kit_fold(type, tutti_op_of(op), 2, inputs, NULL, NULL);
        TUTTI_ASSERT_MSG(values[i] == due || tutti_kit_results_agree(type, values[i], due),
                         "the %s of the %s values %#" PRIx64 " and %#" PRIx64 " is %#x, not %#" PRIx64,
                         tutti_op_name(tutti_op_of(op)), tutti_type_name(type), inputs[0], inputs[1],
                         values[i], due);
    }
    free(values);
}

TUTTI_TEST_RANKS(Level, PairsOf16BitFloats, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, PATIENT)
{
    uint64_t total = tutti_test_sample_count(PAIRS);
    size_t most =
        tutti_min(MOST_PAIRS_AT_ONCE, tutti_divide_up(tutti_test_level()->max_memory, sizeof(uint16_t)));
    uint32_t *pairs = memory_allocate(most, sizeof *pairs);
    for (uint64_t first = 0; first < total; first += most) {
        size_t count = tutti_min(most, total - first);
        for (size_t i = 0; i < count; i++)
            pairs[i] = (uint32_t)tutti_test_sample(PAIRS, first + i);
        for (ncclRedOp_t op = ncclSum; op <= ncclProd; op++) {
            pairs_reduce(self, pairs, count, ncclFloat16, op);
            pairs_reduce(self, pairs, count, ncclBfloat16, op);
        }
    }
    free(pairs);
}
