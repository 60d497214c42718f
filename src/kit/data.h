/* data.h: seeded inputs for a call, and the check of its result.
 *
 * An input depends only on the call's seed, values, type and operator, the rank and the index. So any rank
 * can work out any result, and calls that differ in nothing else fold the same elements. */
#ifndef TUTTI_KIT_DATA_H
#define TUTTI_KIT_DATA_H

#include "kit/call.h"

/* Inputs repeat after this many elements, so a long buffer costs only copies and comparisons.
 * It is prime, so that no misplaced chunk of a round size looks right. */
#define TUTTI_KIT_PERIOD ((size_t)4093)

/* The `index`th of a sequence of well-mixed numbers: SplitMix64. */
static inline uint64_t tutti_kit_random(uint64_t seed, uint64_t index)
{
    uint64_t mixed = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

/* A rank's PreMulSum scalar. */
uint64_t tutti_kit_scalar(const struct tutti_kit_call *call, int rank);

/* Writes a rank's send buffer, bias and stored scalar, after filling its receive buffer with a junk byte. */
ncclResult_t tutti_kit_operands_write(const struct tutti_kit_call *call, int rank,
                                      const struct tutti_kit_operands *operands);

struct tutti_kit_verdict {
    size_t wrong; /* elements; the rest describes the first of them */
    size_t index;
    uint64_t expected, actual;
};

/* Compares a rank's receive buffer with the reference, bit for bit. Only in a reduction may NaNs differ. */
ncclResult_t tutti_kit_result_check(const struct tutti_kit_call *call, int rank,
                                    const struct tutti_kit_operands *operands,
                                    struct tutti_kit_verdict *verdict);

#endif
