#include "layout.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "numbers.h"
#include "report.h"

enum { MOST_DEPTH = 3, MOST_SPAN_PER_BYTE = 4, MOST_GAP_UNITS = 3 };

/* One constructor's work: it arranges `children` copies of `child` in blocks, and returns the new type. A
 * child's data is never wider than its extent, so blocks that are an extent apart cannot overlap. */
struct level {
    MPI_Datatype child;
    MPI_Aint extent; /* of the child */
    MPI_Aint unit;   /* that gaps and displacements are multiples of */
    bool is_in_bytes;
    int children;
    unsigned *random;
    int blocks, *lengths;
    MPI_Aint *places; /* of the blocks, in bytes */
};

/* ---- Blocks ---- */

static bool draw_bool(unsigned *random)
{
    return number_draw(random, 2);
}

static int draw_divisor(unsigned *random, int number)
{
    int chosen = 1, seen = 0;
    for (int low = 1; low <= number / low; low++)
        if (number % low == 0 && number_draw(random, ++seen) == 0)
            chosen = low;
    return draw_bool(random) ? chosen : number / chosen;
}

static MPI_Aint draw_gap(struct level *level)
{
    return level->unit * number_draw(level->random, MOST_GAP_UNITS + 1);
}

static void cut_evenly(struct level *level, int blocks)
{
    level->blocks = blocks;
    for (int i = 0; i < blocks; i++)
        level->lengths[i] = level->children / blocks;
}

static void cut_unevenly(struct level *level)
{
    int longest = 1 + draw_divisor(level->random, level->children);
    for (int left = level->children; left > 0; left -= level->lengths[level->blocks++])
        level->lengths[level->blocks] = 1 + number_draw(level->random, longest < left ? longest : left);
}

static void place_regularly(struct level *level, MPI_Aint first, MPI_Aint stride)
{
    for (int i = 0; i < level->blocks; i++)
        level->places[i] = first + i * stride;
}

/* From a start on either side of zero, with or without gaps, and in or out of order. */
static void place_freely(struct level *level)
{
    bool has_gaps = draw_bool(level->random), is_shuffled = draw_bool(level->random);
    MPI_Aint next = draw_gap(level);
    if (draw_bool(level->random))
        next = -next - level->extent * number_draw(level->random, level->children);
    for (int i = 0; i < level->blocks; i++) {
        level->places[i] = next;
        next += level->lengths[i] * level->extent + (has_gaps ? draw_gap(level) : 0);
    }
    for (int i = level->blocks - 1; is_shuffled && i > 0; i--) {
        int other = number_draw(level->random, i + 1), length = level->lengths[i];
        MPI_Aint place = level->places[i];
        level->lengths[i] = level->lengths[other];
        level->places[i] = level->places[other];
        level->lengths[other] = length;
        level->places[other] = place;
    }
}

/* The caller frees the result. */
static int *places_in_extents(const struct level *level)
{
    int *places = calloc_or_die((size_t)level->blocks, sizeof *places);
    for (int i = 0; i < level->blocks; i++)
        places[i] = (int)(level->places[i] / level->extent);
    return places;
}

/* ---- Constructors ---- */

static void make_contiguous(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, 1);
    MPI_Type_contiguous(level->children, level->child, type);
}

static void make_vector(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, draw_divisor(level->random, level->children));
    MPI_Aint stride = level->lengths[0] * level->extent + draw_gap(level);
    /* Open MPI takes a stride of -1 byte to mean the child's extent. */
    if (draw_bool(level->random) && stride != 1)
        stride = -stride;
    place_regularly(level, 0, stride);
    if (level->is_in_bytes)
        MPI_Type_create_hvector(level->blocks, level->lengths[0], stride, level->child, type);
    else
        MPI_Type_vector(level->blocks, level->lengths[0], (int)(stride / level->extent), level->child, type);
}

static void make_indexed(struct level *level, MPI_Datatype *type)
{
    cut_unevenly(level);
    place_freely(level);
    int *indices = places_in_extents(level);
    if (level->is_in_bytes)
        MPI_Type_create_hindexed(level->blocks, level->lengths, level->places, level->child, type);
    else
        MPI_Type_indexed(level->blocks, level->lengths, indices, level->child, type);
    free(indices);
}

static void make_indexed_block(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, draw_divisor(level->random, level->children));
    place_freely(level);
    int *indices = places_in_extents(level);
    if (level->is_in_bytes)
        MPI_Type_create_hindexed_block(level->blocks, level->lengths[0], level->places, level->child, type);
    else
        MPI_Type_create_indexed_block(level->blocks, level->lengths[0], indices, level->child, type);
    free(indices);
}

static void make_struct(struct level *level, MPI_Datatype *type)
{
    cut_unevenly(level);
    place_freely(level);
    MPI_Datatype *members = calloc_or_die((size_t)level->blocks, sizeof *members);
    for (int i = 0; i < level->blocks; i++)
        members[i] = level->child;
    MPI_Type_create_struct(level->blocks, level->lengths, level->places, members, type);
    free(members);
}

/* Two dimensions, with a block for each row. */
static void make_subarray(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, draw_divisor(level->random, level->children));
    int order = draw_bool(level->random) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    int fast = order == MPI_ORDER_C, slow = !fast, sizes[2], subsizes[2], starts[2];
    subsizes[slow] = level->blocks;
    subsizes[fast] = level->lengths[0];
    for (int i = 0; i < 2; i++) {
        starts[i] = draw_bool(level->random);
        sizes[i] = starts[i] + subsizes[i] + draw_bool(level->random);
    }
    MPI_Aint row_bytes = sizes[fast] * level->extent;
    place_regularly(level, starts[slow] * row_bytes + starts[fast] * level->extent, row_bytes);
    MPI_Type_create_subarray(2, sizes, subsizes, starts, order, level->child, type);
}

static void make_resized(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, 1);
    MPI_Aint lower_bound = draw_gap(level) - 2 * level->unit;
    MPI_Type_create_resized(level->child, lower_bound, level->extent + draw_gap(level), type);
}

static void make_dup(struct level *level, MPI_Datatype *type)
{
    cut_evenly(level, 1);
    MPI_Type_dup(level->child, type);
}

static const struct constructor {
    const char *name;
    void (*make)(struct level *level, MPI_Datatype *type);
    bool is_in_bytes, has_one_child;
} constructors[] = {
    { "contiguous", make_contiguous, false, false },
    { "vector", make_vector, false, false },
    { "hvector", make_vector, true, false },
    { "indexed", make_indexed, false, false },
    { "hindexed", make_indexed, true, false },
    { "indexed_block", make_indexed_block, false, false },
    { "hindexed_block", make_indexed_block, true, false },
    { "struct", make_struct, true, false },
    { "subarray", make_subarray, false, false },
    { "resized", make_resized, true, true },
    { "dup", make_dup, false, true },
};

/* ---- Nesting ---- */

static MPI_Aint extent_of(MPI_Datatype type)
{
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

/* Replaces the offsets within one child by those within the blocks. */
static void repeat_offsets(struct layout *layout, int blocks, const int *lengths, const MPI_Aint *places,
                           int children)
{
    MPI_Aint extent = extent_of(layout->type);
    MPI_Aint *offsets = calloc_or_die((size_t)children * (size_t)layout->elements, sizeof *offsets);
    MPI_Aint *next = offsets;
    for (int block = 0; block < blocks; block++)
        for (int child = 0; child < lengths[block]; child++)
            for (int i = 0; i < layout->elements; i++)
                *next++ = places[block] + child * extent + layout->offsets[i];
    free(layout->offsets);
    layout->offsets = offsets;
    layout->elements *= children;
}

static void describe(struct layout *layout, const char *name, int number)
{
    size_t used = strlen(layout->description);
    snprintf(layout->description + used, sizeof layout->description - used, "%s%s %d", used ? ", " : "", name,
             number);
}

/* Moves a factor of the layout's count into a new type around the present one. */
static void nest(struct layout *layout, size_t alignment, unsigned *random)
{
    const struct constructor *constructor =
        &constructors[number_draw(random, sizeof constructors / sizeof *constructors)];
    struct level level = {
        .child = layout->type,
        .extent = extent_of(layout->type),
        .is_in_bytes = constructor->is_in_bytes,
        .children = constructor->has_one_child ? 1 : draw_divisor(random, layout->count),
        .random = random,
    };
    level.unit = level.is_in_bytes ? (MPI_Aint)alignment : level.extent;
    level.lengths = calloc_or_die((size_t)level.children, sizeof *level.lengths);
    level.places = calloc_or_die((size_t)level.children, sizeof *level.places);

    MPI_Datatype type;
    constructor->make(&level, &type);
    repeat_offsets(layout, level.blocks, level.lengths, level.places, level.children);
    describe(layout, constructor->name, level.children);
    if (layout->owns_type)
        MPI_Type_free(&layout->type);
    layout->type = type;
    layout->owns_type = true;
    layout->count /= level.children;
    free(level.lengths);
    free(level.places);
}

/* Makes the offsets count from the lowest element. */
static void fit_buffer(struct layout *layout, size_t element_bytes)
{
    MPI_Aint lowest = layout->offsets[0], highest = lowest;
    for (int i = 0; i < layout->elements; i++) {
        lowest = layout->offsets[i] < lowest ? layout->offsets[i] : lowest;
        highest = layout->offsets[i] > highest ? layout->offsets[i] : highest;
    }
    for (int i = 0; i < layout->elements; i++)
        layout->offsets[i] -= lowest;
    layout->origin = -lowest;
    layout->span_bytes = layout->elements ? (size_t)(highest - lowest) + element_bytes : 0;
}

struct layout layout_draw(const struct element *element, int elements, unsigned *random)
{
    for (;;) {
        struct layout layout = {
            .type = element_create_type(element),
            .owns_type = element->is_struct,
            .count = elements,
            .elements = 1,
            .offsets = calloc_or_die(1, sizeof(MPI_Aint)),
        };
        for (int depth = number_draw(random, MOST_DEPTH + 1); depth > 0 && elements > 0; depth--)
            nest(&layout, element->alignment, random);
        repeat_offsets(&layout, 1, &layout.count, &(MPI_Aint){ 0 }, layout.count);
        describe(&layout, "count", layout.count);
        fit_buffer(&layout, element->bytes);
        if (layout.span_bytes <= MOST_SPAN_PER_BYTE * (size_t)elements * element->bytes) {
            if (layout.owns_type)
                MPI_Type_commit(&layout.type);
            return layout;
        }
        layout_free(&layout);
    }
}

void layout_free(struct layout *layout)
{
    if (layout->owns_type)
        MPI_Type_free(&layout->type);
    free(layout->offsets);
}
