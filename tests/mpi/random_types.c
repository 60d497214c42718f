/* Seeded datatypes, nested from all of MPI's constructors. MPI's own packing says where their bytes lie. */
#include <stddef.h>
#include <string.h>

#include "layer.h"

enum { MOST_BLOCKS = 6, MOST_DIMENSIONS = 3, MOST_EXTENT = 1 << 16, GAP = 0x5a };

/* Under MPI 4, half of the types are made with large counts. */
#if MPI_VERSION >= 4
#define MAKE(state, name, ints, larges) (draw(state, 2) ? name ints : name##_c larges)
#else
#define MAKE(state, name, ints, larges) name ints
#endif

/* One list in all the forms that constructors take. */
struct numbers {
    int ints[MOST_BLOCKS];
    MPI_Count larges[MOST_BLOCKS];
    MPI_Aint addresses[MOST_BLOCKS];
};

static void number_set(struct numbers *numbers, int index, MPI_Aint value)
{
    numbers->ints[index] = (int)value, numbers->larges[index] = numbers->addresses[index] = value;
}

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower, extent;
    MPI_Type_get_extent(type, &lower, &extent);
    return extent;
}

static void release(MPI_Datatype type, int depth)
{
    if (depth > 0)
        MPI_Type_free(&type);
}

static MPI_Datatype type_draw(unsigned *state, int depth);

/* ---- Constructors. Blocks never overlap, so the types can also receive ---- */

static MPI_Datatype vector_draw(unsigned *state, MPI_Datatype inner)
{
    MPI_Datatype type;
    int count = 1 + draw(state, 9), length = 1 + draw(state, draw(state, 4) ? 3 : 200);
    /* Open MPI 4.1 takes a stride of -1 byte for no stride at all. */
    int stride = draw(state, 3) ? length + draw(state, 3) : -length - 1;
    MPI_Aint stride_bytes = stride * extent_of(inner);
    if (draw(state, 4) == 0)
        MAKE(state, MPI_Type_contiguous, (length, inner, &type), (length, inner, &type));
    else if (draw(state, 2))
        MAKE(state, MPI_Type_vector, (count, length, stride, inner, &type),
             (count, length, stride, inner, &type));
    else
        MAKE(state, MPI_Type_create_hvector, (count, length, stride_bytes, inner, &type),
             (count, length, stride_bytes, inner, &type));
    return type;
}

/* NOLINTNEXTLINE(misc-no-recursion): types nest */
static MPI_Datatype list_draw(unsigned *state, MPI_Datatype inner, int depth)
{
    enum { INDEXED, HINDEXED, BLOCK, HBLOCK, STRUCT, FORMS } form = draw(state, FORMS);
    MPI_Datatype type, types[MOST_BLOCKS];
    struct numbers lengths, places;
    int count = 1 + draw(state, MOST_BLOCKS), turn = draw(state, count), length = 1 + draw(state, 3);
    MPI_Aint end = -draw(state, 3);
    for (int i = 0; i < count; i++) {
        int block = (i + turn) % count;
        types[block] = form == STRUCT && i > 0 ? type_draw(state, depth - 1) : inner;
        number_set(&lengths, block, form == BLOCK || form == HBLOCK || i == 0 ? length : draw(state, 4));
        number_set(&places, block, end += draw(state, 2));
        end += lengths.ints[block] * (form == INDEXED || form == BLOCK ? 1 : extent_of(types[block]));
    }
    if (form == INDEXED)
        MAKE(state, MPI_Type_indexed, (count, lengths.ints, places.ints, inner, &type),
             (count, lengths.larges, places.larges, inner, &type));
    else if (form == HINDEXED)
        MAKE(state, MPI_Type_create_hindexed, (count, lengths.ints, places.addresses, inner, &type),
             (count, lengths.larges, places.larges, inner, &type));
    else if (form == BLOCK)
        MAKE(state, MPI_Type_create_indexed_block, (count, length, places.ints, inner, &type),
             (count, length, places.larges, inner, &type));
    else if (form == HBLOCK)
        MAKE(state, MPI_Type_create_hindexed_block, (count, length, places.addresses, inner, &type),
             (count, length, places.larges, inner, &type));
    else
        MAKE(state, MPI_Type_create_struct, (count, lengths.ints, places.addresses, types, &type),
             (count, lengths.larges, places.larges, types, &type));
    for (int i = 1; i < count && form == STRUCT; i++)
        release(types[(i + turn) % count], depth - 1);
    return type;
}

static MPI_Datatype array_draw(unsigned *state, MPI_Datatype inner)
{
    MPI_Datatype type;
    struct numbers sizes, lengths, starts;
    int ways[MOST_DIMENSIONS], blocks[MOST_DIMENSIONS], grid[MOST_DIMENSIONS], processes = 1;
    int dimensions = 1 + draw(state, MOST_DIMENSIONS),
        order = draw(state, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    for (int at = 0; at < dimensions; at++) {
        int size = 6 + draw(state, 6), way = draw(state, 3);
        number_set(&sizes, at, size);
        number_set(&lengths, at, 1 + draw(state, size));
        number_set(&starts, at, draw(state, size - lengths.ints[at] + 1));
        ways[at] = (int[]){ MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC }[way];
        processes *= grid[at] = 1 + draw(state, way ? 3 : 2);
        blocks[at] = way == 0 || draw(state, 2) ? MPI_DISTRIBUTE_DFLT_DARG
                     : way == 1                 ? (size + grid[at] - 1) / grid[at]
                                                : 2;
    }
    int process = draw(state, processes);
    if (draw(state, 2))
        MAKE(state, MPI_Type_create_subarray,
             (dimensions, sizes.ints, lengths.ints, starts.ints, order, inner, &type),
             (dimensions, sizes.larges, lengths.larges, starts.larges, order, inner, &type));
    else
        MAKE(state, MPI_Type_create_darray,
             (processes, process, dimensions, sizes.ints, ways, blocks, grid, order, inner, &type),
             (processes, process, dimensions, sizes.larges, ways, blocks, grid, order, inner, &type));
    return type;
}

/* Its bytes lie between 0 and its extent. */
static MPI_Datatype type_draw(unsigned *state, int depth) /* NOLINT(misc-no-recursion) */
{
    const MPI_Datatype predefined[] = {
        MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_C_DOUBLE_COMPLEX, MPI_SHORT_INT, MPI_DOUBLE_INT
    };
    if (depth == 0)
        return predefined[draw(state, sizeof predefined / sizeof *predefined)];
    MPI_Datatype inner = type_draw(state, depth - 1), made, moved, type;
    int constructor = extent_of(inner) > MOST_EXTENT / 64 ? 0 : draw(state, 7);
    if (constructor == 0)
        MPI_Type_dup(inner, &made);
    else
        made = constructor < 3   ? vector_draw(state, inner)
               : constructor < 6 ? list_draw(state, inner, depth)
                                 : array_draw(state, inner);
    MPI_Aint lower, span_bytes;
    MPI_Type_get_true_extent(made, &lower, &span_bytes);
    MPI_Type_create_hindexed_block(1, 1, (MPI_Aint[]){ -lower }, made, &moved);
    MPI_Type_create_resized(moved, 0, span_bytes + (draw(state, 2) ? 0 : draw(state, 9)), &type);
    release(inner, depth - 1);
    MPI_Type_free(&made);
    MPI_Type_free(&moved);
    return type;
}

/* ---- Calls ---- */

static char *filled(size_t bytes, int seed)
{
    char *memory = malloc(bytes + 1);
    REQUIRE(memory, "no memory");
    for (size_t i = 0; i < bytes; i++)
        memory[i] = (char)(seed < 0 ? GAP : ((i + (size_t)seed * 977) * 2654435761U) >> 13);
    return memory;
}

static void require_same(char *found, const char *expected, size_t bytes, const char *call, int number)
{
    REQUIRE(memcmp(found, expected, bytes) == 0, "%s of type %d", call, number);
    memset(found, GAP, bytes);
}

/* Gathers each rank's `count` elements: into bytes, out of bytes, and then from the type into the type. */
static void gather_as(MPI_Datatype type, int count, int number)
{
    int rank, ranks, element_bytes;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Type_size(type, &element_bytes);
    int bytes = count * element_bytes, all_bytes = ranks * bytes, position = 0;
    size_t room = (size_t)count * (size_t)extent_of(type), all_room = (size_t)ranks * room;
    char *packed = filled((size_t)all_bytes, -1), *spread = filled(all_room, -1),
         *found = filled(all_room, -1);
    for (int source = 0; source < ranks; source++) {
        char *values = filled(room, source);
        MPI_Pack(values, count, type, packed, all_bytes, &position, MPI_COMM_SELF);
        free(values);
    }
    MPI_Unpack(packed, all_bytes, &(int){ 0 }, spread, ranks * count, type, MPI_COMM_SELF);

    char *own = filled(room, rank);
    MPI_Allgather(own, count, type, found, bytes, MPI_PACKED, MPI_COMM_WORLD);
    require_same(found, packed, (size_t)all_bytes, "packing", number);
    MPI_Allgather(packed + (ptrdiff_t)rank * bytes, bytes, MPI_PACKED, found, count, type, MPI_COMM_WORLD);
    require_same(found, spread, all_room, "unpacking", number);
    MPI_Request request;
    MPI_Iallgather(own, count, type, found, count, type, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    require_same(found, spread, all_room, "both", number);
    free(own), free(found), free(spread), free(packed);
}

void random_types_use(unsigned seed, int count)
{
    MPI_Barrier(MPI_COMM_WORLD);
    for (int number = 0; number < count; number++) {
        MPI_Datatype type = type_draw(&seed, 1 + number % 4);
        MPI_Type_commit(&type);
        /* Some take several rounds, which end within an element. */
        int wanted_bytes = number % 3 ? draw(&seed, 1 << 12) : draw(&seed, 1 << 20);
        gather_as(type, 1 + wanted_bytes / (1 + (int)extent_of(type)), number);
    }
}
