#include "mpi/packer.h"

#include <errno.h>

enum { INPUT, OUTPUT };
/* No process has addresses with the top bit set. The next one tells the sides apart. */
#define MADE_UP (UINT64_C(1) << 63)
enum { SIDE_SHIFT = 62 };
/* Where they must, short runs go through this much of the first-level cache. */
enum { RELAY_BYTES = 8 << 10, DIRECT_RUN_BYTES = 256 };

/* What an address stands for: a packed byte of a layout or, with none, itself. */
struct spot {
    const struct tutti_mpi_layout *layout;
    size_t start;
};

static struct spot spot_of(const struct tutti_mpi_packer *packer, const void *address)
{
    uintptr_t bits = (uintptr_t)address;
    return (struct spot){ bits & MADE_UP ? packer->layouts[bits >> SIDE_SHIFT & 1] : NULL,
                          bits & ((UINT64_C(1) << SIDE_SHIFT) - 1) };
}

/* A rank's copy to itself. It packs straight into the destination's long runs. */
static void copy_between(struct spot from, struct spot to, size_t bytes, struct tutti_mpi_conversion how)
{
    _Alignas(TUTTI_LINE_BYTES) char relay[RELAY_BYTES];
    struct tutti_mpi_conversion packing = how, unpacking = how;
    packing.packs = true, unpacking.packs = false;
    for (size_t done = 0, step; done < bytes; done += step) {
        char *run = tutti_mpi_layout_locate(to.layout, to.start + done, &step);
        bool is_direct = step >= DIRECT_RUN_BYTES;
        step = tutti_min(is_direct ? step : sizeof relay, bytes - done);
        packing.streams = how.streams && is_direct;
        tutti_mpi_layout_convert(from.layout, from.start + done, step, is_direct ? run : relay, &packing);
        if (!is_direct)
            tutti_mpi_layout_convert(to.layout, to.start + done, step, relay, &unpacking);
    }
}

/* Short runs are joined first, since only whole lines can bypass the cache. */
static void pack_past_cache(struct spot from, char *to, size_t bytes, struct tutti_mpi_conversion how)
{
    _Alignas(TUTTI_LINE_BYTES) char relay[RELAY_BYTES];
    how.streams = how.posts = false;
    for (size_t done = 0, step; done < bytes; done += step) {
        const void *source = tutti_mpi_layout_locate(from.layout, from.start + done, &step);
        bool is_direct = step >= tutti_min(sizeof relay / 2, bytes - done);
        step = tutti_min(is_direct ? step : sizeof relay, bytes - done);
        if (!is_direct)
            tutti_mpi_layout_convert(from.layout, from.start + done, step, relay, &how), source = relay;
        how.copy(&(struct tutti_fold){ &source, &(void *){ to + done }, .bytes = step, .source_count = 1,
                                       .dest_count = 1, .streamed_dests = 1 });
    }
}

static void copy(const struct tutti_packer *calls, const struct tutti_fold *fold)
{
    const struct tutti_mpi_packer *packer = (const struct tutti_mpi_packer *)calls;
    if (fold->bytes == 0 || fold->sources[0] == fold->dests[0])
        return;
    struct spot from = spot_of(packer, fold->sources[0]), to = spot_of(packer, fold->dests[0]);
    struct tutti_mpi_conversion how = { packer->copy, from.layout != NULL, fold->posts,
                                        fold->streamed_dests };
    if (from.layout && to.layout)
        copy_between(from, to, fold->bytes, how);
    else if (from.layout && how.streams)
        pack_past_cache(from, fold->dests[0], fold->bytes, how);
    else if (from.layout)
        tutti_mpi_layout_convert(from.layout, from.start, fold->bytes, fold->dests[0], &how);
    else if (to.layout)
        tutti_mpi_layout_convert(to.layout, to.start, fold->bytes, (char *)fold->sources[0], &how);
    else
        packer->copy(fold);
}

static ncclResult_t open_side(struct tutti_mpi_packer *packer, int side, struct tutti_mpi_view *view)
{
    if (!view->is_copy)
        return ncclSuccess;
    if (!(packer->layouts[side] = tutti_mpi_layout_create((size_t)tutti_mpi_view_runs(view))))
        return TUTTI_FAIL_ERRNO(ENOMEM, "describe a buffer");
    for (int index = 0; index < tutti_mpi_view_runs(view); index++)
        tutti_mpi_layout_append(packer->layouts[side], tutti_mpi_view_piece(view, index));
    view->data = (char *)(MADE_UP | (uintptr_t)side << SIDE_SHIFT);
    return ncclSuccess;
}

ncclResult_t tutti_mpi_packer_open(struct tutti_mpi_packer *packer, struct tutti_mpi_view *input,
                                   struct tutti_mpi_view *output, int own_block, tutti_fold_fn kernel)
{
    *packer = (struct tutti_mpi_packer){ { copy }, kernel, { NULL, NULL } };
    TUTTI_TRY(open_side(packer, OUTPUT, output));
    if (!input->is_copy || !output->is_copy || input->side != output->side)
        return open_side(packer, INPUT, input);
    /* In place. Only by the addresses does the executor know that. */
    input->data =
        output->data + (size_t)tutti_mpi_elements_before(output->side, own_block) * output->type.bytes;
    return ncclSuccess;
}

void tutti_mpi_packer_close(struct tutti_mpi_packer *packer)
{
    tutti_mpi_layout_release(packer->layouts[INPUT]);
    tutti_mpi_layout_release(packer->layouts[OUTPUT]);
}
