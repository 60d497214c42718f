/* release.c: letting go of streams that wait in calls which will never finish. */
#include <stdlib.h>

#include "base/thread.h"
#include "base/yield.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/relay.h"

/* A peer's kernel that has started on this rank's buffers gets this long to finish, in turns with others. */
static const uint64_t KERNEL_GRACE_NS = 30 * TUTTI_MS_NS;
static const uint64_t FILL_PATIENCE_NS = 700 * TUTTI_MS_NS;

/* Sets bits in all of this rank's flags, and returns whether a stream waits on any. */
static bool mark_flags(struct tutti_cuda *cuda, uint64_t bits)
{
    const struct tutti_board *board = &cuda->crew->area.board;
    uint64_t seen = atomic_fetch_or(&tutti_cuda_mailbox(cuda)->flag, bits);
    for (int posting = 0; posting < cuda->postings_used; posting++)
        seen |= atomic_fetch_or(&tutti_board_posting(board, cuda->team->rank, posting)->flag, bits);
    return seen & TUTTI_FLAG_READY;
}

void tutti_cuda_give_up(struct tutti_cuda *cuda)
{
    const struct tutti_area *area = &cuda->crew->area;
    const struct tutti_board *board = &area->board;
    int rank = cuda->team->rank;
    /* First, so that a kernel sees it before anything that the released stream goes on to write. */
    mark_flags(cuda, TUTTI_FLAG_OWNER_LEAVES | TUTTI_FLAG_OWNER_GAVE_UP);
    tutti_cuda_mailbox(cuda)->signalled |= TUTTI_FLAG_OWNER_GAVE_UP;
    tutti_cuda_mailbox(cuda)->passed |= TUTTI_FLAG_OWNER_GAVE_UP;
    if (cuda->relay)
        tutti_cuda_mailbox(cuda)->copied |= TUTTI_FLAG_OWNER_GAVE_UP;
    for (int peer = 0; tutti_cuda_is_worker(cuda) && peer < board->ranks; peer++) {
        board->mailboxes[peer].flag |= TUTTI_FLAG_WORKER_GAVE_UP;
        board->mailboxes[peer].served |= TUTTI_FLAG_WORKER_GAVE_UP;
    }
    for (int number = 0; number < (int)area->desks[rank].offers_used; number++)
        *tutti_board_mapped(board, rank, number) |= TUTTI_MAPPED_NEVER;
}

void tutti_cuda_abandon_host_memory(struct tutti_cuda *cuda)
{
    tutti_pageable_abandon(cuda->staging.pageable);
    if (cuda->relay)
        tutti_relay_abandon(cuda->relay);
}

void tutti_cuda_cancel(struct tutti_cuda *cuda)
{
    tutti_cuda_abandon_host_memory(cuda);
    uint64_t started_ns = tutti_now_ns(), waited_ns = 0;
    while (mark_flags(cuda, TUTTI_FLAG_OWNER_LEAVES) && waited_ns < KERNEL_GRACE_NS) {
        tutti_poll_pause(waited_ns);
        waited_ns = tutti_now_ns() - started_ns;
    }
    tutti_cuda_give_up(cuda);
    cuda->is_cancelled = true;
}

/* ---- Spoiling outputs. The board is the only witness of what a graph is running ---- */

/* The filler may be held up behind the program's own calls, so it shares nothing else. */
struct fill {
    const struct tutti_device *device;
    atomic_int holders;
    int count;
    struct {
        CUdeviceptr address;
        size_t bytes;
    } parts[];
};

static void let_go(struct fill *fill)
{
    if (--fill->holders == 0)
        free(fill);
}

static void *run_fill(void *argument)
{
    struct fill *fill = argument;
    struct tutti_visit visit;
    CUstream stream;
    if (tutti_device_enter(fill->device, &visit) == ncclSuccess) {
        if (tutti_driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING) == CUDA_SUCCESS) {
            for (int i = 0; i < fill->count && fill->holders == 2; i++)
                tutti_driver.cuMemsetD8Async(fill->parts[i].address, 0xff, fill->parts[i].bytes, stream);
            tutti_driver.cuStreamSynchronize(stream);
            tutti_driver.cuStreamDestroy(stream);
        }
        tutti_device_leave(visit);
    }
    let_go(fill);
    return NULL;
}

static void add_part(struct fill *fill, CUdeviceptr buffer, struct tutti_extent extent)
{
    if (!buffer || !extent.bytes)
        return;
    fill->parts[fill->count].address = buffer + extent.offset_bytes;
    fill->parts[fill->count++].bytes = extent.bytes;
}

static void add_collective(struct fill *fill, struct tutti_cuda *cuda, const struct tutti_descriptor *call)
{
    const struct tutti_team *team = cuda->team;
    struct tutti_signature signature = call->signature;
    CUdeviceptr recv = tutti_mappings_resolve(&cuda->mappings, call->references[TUTTI_ROLE_RECV],
                                              tutti_cuda_is_worker(cuda) ? team->rank : TUTTI_LEADER);
    struct tutti_shape shape = tutti_shape_of(signature.kind);
    if (!tutti_shape_is_uneven(shape)) {
        int blocks = tutti_recv_blocks(shape, team->size, signature.root, team->rank);
        add_part(fill, recv,
                 (struct tutti_extent){ 0, (size_t)blocks * tutti_signature_block_bytes(signature) });
        return;
    }
    for (int peer = 0; peer < tutti_distinct_extents(shape, shape.sources, team->size); peer++)
        add_part(fill, recv, tutti_slot_extents(call, cuda->crew->workers)[team->size + peer]);
}

void tutti_cuda_spoil_outputs(struct tutti_cuda *cuda)
{
    const struct tutti_board *board = &cuda->crew->area.board;
    int rank = cuda->team->rank, postings = cuda->postings_used;
    struct fill *fill = malloc(sizeof *fill + (size_t)(board->ranks + postings) * sizeof fill->parts[0]);
    if (!fill)
        return;
    *fill = (struct fill){ .device = cuda->device, .holders = 2 };

    uint64_t flag = tutti_cuda_mailbox(cuda)->flag;
    if (flag & TUTTI_FLAG_READY)
        add_collective(fill, cuda, tutti_board_slot(board, rank, tutti_flag_tag(flag)));
    for (int index = 0; index < postings; index++) {
        const struct tutti_posting *posting = tutti_board_posting(board, rank, index);
        if (posting->flag & TUTTI_FLAG_READY && posting->signature.kind == TUTTI_RECV)
            add_part(fill,
                     tutti_mappings_resolve(&cuda->mappings, posting->reference, posting->signature.root),
                     (struct tutti_extent){ 0, tutti_signature_block_bytes(posting->signature) });
    }

    if (!fill->count || tutti_thread_spawn("tutti-filler", run_fill, fill) != ncclSuccess)
        fill->holders--;
    for (uint64_t started_ns = tutti_now_ns();
         fill->holders == 2 && tutti_now_ns() - started_ns < FILL_PATIENCE_NS;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
    let_go(fill);
} /* NOLINT(clang-analyzer-unix.Malloc): if this thread was not the last, the filler frees it */
