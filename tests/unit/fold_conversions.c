/* fold_conversions.c: the runs of conversions that a reduction between machines begins and ends with. */
#include "fold_trial.h"

#include "reduce/arithmetic.h"

#include <inttypes.h>
#include <tutti_test.h>

/* Not a whole number of vectors. */
enum { RUN = 37 };

static void narrowing_check(const struct tutti_fold_kernels *kernels, ncclDataType_t type,
                            const float *values)
{
    size_t width = tutti_type_bytes(type);
    char elements[2 * RUN];
    kernels->narrow(type, values, elements, RUN);
    for (size_t i = 0; i < RUN; i++) {
        uint64_t code = 0;
        memcpy(&code, elements + i * width, width);
        TUTTI_ASSERT_MSG(tutti_kit_results_agree(type, code, tutti_kit_narrow(type, values[i])),
                         "%s narrows %a to %s %#" PRIx64, kernels->name, values[i], tutti_type_name(type),
                         code);
    }
}

static void round_trip_check(const struct tutti_fold_kernels *kernels, ncclDataType_t type, uint32_t first)
{
    size_t width = tutti_type_bytes(type);
    char elements[2 * RUN];
    float values[RUN];
    for (uint32_t i = 0; i < RUN; i++)
        memcpy(elements + i * width, &(uint32_t){ first + i }, width);
    kernels->widen(type, elements, values, RUN);
    for (uint32_t i = 0; i < RUN; i++) {
        uint32_t code = (first + i) % (1U << 8 * width);
        float wanted = (float)tutti_kit_widen(type, code);
        TUTTI_ASSERT_MSG(
            tutti_kit_results_agree(ncclFloat32, tutti_float_bits(values[i]), tutti_float_bits(wanted)),
            "%s widens %s %#x to %a", kernels->name, tutti_type_name(type), code, values[i]);
    }
    narrowing_check(kernels, type, values);
}

TUTTI_TEST(Fold, EveryNarrowFloatWidensAndComesBack)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_CPU_PATH (path)
            for (uint32_t first = 0;
                 tutti_accumulator_type(type) != type && first < 1U << 8 * tutti_type_bytes(type);
                 first += RUN)
                round_trip_check(tutti_fold_kernels_get(path), type, first);
}

/* The ties of bfloat16 and fp8, and float32's neighbours on either side. Those of float16 are in
 * EveryRoundingTie. */
static float value_near_tie(uint32_t index)
{
    float value = tutti_float_from_bits((index / 3 << 15) + index % 3 - 1);
    return isnan(value) ? NAN : value; /* a total's NaN has no payload of its own */
}

TUTTI_TEST(Fold, NarrowsOnEitherSideOfATie)
{
    for (uint32_t first = 0; first < 3U << 17; first += RUN) {
        float values[RUN];
        for (uint32_t i = 0; i < RUN; i++)
            values[i] = value_near_tie(first + i);
        FOR_EACH_TYPE (type)
            FOR_EACH_CPU_PATH (path)
                if (tutti_accumulator_type(type) != type)
                    narrowing_check(tutti_fold_kernels_get(path), type, values);
    }
}
