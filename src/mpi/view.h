/* view.h: the blocks of an MPI buffer as plain bytes: its own memory where that is what they are, or else a
 * copy. */
#ifndef TUTTI_MPI_VIEW_H
#define TUTTI_MPI_VIEW_H

#include <string.h>

#include "mpi/report.h"
#include "mpi/types.h"
#include "plan/collective.h"

/* A buffer as a call describes it. */
struct tutti_mpi_side {
    char *buffer;
    MPI_Count count; /* in each block, unless there are `counts` */
    MPI_Datatype type;
    /* With no displacements the blocks lie end to end. */
    const void *counts, *displacements;
    bool is_large; /* those hold MPI_Count and MPI_Aint, rather than int */
};

/* In elements. */
struct tutti_mpi_run {
    MPI_Count first, count;
};

static inline struct tutti_mpi_run tutti_mpi_block(const struct tutti_mpi_side *side, int block)
{
    if (!side->counts)
        return (struct tutti_mpi_run){ block * side->count, side->count };
    const void *places = side->displacements;
    return side->is_large ? (struct tutti_mpi_run){ places ? ((const MPI_Aint *)places)[block] : 0,
                                                    ((const MPI_Count *)side->counts)[block] }
                          : (struct tutti_mpi_run){ places ? ((const int *)places)[block] : 0,
                                                    ((const int *)side->counts)[block] };
}

/* Of all the blocks before `block`. */
static inline MPI_Count tutti_mpi_elements_before(const struct tutti_mpi_side *side, int block)
{
    MPI_Count elements = 0;
    while (block-- > 0)
        elements += tutti_mpi_block(side, block).count;
    return elements;
}

struct tutti_mpi_view {
    char *data;   /* the copy, a packer's address for one, or the lowest of the blocks */
    size_t bytes; /* of all its blocks, as `data` has them. With none, only `is_copy` is valid */
    bool is_copy;
    bool has_numbers; /* a reduction's elements, which keep their padding and need to be aligned */
    struct tutti_mpi_scratch *scratch;
    /* What it shows: the side's first `listed` blocks or, if that is 0, the `hull` that they lie in. */
    const struct tutti_mpi_side *side;
    int listed;
    struct tutti_mpi_run hull;
    struct tutti_mpi_type type;
    _Alignas(16) char short_copy[2048];
};

/* On one machine, such a view's call is worth a packer. */
static inline bool tutti_mpi_view_is_long_copy(const struct tutti_mpi_view *view)
{
    return view->is_copy && view->bytes > sizeof view->short_copy;
}

static inline int tutti_mpi_view_runs(const struct tutti_mpi_view *view)
{
    return view->listed ? view->listed : 1;
}

static inline struct tutti_mpi_run tutti_mpi_view_run(const struct tutti_mpi_view *view, int index)
{
    return view->listed ? tutti_mpi_block(view->side, index) : view->hull;
}

/* As an integer, since the buffer may be MPI_BOTTOM. */
static inline char *tutti_mpi_view_address(const struct tutti_mpi_view *view, MPI_Count element)
{
    return (char *)((uintptr_t)view->side->buffer + (uintptr_t)(element * view->type.extent));
}

/* One of its runs, with an address for an offset. */
static inline struct tutti_mpi_piece tutti_mpi_view_piece(const struct tutti_mpi_view *view, int index)
{
    struct tutti_mpi_run run = tutti_mpi_view_run(view, index);
    return tutti_mpi_piece_of(view->type.layout, (intptr_t)tutti_mpi_view_address(view, run.first),
                              (size_t)run.count, view->type.extent);
}

static inline size_t tutti_mpi_view_element_bytes(const struct tutti_mpi_view *view)
{
    return view->has_numbers ? (size_t)view->type.extent : view->type.bytes;
}

/* Sets the hull of the side's `blocks` counted blocks, and gives the number of their elements. */
TUTTI_INLINE ncclResult_t tutti_mpi_view_list(struct tutti_mpi_view *view, int first, int blocks,
                                              MPI_Count *elements)
{
    const struct tutti_mpi_side *side = view->side;
    if (!side->counts)
        return TUTTI_FAIL(ncclInvalidArgument, "an array of counts is NULL");
    MPI_Count start = 0, end = 0, total = 0;
    for (int block = first; block < first + blocks; block++) {
        struct tutti_mpi_run run = tutti_mpi_block(side, block);
        if (run.count < 0)
            return TUTTI_MPI_REFUSE(MPI_ERR_COUNT, "the count for rank %d is %lld, which is negative", block,
                                    (long long)run.count);
        if (run.count && (!total || run.first < start))
            start = run.first;
        if (run.count && (!total || run.first + run.count > end))
            end = run.first + run.count;
        total += run.count;
    }
    view->listed = side->displacements && blocks > 1 ? blocks : 0;
    view->hull = (struct tutti_mpi_run){ start, view->listed ? end - start : total };
    *elements = total;
    return ncclSuccess;
}

void tutti_mpi_view_convert(const struct tutti_mpi_view *view, bool packs);
ncclResult_t tutti_mpi_view_allocate(struct tutti_mpi_view *view);
void tutti_mpi_view_free(const struct tutti_mpi_view *view);

/* Shows nothing, and may be closed. */
TUTTI_INLINE void tutti_mpi_view_clear(struct tutti_mpi_view *view)
{
    view->data = NULL, view->scratch = NULL, view->bytes = 0, view->is_copy = false, view->listed = 0;
}

/* Makes a cleared view show `blocks` blocks, from `first` on. A copy has no `data` until it is ready. */
TUTTI_INLINE ncclResult_t tutti_mpi_view_open(struct tutti_mpi_view *view, const struct tutti_mpi_side *side,
                                              int first, int blocks, bool has_numbers, bool is_counted)
{
    if (blocks == 0)
        return ncclSuccess;
    if (TUTTI_UNLIKELY(side->buffer == MPI_IN_PLACE))
        return TUTTI_MPI_REFUSE(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer on this rank");
    MPI_Count elements = side->count * blocks;
    view->side = side;
    view->hull = (struct tutti_mpi_run){ side->count * first, elements };
    if (is_counted)
        TUTTI_TRY(tutti_mpi_view_list(view, first, blocks, &elements));
    if (TUTTI_UNLIKELY(elements <= 0))
        return elements ? TUTTI_MPI_REFUSE(MPI_ERR_COUNT, "a count is %lld, which is negative",
                                           (long long)side->count)
                        : ncclSuccess;
    TUTTI_TRY(tutti_mpi_type_get(side->type, &view->type));
    view->has_numbers = has_numbers;
    view->bytes = (size_t)elements * tutti_mpi_view_element_bytes(view);
    view->data = tutti_mpi_view_address(view, view->hull.first);
    view->is_copy =
        !view->type.is_plain ||
        (has_numbers && (uintptr_t)view->data & (tutti_type_facts(view->type.number).alignment - 1U));
    view->data = view->is_copy ? NULL : view->data;
    return ncclSuccess;
}

TUTTI_INLINE ncclResult_t tutti_mpi_view_ready(struct tutti_mpi_view *view)
{
    return TUTTI_UNLIKELY(view->is_copy && !view->data) ? tutti_mpi_view_allocate(view) : ncclSuccess;
}

TUTTI_INLINE void tutti_mpi_view_close(const struct tutti_mpi_view *view)
{
    if (TUTTI_UNLIKELY(view->scratch))
        tutti_mpi_view_free(view);
}

/* Writes where in `data` each of `ranks` blocks is, but for one that it `omits`. Returns where they end. */
TUTTI_INLINE size_t tutti_mpi_view_describe(const struct tutti_mpi_view *view, int ranks, int omits,
                                            struct tutti_extent *extents)
{
    if (!view->bytes) {
        memset(extents, 0, (size_t)ranks * sizeof *extents);
        return 0;
    }
    const struct tutti_mpi_side side = *view->side; /* which no store can alias */
    size_t element_bytes = view->type.bytes, packed_bytes = 0, end = 0;
    MPI_Count origin = view->hull.first;
    bool is_packed = view->is_copy;
    for (int block = 0; block < ranks; block++) {
        struct tutti_mpi_run run = tutti_mpi_block(&side, block);
        struct tutti_extent extent = { is_packed ? packed_bytes
                                                 : (size_t)(run.first - origin) * element_bytes,
                                       (size_t)run.count * element_bytes };
        packed_bytes += extent.bytes;
        if (!extent.bytes || block == omits)
            extent = (struct tutti_extent){ 0 };
        extents[block] = extent;
        end = tutti_max(end, extent.offset_bytes + extent.bytes);
    }
    return end;
}

#endif
