#include "fold_trial.h"

#include "base/util.h"
#include "kit/data.h"
#include "kit/reference.h"
#include "reduce/arithmetic.h"
#include "reduce/partial.h"

#include <inttypes.h>
#include <stdlib.h>
#include <tutti_test.h>

enum { MOST_BLOCKS = 1100, GUARD_BYTE = 0xa5 };

/* The blocks of a trial lie in one arena, with guard bytes between them. */
struct layout {
    size_t arena_bytes;
    size_t sources[MOST_BLOCKS], biases[MOST_BLOCKS], dests[MOST_BLOCKS]; /* offsets */
    uint64_t scalars[MOST_BLOCKS];
};

/* A copy of a constant length is one move, and that of a variable length a call. */
TUTTI_INLINE void element_copy(void *to, const void *from, size_t width)
{
    switch (width) {
    case 1:
        memcpy(to, from, 1);
        break;
    case 2:
        memcpy(to, from, 2);
        break;
    case 4:
        memcpy(to, from, 4);
        break;
    default:
        memcpy(to, from, 8);
    }
}

TUTTI_INLINE uint64_t element_read(const char *block, size_t width, size_t index)
{
    uint64_t element = 0;
    element_copy(&element, block + index * width, width);
    return element;
}

TUTTI_INLINE void element_write(char *block, size_t width, size_t index, uint64_t element)
{
    element_copy(block + index * width, &element, width);
}

/* Structs are drawn and compared as several numbers, called lanes. Any other element is one lane. */
static ncclDataType_t lane_type(ncclDataType_t type)
{
    static const ncclDataType_t of_structs[] = { ncclFloat32, ncclFloat64, TUTTI_INT16, ncclInt32,
                                                 ncclInt64,   ncclFloat32, ncclFloat64 };
    return type >= TUTTI_COMPLEX64 ? of_structs[type - TUTTI_COMPLEX64] : type;
}

static size_t lane_count(const struct fold_trial *trial)
{
    return trial->count * tutti_type_bytes(trial->type) / tutti_type_bytes(lane_type(trial->type));
}

struct tutti_kit_format fold_format_of(ncclDataType_t type)
{
    return type < ncclNumTypes ? tutti_kit_format_of(type) : (struct tutti_kit_format){ 0 };
}

/* Random bits seldom cancel, tie or hit a limit. So each index draws a style, shared by all blocks. */
static uint64_t element_draw(const struct fold_trial *trial, int block, size_t index)
{
    uint64_t style = tutti_kit_random(trial->seed, index);
    uint64_t bits = tutti_kit_random(style, (uint64_t)block), choice = tutti_kit_random(bits, 0);
    uint64_t sign = UINT64_C(1) << (8 * tutti_type_bytes(lane_type(trial->type)) - 1);
    struct tutti_kit_format format = fold_format_of(lane_type(trial->type));
    uint64_t binade = UINT64_C(1) << format.mantissa_bits;

    if (style % 4 == 0)
        return bits & (2 * sign - 1);
    if (!format.exponent_bits) /* around 0 and the two ends, or odd so that products don't die out */
        return (style % 4 == 1 ? (bits & sign) + choice % 5 - 2 : bits | 1) & (2 * sign - 1);
    if (style % 4 == 1) { /* around zero, the least normal number, infinity and the last NaN */
        const uint64_t edges[] = {
            0,        0,       1, binade - 1, binade, sign - binade - 1, sign - binade, sign - binade + 1,
            sign - 2, sign - 1
        };
        return (bits & sign) | edges[choice % TUTTI_COUNT_OF(edges)];
    }
    /* Of like size: near 1, or near some other number. */
    uint64_t centre = style % 4 == 2 ? sign / 2 - binade : (style >> 2) % sign;
    return (bits & sign) | (centre + choice % (4 * binade) - 2 * binade) % sign;
}

/* Half of the blocks have the alignment of malloc, which is what lets a destination be streamed. */
static size_t block_place(const struct fold_trial *trial, struct layout *layout)
{
    size_t width = tutti_type_bytes(trial->type);
    uint64_t random = tutti_kit_random(~trial->seed, layout->arena_bytes);
    size_t offset = layout->arena_bytes +
                    tutti_round_down(random % 64, random & 64 ? 16 : tutti_type_facts(trial->type).alignment);
    layout->arena_bytes = tutti_round_up(offset + trial->count * width, TUTTI_LINE_BYTES) + TUTTI_LINE_BYTES;
    return offset;
}

static void layout_choose(const struct fold_trial *trial, struct layout *layout)
{
    layout->arena_bytes = TUTTI_LINE_BYTES;
    for (int s = 0; s < trial->sources; s++) {
        layout->sources[s] = block_place(trial, layout);
        layout->scalars[s] = trial->scalars ? trial->scalars[s] : element_draw(trial, s, trial->count);
    }
    int next_shared = (int)(trial->seed % (uint64_t)trial->sources), shared = 0;
    for (int d = 0; d < trial->dests; d++) {
        uint64_t choice = trial->in_place ? tutti_kit_random(trial->seed + 1, (uint64_t)d) % 3 : 0;
        layout->biases[d] = block_place(trial, layout);
        if (choice == 1 && shared < trial->sources)
            layout->dests[d] = layout->sources[(next_shared + shared++) % trial->sources];
        else
            layout->dests[d] = choice == 2 ? layout->biases[d] : block_place(trial, layout);
    }
}

static void arena_fill(const struct fold_trial *trial, const struct layout *layout, char *arena)
{
    size_t width = tutti_type_bytes(lane_type(trial->type)), lanes = lane_count(trial);
    memset(arena, GUARD_BYTE, layout->arena_bytes);
    for (int block = 0; block < trial->sources + (trial->biased ? trial->dests : 0); block++) {
        size_t offset =
            block < trial->sources ? layout->sources[block] : layout->biases[block - trial->sources];
        for (size_t i = 0; i < lanes; i++)
            element_write(arena + offset, width, i,
                          (trial->input ? trial->input : element_draw)(trial, block, i));
    }
}

/* Folds the elements at `arena` plus the layout's offsets. `bias` may be NULL. */
typedef void element_fold_fn(const struct fold_trial *trial, const struct layout *layout, const char *arena,
                             const void *bias, void *result);

static void reference(const struct fold_trial *trial, const struct layout *layout, const char *arena,
                      const void *bias, void *result)
{
    size_t width = tutti_type_bytes(trial->type);
    uint64_t inputs[trial->sources], last = bias ? element_read(bias, width, 0) : 0;
    for (int s = 0; s < trial->sources; s++)
        inputs[s] = element_read(arena + layout->sources[s], width, 0);
    element_write(
        result, width, 0,
        tutti_kit_fold(trial->type, trial->op, trial->sources, inputs, layout->scalars, bias ? &last : NULL));
}

#define DEFINE_RECIPE(T, ...)                                                                              \
    static void recipe_##T(const struct fold_trial *trial, const struct layout *layout, const char *arena, \
                           const void *bias, void *result)                                                 \
    {                                                                                                      \
        typedef tutti_##T##_element element;                                                               \
        const enum tutti_op op = trial->op;                                                                \
        tutti_##T##_accumulator total = { 0 };                                                             \
        for (int s = 0; s < trial->sources; s++) {                                                         \
            tutti_##T##_accumulator term =                                                                 \
                tutti_##T##_weigh(op, tutti_##T##_widen(*(const element *)(arena + layout->sources[s])),   \
                                  tutti_##T##_weight(op, trial->sources, layout->scalars[s]));             \
            total = s == 0 ? term : tutti_##T##_combine(op, total, term);                                  \
        }                                                                                                  \
        total = tutti_##T##_finish(op, total, trial->sources);                                             \
        if (bias)                                                                                          \
            total = tutti_##T##_combine(op, total, tutti_##T##_widen(*(const element *)bias));             \
        element narrowed = tutti_##T##_narrow(total);                                                      \
        memcpy(result, &narrowed, sizeof narrowed);                                                        \
    }
TUTTI_TYPES(DEFINE_RECIPE)

#define RECIPE_ENTRY(T, id, ...) [id] = recipe_##T,
static element_fold_fn *const recipes[] = { TUTTI_TYPES(RECIPE_ENTRY) };

static void arena_fold_by_element(const struct fold_trial *trial, const struct layout *layout, char *arena,
                                  element_fold_fn *fold)
{
    size_t width = tutti_type_bytes(trial->type);
    /* A destination may be a source, so none is written until all are known. */
    char results[MOST_BLOCKS][sizeof(tutti_Complex128_element)];
    for (char *next = arena; next < arena + trial->count * width; next += width) {
        for (int d = 0; d < (trial->biased ? trial->dests : 1); d++)
            fold(trial, layout, next, trial->biased ? next + layout->biases[d] : NULL, results[d]);
        for (int d = 0; d < trial->dests; d++)
            memcpy(next + layout->dests[d], results[trial->biased ? d : 0], width);
    }
}

static void fold_by_steps(const struct tutti_partial *partial, const struct tutti_fold *fold,
                          uint64_t *scalars, size_t count)
{
    size_t total_bytes = count * tutti_type_bytes(tutti_partial_type(partial));
    unsigned char *totals = malloc(total_bytes + 1);
    TUTTI_ASSERT(totals != NULL);
    totals[total_bytes] = GUARD_BYTE;
    tutti_partial_begin(partial, fold->sources, scalars, fold->source_count, totals, count);
    for (int d = 0; d < fold->dest_count; d++)
        tutti_partial_end(partial, totals, fold->biases ? fold->biases[d] : NULL, fold->dests[d], count);
    TUTTI_ASSERT_EQ(totals[total_bytes], GUARD_BYTE);
    free(totals);
}

static void arena_fold_by_kernel(const struct fold_trial *trial, const struct layout *layout, char *arena,
                                 const struct tutti_fold_kernels *kernels)
{
    const void *sources[MOST_BLOCKS], *biases[MOST_BLOCKS];
    void *dests[MOST_BLOCKS];
    uint64_t scalars[MOST_BLOCKS];
    size_t width = tutti_type_bytes(trial->type);
    for (int s = 0; s < trial->sources; s++) {
        sources[s] = arena + layout->sources[s];
        scalars[s] = UINT64_MAX; /* only the first bytes count */
        memcpy(&scalars[s], &layout->scalars[s], tutti_min(width, sizeof *scalars));
    }
    for (int d = 0; d < trial->dests; d++) {
        biases[d] = arena + layout->biases[d];
        dests[d] = arena + layout->dests[d];
    }
    struct tutti_fold fold = {
        .sources = sources,
        .dests = dests,
        .biases = trial->biased ? biases : NULL,
        .scalars = trial->op == TUTTI_OP_PREMULSUM ? scalars : NULL,
        .bytes = trial->count * width,
        .source_count = trial->sources,
        .dest_count = trial->dests,
        .streamed_dests = trial->streamed_dests,
    };
    tutti_fold_fn kernel = trial->copies ? kernels->copy : kernels->reduce[trial->type][trial->op];
    if (trial->is_partial)
        fold_by_steps(&(struct tutti_partial){ kernels, trial->type, trial->op, trial->sources }, &fold,
                      scalars, trial->count);
    else if (trial->call)
        trial->call(trial, kernel, &fold);
    else
        kernel(&fold);
}

/* Overwrites the NaNs in `actual` with those expected. */
static void arena_compare(const struct fold_trial *trial, const struct layout *layout, char *actual,
                          const char *expected)
{
    if (memcmp(actual, expected, layout->arena_bytes) == 0)
        return;
    ncclDataType_t lane = lane_type(trial->type);
    size_t width = tutti_type_bytes(lane), lanes = lane_count(trial);
    bool has_loose_nans = fold_format_of(lane).exponent_bits && trial->op < TUTTI_OP_MAXLOC;
    for (int d = 0; d < trial->dests; d++) {
        for (size_t i = 0; i < lanes; i++) {
            uint64_t got = element_read(actual + layout->dests[d], width, i);
            uint64_t wanted = element_read(expected + layout->dests[d], width, i);
            if (got == wanted)
                continue;
            TUTTI_ASSERT_MSG(has_loose_nans && tutti_kit_results_agree(lane, got, wanted),
                             "lane %zu of destination %d is %#" PRIx64 ", not %#" PRIx64, i, d, got, wanted);
            element_write(actual + layout->dests[d], width, i, wanted);
        }
    }
    TUTTI_ASSERT_MSG(memcmp(actual, expected, layout->arena_bytes) == 0,
                     "a byte outside the destinations changed");
}

static void trial_note(const struct fold_trial *trial, const char *implementation)
{
    tutti_test_note("%s, %s %s, %zu elements, %d sources, %d destinations (%d streamed)%s%s%s, seed %" PRIu64,
                    implementation, tutti_type_name(trial->type),
                    trial->copies ? "copy" : tutti_op_name(trial->op), trial->count, trial->sources,
                    trial->dests, trial->streamed_dests, trial->biased ? ", biased" : "",
                    trial->in_place ? ", in place" : "", trial->is_partial ? ", partial" : "", trial->seed);
}

void fold_trial_run(const struct fold_trial *trial)
{
    TUTTI_ASSERT(trial->sources >= 1 && trial->sources <= MOST_BLOCKS && trial->dests <= MOST_BLOCKS);
    struct layout layout = { 0 };
    layout_choose(trial, &layout);
    size_t bytes = layout.arena_bytes;
    char *initial = aligned_alloc(TUTTI_LINE_BYTES, 3 * bytes);
    TUTTI_ASSERT(initial != NULL);
    char *expected = initial + bytes, *actual = expected + bytes;
    arena_fill(trial, &layout, initial);
    arena_fold_by_element(trial, &layout, memcpy(expected, initial, bytes), recipes[trial->type]);

    if (trial->type < ncclNumTypes && trial->op < TUTTI_NCCL_OP_COUNT) {
        trial_note(trial, "arithmetic.h");
        memcpy(actual, expected, bytes);
        arena_fold_by_element(trial, &layout, memcpy(expected, initial, bytes), reference);
        arena_compare(trial, &layout, actual, expected);
    }

    FOR_EACH_CPU_PATH (path) {
        const struct tutti_fold_kernels *kernels = tutti_fold_kernels_get(path);
        trial_note(trial, kernels->name);
        arena_fold_by_kernel(trial, &layout, memcpy(actual, initial, bytes), kernels);
        arena_compare(trial, &layout, actual, expected);
    }
    free(initial);
}
