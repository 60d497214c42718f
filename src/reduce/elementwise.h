/* elementwise.h: a fold made straight from the recipe of arithmetic.h. Its loops over whole strips have a
 * constant length, so that the compiler turns them into vector code. */
#ifndef TUTTI_REDUCE_ELEMENTWISE_H
#define TUTTI_REDUCE_ELEMENTWISE_H

#include "reduce/arithmetic.h"
#include "reduce/float_mode.h"

enum { TUTTI_ELEMENTWISE_STRIP_BYTES = 256 };

/* Defines reduce_T_OP, for a type that is its own accumulator. Only structs have floats in them. */
#define TUTTI_DEFINE_ELEMENTWISE(T, OP)                                                                      \
    TUTTI_INLINE void strip_##T##_##OP(const struct tutti_fold *fold, size_t first, size_t count)            \
    {                                                                                                        \
        typedef tutti_##T##_element element;                                                                 \
        const enum tutti_op op = TUTTI_OP_##OP;                                                              \
        const int n = fold->source_count;                                                                    \
        element totals[TUTTI_ELEMENTWISE_STRIP_BYTES / sizeof(element)];                                     \
        if (n < 1)                                                                                           \
            __builtin_unreachable();                                                                         \
        for (int s = 0; s < n; s++) {                                                                        \
            const element *source = (const element *)fold->sources[s] + first;                               \
            __auto_type weight = tutti_##T##_weight(op, n, op == TUTTI_OP_PREMULSUM ? fold->scalars[s] : 0); \
            for (size_t i = 0; s == 0 && i < count; i++)                                                     \
                totals[i] = tutti_##T##_weigh(op, source[i], weight);                                        \
            for (size_t i = 0; s > 0 && i < count; i++)                                                      \
                totals[i] = tutti_##T##_combine(op, totals[i], tutti_##T##_weigh(op, source[i], weight));    \
        }                                                                                                    \
        for (size_t i = 0; op == TUTTI_OP_AVG && i < count; i++)                                             \
            totals[i] = tutti_##T##_finish(op, totals[i], n);                                                \
        for (int d = 0; d < fold->dest_count; d++) {                                                         \
            element *dest = (element *)fold->dests[d] + first;                                               \
            if (TUTTI_LIKELY(!fold->biases))                                                                 \
                memcpy(dest, totals, count * sizeof(element));                                               \
            for (size_t i = first; TUTTI_UNLIKELY(fold->biases) && i < first + count; i++)                   \
                *dest++ = tutti_##T##_combine(op, totals[i - first], ((const element *)fold->biases[d])[i]); \
        }                                                                                                    \
    }                                                                                                        \
    static void reduce_##T##_##OP(const struct tutti_fold *fold)                                             \
    {                                                                                                        \
        const size_t strip = TUTTI_ELEMENTWISE_STRIP_BYTES / sizeof(tutti_##T##_element);                    \
        size_t count = fold->bytes / sizeof(tutti_##T##_element), first = 0;                                 \
        if (__builtin_classify_type((tutti_##T##_element){ 0 }) != __builtin_classify_type(0) &&             \
            TUTTI_UNLIKELY(!tutti_float_mode_is_default())) {                                                \
            tutti_fold_in_default_mode(fold, reduce_##T##_##OP);                                             \
            return;                                                                                          \
        }                                                                                                    \
        for (; first + strip <= count; first += strip)                                                       \
            strip_##T##_##OP(fold, first, strip);                                                            \
        if (first < count)                                                                                   \
            strip_##T##_##OP(fold, first, count - first);                                                    \
    }

#endif
