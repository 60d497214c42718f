#include "mpi/decode.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mpi/report.h"

/* ---- A constructor's arguments ---- */

struct envelope {
    MPI_Count integers, addresses, large_counts, types;
    int combiner;
};

static struct envelope envelope_of(MPI_Datatype type)
{
    struct envelope envelope = { .combiner = MPI_UNDEFINED };
#if MPI_VERSION >= 4 /* where the older call is an error on a type made with large counts */
    PMPI_Type_get_envelope_c(type, &envelope.integers, &envelope.addresses, &envelope.large_counts,
                             &envelope.types, &envelope.combiner);
#else
    int integers = 0, addresses = 0, types = 0;
    PMPI_Type_get_envelope(type, &integers, &addresses, &types, &envelope.combiner);
    envelope.integers = integers, envelope.addresses = addresses, envelope.types = types;
#endif
    return envelope;
}

static bool is_list(int combiner)
{
    return combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED ||
           combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK ||
           combiner == MPI_COMBINER_STRUCT;
}

static bool is_derived(int combiner)
{
    return is_list(combiner) || combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_RESIZED ||
           combiner == MPI_COMBINER_CONTIGUOUS || combiner == MPI_COMBINER_VECTOR ||
           combiner == MPI_COMBINER_HVECTOR || combiner == MPI_COMBINER_SUBARRAY ||
           combiner == MPI_COMBINER_DARRAY;
}

/* All the numbers, in the order of the constructor's parameters. */
struct contents {
    int combiner;
    MPI_Count *numbers;
    MPI_Datatype *types;
    size_t type_count;
};

static ncclResult_t contents_get(MPI_Datatype type, struct envelope counts, struct contents *contents)
{
    size_t integer_count = (size_t)counts.integers,
           wide_count = (size_t)(counts.addresses + counts.large_counts);
    MPI_Count *numbers =
        malloc((integer_count + 2 * wide_count) * sizeof *numbers +
               (size_t)counts.types * sizeof(MPI_Datatype) + integer_count * sizeof(int) + 1);
    if (!numbers)
        return TUTTI_FAIL_ERRNO(ENOMEM, "take a datatype apart");
    _Static_assert(sizeof(MPI_Aint) == sizeof(MPI_Count), "a constructor has one or the other");
    MPI_Count *wide = numbers + integer_count + wide_count;
    MPI_Datatype *types = (MPI_Datatype *)(wide + wide_count);
    int *integers = (int *)(types + counts.types);
#if MPI_VERSION >= 4
    int code =
        PMPI_Type_get_contents_c(type, counts.integers, counts.addresses, counts.large_counts, counts.types,
                                 integers, (MPI_Aint *)wide, wide + counts.addresses, types);
#else
    int code = PMPI_Type_get_contents(type, (int)counts.integers, (int)counts.addresses, (int)counts.types,
                                      integers, (MPI_Aint *)wide, types);
#endif
    if (code != MPI_SUCCESS) {
        free(numbers);
        return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "MPI could not take a datatype apart");
    }
    /* Only those of arrays have integers after their large counts. */
    size_t before = !counts.large_counts                       ? integer_count
                    : counts.combiner == MPI_COMBINER_SUBARRAY ? 1
                    : counts.combiner == MPI_COMBINER_DARRAY   ? 3
                                                               : integer_count;
    memcpy(numbers + before, wide, wide_count * sizeof *wide);
    for (size_t i = 0; i < integer_count; i++)
        numbers[i < before ? i : i + wide_count] = integers[i];
    *contents = (struct contents){ counts.combiner, numbers, types, (size_t)counts.types };
    return ncclSuccess;
}

static void contents_free(struct contents *contents)
{
    for (size_t i = 0; i < contents->type_count; i++)
        if (is_derived(envelope_of(contents->types[i]).combiner))
            PMPI_Type_free(&contents->types[i]);
    free(contents->numbers);
}

/* ---- Elements, and copies of them ---- */

struct element {
    struct tutti_mpi_layout *layout;
    intptr_t extent;
    int depth; /* of its type, within the outermost */
};

/* Each level takes a few hundred bytes of the stack. */
enum { MOST_DEPTH = 4096 };

static ncclResult_t decode(MPI_Datatype type, int depth, struct tutti_mpi_layout **layout);

static ncclResult_t create(size_t room, struct tutti_mpi_layout **layout)
{
    *layout = tutti_mpi_layout_create(room);
    return *layout ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "describe a datatype");
}

/* Takes the place of what the element had. */
static ncclResult_t element_decode(struct element *element, MPI_Datatype type)
{
    MPI_Count lower = 0, extent = 0;
    PMPI_Type_get_extent_x(type, &lower, &extent);
    tutti_mpi_layout_release(element->layout);
    element->layout = NULL, element->extent = (intptr_t)extent;
    return decode(type, element->depth, &element->layout);
}

static struct tutti_mpi_piece row_of(struct element element, intptr_t offset, MPI_Count length)
{
    return tutti_mpi_piece_of(element.layout, offset, (size_t)length, element.extent);
}

/* Rows of `length` elements that start `stride` bytes apart, and then one of `last_length`. */
struct rows {
    intptr_t offset, stride;
    MPI_Count count, length, last_length;
};

/* Makes the element those rows of itself. */
static ncclResult_t element_repeat(struct element *element, struct rows rows)
{
    struct tutti_mpi_layout *row, *all;
    TUTTI_TRY(create(1, &row));
    ncclResult_t result = create(2, &all);
    if (result == ncclSuccess) {
        tutti_mpi_layout_append(row, row_of(*element, 0, rows.length));
        tutti_mpi_layout_append(all, tutti_mpi_piece_of(row, rows.offset, (size_t)rows.count, rows.stride));
        tutti_mpi_layout_append(all,
                                row_of(*element, rows.offset + rows.count * rows.stride, rows.last_length));
        tutti_mpi_layout_release(element->layout);
        element->layout = all;
    }
    tutti_mpi_layout_release(row);
    return result;
}

/* ---- The constructors. Each turns an element of its first type into one of its own ---- */

static ncclResult_t decode_list(const struct contents *contents, struct element *element)
{
    int combiner = contents->combiner;
    bool has_one_length = combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK,
         is_in_bytes = combiner != MPI_COMBINER_INDEXED && combiner != MPI_COMBINER_INDEXED_BLOCK;
    size_t count = (size_t)contents->numbers[0];
    const MPI_Count *lengths = contents->numbers + 1, *places = lengths + (has_one_length ? 1 : count);
    struct tutti_mpi_layout *list;
    TUTTI_TRY(create(count, &list));
    ncclResult_t result = ncclSuccess;
    for (size_t i = 0, decoded = 0; i < count && result == ncclSuccess; i++) {
        if (i < contents->type_count && lengths[has_one_length ? 0 : i] &&
            contents->types[i] != contents->types[decoded])
            result = element_decode(element, contents->types[decoded = i]);
        if (result == ncclSuccess)
            tutti_mpi_layout_append(list, row_of(*element, places[i] * (is_in_bytes ? 1 : element->extent),
                                                 lengths[has_one_length ? 0 : i]));
    }
    tutti_mpi_layout_release(element->layout);
    element->layout = list;
    return result;
}

static ncclResult_t decode_subarray(const MPI_Count *numbers, struct element *element)
{
    MPI_Count dimensions = numbers[0];
    const MPI_Count *sizes = numbers + 1, *lengths = sizes + dimensions, *starts = lengths + dimensions;
    for (MPI_Count turn = 0; turn < dimensions; turn++) {
        MPI_Count at = starts[dimensions] == MPI_ORDER_C ? dimensions - 1 - turn : turn;
        TUTTI_TRY(element_repeat(element,
                                 (struct rows){ starts[at] * element->extent, .last_length = lengths[at] }));
        element->extent *= sizes[at];
    }
    return ncclSuccess;
}

/* Each dimension's blocks are dealt out in turn. The grid of processes is in C's order, whatever the array's.
 */
static ncclResult_t decode_darray(const MPI_Count *numbers, struct element *element)
{
    MPI_Count rank = numbers[1], dimensions = numbers[2];
    const MPI_Count *sizes = numbers + 3, *ways = sizes + dimensions, *blocks = ways + dimensions,
                    *grid = blocks + dimensions;
    for (MPI_Count turn = 0; turn < dimensions; turn++) {
        MPI_Count at = grid[dimensions] == MPI_ORDER_C ? dimensions - 1 - turn : turn, place = rank;
        for (MPI_Count later = at + 1; later < dimensions; later++)
            place /= grid[later];
        /* The standard wants one process for an undivided dimension. With more, the MPIs divide it in C's
         * order only. */
        MPI_Count processes =
            ways[at] == MPI_DISTRIBUTE_NONE && grid[dimensions] != MPI_ORDER_C ? 1 : grid[at];
        MPI_Count block = ways[at] != MPI_DISTRIBUTE_NONE && blocks[at] != MPI_DISTRIBUTE_DFLT_DARG
                              ? blocks[at]
                          : ways[at] == MPI_DISTRIBUTE_CYCLIC ? 1
                                                              : (sizes[at] + processes - 1) / processes;
        MPI_Count first = place % processes * block, cycle = processes * block;
        MPI_Count left = sizes[at] > first ? sizes[at] - first : 0, rest = left % cycle;
        TUTTI_TRY(element_repeat(element, (struct rows){ first * element->extent, cycle * element->extent,
                                                         left / cycle + (rest >= block), block,
                                                         rest < block ? rest : 0 }));
        element->extent *= sizes[at];
    }
    return ncclSuccess;
}

static ncclResult_t decode_contents(const struct contents *contents, struct element *element)
{
    const MPI_Count *numbers = contents->numbers;
    switch (contents->combiner) {
    case MPI_COMBINER_CONTIGUOUS:
        return element_repeat(element, (struct rows){ .last_length = numbers[0] });
    case MPI_COMBINER_VECTOR:
        return element_repeat(element,
                              (struct rows){ 0, numbers[2] * element->extent, numbers[0], numbers[1], 0 });
    case MPI_COMBINER_HVECTOR:
        return element_repeat(element, (struct rows){ 0, numbers[2], numbers[0], numbers[1], 0 });
    case MPI_COMBINER_SUBARRAY:
        return decode_subarray(numbers, element);
    case MPI_COMBINER_DARRAY:
        return decode_darray(numbers, element);
    default:
        return is_list(contents->combiner) ? decode_list(contents, element) : ncclSuccess;
    }
}

/* ---- Whole types ---- */

/* A number, or a value and its index. There may be a gap between those, so this packs each byte's own place
 * and sees where the packed bytes come from. */
static ncclResult_t decode_predefined(MPI_Datatype type, size_t bytes, struct tutti_mpi_layout **layout)
{
    unsigned char places[64], packed[sizeof places];
    MPI_Count lower = 0, span_bytes = 0;
    PMPI_Type_get_true_extent_x(type, &lower, &span_bytes);
    for (size_t i = 0; i < sizeof places; i++)
        places[i] = packed[i] = (unsigned char)i;
    if (bytes && (lower || tutti_max(bytes, (size_t)span_bytes) > sizeof places ||
                  ((size_t)span_bytes != bytes && PMPI_Pack(places, 1, type, packed, (int)bytes, &(int){ 0 },
                                                            MPI_COMM_SELF) != MPI_SUCCESS)))
        return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "a datatype was made in a way that MPI 4.1 does not have");
    TUTTI_TRY(create(bytes, layout));
    for (size_t start = 0, end = 1; start < bytes; start = end++) {
        while (end < bytes && packed[end] == packed[end - 1] + 1)
            end++;
        tutti_mpi_layout_append(*layout,
                                (struct tutti_mpi_piece){ packed[start], .repeats = 1, end - start });
    }
    return ncclSuccess;
}

static ncclResult_t decode(MPI_Datatype type, int depth, struct tutti_mpi_layout **layout)
{
    MPI_Count bytes = 0;
    struct envelope envelope = envelope_of(type);
    PMPI_Type_size_x(type, &bytes);
    if (bytes == 0 || !is_derived(envelope.combiner))
        return decode_predefined(type, (size_t)bytes, layout);

    if (depth == MOST_DEPTH)
        return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "a datatype is nested more than %d deep", MOST_DEPTH);

    struct contents contents;
    struct element element = { .depth = depth + 1 };
    TUTTI_TRY(contents_get(type, envelope, &contents));
    ncclResult_t result = element_decode(&element, contents.types[0]);
    if (result == ncclSuccess)
        result = decode_contents(&contents, &element);
    if (result == ncclSuccess && element.layout->bytes != (size_t)bytes)
        result = TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "a datatype has %lld bytes, but its parts have %zu",
                                  (long long)bytes, element.layout->bytes);
    contents_free(&contents);
    if (result == ncclSuccess)
        *layout = element.layout;
    else
        tutti_mpi_layout_release(element.layout);
    return result;
}

ncclResult_t tutti_mpi_type_decode(MPI_Datatype type, struct tutti_mpi_layout **layout)
{
    return decode(type, 0, layout);
}
