#include "kit/data.h"

#include <string.h>

#include "kit/reference.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an element is the first bytes of a uint64_t");

enum { JUNK_BYTE = 0xa5, PERIODS_PER_DOWNLOAD = 256 };

enum role { ROLE_SEND, ROLE_BIAS, ROLE_SCALAR, ROLE_COUNT };

/* One period of elements, packed. */
struct pattern {
    char bytes[(TUTTI_KIT_PERIOD + 1) * sizeof(uint64_t)];
};

/* Factors stay near 1, so a long product is still a number. Terms spread widely, so that adding rounds. */
TUTTI_INLINE uint64_t ordinary_float(struct tutti_kit_format format, bool is_factor, uint64_t random)
{
    uint64_t field_of_one = (UINT64_C(1) << (format.exponent_bits - 1)) - 1;
    uint64_t binades = is_factor ? 2 : 8;
    uint64_t field = field_of_one - binades / 2 + (random >> 56 & (binades - 1));
    uint64_t mantissa = random & ((UINT64_C(1) << format.mantissa_bits) - 1);
    return ((random >> 63) << format.exponent_bits | field) << format.mantissa_bits | mantissa;
}

/* Patterns at the edges of a type: beside 0, beside all ones, and for floats beside the least normal number
 * and the infinity. */
static uint64_t extreme_element(struct tutti_kit_format format, uint64_t sign, uint64_t random)
{
    uint64_t choice = tutti_kit_random(random, 0), normal = UINT64_C(1) << format.mantissa_bits;
    const uint64_t edges[] = { 0,          0,        1,
                               normal - 1, normal,   sign - normal - 1,
                               sign - 2,   sign - 1, sign - normal };
    if (choice % 4 == 0)
        return (random & sign) | edges[choice / 4 % TUTTI_COUNT_OF(edges)];
    return choice % 4 == 1 ? random & (sign | (4 * normal - 1)) : random;
}

static uint64_t sequence_of(const struct tutti_kit_call *call, enum role role, int rank)
{
    return tutti_kit_random(call->seed, (uint64_t)rank * ROLE_COUNT + role);
}

/* What a call's elements are like. */
struct style {
    struct tutti_kit_format format;
    size_t bytes;
    bool is_factor, is_extreme;
};

static struct style style_of(const struct tutti_kit_call *call)
{
    return (struct style){ tutti_kit_format_of(call->type), tutti_type_bytes(call->type),
                           call->op == TUTTI_OP_PROD, call->values == TUTTI_KIT_EXTREME };
}

TUTTI_INLINE uint64_t element_at(struct style style, uint64_t sequence, size_t index)
{
    uint64_t random = tutti_kit_random(sequence, index % TUTTI_KIT_PERIOD);
    uint64_t sign = UINT64_C(1) << (8 * style.bytes - 1), mask = sign | (sign - 1);
    if (style.is_extreme)
        return extreme_element(style.format, sign, random) & mask;
    if (style.format.exponent_bits)
        return ordinary_float(style.format, style.is_factor, random);
    /* A product of odd numbers never wraps to 0. */
    return (random | style.is_factor) & mask;
}

uint64_t tutti_kit_scalar(const struct tutti_kit_call *call, int rank)
{
    /* An infinite or NaN scalar would leave nothing else to check. */
    struct tutti_kit_call ordinary = { .type = call->type, .op = TUTTI_OP_PROD };
    return element_at(style_of(&ordinary), sequence_of(call, ROLE_SCALAR, rank), 0);
}

/* Store in rising order: each store spills zeros over the elements after it. */
static void pattern_store(struct pattern *pattern, size_t element_bytes, size_t index, uint64_t element)
{
    memcpy(pattern->bytes + index * element_bytes, &element, sizeof element);
}

static void pattern_of_inputs(struct pattern *pattern, const struct tutti_kit_call *call, enum role role,
                              int rank, size_t first, size_t count)
{
    const struct style style = style_of(call);
    uint64_t sequence = sequence_of(call, role, rank);
    for (size_t i = 0; i < tutti_min(count, TUTTI_KIT_PERIOD); i++)
        pattern_store(pattern, style.bytes, i, element_at(style, sequence, first + i));
}

static void pattern_of_folds(struct pattern *pattern, const struct tutti_kit_call *call, int rank,
                             size_t first, size_t count)
{
    const struct style style = style_of(call);
    const int ranks = call->ranks;
    uint64_t sequences[ranks], scalars[ranks], inputs[ranks];
    for (int source = 0; source < ranks; source++) {
        sequences[source] = sequence_of(call, ROLE_SEND, source);
        scalars[source] = tutti_kit_scalar(call, source);
    }
    bool biased = call->collective == TUTTI_KIT_ALL_REDUCE_BIAS;
    uint64_t bias_sequence = sequence_of(call, ROLE_BIAS, rank);
    for (size_t i = 0; i < tutti_min(count, TUTTI_KIT_PERIOD); i++) {
        for (int source = 0; source < ranks; source++)
            inputs[source] = element_at(style, sequences[source], first + i);
        uint64_t bias = biased ? element_at(style, bias_sequence, i) : 0;
        pattern_store(pattern, style.bytes, i,
                      tutti_kit_fold_across(call->type, call->op, ranks, call->machines, inputs, scalars,
                                            biased ? &bias : NULL));
    }
}

static ncclResult_t input_write(const struct tutti_kit_call *call, enum role role, int rank,
                                struct tutti_kit_buffer buffer)
{
    struct pattern pattern;
    size_t element_bytes = tutti_type_bytes(call->type);
    pattern_of_inputs(&pattern, call, role, rank, 0, buffer.bytes / element_bytes);
    return tutti_kit_buffer_repeat(buffer, pattern.bytes, TUTTI_KIT_PERIOD * element_bytes);
}

ncclResult_t tutti_kit_operands_write(const struct tutti_kit_call *call, int rank,
                                      const struct tutti_kit_operands *operands)
{
    uint64_t scalar = tutti_kit_scalar(call, rank);
    TUTTI_KIT_TRY(tutti_kit_buffer_fill(operands->recv, JUNK_BYTE));
    TUTTI_KIT_TRY(input_write(call, ROLE_SEND, rank, operands->send));
    TUTTI_KIT_TRY(input_write(call, ROLE_BIAS, rank, operands->bias));
    return tutti_kit_buffer_upload(operands->scalar, &scalar);
}

struct comparison {
    ncclDataType_t type;
    bool folded;
    struct pattern expected;
    struct tutti_kit_verdict *verdict;
};

/* `actual` starts a period, and `first` is its index in the whole buffer. */
static void compare_in_memory(const struct comparison *with, const char *actual, size_t first, size_t count)
{
    size_t element_bytes = tutti_type_bytes(with->type);
    for (size_t start = 0; start < count; start += TUTTI_KIT_PERIOD) {
        size_t length = tutti_min(count - start, TUTTI_KIT_PERIOD);
        const char *period = actual + start * element_bytes;
        if (memcmp(period, with->expected.bytes, length * element_bytes) == 0)
            continue;
        for (size_t i = 0; i < length; i++) {
            uint64_t want = 0, got = 0;
            memcpy(&want, with->expected.bytes + i * element_bytes, element_bytes);
            memcpy(&got, period + i * element_bytes, element_bytes);
            if (want == got || (with->folded && tutti_kit_results_agree(with->type, want, got)))
                continue;
            if (with->verdict->wrong++ == 0)
                *with->verdict = (struct tutti_kit_verdict){ 1, first + start + i, want, got };
        }
    }
}

static ncclResult_t compare(const struct comparison *with, struct tutti_kit_buffer buffer, size_t first,
                            size_t count)
{
    size_t element_bytes = tutti_type_bytes(with->type);
    if (count == 0)
        return ncclSuccess;
    if (!buffer.on_gpu) {
        compare_in_memory(with, buffer.data + first * element_bytes, first, count);
        return ncclSuccess;
    }

    size_t most = tutti_min(count, PERIODS_PER_DOWNLOAD * TUTTI_KIT_PERIOD);
    struct tutti_kit_buffer copy;
    ncclResult_t result = tutti_kit_buffer_create(&copy, TUTTI_KIT_MALLOC, most * element_bytes, false);
    for (size_t at = first; at < first + count && result == ncclSuccess; at += most) {
        size_t length = tutti_min(first + count - at, most);
        result = tutti_kit_buffer_download(
            tutti_kit_buffer_slice(buffer, at * element_bytes, length * element_bytes), copy.data);
        if (result == ncclSuccess)
            compare_in_memory(with, copy.data, at, length);
    }
    tutti_kit_buffer_destroy(&copy);
    return result;
}

ncclResult_t tutti_kit_result_check(const struct tutti_kit_call *call, int rank,
                                    const struct tutti_kit_operands *operands,
                                    struct tutti_kit_verdict *verdict)
{
    struct comparison with = { .type = call->type, .verdict = verdict };
    struct tutti_kit_block blocks[call->ranks];
    int block_count = tutti_kit_call_blocks(call, rank, blocks);
    *verdict = (struct tutti_kit_verdict){ 0 };
    for (const struct tutti_kit_block *block = blocks; block < blocks + block_count; block++) {
        with.folded = block->source < 0;
        if (with.folded)
            pattern_of_folds(&with.expected, call, rank, block->send_index, block->count);
        else
            pattern_of_inputs(&with.expected, call, ROLE_SEND, block->source, block->send_index,
                              block->count);
        TUTTI_KIT_TRY(compare(&with, operands->recv, block->recv_index, block->count));
    }
    return ncclSuccess;
}
