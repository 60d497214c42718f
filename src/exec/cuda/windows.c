/* windows.c: a GPU rank's windows. Peers reach them directly if their kernels can, with atomics too. */
#include <errno.h>
#include <stdlib.h>

#include "base/yield.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/rank.h"
#include "rma/rma.h"

_Static_assert(sizeof(struct tutti_cuda_export) <= sizeof((struct tutti_window_offer){ 0 }.ticket),
               "it travels in an offer");

/* A device communicator's memory. Freeing it would wait for the program's kernels, which the janitor cannot
 * see, and hold up the launches that they wait for. So it is used again, and freed with the rest. */
struct block {
    void *pointer;
    size_t bytes;
    atomic_bool is_spare;
    struct block *next;
};

/* Takes the rank's place as the rma's device, since it may outlive that. */
struct keep {
    struct tutti_device *device;
    struct tutti_cuda_crew *crew;
    struct tutti_gin_port *port;
    CUstream stream;
    struct block *_Atomic blocks;
};

static struct keep *keep_of(const struct tutti_rma *rma)
{
    return rma->device;
}

/* Allocates only if `*pointer` is NULL. */
static ncclResult_t allocate_zeroed(struct keep *keep, size_t bytes, void **pointer)
{
    CUdeviceptr address = (CUdeviceptr)*pointer;
    if (!address)
        TUTTI_TRY(TUTTI_CU(cuMemAlloc, &address, bytes));
    *pointer = tutti_device_pointer(address);
    TUTTI_TRY(TUTTI_CU(cuMemsetD8Async, address, 0, bytes, keep->stream));
    return TUTTI_CU(cuStreamSynchronize, keep->stream);
}

/* The process's other ranks read this one's front for as long as they live, so the crew frees it. */
static ncclResult_t build(struct tutti_rma *rma, struct keep *keep)
{
    struct tutti_dev_comm *tables = &rma->tables;
    size_t front_bytes = tutti_round_up(tutti_rma_front_bytes(tables->ranks), TUTTI_APART_BYTES);
    void **front = &keep->crew->mates[tables->rank].front;
    TUTTI_TRY(TUTTI_CU(cuStreamCreate, &keep->stream, CU_STREAM_NON_BLOCKING));
    TUTTI_TRY(TUTTI_CU(cuMemHostAlloc, (void **)&keep->port, sizeof *keep->port,
                       CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE));
    rma->view.port = tables->port = memset(keep->port, 0, sizeof *keep->port);
    TUTTI_TRY(allocate_zeroed(keep, front_bytes + tutti_rma_lay_out(tables, &rma->consumed, 0), front));
    tables->live = *front;
    tables->is_for_kernels = true;
    tutti_rma_lay_out(tables, &rma->consumed, (uintptr_t)*front + front_bytes);
    return ncclSuccess;
}

static ncclResult_t open_memory(struct tutti_rma *rma)
{
    const struct tutti_cuda *cuda = rma->device;
    struct keep *keep = rma->device = calloc(1, sizeof *keep);
    if (!keep)
        return TUTTI_FAIL_ERRNO(ENOMEM, "set up windows");
    keep->device = cuda->device;
    tutti_cuda_crew_retain(keep->crew = cuda->crew);
    rma->parking = (struct tutti_rma_parking){ &tutti_cuda_mailbox(cuda)->awaited,
                                               &tutti_cuda_mailbox(cuda)->signalled };
    TUTTI_RETURN_ON_DEVICE(keep->device, build(rma, keep));
}

/* A janitor's chore. Freeing waits for the program's kernels, which have seen the port's failure. */
static void dismantle(void *thing)
{
    struct keep *keep = thing;
    if (keep->stream)
        tutti_driver.cuStreamDestroy(keep->stream);
    if (keep->port)
        tutti_driver.cuMemFreeHost(keep->port);
    for (struct block *block = keep->blocks, *next; block; block = next) {
        next = block->next;
        if (block->pointer)
            tutti_driver.cuMemFree((CUdeviceptr)block->pointer);
        free(block);
    }
    tutti_cuda_crew_leave(keep->crew);
    free(keep);
}

static void close_memory(struct tutti_rma *rma)
{
    if (keep_of(rma))
        tutti_janitor_defer(keep_of(rma)->device, dismantle, keep_of(rma));
}

/* Sizes are powers of two, so the spare blocks take at most twice what was once in use at each. */
static ncclResult_t take_block(struct keep *keep, size_t bytes, void **pointer)
{
    size_t rounded = (size_t)2 << (63 - __builtin_clzl(bytes));
    struct block *block = keep->blocks;
    while (block && !(block->bytes == rounded && atomic_exchange(&block->is_spare, false)))
        block = block->next;
    if (!block) {
        if (!(block = malloc(sizeof *block)))
            return TUTTI_FAIL_ERRNO(ENOMEM, "make a device communicator");
        *block = (struct block){ .bytes = rounded, .next = keep->blocks };
        keep->blocks = block;
    }
    TUTTI_TRY(allocate_zeroed(keep, rounded, &block->pointer));
    *pointer = block->pointer;
    return ncclSuccess;
}

static ncclResult_t allocate(struct tutti_rma *rma, size_t bytes, void **pointer)
{
    TUTTI_RETURN_ON_DEVICE(keep_of(rma)->device, take_block(keep_of(rma), bytes, pointer));
}

static void free_allocation(struct tutti_rma *rma, void *pointer)
{
    for (struct block *block = keep_of(rma)->blocks; block; block = block->next)
        if (block->pointer == pointer)
            block->is_spare = true;
}

static ncclResult_t describe(const struct keep *keep, struct tutti_window_offer *offer)
{
    struct tutti_cuda_export export = { .offset = 0 };
    enum tutti_memory_kind kind =
        tutti_cuda_buffer_export(keep->device, tutti_device_pointer(offer->address), &export);
    if (kind != TUTTI_MEMORY_DEVICE && kind != TUTTI_MEMORY_PRIVATE)
        return TUTTI_FAIL(ncclInvalidArgument,
                          "ncclCommWindowRegister: buff %p is not memory that this rank's GPU can address",
                          tutti_device_pointer(offer->address));
    offer->is_mappable = kind == TUTTI_MEMORY_DEVICE;
    memcpy(offer->ticket, &export, sizeof export);
    return ncclSuccess;
}

static ncclResult_t make_offer(struct tutti_rma *rma, struct tutti_window_offer *offer)
{
    TUTTI_RETURN_ON_DEVICE(keep_of(rma)->device, describe(keep_of(rma), offer));
}

/* An allocation in the place of a freed one has to wait until the janitor has closed that. */
static ncclResult_t import(const struct keep *keep, const struct tutti_window_offer *offer,
                           struct tutti_window_map *map)
{
    struct tutti_cuda_export export;
    struct tutti_import *opened;
    CUdeviceptr address;
    CUresult error;
    memcpy(&export, offer->ticket, sizeof export);
    for (uint64_t started_ns = tutti_now_ns();
         (error = tutti_import_open(keep->device, &export.ticket, &opened, &address)) ==
             CUDA_ERROR_NOT_READY &&
         tutti_now_ns() - started_ns < TUTTI_SECOND_NS;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
    if (!error)
        map->opened = opened, map->base = tutti_device_pointer(address + export.offset);
    return ncclSuccess;
}

static ncclResult_t import_on_device(const struct keep *keep, const struct tutti_window_offer *offer,
                                     struct tutti_window_map *map)
{
    TUTTI_RETURN_ON_DEVICE(keep->device, import(keep, offer, map));
}

static void map_offer(struct tutti_rma *rma, int peer, const struct tutti_window_offer *offer,
                      struct tutti_window_map *map)
{
    const struct keep *keep = keep_of(rma);
    const struct tutti_member *own = &rma->team->seat->member, *member = tutti_team_member(rma->team, peer);
    if (!keep->crew->workers || !tutti_cuda_shares_atomics(own, member))
        return;
    if (member->process == own->process && (offer->is_mappable || tutti_member_shares_gpu(own, member)))
        map->base = tutti_device_pointer(offer->address);
    else if (offer->is_mappable)
        import_on_device(keep, offer, map);
}

static void unmap(struct tutti_window_map *map)
{
    tutti_import_release(map->opened);
}

/* An abort cannot wait for the GPU. The cudaFree of a window does. */
static ncclResult_t copy_to_tables(const struct tutti_rma *rma, const void *to, const void *from,
                                   size_t bytes)
{
    CUstream stream = keep_of(rma)->stream;
    const struct tutti_team *team = rma->team;
    TUTTI_TRY(TUTTI_CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, stream));
    return team && !tutti_team_is_interrupted(team) ? TUTTI_CU(cuStreamSynchronize, stream) : ncclSuccess;
}

static ncclResult_t write_tables(struct tutti_rma *rma, const void *to, const void *from, size_t bytes)
{
    TUTTI_RETURN_ON_DEVICE(keep_of(rma)->device, copy_to_tables(rma, to, from, bytes));
}

static const struct tutti_rma_memory memory = { open_memory, close_memory, allocate, free_allocation,
                                                make_offer,  map_offer,    unmap,    write_tables };
const struct tutti_rma_memory *const tutti_cuda_rma_memory = &memory;
