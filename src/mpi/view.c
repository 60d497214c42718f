#include "mpi/view.h"

#include <errno.h>
#include <string.h>

ncclResult_t tutti_mpi_view_list(struct tutti_mpi_view *view, int first, int blocks, MPI_Count *elements)
{
    const struct tutti_mpi_side *side = view->side;
    if (!side->counts)
        return TUTTI_FAIL(ncclInvalidArgument, "an array of counts is NULL");
    MPI_Count start = 0, end = 0, total = 0;
    for (int block = first; block < first + blocks; block++) {
        struct tutti_mpi_run run = tutti_mpi_block(side, block);
        if (run.count < 0)
            return TUTTI_FAIL(ncclInvalidArgument, "the count for rank %d is %lld, which is negative", block,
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

void tutti_mpi_view_describe(const struct tutti_mpi_view *view, int ranks, size_t *lengths, size_t *places)
{
    size_t end = 0;
    for (int block = 0; block < ranks; block++) {
        struct tutti_mpi_run run =
            view->bytes ? tutti_mpi_block(view->side, block) : (struct tutti_mpi_run){ 0 };
        lengths[block] = run.count ? (size_t)run.count * view->type.bytes : 0;
        places[block] =
            view->is_copy || !run.count ? end : (size_t)(run.first - view->hull.first) * view->type.bytes;
        end += lengths[block];
    }
}

ncclResult_t tutti_mpi_view_allocate(struct tutti_mpi_view *view)
{
    view->data = view->scratch = malloc(view->bytes);
    return view->data ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "pack %zu bytes", view->bytes);
}

/* ---- Between the buffer and its copy ---- */

/* A pair's padding belongs to the program, and that of the last may lie past the buffer's end. */
static void convert_numbers(const struct tutti_mpi_view *view, bool packs)
{
    char *values = tutti_mpi_view_address(view, view->hull.first);
    char *to = packs ? view->data : values, *from = packs ? values : view->data;
    if (view->type.is_plain) {
        memmove(to, from, view->bytes);
        return;
    }
    for (size_t offset = 0; offset < view->bytes; offset += (size_t)view->type.extent) {
        if (view->type.number == TUTTI_INT16_INDEX) {
            memmove(to + offset, from + offset, sizeof(int16_t));
            memmove(to + offset + sizeof(int32_t), from + offset + sizeof(int32_t), sizeof(int32_t));
        } else {
            memmove(to + offset, from + offset, sizeof(int64_t) + sizeof(int32_t));
        }
    }
}

/* Between ranks with one processor's formats, packed bytes are just the values' own. */
static bool convert_run(char *values, int count, MPI_Datatype type, char *packed, int bytes, bool packs)
{
    int position = 0;
    int code = packs ? PMPI_Pack(values, count, type, packed, bytes, &position, MPI_COMM_SELF)
                     : PMPI_Unpack(packed, bytes, &position, values, count, type, MPI_COMM_SELF);
    return code == MPI_SUCCESS && position == bytes;
}

/* MPICH does not pack from MPI_BOTTOM, so this starts from another address with a type that leads back. */
static bool convert_run_at_bottom(int count, MPI_Datatype type, char *packed, int bytes, bool packs)
{
    MPI_Datatype moved;
    MPI_Aint distance = -(MPI_Aint)packed;
    if (PMPI_Type_create_hindexed_block(1, count, &distance, type, &moved) != MPI_SUCCESS)
        return false;
    bool is_done =
        PMPI_Type_commit(&moved) == MPI_SUCCESS && convert_run(packed, 1, moved, packed, bytes, packs);
    PMPI_Type_free(&moved);
    return is_done;
}

/* In pieces, since MPI counts packed bytes in an int. */
ncclResult_t tutti_mpi_view_convert(const struct tutti_mpi_view *view, bool packs)
{
    if (view->has_numbers) {
        convert_numbers(view, packs);
        return ncclSuccess;
    }
    if (view->type.bytes > INT_MAX)
        return TUTTI_FAIL(ncclInvalidArgument, "MPI cannot pack a datatype of %zu bytes", view->type.bytes);
    char *packed = view->data;
    for (int index = 0; index < tutti_mpi_view_runs(view); index++) {
        for (struct tutti_mpi_run run = tutti_mpi_view_run(view, index); run.count;) {
            int count =
                (int)(view->bytes <= INT_MAX ? (size_t)run.count
                                             : tutti_min((size_t)run.count, INT_MAX / view->type.bytes));
            int bytes = count * (int)view->type.bytes;
            char *values = tutti_mpi_view_address(view, run.first);
            if (!(values ? convert_run(values, count, view->type.handle, packed, bytes, packs)
                         : convert_run_at_bottom(count, view->type.handle, packed, bytes, packs)))
                return TUTTI_FAIL(ncclInvalidArgument, "MPI could not %s a datatype",
                                  packs ? "pack" : "unpack");
            run.first += count, run.count -= count, packed += bytes;
        }
    }
    return ncclSuccess;
}
