/* The reference and the checks that all other tests trust, against values worked out from the formats. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "kit/data.h"
#include "kit/reference.h"
#include "support/check.h"

TUTTI_TEST(KitReference, NarrowsToKnownBits)
{
    static const struct {
        ncclDataType_t type;
        double value;
        uint64_t bits;
    } known[] = {
        { ncclFloat16, 1, 0x3c00 },          { ncclFloat16, -0.0, 0x8000 },
        { ncclFloat16, 65519.99, 0x7bff },   { ncclFloat16, 65520, 0x7c00 },
        { ncclFloat16, 0x1p-24, 1 },         { ncclFloat16, 0x1p-25, 0 },
        { ncclFloat16, 0x1.8p-24, 2 },       { ncclFloat16, 2049, 0x6800 },
        { ncclFloat16, 2051, 0x6802 },       { ncclBfloat16, 1.0 / 3, 0x3eab },
        { ncclBfloat16, -INFINITY, 0xff80 }, { ncclFloat8e4m3, 448, 0x7e },
        { ncclFloat8e4m3, 1e9, 0x7e },       { ncclFloat8e4m3, -INFINITY, 0xfe },
        { ncclFloat8e4m3, 0x1p-9, 1 },       { ncclFloat8e4m3, NAN, 0x7f },
        { ncclFloat8e5m2, 57344, 0x7b },     { ncclFloat8e5m2, INFINITY, 0x7b },
        { ncclFloat8e5m2, 1.125, 0x3c },     { ncclFloat32, 0x1p-149, 1 },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(known); i++) {
        tutti_test_note("%a as %s", known[i].value, tutti_type_name(known[i].type));
        TUTTI_ASSERT_EQ(tutti_kit_narrow(known[i].type, known[i].value), known[i].bits);
    }
}

TUTTI_TEST(KitReference, EverySmallFloatSurvivesWidening)
{
    static const struct {
        ncclDataType_t type;
        int not_finite;
    } types[] = {
        { ncclFloat16, 2048 }, { ncclBfloat16, 256 }, { ncclFloat8e4m3, 2 }, { ncclFloat8e5m2, 8 }
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(types); i++) {
        int not_finite = 0;
        for (uint64_t bits = 0; bits >> 8 * tutti_type_bytes(types[i].type) == 0; bits++) {
            double value = tutti_kit_widen(types[i].type, bits);
            not_finite += !isfinite(value);
            TUTTI_ASSERT(!isfinite(value) || tutti_kit_narrow(types[i].type, value) == bits);
        }
        TUTTI_ASSERT_EQ(not_finite, types[i].not_finite);
    }
}

TUTTI_TEST(KitReference, AgreesWithTheProcessorOnFloats)
{
    for (uint64_t i = 0; i < 200000; i++) {
        uint64_t inputs[2] = { tutti_kit_random(1, i) >> 32, tutti_kit_random(2, i) >> 32 }, bits[2] = { 0 };
        float a, b;
        memcpy(&a, &inputs[0], sizeof a);
        memcpy(&b, &inputs[1], sizeof b);
        memcpy(&bits[TUTTI_OP_SUM], &(float){ a + b }, sizeof a);
        memcpy(&bits[TUTTI_OP_PROD], &(float){ a * b }, sizeof a);
        for (enum tutti_op op = TUTTI_OP_SUM; op <= TUTTI_OP_PROD; op++)
            TUTTI_ASSERT(tutti_kit_results_agree(ncclFloat32, bits[op],
                                                 tutti_kit_fold(ncclFloat32, op, 2, inputs, NULL, NULL)));
    }
}

static uint64_t fold_of_three(ncclDataType_t type, enum tutti_op op, uint64_t a, uint64_t b, uint64_t c)
{
    return tutti_kit_fold(type, op, 3, (uint64_t[]){ a, b, c }, NULL, NULL);
}

TUTTI_TEST(KitReference, FollowsTheContract)
{
    /* 2^24 + 1 + 1 depends on the order; 2048 + 1 + 1 in fp16 on rounding just once. */
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat32, TUTTI_OP_SUM, 0x4b800000, 0x3f800000, 0x3f800000), 0x4b800000);
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat32, TUTTI_OP_SUM, 0x3f800000, 0x3f800000, 0x4b800000), 0x4b800001);
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat16, TUTTI_OP_SUM, 0x6800, 0x3c00, 0x3c00), 0x6801);
    /* The average of three times 2^127 does not overflow. */
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat32, TUTTI_OP_AVG, 0x7f000000, 0x7f000000, 0x7f000000), 0x7f000000);
    /* A NaN loses, and -0 is below +0. */
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat16, TUTTI_OP_MAX, 0x7e00, 0x8000, 0x0000), 0x0000);
    TUTTI_ASSERT_EQ(fold_of_three(ncclFloat16, TUTTI_OP_MIN, 0x0000, 0x8000, 0x7e00), 0x8000);
    /* 100 + 100 + 0 wraps to -56, and a third of that is -18. */
    TUTTI_ASSERT_EQ(fold_of_three(ncclInt8, TUTTI_OP_AVG, 100, 100, 0), (uint8_t)-18);
    TUTTI_ASSERT_EQ(fold_of_three(ncclUint8, TUTTI_OP_AVG, 100, 100, 0), 66);
    TUTTI_ASSERT_EQ(fold_of_three(ncclInt8, TUTTI_OP_MIN, 1, 0x80, 0xff), 0x80);

    const uint64_t inputs[] = { 6, 8 }, scalars[] = { 2, 3 }, bias = 10;
    TUTTI_ASSERT_EQ(tutti_kit_fold(ncclInt32, TUTTI_OP_PREMULSUM, 2, inputs, scalars, &bias), 46);
    TUTTI_ASSERT_EQ(tutti_kit_fold(ncclInt32, TUTTI_OP_AVG, 2, inputs, NULL, &bias), 17);
    TUTTI_ASSERT_EQ(tutti_kit_fold(ncclInt32, TUTTI_OP_PROD, 2, inputs, NULL, &bias), 480);
}

TUTTI_TEST(KitData, FindsAWrongBitAndAWrongOrder)
{
    enum { RANKS = 4, COUNT = 3 * TUTTI_KIT_PERIOD };
    static float sends[RANKS][COUNT], sum[COUNT];
    struct tutti_kit_call call = { TUTTI_KIT_ALL_REDUCE, ncclFloat32, .count = COUNT, .ranks = RANKS };
    struct tutti_kit_operands operands = { .recv = tutti_kit_buffer_wrap(sum, sizeof sum) };
    for (int rank = 0; rank < RANKS; rank++) {
        operands.send = tutti_kit_buffer_wrap(sends[rank], sizeof sends[rank]);
        ASSERT_KIT(tutti_kit_operands_write(&call, rank, &operands));
    }
    struct tutti_kit_verdict verdict;
    ASSERT_KIT(tutti_kit_result_check(&call, 0, &operands, &verdict));
    TUTTI_ASSERT_EQ(verdict.wrong, COUNT);

    for (size_t i = 0; i < COUNT; i++)
        sum[i] = (sends[0][i] + sends[1][i]) + (sends[2][i] + sends[3][i]);
    ASSERT_KIT(tutti_kit_result_check(&call, 0, &operands, &verdict));
    TUTTI_ASSERT(verdict.wrong > COUNT / 10);

    for (size_t i = 0; i < COUNT; i++)
        sum[i] = sends[0][i] + sends[1][i] + sends[2][i] + sends[3][i];
    sum[COUNT - 1] = nextafterf(sum[COUNT - 1], 0);
    ASSERT_KIT(tutti_kit_result_check(&call, 0, &operands, &verdict));
    TUTTI_ASSERT_EQ(verdict.wrong, 1);
    TUTTI_ASSERT_EQ(verdict.index, COUNT - 1);
}

TUTTI_TEST(KitData, ExtremeValuesReachEveryClass)
{
    static double values[TUTTI_KIT_PERIOD];
    struct tutti_kit_call call = { .type = ncclFloat64, .ranks = 1, .values = TUTTI_KIT_EXTREME };
    struct tutti_kit_operands operands = { .send = tutti_kit_buffer_wrap(values, sizeof values) };
    ASSERT_KIT(tutti_kit_operands_write(&call, 0, &operands));
    unsigned seen[2] = { 0 };
    for (size_t i = 0; i < TUTTI_COUNT_OF(values); i++)
        seen[signbit(values[i]) != 0] |= 1U << fpclassify(values[i]);
    unsigned all = 1U << FP_NAN | 1U << FP_INFINITE | 1U << FP_ZERO | 1U << FP_SUBNORMAL | 1U << FP_NORMAL;
    TUTTI_ASSERT(seen[0] == all && seen[1] == all);
}

TUTTI_TEST(KitJson, TextStaysText)
{
    char *json;
    size_t length;
    FILE *out = open_memstream(&json, &length);
    tutti_json_string(out, "\"a\"\\\n\t\x01 \xc3\xa9 \xf0\x9f\x8e\xbb \xff \xc0\xaf \xed\xa0\x80 \xe2\x82");
    fclose(out);
    const char expected[] =
        "\"\\\"a\\\"\\\\\\n\\u0009\\u0001 \xc3\xa9 \xf0\x9f\x8e\xbb \\ufffd \\ufffd\\ufffd "
        "\\ufffd\\ufffd\\ufffd \\ufffd\\ufffd\"";
    TUTTI_ASSERT_EQ(length + 1, sizeof expected);
    TUTTI_ASSERT_BYTES_EQ(json, expected, sizeof expected);
    free(json);
}
