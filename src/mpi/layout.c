#include "mpi/layout.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* ---- Probing ---- */

/* Packs each digit of every byte's place in turn, and so learns where each packed byte comes from. */
static bool trace_bytes(uint32_t *places, MPI_Datatype type, size_t bytes, MPI_Aint lower, size_t span_bytes,
                        MPI_Comm self)
{
    unsigned char *digits = malloc(span_bytes + bytes);
    bool is_packed = digits != NULL;
    for (int shift = 0; is_packed && (shift == 0 || (span_bytes - 1) >> shift); shift += CHAR_BIT) {
        unsigned char *packed = digits + span_bytes;
        int position = 0;
        for (size_t i = 0; i < span_bytes; i++)
            digits[i] = (unsigned char)(i >> shift);
        is_packed = PMPI_Pack((void *)((uintptr_t)digits - (uintptr_t)lower), 1, type, packed, (int)bytes,
                              &position, self) == MPI_SUCCESS &&
                    (size_t)position == bytes;
        for (size_t i = 0; is_packed && i < bytes; i++)
            places[i] |= (uint32_t)packed[i] << shift;
    }
    free(digits);
    return is_packed;
}

static bool add_run(struct tutti_mpi_layout *layout, MPI_Aint offset, size_t bytes)
{
    struct tutti_mpi_piece *last = layout->count ? &layout->pieces[layout->count - 1] : NULL;
    if (last && last->bytes == bytes && last->runs == 1)
        last->stride = offset - last->offset;
    if (last && last->bytes == bytes && offset == last->offset + (MPI_Aint)last->runs * last->stride)
        last->runs++;
    else if (layout->count < TUTTI_COUNT_OF(layout->pieces))
        layout->pieces[layout->count++] = (struct tutti_mpi_piece){ offset, 0, bytes, 1 };
    else
        return false;
    return true;
}

bool tutti_mpi_layout_probe(struct tutti_mpi_layout *layout, MPI_Datatype type, size_t bytes, MPI_Aint lower,
                            size_t span_bytes, MPI_Comm self)
{
    uint32_t *places = calloc(bytes, sizeof *places);
    bool is_simple = places && trace_bytes(places, type, bytes, lower, span_bytes, self);
    layout->count = 0;
    for (size_t start = 0, end = 1; is_simple && start < bytes; start = end++) {
        while (end < bytes && places[end] == places[end - 1] + 1)
            end++;
        is_simple = add_run(layout, lower + (MPI_Aint)places[start], end - start);
    }
    free(places);
    return is_simple;
}

/* ---- Packing ---- */

TUTTI_INLINE void convert_piece(struct tutti_mpi_piece piece, size_t bytes, uintptr_t element, char *packed,
                                bool packs)
{
    uintptr_t run = element + (uintptr_t)piece.offset;
    for (size_t i = 0; i < piece.runs; i++, run += (uintptr_t)piece.stride, packed += bytes)
        memcpy(packs ? packed : (char *)run, packs ? (char *)run : packed, bytes);
}

void tutti_mpi_layout_convert(const struct tutti_mpi_layout *layout, uintptr_t values, MPI_Count count,
                              MPI_Aint extent, char *packed, bool packs)
{
    for (; count > 0; count--, values += (uintptr_t)extent) {
        for (size_t i = 0; i < layout->count; i++) {
            struct tutti_mpi_piece piece = layout->pieces[i];
            /* A run of one number is a load and a store, rather than a call. */
            if (piece.bytes == sizeof(uint64_t))
                convert_piece(piece, sizeof(uint64_t), values, packed, packs);
            else if (piece.bytes == sizeof(uint32_t))
                convert_piece(piece, sizeof(uint32_t), values, packed, packs);
            else
                convert_piece(piece, piece.bytes, values, packed, packs);
            packed += piece.bytes * piece.runs;
        }
    }
}
