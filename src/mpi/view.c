#include "mpi/view.h"

#include <errno.h>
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
void tutti_mpi_view_convert(const struct tutti_mpi_view *view, bool packs)
{
    if (view->has_numbers) {
        convert_numbers(view, packs);
        return;
    }
    char *packed = view->data;
    for (int index = 0; index < tutti_mpi_view_runs(view); index++) {
        struct tutti_mpi_piece piece = tutti_mpi_view_piece(view, index);
        packed = tutti_mpi_piece_convert(&piece, packed, &(struct tutti_mpi_conversion){ .packs = packs });
    }
}
