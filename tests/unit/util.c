/* The arithmetic that every layer uses, under the names that RCCL's plans select. */
#include "base/util.h"

#include <tutti_test.h>

#include "kit/reference.h"
#include "reduce/arithmetic.h"

TUTTI_TEST(ALIGN_Sizes, ToEachPowerOfTwo)
{
    for (size_t unit = 1; unit < (size_t)1 << 62; unit *= 2) {
        for (size_t i = 0; i < 12; i++) {
            size_t value = (1 + i / 3) * unit + i % 3 - 1;
            TUTTI_ASSERT_EQ(tutti_round_down(value, unit), value & -unit);
            TUTTI_ASSERT_EQ(tutti_round_up(value, unit), (value + unit - 1) & -unit);
        }
    }
}

/* Each code stands for the reference's value, and a value between two codes goes to the nearer or the even.
 */
static void minifloat_check(struct tutti_minifloat format, ncclDataType_t type)
{
    for (uint32_t code = 0; code < format.largest; code++) {
        float value = tutti_minifloat_widen(format, code), next = tutti_minifloat_widen(format, code + 1);
        float middle = (value + next) / 2;
        TUTTI_ASSERT(value == tutti_kit_widen(type, code) && value < next);
        TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, value), code);
        TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, -value), code | 1U << format.sign_bit);
        TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, nextafterf(middle, 0)), code);
        TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, middle), code + code % 2);
        TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, nextafterf(middle, next)), code + 1);
    }
    TUTTI_ASSERT_EQ(tutti_minifloat_narrow(format, 1e30F), tutti_kit_narrow(type, 1e30));
}

TUTTI_TEST(u32fpMinifloats, PackAnExponentAndAFewBits)
{
    minifloat_check(tutti_e4m3, ncclFloat8e4m3);
    minifloat_check(tutti_e5m2, ncclFloat8e5m2);
    minifloat_check(tutti_float16, ncclFloat16);
}

TUTTI_TEST(BitOpsTemplate, RoundingBracketsTheValue)
{
    static const size_t bases[] = { 0, ((size_t)1 << 32) - 100, (size_t)1 << 62 };
    for (size_t unit = 1; unit <= 130; unit++) {
        for (size_t i = 0; i < 200 * TUTTI_COUNT_OF(bases); i++) {
            size_t value = bases[i / 200] + i % 200;
            size_t down = tutti_round_down(value, unit), up = tutti_round_up(value, unit);
            TUTTI_ASSERT_EQ(down, value - value % unit);
            TUTTI_ASSERT_EQ(up, value % unit ? down + unit : value);
            TUTTI_ASSERT_EQ(tutti_divide_up(value, unit) * unit, up);
        }
    }
}

TUTTI_TEST(BitOpsTemplate, ChainsThatDifferOnceNeverShareAHash)
{
    for (int bit = 0; bit < 64; bit++) {
        uint64_t a = tutti_hash_chain(1, 0), b = tutti_hash_chain(1, UINT64_C(1) << bit);
        for (uint64_t value = 0; value < 1000; value++) {
            TUTTI_ASSERT(a != b);
            a = tutti_hash_chain(a, value);
            b = tutti_hash_chain(b, value);
        }
    }
}
