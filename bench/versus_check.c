/* What each operation's result must be. Inputs are integers so small that MPI's order of folding cannot
 * matter. */
#include "versus.h"

#include <string.h>

#include "cli/args.h"
#include "kit/data.h"
#include "kit/reference.h"

enum { BIAS_RANK = 1 };

static uint64_t element_of(ncclDataType_t type, uint64_t value)
{
    bool is_float = type < ncclNumTypes && tutti_kit_format_of(type).exponent_bits;
    return is_float ? tutti_kit_narrow(type, (double)value) : value;
}

uint64_t versus_scalar(ncclDataType_t datatype)
{
    return element_of(datatype, 2);
}

static uint64_t input_of(const struct versus_call *call, int rank, size_t index)
{
    uint64_t random = tutti_kit_random((uint64_t)rank, index % TUTTI_KIT_PERIOD);
    uint64_t largest = tutti_type_bytes(call->datatype) >= 4 ? 4096 : tutti_max(127 / (size_t)call->ranks, 1);
    return element_of(call->datatype,
                      call->op == TUTTI_OP_PROD ? 1U + (rank < 6 && random % 2) : 1 + random % largest);
}

static uint64_t result_of(const struct versus_call *call, const struct versus_operation *operation, int block,
                          size_t index)
{
    if (operation->origin != VERSUS_SUM && operation->origin != VERSUS_SUM_SO_FAR)
        return input_of(call,
                        operation->origin == VERSUS_ROOT          ? 0
                        : operation->origin == VERSUS_PARTNER     ? versus_partner(call)
                        : operation->origin == VERSUS_RANK_BEFORE ? versus_neighbour(call, -1)
                                                                  : block,
                        index);
    int terms = operation->origin == VERSUS_SUM ? call->ranks : call->rank + 1;
    uint64_t inputs[TUTTI_MAX_RANKS], scalars[TUTTI_MAX_RANKS], bias = input_of(call, BIAS_RANK, index);
    for (int rank = 0; rank < terms; rank++)
        inputs[rank] = input_of(call, rank, index), scalars[rank] = versus_scalar(call->datatype);
    return tutti_kit_fold(call->datatype == TUTTI_INT16 ? ncclInt32 : call->datatype, call->op, terms, inputs,
                          scalars, call->bias ? &bias : NULL);
}

static void write_inputs(const struct versus_call *call, int rank, char *buffer, size_t bytes)
{
    size_t element_bytes = tutti_type_bytes(call->datatype), period_bytes = TUTTI_KIT_PERIOD * element_bytes;
    for (size_t at = 0; at < tutti_min(bytes, period_bytes); at += element_bytes)
        memcpy(buffer + at, &(uint64_t){ input_of(call, rank, at / element_bytes) }, element_bytes);
    for (size_t at = period_bytes; at < bytes; at += period_bytes)
        memcpy(buffer + at, buffer, tutti_min(period_bytes, bytes - at));
}

static size_t count_wrong_in_block(const struct versus_call *call, const struct versus_operation *operation,
                                   int block)
{
    static char expected[TUTTI_KIT_PERIOD * sizeof(uint64_t)];
    bool is_from_each = operation->root_receive == VERSUS_EACH_RANK;
    struct versus_block own = is_from_each ? versus_block_of(call, call->rank, block)
                                           : (struct versus_block){ 0, (size_t)call->count };
    size_t element_bytes = tutti_type_bytes(call->datatype), count = own.count, wrong = 0;
    size_t first =
        operation->root_send == VERSUS_EACH_RANK ? versus_block_of(call, block, call->rank).place : 0;
    for (size_t i = 0; i < tutti_min(count, TUTTI_KIT_PERIOD); i++)
        memcpy(expected + i * element_bytes, &(uint64_t){ result_of(call, operation, block, first + i) },
               element_bytes);
    for (size_t start = 0; start < count; start += TUTTI_KIT_PERIOD) {
        const char *actual = call->receive + (own.place + start) * element_bytes;
        size_t bytes = tutti_min(count - start, TUTTI_KIT_PERIOD) * element_bytes;
        for (size_t at = memcmp(actual, expected, bytes) != 0 ? 0 : bytes; at < bytes; at += element_bytes)
            wrong += memcmp(actual + at, expected + at, element_bytes) != 0;
    }
    return wrong;
}

size_t versus_call_check(const struct versus_call *call, const struct versus_operation *operation,
                         versus_function *function)
{
    memset(call->receive, 0, call->receive_bytes);
    write_inputs(call, call->rank, call->send, call->send_bytes);
    if (call->bias)
        write_inputs(call, BIAS_RANK, (char *)call->bias, call->receive_bytes);
    if (function(call) || (call->stream && tutti_stream_synchronize(call->stream)))
        tutti_die("%s failed: %s", operation->name, ncclGetLastError(NULL));

    size_t wrong = 0;
    int blocks = !call->receive_bytes ? 0 : operation->root_receive == VERSUS_EACH_RANK ? call->ranks : 1;
    for (int block = 0; block < blocks; block++)
        wrong += count_wrong_in_block(call, operation, block);
    return wrong;
}
