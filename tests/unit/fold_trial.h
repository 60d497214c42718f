/* fold_trial.h: runs one fold with every implementation, and compares each with the reference. */
#ifndef TUTTI_TESTS_FOLD_TRIAL_H
#define TUTTI_TESTS_FOLD_TRIAL_H

#include "kit/reference.h"
#include "reduce/fold.h"

#include <stdbool.h>

struct fold_trial {
    ncclDataType_t type;
    enum tutti_op op;
    bool copies; /* then the type is ncclUint8 and there is one source */
    size_t count;
    int sources, dests, streamed_dests;
    bool biased;
    bool in_place;   /* each destination may be a source or its own bias, as the seed decides */
    bool is_partial; /* it takes the steps of partial.h, as on one of several machines */
    uint64_t seed;   /* also decides alignments, and whatever is not given below */

    /* Optional. Gives the elements: the biases are the blocks after the sources. */
    uint64_t (*input)(const struct fold_trial *trial, int block, size_t index);
    const void *context;
    const uint64_t *scalars;
    /* Optional. Calls the kernel, perhaps in odd circumstances. */
    void (*call)(const struct fold_trial *trial, tutti_fold_fn kernel, const struct tutti_fold *fold);
};

/* The implementations are the CPU paths that this machine runs, and the recipe in arithmetic.h. For what
 * tutti.h adds, the recipe is the reference; tests/collectives/added.c checks the results against plain C.
 * Fails the case at the first wrong result, or changed byte outside a destination. */
void fold_trial_run(const struct fold_trial *trial);

/* tutti_kit_format_of() for any type: 0 for those that tutti.h adds. */
struct tutti_kit_format fold_format_of(ncclDataType_t type);

#define FOR_EACH_TYPE(type)                                             \
    for (ncclDataType_t type = 0; type < (int)TUTTI_TYPE_LIMIT; type++) \
        if (tutti_type_facts(type).bytes)
#define FOR_EACH_OP(op, type)                             \
    for (enum tutti_op op = 0; op < TUTTI_OP_COUNT; op++) \
        if (tutti_type_takes(type, op))
#define FOR_EACH_CPU_PATH(path) for (enum tutti_cpu_path path = 0; path <= tutti_cpu_path_best(); path++)

#endif
