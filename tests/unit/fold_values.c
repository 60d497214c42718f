/* fold_values.c: the numeric contract, value by value. */
#include "fold_trial.h"

#include "base/util.h"
#include "kit/data.h"
#include "kit/reference.h"

#include <inttypes.h>
#include <tutti_test.h>

/* Worked out from the formats' definitions, so that they pin the reference too. */
static const struct answer {
    const char *rule;
    ncclDataType_t type;
    enum tutti_op op;
    int sources;
    uint64_t inputs[4]; /* the sources, then the bias */
    uint64_t result;
    bool biased;
    uint64_t scalars[2];
} answers[] = {
#define ANSWER(why, T, OP, n, bits, ...)                                                 \
    {                                                                                    \
        .rule = why, .type = nccl##T, .op = TUTTI_OP_##OP, .sources = n, .result = bits, \
        .inputs = __VA_ARGS__                                                            \
    }
    ANSWER("left to right: 2^24 + 1 + 1", Float32, SUM, 3, 0x4b800000,
           { 0x4b800000, 0x3f800000, 0x3f800000 }),
    ANSWER("left to right: 1 + 1 + 2^24", Float32, SUM, 3, 0x4b800001,
           { 0x3f800000, 0x3f800000, 0x4b800000 }),
    ANSWER("one source keeps -0", Float32, SUM, 1, 0x80000000, { 0x80000000 }),
    ANSWER("so does its average", Bfloat16, AVG, 1, 0x8000, { 0x8000 }),
    ANSWER("subnormals add", Float64, SUM, 2, 3, { 1, 2 }),
    ANSWER("subnormals survive narrowing", Bfloat16, SUM, 2, 3, { 1, 2 }),
    ANSWER("one rounding: 2048 + 1 + 1", Float16, SUM, 3, 0x6801, { 0x6800, 0x3c00, 0x3c00 }),
    ANSWER("a tie goes down to even: 256 + 1", Bfloat16, SUM, 2, 0x4380, { 0x4380, 0x3f80 }),
    ANSWER("a tie goes up to even: 258 + 1", Bfloat16, SUM, 2, 0x4382, { 0x4381, 0x3f80 }),
    ANSWER("float16 overflows: 65504 + 16", Float16, SUM, 2, 0x7c00, { 0x7bff, 0x4c00 }),
    ANSWER("just past a tie: 256 + 16 + 2^-9", Float8e4m3, SUM, 3, 0x79, { 0x78, 0x58, 0x01 }),
    ANSWER("e4m3 saturates: -448 - 448", Float8e4m3, SUM, 2, 0xfe, { 0xfe, 0xfe }),
    ANSWER("infinity saturates", Float8e5m2, SUM, 2, 0x7b, { 0x7c, 0x3c }),
    ANSWER("in a minimum too", Float8e5m2, MIN, 2, 0xfb, { 0xfc, 0x3c }),
    ANSWER("NaN does not", Float8e4m3, PROD, 2, 0x7f, { 0x7f, 0x38 }),
    ANSWER("a quiet NaN loses", Float32, MAX, 2, 0xff800000, { 0x7fc00000, 0xff800000 }),
    ANSWER("a signalling NaN loses", Float16, MIN, 2, 0x7c00, { 0x7c00, 0xfc01 }),
    ANSWER("+0 is above -0", Float32, MAX, 2, 0, { 0x80000000, 0 }),
    ANSWER("-0 is below +0", Bfloat16, MIN, 2, 0x8000, { 0, 0x8000 }),
    ANSWER("no overflow on the way", Float32, AVG, 2, 0x7f7fffff, { 0x7f7fffff, 0x7f7fffff }),
    ANSWER("inputs are scaled first", Float32, AVG, 2, 0, { 1, 1 }),
    ANSWER("a third is divided out", Float32, AVG, 3, 0x3eaaaaab, { 0x3f800000, 0, 0 }),
    ANSWER("integers wrap: 16 * 17", Int8, PROD, 2, 0x10, { 16, 17 }),
    ANSWER("the sum wraps first: (100 + 101) / 2", Int8, AVG, 2, 0xe5, { 100, 101 }),
    ANSWER("toward zero: -7 / 3", Int32, AVG, 3, 0xfffffffe, { 0xfffffff9, 0, 0 }),
    ANSWER("unsigned order", Uint32, MAX, 2, 0x80000000, { 1, 0x80000000 }),
    ANSWER("no FMA: (1 + 2^-12)^2 twice, of either sign", Float32, PREMULSUM, 2, 0,
           { 0x3f800800, 0xbf800800 }, .scalars = { 0x3f800800, 0x3f800800 }),
    ANSWER("nor where a product overflows: -max + 2 max", Bfloat16, PREMULSUM, 2, 0x7f80, { 0xff7f, 0x7f7f },
           .scalars = { 0x3f80, 0x4000 }),
    ANSWER("the bias comes before narrowing", Float16, SUM, 2, 0x6801, { 0x6800, 0x3c00, 0x3c00 },
           .biased = true),
    ANSWER("the bias is not averaged", Int32, AVG, 2, 13, { 2, 4, 10 }, .biased = true),
    ANSWER("the bias takes the operator", Uint64, PROD, 2, 80, { 2, 4, 10 }, .biased = true),
#undef ANSWER
};

static uint64_t answer_input(const struct fold_trial *trial, int block, size_t index)
{
    (void)index;
    return ((const struct answer *)trial->context)->inputs[block];
}

TUTTI_TEST(Fold, KnownAnswers)
{
    for (const struct answer *answer = answers; answer < answers + TUTTI_COUNT_OF(answers); answer++) {
        uint64_t result =
            tutti_kit_fold(answer->type, answer->op, answer->sources, answer->inputs, answer->scalars,
                           answer->biased ? &answer->inputs[answer->sources] : NULL);
        TUTTI_ASSERT_MSG(result == answer->result, "%s: the reference gives %#" PRIx64, answer->rule, result);

        struct fold_trial trial = {
            .type = answer->type,
            .op = answer->op,
            .count = 301,
            .sources = answer->sources,
            .dests = 1,
            .biased = answer->biased,
            .input = answer_input,
            .context = answer,
            .scalars = (uint64_t[4]){ answer->scalars[0], answer->scalars[1] },
        };
        fold_trial_run(&trial);
        trial.is_partial = true;
        fold_trial_run(&trial);
    }
}

/* The first sources spell the index between them. Later ones are random. */
static uint64_t counting_input(const struct fold_trial *trial, int block, size_t index)
{
    size_t bits = 8 * tutti_type_bytes(trial->type);
    uint64_t value = block * bits < 16 ? index >> (block * bits) : tutti_kit_random((uint64_t)block, index);
    return value & ((UINT64_C(1) << bits) - 1);
}

TUTTI_TEST(Fold, EveryPairOfBytesAndEvery16BitValue)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (int sources = 1; sources <= 3 && tutti_type_bytes(type) <= 2; sources++) {
                struct fold_trial trial = {
                    .type = type,
                    .op = op,
                    .count = 1 << 16,
                    .sources = sources,
                    .dests = 1,
                    .seed = op,
                    .input = counting_input,
                };
                fold_trial_run(&trial);
                trial.is_partial =
                    sources == 3 && (op == TUTTI_OP_AVG || tutti_accumulator_type(type) != type);
                if (trial.is_partial)
                    fold_trial_run(&trial);
            }
}

enum { EDGES = 16 };

/* Each block takes one digit of the index: a sign, and a place where the order of floats changes its rule. */
static uint64_t edge_input(const struct fold_trial *trial, int block, size_t index)
{
    uint64_t sign = UINT64_C(1) << (8 * tutti_type_bytes(trial->type) - 1);
    uint64_t infinity = sign - (UINT64_C(1) << fold_format_of(trial->type).mantissa_bits);
    const uint64_t magnitudes[EDGES / 2] = {
        0, 1, sign / 2, infinity - 1, infinity, infinity + 1, sign - 2, sign - 1
    };
    for (int earlier = 0; earlier < block; earlier++)
        index /= EDGES;
    return index % 2 * sign | magnitudes[index % EDGES / 2];
}

TUTTI_TEST(Fold, EveryTripleOfEdges)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (int sources = 2; sources <= 3 && fold_format_of(type).exponent_bits; sources++) {
                struct fold_trial trial = {
                    .type = type,
                    .op = op,
                    .count = (size_t)EDGES * EDGES * EDGES,
                    .sources = sources,
                    .dests = 1,
                    .biased = sources == 2,
                    .input = edge_input,
                };
                fold_trial_run(&trial);
                trial.is_partial = true;
                fold_trial_run(&trial);
            }
}

/* Weighed by 1/2, 1/2 and the least number, the sources add up to the midpoint of two neighbours, and
 * then nothing or a nudge either way. The nudges take many sizes, some too small for float32 to notice. */
static uint64_t tie_input(const struct fold_trial *trial, int block, size_t index)
{
    uint64_t values = UINT64_C(1) << (8 * tutti_type_bytes(trial->type));
    uint64_t random = tutti_kit_random(trial->seed, index);
    if (block < 2)
        return (index + (uint64_t)block) % values;
    return index < values ? 0 : random % values;
}

TUTTI_TEST(Fold, EveryRoundingTie)
{
    FOR_EACH_TYPE (type) {
        if (!fold_format_of(type).exponent_bits || tutti_type_bytes(type) > 2)
            continue;
        uint64_t half = tutti_kit_narrow(type, 0.5);
        struct fold_trial trial = {
            .type = type,
            .op = TUTTI_OP_PREMULSUM,
            .count = 1 << 18,
            .sources = 3,
            .dests = 1,
            .input = tie_input,
            .scalars = (uint64_t[]){ half, half, 1 },
        };
        fold_trial_run(&trial);
        trial.is_partial = true;
        fold_trial_run(&trial);
    }
}

/* All in the first source. A reciprocal that is slightly off shows first at the ends of the range, on
 * either side of a multiple of n. */
static uint64_t dividend_input(const struct fold_trial *trial, int block, size_t index)
{
    size_t width = tutti_type_bytes(trial->type);
    if (block > 0 || width == 1)
        return block > 0 ? 0 : index;
    uint64_t all = UINT64_MAX >> (64 - 8 * width), n = (uint64_t)trial->sources;
    const uint64_t limits[] = { all, all / 2 + 1, tutti_kit_random(n, index) & all };
    uint64_t dividend = limits[index / 3 % 3] / n * n + index % 3 - 1;
    return (index < 9 ? dividend : -dividend) & all;
}

TUTTI_TEST(Fold, IntegerAverageOfEveryRankCount)
{
    FOR_EACH_TYPE (type) {
        bool is_integer = tutti_type_takes(type, TUTTI_OP_BAND);
        for (int n = 1; is_integer && n <= 1025; n++) {
            bool bytes = tutti_type_bytes(type) == 1;
            if (bytes && n > 260 && n % 64 > 1) /* every quotient is 0 */
                continue;
            struct fold_trial trial = {
                .type = type,
                .op = TUTTI_OP_AVG,
                .count = bytes ? 256 : 18,
                .sources = n,
                .dests = 1,
                .input = dividend_input,
            };
            fold_trial_run(&trial);
        }
    }
}
