/* The bits of scans, whose route changes with size, type, operator and placement. */
#include <stdlib.h>
#include <string.h>

#include "kit/data.h"
#include "kit/reference.h"
#include "support/check.h"

enum { PERIOD = 61 };

struct scan {
    ncclDataType_t type;
    enum tutti_op op;
    bool is_exclusive;
    size_t count;
};

/* Most floats are of one magnitude, with full mantissas, so that the order of a fold shows. */
static uint64_t input_of(struct scan scan, int rank, size_t index)
{
    uint64_t random = tutti_kit_random(tutti_test_seed() + index % PERIOD, (uint64_t)rank << 8 | scan.type);
    if (tutti_kit_format_of(scan.type).exponent_bits && index % PERIOD > 8)
        return tutti_kit_narrow(scan.type, (double)(int64_t)random / 0x1p62);
    return random >> (64 - 8 * tutti_type_bytes(scan.type));
}

static void results_check(struct scan scan, int sources, const char *results)
{
    size_t element_bytes = tutti_type_bytes(scan.type);
    uint64_t expected[PERIOD], inputs[sources];
    for (size_t i = 0; i < PERIOD; i++) {
        for (int rank = 0; rank < sources; rank++)
            inputs[rank] = input_of(scan, rank, i);
        expected[i] = tutti_kit_fold(scan.type, scan.op, sources, inputs, NULL, NULL);
    }
    for (size_t i = 0; i < scan.count; i++) {
        uint64_t actual = 0;
        memcpy(&actual, results + i * element_bytes, element_bytes);
        if (actual != expected[i % PERIOD])
            TUTTI_ASSERT_MSG(tutti_kit_results_agree(scan.type, actual, expected[i % PERIOD]),
                             "element %zu of %zu differs in the %s of %d ranks' %s", i, scan.count,
                             tutti_kit_name(&tutti_kit_ops, scan.op), sources,
                             tutti_kit_name(&tutti_kit_types, scan.type));
    }
}

static void scan_run(struct tutti_test_rank *self, struct scan scan)
{
    size_t element_bytes = tutti_type_bytes(scan.type), period_bytes = PERIOD * element_bytes;
    char *values = memory_allocate(scan.count + PERIOD, element_bytes);
    for (size_t i = 0; i < PERIOD; i++)
        memcpy(values + i * element_bytes, (uint64_t[]){ input_of(scan, self->rank, i) }, element_bytes);
    for (size_t i = PERIOD; i < scan.count; i += PERIOD)
        memcpy(values + i * element_bytes, values, period_bytes);

    struct tutti_kit_buffer buffer = rank_buffer_create(self, values, scan.count * element_bytes);
    TUTTI_ASSERT_OK((scan.is_exclusive ? tutti_exscan : tutti_scan)(
        buffer.data, buffer.data, scan.count, scan.type, (ncclRedOp_t)scan.op, self->comm, self->stream));
    rank_buffer_collect(self, &buffer, values);
    if (self->rank > 0 || !scan.is_exclusive)
        results_check(scan, self->rank + !scan.is_exclusive, values);
    free(values);
}

TUTTI_TEST_RANKS(Added, ScansOfEveryTypeAndOperatorFoldFromTheLeft, .min_ranks = 3, .sparse = true,
                 .layouts = TUTTI_TEST_PROCESSES)
{
    for (ncclDataType_t type = 0; type < ncclNumTypes; type++)
        for (enum tutti_op op = 0; op <= TUTTI_OP_AVG; op++)
            for (int turn = 0; turn < 2; turn++)
                scan_run(self, (struct scan){ type, op, (type + op + turn) % 2,
                                              (turn ? 70008 : 488) / tutti_type_bytes(type) });
}
