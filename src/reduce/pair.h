/* pair.h: shortcuts for two short sources and one destination, where every nanosecond is latency. */
#ifndef TUTTI_REDUCE_PAIR_H
#define TUTTI_REDUCE_PAIR_H

#include "reduce/loops.h"

TUTTI_INLINE bool tutti_fold_is_short_pair(const struct tutti_fold *fold)
{
    /* Tested plainly, the two counts would be read in one load, which must wait if they were stored apart. */
    unsigned miscount = (unsigned)(fold->source_count - 2) | (unsigned)(fold->dest_count - 1);
    return TUTTI_LIKELY(fold->bytes <= TUTTI_LINE_BYTES) &&
           TUTTI_LIKELY(!(miscount | (uintptr_t)fold->biases));
}

TUTTI_INLINE void tutti_fold_short_pair(struct tutti_rule rule, const struct tutti_fold *fold)
{
    const void *sources[] = { fold->sources[0], fold->sources[1] };
    void *dest = fold->dests[0];
    struct tutti_fold pair = {
        .sources = sources, .dests = &dest, .scalars = fold->scalars, .source_count = 2, .dest_count = 1
    };
    tutti_fold_pieces(rule, pair, 0, fold->bytes);
}

#if TUTTI_VECTOR_BYTES == 64
/* The lanes of float32 or float64 that are not zero, but so near it that a sum might be subnormal. */
TUTTI_INLINE __mmask16 tutti_floats_faint(size_t width, tutti_vector values)
{
    tutti_vector magnitude = tutti_vector_splat(width, UINT64_MAX >> (65 - 8 * width));
    tutti_vector exponent_top = tutti_vector_splat(width, UINT64_C(7) << (8 * width - 4));
    if (width == sizeof(double))
        return _mm512_mask_testn_epi64_mask(_mm512_test_epi64_mask(values, magnitude), values, exponent_top);
    return _mm512_mask_testn_epi32_mask(_mm512_test_epi32_mask(values, magnitude), values, exponent_top);
}

TUTTI_INLINE bool tutti_pair_try_add(struct tutti_rule rule, const struct tutti_fold *fold, size_t bytes)
{
    enum { ROUNDING = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC };
    const size_t width = tutti_max(rule.width, sizeof(float));

    tutti_vector first = tutti_vector_load(fold->sources[0], bytes),
                 second = tutti_vector_load(fold->sources[1], bytes);
    tutti_vector sums[TUTTI_MOST_PARTS];
    TUTTI_UNROLLED
    for (int part = 0; part < tutti_rule_parts(rule); part++) {
        tutti_vector a = rule.widen(first, part), b = rule.widen(second, part);
        if (TUTTI_UNLIKELY(!_mm512_kortestz(tutti_floats_faint(width, a), tutti_floats_faint(width, b))))
            return false;
        sums[part] = width == sizeof(double)
                         ? (tutti_vector)_mm512_add_round_pd((tutti_f64s)a, (tutti_f64s)b, ROUNDING)
                         : (tutti_vector)_mm512_add_round_ps((tutti_f32s)a, (tutti_f32s)b, ROUNDING);
    }
    tutti_vector_store(fold->dests[0], rule.narrow(sums), bytes);
    return true;
}

/* Reading the floating-point mode takes AMD processors longer than the rest of a short sum. But an AVX-512
 * addition can name its own rounding and mute exceptions, and flushing only matters near zero.
 * Returns false, with nothing done, if the mode has to be read after all. */
TUTTI_INLINE bool tutti_pair_try_in_any_mode(struct tutti_rule rule, const struct tutti_fold *fold)
{
    bool converts_by_shifting =
        rule.type == ncclFloat32 || rule.type == ncclFloat64 || rule.type == ncclBfloat16;
    if (rule.op != TUTTI_OP_SUM || !converts_by_shifting)
        return false;
    size_t bytes = fold->bytes;
    if (TUTTI_LIKELY(bytes <= 8))
        return TUTTI_LIKELY(bytes == 8) ? tutti_pair_try_add(rule, fold, 8)
                                        : bytes == 4 && tutti_pair_try_add(rule, fold, 4);
    if (bytes == 16)
        return tutti_pair_try_add(rule, fold, 16);
    return bytes == 32 ? tutti_pair_try_add(rule, fold, 32)
                       : bytes == 64 && tutti_pair_try_add(rule, fold, 64);
}
#else
TUTTI_INLINE bool tutti_pair_try_in_any_mode(struct tutti_rule rule, const struct tutti_fold *fold)
{
    (void)rule;
    (void)fold;
    return false;
}
#endif

#endif
