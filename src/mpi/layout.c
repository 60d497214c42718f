#include "mpi/layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/util.h"

/* The copy kernel's ways of storing pay from these lengths on. A streamed run ends with a fence. */
enum { KERNEL_RUN_BYTES = 512, STREAMED_RUN_BYTES = 4096 };

/* ---- Building ---- */

struct tutti_mpi_layout *tutti_mpi_layout_create(size_t room)
{
    struct tutti_mpi_layout *layout = malloc(sizeof *layout + room * sizeof *layout->pieces);
    if (layout)
        *layout = (struct tutti_mpi_layout){ .holders = 1 };
    return layout;
}

void tutti_mpi_layout_release(struct tutti_mpi_layout *layout)
{
    if (!layout || atomic_fetch_sub_explicit(&layout->holders, 1, memory_order_acq_rel) > 1)
        return;
    for (size_t i = 0; i < layout->count; i++)
        tutti_mpi_layout_release(layout->pieces[i].inner);
    free(layout);
}

static intptr_t offset_of(const struct tutti_mpi_piece *piece, size_t repeat)
{
    return piece->offset + (intptr_t)repeat * piece->stride;
}

struct tutti_mpi_piece tutti_mpi_piece_of(struct tutti_mpi_layout *inner, intptr_t offset, size_t repeats,
                                          intptr_t stride)
{
    const struct tutti_mpi_piece *only = inner->pieces;
    if (inner->count != 1 ||
        (repeats > 1 && only->repeats > 1 && (intptr_t)only->repeats * only->stride != stride))
        return (struct tutti_mpi_piece){ offset, stride, repeats, inner->bytes, inner, 0 };
    struct tutti_mpi_piece piece = *only;
    piece.offset += offset;
    piece.stride = only->repeats > 1 ? only->stride : stride;
    piece.repeats *= repeats;
    if (!piece.inner && piece.repeats > 1 && piece.stride == (intptr_t)piece.bytes)
        piece.bytes *= piece.repeats, piece.repeats = 1;
    return piece;
}

static bool try_to_continue(struct tutti_mpi_piece *last, const struct tutti_mpi_piece *piece)
{
    if (piece->repeats > 1 || piece->inner != last->inner)
        return false;
    if (last->repeats == 1 && !last->inner && piece->offset == last->offset + (intptr_t)last->bytes) {
        last->bytes += piece->bytes;
        return true;
    }
    if (piece->bytes != last->bytes || (last->repeats > 1 && piece->offset != offset_of(last, last->repeats)))
        return false;
    if (last->repeats++ == 1)
        last->stride = piece->offset - last->offset;
    return true;
}

static void widen(struct tutti_mpi_layout *layout, const struct tutti_mpi_piece *piece)
{
    intptr_t first = piece->offset, last = offset_of(piece, piece->repeats - 1);
    intptr_t lower = (first < last ? first : last) + (piece->inner ? piece->inner->lower : 0),
             upper = (first < last ? last : first) +
                     (piece->inner ? piece->inner->upper : (intptr_t)piece->bytes);
    layout->lower = layout->count && layout->lower < lower ? layout->lower : lower;
    layout->upper = layout->count && layout->upper > upper ? layout->upper : upper;
}

void tutti_mpi_layout_append(struct tutti_mpi_layout *layout, struct tutti_mpi_piece piece)
{
    if (!piece.repeats || !piece.bytes)
        return;
    widen(layout, &piece);
    piece.start = layout->bytes;
    layout->bytes += piece.repeats * piece.bytes;
    if (layout->count && try_to_continue(&layout->pieces[layout->count - 1], &piece))
        return;
    if (piece.inner)
        tutti_mpi_layout_hold(piece.inner);
    layout->pieces[layout->count++] = piece;
}

/* ---- Converting whole repeats ---- */

static void convert_run(intptr_t address, size_t bytes, char *packed, const struct tutti_mpi_conversion *how)
{
    void *to = how->packs ? packed : (char *)address;
    const void *from = how->packs ? (char *)address : packed;
    if (bytes < KERNEL_RUN_BYTES || !how->copy)
        memcpy(to, from, bytes);
    else
        how->copy(&(struct tutti_fold){ &from, &to, .bytes = bytes, .source_count = 1, .dest_count = 1,
                                        .streamed_dests = how->streams && bytes >= STREAMED_RUN_BYTES,
                                        .posts = how->posts });
}

/* Each run is of `word` bytes to twice that, and goes as a load and a store from either end. */
TUTTI_INLINE void convert_words(intptr_t address, intptr_t stride, size_t repeats, size_t bytes, size_t word,
                                char *packed, bool packs)
{
    intptr_t to = packs ? (intptr_t)packed : address, to_step = packs ? (intptr_t)bytes : stride;
    intptr_t from = packs ? address : (intptr_t)packed, from_step = packs ? stride : (intptr_t)bytes;
    for (; repeats > 0; repeats--, to += to_step, from += from_step) {
        memcpy((char *)to, (char *)from, word);
        if (bytes > word)
            memcpy((char *)to + bytes - word, (char *)from + bytes - word, word);
    }
}

TUTTI_INLINE void convert_runs(const struct tutti_mpi_piece *piece, intptr_t address, size_t repeats,
                               char *packed, const struct tutti_mpi_conversion *how)
{
    size_t bytes = piece->bytes;
    intptr_t stride = piece->stride;
    if (bytes == 8)
        convert_words(address, stride, repeats, 8, 8, packed, how->packs);
    else if (bytes == 4)
        convert_words(address, stride, repeats, 4, 4, packed, how->packs);
    else if (bytes > 32)
        for (; repeats > 0; repeats--, address += stride, packed += bytes)
            convert_run(address, bytes, packed, how);
    else if (bytes >= 16)
        convert_words(address, stride, repeats, bytes, 16, packed, how->packs);
    else if (bytes > 8)
        convert_words(address, stride, repeats, bytes, 8, packed, how->packs);
    else if (bytes > 4)
        convert_words(address, stride, repeats, bytes, 4, packed, how->packs);
    else if (bytes >= 2)
        convert_words(address, stride, repeats, bytes, 2, packed, how->packs);
    else
        convert_words(address, stride, repeats, 1, 1, packed, how->packs);
}

/* `address` is that of the first. */
static void convert_repeats(const struct tutti_mpi_piece *piece, intptr_t address, size_t repeats,
                            char *packed, const struct tutti_mpi_conversion *how)
{
    if (!piece->inner) {
        convert_runs(piece, address, repeats, packed, how);
        return;
    }
    const struct tutti_mpi_piece *parts = piece->inner->pieces, *end = parts + piece->inner->count;
    for (; repeats > 0; repeats--, address += piece->stride, packed += piece->bytes) {
        for (const struct tutti_mpi_piece *part = parts; part < end; part++) {
            if (part->inner)
                convert_repeats(part, address + part->offset, part->repeats, packed + part->start, how);
            else
                convert_runs(part, address + part->offset, part->repeats, packed + part->start, how);
        }
    }
}

char *tutti_mpi_piece_convert(const struct tutti_mpi_piece *piece, char *packed,
                              const struct tutti_mpi_conversion *how)
{
    convert_repeats(piece, piece->offset, piece->repeats, packed, how);
    return packed + piece->repeats * piece->bytes;
}

/* ---- Converting a stretch ---- */

static const struct tutti_mpi_piece *piece_at(const struct tutti_mpi_layout *layout, size_t start)
{
    const struct tutti_mpi_piece *piece = layout->pieces;
    for (size_t count = layout->count; count > 1; count -= count / 2)
        piece += piece[count / 2].start <= start ? count / 2 : 0;
    return piece;
}

static void convert_stretch(const struct tutti_mpi_layout *layout, intptr_t origin, size_t start,
                            size_t bytes, char *packed, const struct tutti_mpi_conversion *how)
{
    const struct tutti_mpi_piece *piece = piece_at(layout, start);
    for (size_t done = start - piece->start, step; bytes > 0; bytes -= step, packed += step) {
        /* NOLINTBEGIN(clang-analyzer-core.DivideZero): a layout has no empty piece */
        size_t whole_bytes = piece->repeats * piece->bytes, repeat = done ? done / piece->bytes : 0;
        size_t skipped = done - repeat * piece->bytes;
        intptr_t address = origin + offset_of(piece, repeat);
        if (skipped || bytes < piece->bytes) {
            step = tutti_min(bytes, piece->bytes - skipped);
            if (piece->inner)
                convert_stretch(piece->inner, address, skipped, step, packed, how);
            else
                convert_run(address + (intptr_t)skipped, step, packed, how);
        } else {
            size_t repeats = bytes >= whole_bytes - done ? piece->repeats - repeat : bytes / piece->bytes;
            step = repeats * piece->bytes;
            if (piece->inner)
                convert_repeats(piece, address, repeats, packed, how);
            else
                convert_runs(piece, address, repeats, packed, how);
        }
        /* NOLINTEND(clang-analyzer-core.DivideZero) */
        if ((done += step) == whole_bytes)
            piece++, done = 0;
    }
}

void tutti_mpi_layout_convert(const struct tutti_mpi_layout *layout, size_t start, size_t bytes, char *packed,
                              const struct tutti_mpi_conversion *how)
{
    convert_stretch(layout, 0, start, bytes, packed, how);
}

char *tutti_mpi_layout_locate(const struct tutti_mpi_layout *layout, size_t start, size_t *run_bytes)
{
    for (intptr_t address = 0;;) {
        const struct tutti_mpi_piece *piece = piece_at(layout, start);
        address += offset_of(piece, (start - piece->start) / piece->bytes);
        start = (start - piece->start) % piece->bytes;
        if (!(layout = piece->inner)) {
            *run_bytes = piece->bytes - start;
            return (char *)(address + (intptr_t)start);
        }
    }
}
