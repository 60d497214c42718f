#include "mpi/view.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* ---- Copies' memory. A long one would be paged in afresh for each call, so the two latest are kept ---- */

#define LEAST_KEPT_BYTES (32 * TUTTI_KIB)
#define MOST_KEPT_BYTES (64 * TUTTI_MIB)

struct tutti_mpi_scratch {
    size_t bytes;
    _Alignas(16) char data[];
};

static struct tutti_mpi_scratch *_Atomic kept[2];

ncclResult_t tutti_mpi_view_allocate(struct tutti_mpi_view *view)
{
    struct tutti_mpi_scratch *scratch = view->scratch = NULL;
    view->data = view->short_copy;
    if (view->bytes <= sizeof view->short_copy)
        return ncclSuccess;
    for (size_t i = 0; i < TUTTI_COUNT_OF(kept) && !scratch && view->bytes >= LEAST_KEPT_BYTES; i++)
        scratch = atomic_exchange(&kept[i], NULL);
    if (!scratch || scratch->bytes < view->bytes) {
        free(scratch);
        if (!(scratch = malloc(sizeof *scratch + view->bytes)))
            return TUTTI_FAIL_ERRNO(ENOMEM, "pack %zu bytes", view->bytes);
        scratch->bytes = view->bytes;
    }
    view->scratch = scratch, view->data = scratch->data;
    return ncclSuccess;
}

void tutti_mpi_view_free(const struct tutti_mpi_view *view)
{
    struct tutti_mpi_scratch *scratch = view->scratch;
    for (size_t i = 0; i < TUTTI_COUNT_OF(kept) && scratch && scratch->bytes >= LEAST_KEPT_BYTES &&
                       scratch->bytes <= MOST_KEPT_BYTES;
         i++)
        scratch = atomic_exchange(&kept[i], scratch);
    free(scratch);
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
static bool pack_run(char *values, int count, MPI_Datatype type, char *packed, int bytes, bool packs)
{
    int position = 0;
    int code = packs ? PMPI_Pack(values, count, type, packed, bytes, &position, tutti_mpi_self)
                     : PMPI_Unpack(packed, bytes, &position, values, count, type, tutti_mpi_self);
    return code == MPI_SUCCESS && position == bytes;
}

/* For what MPI_Pack does not take: more bytes than an int counts and, in MPICH, MPI_BOTTOM. */
static bool send_run(char *values, int count, MPI_Datatype type, char *packed, size_t bytes, bool packs)
{
    enum { PIECE_BYTES = 1 << 30 };
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    MPI_Datatype parts[] = { MPI_DATATYPE_NULL, MPI_PACKED }, whole;
    PMPI_Type_contiguous(PIECE_BYTES, MPI_PACKED, &parts[0]);
    PMPI_Type_create_struct(2, (int[]){ (int)(bytes / PIECE_BYTES), (int)(bytes % PIECE_BYTES) },
                            (MPI_Aint[]){ 0, (MPI_Aint)(bytes - bytes % PIECE_BYTES) }, parts, &whole);
    PMPI_Type_commit(&whole);
    pthread_mutex_lock(&mutex);
    int code = packs ? PMPI_Sendrecv(values, count, type, 0, 0, packed, 1, whole, 0, 0, tutti_mpi_self,
                                     MPI_STATUS_IGNORE)
                     : PMPI_Sendrecv(packed, 1, whole, 0, 0, values, count, type, 0, 0, tutti_mpi_self,
                                     MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&mutex);
    PMPI_Type_free(&whole);
    PMPI_Type_free(&parts[0]);
    return code == MPI_SUCCESS;
}

static ncclResult_t convert_in_mpi(const struct tutti_mpi_view *view, struct tutti_mpi_run run, char *packed,
                                   bool packs)
{
    while (run.count) {
        int count = (int)tutti_min((size_t)run.count, INT_MAX);
        size_t bytes = (size_t)count * view->type.bytes;
        char *values = tutti_mpi_view_address(view, run.first);
        if (!(values && bytes <= INT_MAX
                  ? pack_run(values, count, view->type.handle, packed, (int)bytes, packs)
                  : send_run(values, count, view->type.handle, packed, bytes, packs)))
            return TUTTI_MPI_REFUSE(MPI_ERR_TYPE, "MPI could not %s a datatype; is it committed?",
                                    packs ? "pack" : "unpack");
        run.first += count, run.count -= count, packed += bytes;
    }
    return ncclSuccess;
}

ncclResult_t tutti_mpi_view_convert(const struct tutti_mpi_view *view, bool packs)
{
    if (view->has_numbers) {
        convert_numbers(view, packs);
        return ncclSuccess;
    }
    char *packed = view->data;
    for (int index = 0; index < tutti_mpi_view_runs(view); index++) {
        struct tutti_mpi_run run = tutti_mpi_view_run(view, index);
        if (view->type.layout)
            tutti_mpi_layout_convert(view->type.layout, (uintptr_t)tutti_mpi_view_address(view, run.first),
                                     run.count, view->type.extent, packed, packs);
        else
            TUTTI_TRY(convert_in_mpi(view, run, packed, packs));
        packed += (size_t)run.count * view->type.bytes;
    }
    return ncclSuccess;
}
