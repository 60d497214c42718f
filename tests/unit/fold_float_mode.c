/* fold_float_mode.c: the caller's floating-point mode changes no result, and no fold changes the mode. */
#include "fold_trial.h"

#include "kit/reference.h"
#include "reduce/float_mode.h"

#include <tutti_test.h>

#ifdef __x86_64__
/* Rounding down, up and toward zero; flushing results, then inputs; all traps; all flags; everything. */
static const tutti_float_mode modes[] = { 0x3f80, 0x5f80, 0x7f80, 0x9f80, 0x1fc0, 0x0000, 0x1fbf, 0xe040 };
#else
/* Rounding down, up and toward zero; flushing float32, then float16; the other float16; all traps. */
static const tutti_float_mode modes[] = { 2 << 22, 1 << 22, 3 << 22, 1 << 24, 1 << 19, 1 << 26, 0x9f00 };
#endif

static void call_in_mode(const struct fold_trial *trial, tutti_fold_fn kernel, const struct tutti_fold *fold)
{
    tutti_float_mode original = tutti_float_mode_get();
    tutti_float_mode_set(*(const tutti_float_mode *)trial->context);
    tutti_float_mode before = tutti_float_mode_get(); /* a processor may lack some of the bits */
    kernel(fold);
    tutti_float_mode after = tutti_float_mode_get();
    tutti_float_mode_set(original);
    TUTTI_ASSERT_EQ(after, before);
}

TUTTI_TEST(Fold, IgnoresAndKeepsTheCallersFloatMode)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (size_t m = 0; m < TUTTI_COUNT_OF(modes); m++) {
                struct fold_trial trial = {
                    .type = type,
                    .op = op,
                    .count = 500,
                    .sources = 3,
                    .dests = 1,
                    .seed = m,
                    .context = &modes[m],
                    .call = call_in_mode,
                };
                fold_trial_run(&trial);

                trial.sources = 2;
                for (trial.seed = 0; trial.seed < 64; trial.seed++) {
                    trial.count = tutti_divide_up(4 + trial.seed % 16 * 4, tutti_type_bytes(type));
                    fold_trial_run(&trial);
                }
            }
}

/* Neighbours of opposite sign in one binade: they cancel to a number that flushing would lose. */
static uint64_t cancelling_input(const struct fold_trial *trial, int block, size_t index)
{
    (void)index;
    uint64_t sign = UINT64_C(1) << (8 * tutti_type_bytes(trial->type) - 1);
    uint64_t number = trial->seed << tutti_kit_format_of(trial->type).mantissa_bits;
    return block ? sign | number : number + 1;
}

TUTTI_TEST(Fold, ShortSumsCancelToSubnormalsInAnyMode)
{
    const ncclDataType_t types[] = { ncclFloat32, ncclFloat64, ncclBfloat16 };
    for (size_t t = 0; t < TUTTI_COUNT_OF(types); t++) {
        for (size_t m = 0; m < TUTTI_COUNT_OF(modes); m++) {
            struct fold_trial trial = {
                .type = types[t],
                .op = TUTTI_OP_SUM,
                .count = 4,
                .sources = 2,
                .dests = 1,
                .input = cancelling_input,
                .context = &modes[m],
                .call = call_in_mode,
            };
            for (trial.seed = 0; trial.seed < 64; trial.seed++)
                fold_trial_run(&trial);
        }
    }
}

#ifdef __x86_64__
TUTTI_TEST(Fold, ExceptionFlagsAreNotAMode)
{
    tutti_float_mode original = tutti_float_mode_get();
    tutti_float_mode_set(0x1fbf);
    bool is_default = tutti_float_mode_is_default(tutti_float_mode_get());
    tutti_float_mode_set(original);
    TUTTI_ASSERT(is_default);
}
#endif
