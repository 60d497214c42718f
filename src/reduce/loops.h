/* loops.h: the walks over a fold's blocks, for any rule.
 *
 * Each makes one pass. It reads a stretch of all sources into accumulators that stay in registers, and
 * only then stores that stretch, which is why a destination may be a source. */
#ifndef TUTTI_REDUCE_LOOPS_H
#define TUTTI_REDUCE_LOOPS_H

#include "reduce/fold.h"
#include "reduce/operators.h"
#include "reduce/scaling.h"

/* The bulk of a block goes by strips of several vectors, and its ends by pieces of at most one. */
enum { TUTTI_STRIP_VECTORS = 4, TUTTI_MOST_ACCUMULATORS = TUTTI_VECTOR_BYTES > 16 ? 8 : 4 };

TUTTI_INLINE int tutti_strip_vectors(struct tutti_rule rule)
{
    return (int)tutti_min(TUTTI_STRIP_VECTORS, TUTTI_MOST_ACCUMULATORS / tutti_rule_parts(rule));
}

/* What a loop handles in one step: `vectors` times `bytes`, at `offset` in every block. */
struct tutti_stretch {
    size_t offset;
    int vectors;
    size_t bytes;
};

/* Hidden from the compiler, which would otherwise spend a register on the offset of each vector. AVX-512
 * reads main memory faster without that. */
TUTTI_INLINE const char *tutti_stretch_start(struct tutti_stretch at, const void *block)
{
    const char *start = (const char *)block + at.offset;
    if (TUTTI_VECTOR_BYTES < 64 && at.vectors > 1)
        __asm__("" : "+r"(start));
    return start;
}

TUTTI_INLINE void tutti_stretch_load(struct tutti_stretch at, const void *block, tutti_vector *elements)
{
    const char *from = tutti_stretch_start(at, block);
    TUTTI_UNROLLED
    for (int v = 0; v < at.vectors; v++)
        elements[v] = tutti_vector_load(from + v * at.bytes, at.bytes);
}

/* Strips start on a line of the first destination. One that is too far out of step is not streamed. */
TUTTI_INLINE void tutti_stretch_store(struct tutti_stretch at, void *block, const tutti_vector *elements,
                                      bool streamed)
{
    char *to = (char *)block + at.offset;
    if (TUTTI_LIKELY(!streamed) || (uintptr_t)to % TUTTI_STREAM_ALIGNMENT != 0) {
        TUTTI_UNROLLED
        for (int v = 0; v < at.vectors; v++)
            tutti_vector_store(to + v * at.bytes, elements[v], at.bytes);
    } else if ((uintptr_t)to % TUTTI_VECTOR_BYTES == 0) {
        TUTTI_UNROLLED
        for (int v = 0; v < at.vectors; v++)
            tutti_vector_stream(to + v * at.bytes, elements[v]);
    } else {
        TUTTI_UNROLLED
        for (int v = 0; v < at.vectors; v++)
            tutti_vector_stream_split(to + v * at.bytes, elements[v]);
    }
}

/* Loads a block as one term for each accumulator. */
TUTTI_INLINE void tutti_stretch_widen(struct tutti_rule rule, struct tutti_stretch at, const void *block,
                                      tutti_vector *terms)
{
    const int parts = tutti_rule_parts(rule);
#if TUTTI_VECTOR_BYTES == 32
    if (rule.type == ncclFloat16 && tutti_rule_converts(rule) && at.vectors > 1) {
        const char *from = tutti_stretch_start(at, block);
        TUTTI_UNROLLED
        for (int i = 0; i < at.vectors * parts; i++)
            terms[i] = (tutti_vector)tutti_float16s_load(from + i * at.bytes / parts);
        return;
    }
#endif
    tutti_vector elements[TUTTI_STRIP_VECTORS];
    tutti_stretch_load(at, block, elements);
    TUTTI_UNROLLED
    for (int i = 0; i < at.vectors * parts; i++)
        terms[i] = rule.widen(elements[i / parts], i % parts);
}

/* Starts the accumulators with a source if it is the `first`, or else folds it into them. */
TUTTI_INLINE void tutti_totals_add(struct tutti_rule rule, struct tutti_stretch at, tutti_vector *totals,
                                   const void *source, tutti_vector weight, bool first)
{
    tutti_vector terms[TUTTI_MOST_ACCUMULATORS];
    tutti_stretch_widen(rule, at, source, terms);
    TUTTI_UNROLLED
    for (int i = 0; i < at.vectors * tutti_rule_parts(rule); i++) {
        if (first)
            totals[i] = tutti_rule_weigh(rule, terms[i], weight);
        else
            totals[i] =
                rule.combine(totals[i], tutti_rule_weigh(rule, terms[i], weight), i % tutti_rule_parts(rule));
    }
}

TUTTI_INLINE void tutti_totals_finish(struct tutti_rule rule, int vectors, tutti_vector *totals,
                                      struct tutti_scaling scaling)
{
    TUTTI_UNROLLED
    for (int i = 0; i < vectors * tutti_rule_parts(rule); i++)
        totals[i] = tutti_rule_finish(rule, totals[i], scaling);
}

/* Folds in the bias of destination `dest`. The totals wait for later destinations in memory, `unbiased`, so
 * that no fold needs registers for them while it narrows. */
TUTTI_INLINE void tutti_totals_bias(struct tutti_rule rule, struct tutti_stretch at, tutti_vector *totals,
                                    volatile tutti_vector *unbiased, struct tutti_fold fold, int dest)
{
    const int count = at.vectors * tutti_rule_parts(rule);
    if (dest > 0) {
        TUTTI_UNROLLED
        for (int i = 0; i < count; i++)
            totals[i] = unbiased[i];
    } else if (fold.dest_count > 1) {
        TUTTI_UNROLLED
        for (int i = 0; i < count; i++)
            unbiased[i] = totals[i];
    }
    tutti_vector terms[TUTTI_MOST_ACCUMULATORS];
    tutti_stretch_widen(rule, at, fold.biases[dest], terms);
    TUTTI_UNROLLED
    for (int i = 0; i < count; i++)
        totals[i] = rule.combine(totals[i], terms[i], i % tutti_rule_parts(rule));
}

/* `fold` is a copy, which no store can alias: its fields stay in registers too. */
TUTTI_INLINE void tutti_stretch_fold(struct tutti_rule rule, struct tutti_stretch at, struct tutti_fold fold,
                                     struct tutti_scaling scaling)
{
    tutti_vector results[TUTTI_STRIP_VECTORS], totals[TUTTI_MOST_ACCUMULATORS];

    tutti_totals_add(rule, at, totals, fold.sources[0], tutti_rule_weight(rule, scaling, fold.scalars, 0),
                     true);
    for (int s = 1; s < fold.source_count; s++) {
        tutti_totals_add(rule, at, totals, fold.sources[s], tutti_rule_weight(rule, scaling, fold.scalars, s),
                         false);
    }
    tutti_totals_finish(rule, at.vectors, totals, scaling);

    /* Without biases, one narrowing serves every destination. */
    volatile tutti_vector unbiased[TUTTI_MOST_ACCUMULATORS];
    int d = 0;
    do {
        if (TUTTI_UNLIKELY(fold.biases))
            tutti_totals_bias(rule, at, totals, unbiased, fold, d);
        TUTTI_UNROLLED
        for (int v = 0; v < at.vectors; v++)
            results[v] = rule.narrow(&totals[v * tutti_rule_parts(rule)]);
        do
            tutti_stretch_store(at, fold.dests[d], results, d < fold.streamed_dests);
        while (++d < fold.dest_count && !fold.biases);
    } while (fold.biases && d < fold.dest_count);
}

/* Unsigned, so that adding it goes down too. `end` may lie a strip below 0. */
TUTTI_INLINE size_t tutti_strip_step(size_t offset, size_t end, size_t strip_bytes)
{
    return (ptrdiff_t)(end - offset) < 0 ? -strip_bytes : strip_bytes;
}

/* Folds the strips from the one at `offset`, up or down, and stops before the one at `end`. */
TUTTI_INLINE void tutti_fold_strips(struct tutti_rule rule, struct tutti_fold fold, size_t offset, size_t end)
{
    struct tutti_scaling scaling = tutti_scaling_prepare(rule, fold.source_count);
    const bool widens_scalars = rule.op == TUTTI_OP_PREMULSUM && tutti_rule_converts(rule);
    float weights[widens_scalars ? fold.source_count : 1];
    if (widens_scalars) {
        for (int s = 0; s < fold.source_count; s++)
            weights[s] = ((tutti_f32s)tutti_rule_weight(rule, scaling, fold.scalars, s))[0];
        scaling.weights = weights;
    }
    struct tutti_stretch at = { offset, tutti_strip_vectors(rule), TUTTI_VECTOR_BYTES };
    for (size_t step = tutti_strip_step(offset, end, at.vectors * at.bytes); at.offset != end;
         at.offset += step)
        tutti_stretch_fold(rule, at, fold, scaling);
}

/* Folds from `offset` to `end`, a whole number of elements. */
TUTTI_INLINE void tutti_fold_pieces(struct tutti_rule rule, struct tutti_fold fold, size_t offset, size_t end)
{
    const struct tutti_scaling scaling = tutti_scaling_prepare(rule, fold.source_count);
    fold.streamed_dests = 0;
    for (struct tutti_stretch at = { offset, 1, 0 }; at.offset < end; at.offset += at.bytes) {
        at.bytes = tutti_piece_bytes(end - at.offset);
        tutti_stretch_fold(rule, at, fold, scaling);
    }
}

typedef void (*tutti_range_fn)(const struct tutti_fold *fold, size_t offset, size_t end);

/* Below this, the pieces that it takes to reach a line boundary cost more than they save. */
#define TUTTI_ALIGNED_FROM_BYTES (4 * TUTTI_KIB)

/* A load waits for an earlier store to the same place in another page, and streamed stores to several blocks
 * stay pending for long. So a walk takes up to three times as long if a destination is a little ahead of a
 * source, in the direction that it goes. */
static inline bool tutti_fold_suits_going_down(const struct tutti_fold *fold)
{
    enum { PAGE_BYTES = 4096, PENDING_BYTES = 1024 };
    int votes = 0;
    for (int d = 0; d < fold->streamed_dests; d++) {
        for (int s = 0; s < fold->source_count; s++) {
            size_t lead_bytes = ((uintptr_t)fold->dests[d] - (uintptr_t)fold->sources[s]) % PAGE_BYTES;
            votes += (lead_bytes && lead_bytes < PENDING_BYTES) - (lead_bytes > PAGE_BYTES - PENDING_BYTES);
        }
    }
    return votes > 0;
}

/* Splits the blocks into a head that ends on a line of the first destination, strips, and a tail. There is
 * no head if that line starts within an element, which is `width` bytes. */
static __attribute__((noinline, unused)) void tutti_fold_split(const struct tutti_fold *fold,
                                                               tutti_range_fn strips, tutti_range_fn pieces,
                                                               size_t strip_bytes, size_t width)
{
    size_t bytes = fold->bytes;
    size_t head = 0;
    if (bytes >= TUTTI_ALIGNED_FROM_BYTES || fold->streamed_dests)
        head = tutti_min(-(uintptr_t)fold->dests[0] % TUTTI_LINE_BYTES, bytes);
    if (head & (width - 1))
        head = 0;
    size_t tail = head + ((bytes - head) & -strip_bytes);

    if (head > 0)
        pieces(fold, 0, head);
    if (TUTTI_UNLIKELY(fold->streamed_dests > 1) && tutti_fold_suits_going_down(fold))
        strips(fold, tail - strip_bytes, head - strip_bytes);
    else if (tail > head)
        strips(fold, head, tail);
    if (bytes > tail)
        pieces(fold, tail, bytes);
    if (fold->streamed_dests)
        tutti_stream_fence();
}

#endif
