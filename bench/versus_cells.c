/* From a cell's description to each library's arguments. */
#include "versus.h"

#include <stdio.h>
#include <string.h>

#include "cli/args.h"
#include "kit/data.h"
#include "kit/names.h"

static const char *const manners[VERSUS_MANNERS] = { "plain", "grouped", "streamed", "staggered", "varied" };

size_t versus_operation_parse(const char *flag, const char *text)
{
    const char *names[VERSUS_OPERATIONS];
    for (int i = 0; i < VERSUS_OPERATIONS; i++)
        names[i] = versus_operations[i].name;
    return tutti_args_choice(flag, text, names, VERSUS_OPERATIONS);
}

size_t versus_size_parse(const char *flag, const char *text)
{
    size_t bytes = tutti_args_bytes(flag, text);
    if (bytes > INT_MAX)
        tutti_die_of_usage("%s: %s is more than MPI can count", flag, text);
    return bytes;
}

struct versus_cell versus_cell_parse(char *line)
{
    static const char flag[] = "--cells", blanks[] = " \t\r\n";
    const char *operation = strtok(line, blanks), *size = strtok(NULL, blanks);
    if (!size)
        tutti_die_of_usage("%s: each line needs an operation and a size", flag);
    struct versus_cell cell = { &versus_operations[versus_operation_parse(flag, operation)],
                                versus_size_parse(flag, size), .datatype = ncclFloat };
    for (const char *trait; (trait = strtok(NULL, blanks));) {
        int type = tutti_kit_name_find(&tutti_kit_types, trait),
            op = tutti_kit_name_find(&tutti_kit_ops, trait);
        if (type >= 0)
            cell.datatype = type;
        else if (op >= 0)
            cell.op = op;
        else if (strcmp(trait, "in-place") == 0)
            cell.in_place = true;
        else if (strcmp(trait, "bias") == 0)
            cell.has_bias = true;
        else if (strcmp(trait, "unaligned") == 0)
            cell.is_unaligned = true;
        else if (strcmp(trait, "skewed") == 0)
            cell.is_skewed = true;
        else if (strcmp(trait, "non-blocking") == 0)
            cell.is_non_blocking = true;
        else if (strcmp(trait, "derived") == 0)
            cell.is_derived = true;
        else if (strcmp(trait, "strided") == 0)
            cell.is_derived = cell.is_strided = true;
        else
            cell.manner = tutti_args_choice(flag, trait, manners, VERSUS_MANNERS);
    }
    return cell;
}

void versus_cell_check(const struct versus_cell *cell)
{
    size_t index = (size_t)(cell->operation - versus_operations);
    if (cell->is_skewed &&
        (cell->is_derived || index < VERSUS_EVEN_OPERATIONS || index >= VERSUS_DATA_OPERATIONS))
        tutti_die_of_usage("only an uneven call of a plain type can be skewed");
    if (cell->in_place && cell->operation->origin == VERSUS_RANK_BEFORE)
        tutti_die_of_usage("sendrecv cannot be in place, since its receive would overwrite what it sends");
    if (cell->manner == VERSUS_VARIED &&
        (cell->is_derived || cell->in_place || index >= VERSUS_EVEN_OPERATIONS))
        tutti_die_of_usage("only an even call of a plain type can be varied, and not in place");
}

void versus_cell_print_traits(const struct versus_cell *cell)
{
    const char *traits[] = { cell->datatype != ncclFloat ? tutti_kit_name(&tutti_kit_types, cell->datatype)
                                                         : NULL,
                             cell->op ? tutti_kit_name(&tutti_kit_ops, cell->op) : NULL,
                             cell->has_bias ? "bias" : NULL,
                             cell->in_place ? "in-place" : NULL,
                             cell->is_unaligned ? "unaligned" : NULL,
                             cell->is_skewed ? "skewed" : NULL,
                             cell->is_strided   ? "strided"
                             : cell->is_derived ? "derived"
                                                : NULL,
                             cell->is_non_blocking ? "non-blocking" : NULL,
                             cell->manner ? manners[cell->manner] : NULL };
    for (size_t i = 0, printed = 0; i < TUTTI_COUNT_OF(traits); i++)
        if (traits[i])
            printf("%s%s", printed++ ? " " : "", traits[i]);
}

static void choose_for_mpi(struct versus_call *call)
{
    const MPI_Datatype elements[ncclNumTypes] = {
        [ncclInt8] = MPI_INT8_T,     [ncclUint8] = MPI_UINT8_T, [ncclInt32] = MPI_INT32_T,
        [ncclUint32] = MPI_UINT32_T, [ncclInt64] = MPI_INT64_T, [ncclUint64] = MPI_UINT64_T,
        [ncclFloat32] = MPI_FLOAT,   [ncclFloat64] = MPI_DOUBLE
    };
    const MPI_Op ops[] = { [TUTTI_OP_SUM] = MPI_SUM,
                           [TUTTI_OP_PROD] = MPI_PROD,
                           [TUTTI_OP_MAX] = MPI_MAX,
                           [TUTTI_OP_MIN] = MPI_MIN };
    if (tutti_accumulator_type(call->datatype) != call->datatype)
        call->datatype = tutti_type_bytes(call->datatype) == 2 ? TUTTI_INT16 : ncclInt8;
    call->op = tutti_op_scales(call->op) ? TUTTI_OP_SUM : call->op;
    call->element = call->datatype == TUTTI_INT16 ? MPI_INT16_T : elements[call->datatype];
    call->mpi_op = ops[call->op];
    call->bias = NULL;
}

/* The shares of the first `blocks`. One is up to 64 times another. */
static size_t shares_before(size_t seed, int blocks)
{
    size_t shares = 0;
    for (int block = 0; block < blocks; block++) {
        size_t root = 1 + tutti_kit_random(seed, (uint64_t)block) % 8;
        shares += root * root;
    }
    return shares;
}

/* Of the first `blocks`, where those past the last start over. */
static size_t elements_before(const struct versus_call *call, int blocks)
{
    size_t count = call->skewed_count;
    size_t shares = tutti_max(shares_before(count, call->ranks), 1);
    return (size_t)(blocks / call->ranks) * count +
           count * shares_before(count, blocks % call->ranks) / shares;
}

/* In an all-to-all each rank starts with another length, so that a pair's two blocks are alike. */
struct versus_block versus_block_of(const struct versus_call *call, int rank, int block)
{
    if (!call->skewed_count)
        return (struct versus_block){ (size_t)block * (size_t)call->count, (size_t)call->count };
    int first = call->operation->send == call->operation->receive ? rank : 0;
    size_t start = elements_before(call, first + block);
    return (struct versus_block){ start - elements_before(call, first),
                                  elements_before(call, first + block + 1) - start };
}

/* MPI leaves a reduce-scatter's result in the first block, and Tutti in the rank's own. */
static void put_in_place(struct versus_call *call, bool is_mpi)
{
    size_t own_bytes = versus_block_of(call, call->rank, call->rank).place * tutti_type_bytes(call->datatype);
    const struct versus_operation *operation = call->operation;
    call->mpi_send = MPI_IN_PLACE;
    call->send = call->receive + (operation->root_send < operation->root_receive ? own_bytes : 0);
    call->receive += operation->root_send > operation->root_receive && !is_mpi ? own_bytes : 0;
}

size_t versus_call_shape(struct versus_call *call, const struct versus_cell *cell, bool is_mpi)
{
    const struct versus_operation *operation = cell->operation;
    size_t element_bytes = tutti_type_bytes(cell->datatype);
    size_t blocks = operation->root_send == VERSUS_EACH_RANK || operation->root_receive == VERSUS_EACH_RANK
                        ? call->ranks
                        : 1;
    size_t block_bytes = tutti_max(cell->bytes / element_bytes / blocks, 1) * element_bytes;
    bool is_root = call->rank == 0,
         sits_out = operation->origin == VERSUS_PARTNER && versus_partner(call) == call->ranks;

    call->operation = operation;
    call->count = (int)(block_bytes / element_bytes);
    call->skewed_count = cell->is_skewed ? blocks * (size_t)call->count : 0;
    call->count = (int)versus_block_of(call, call->rank, call->rank).count;
    const size_t lengths[] = { [VERSUS_ONE] = sits_out ? 0 : (size_t)call->count * element_bytes,
                               [VERSUS_EACH_RANK] = blocks * block_bytes };
    enum versus_blocks sent = is_root ? operation->root_send : operation->send,
                       received = is_root ? operation->root_receive : operation->receive;
    call->send_bytes = lengths[sent], call->receive_bytes = lengths[received];
    call->datatype = cell->datatype, call->op = cell->op, call->tutti_op = (ncclRedOp_t)cell->op;
    call->manner = cell->manner, call->is_non_blocking = cell->is_non_blocking;
    call->bias = cell->has_bias ? call->bias : NULL;
    if (is_mpi)
        choose_for_mpi(call);
    call->send += cell->is_unaligned ? element_bytes : 0;
    call->receive += cell->is_unaligned ? 3 * element_bytes : 0;
    call->mpi_send = call->send;
    if (cell->in_place && sent && received && !sits_out)
        put_in_place(call, is_mpi);
    return block_bytes * blocks;
}
