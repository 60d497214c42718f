#include "exec/cuda/scratch.h"

#include <errno.h>
#include <stdlib.h>

#include "exec/cuda/janitor.h"
#include "link/heap.h"

static const size_t ALIGNMENT_BYTES = 256, CHUNK_UNIT_BYTES = 2 * TUTTI_MIB;

struct tutti_chunk {
    char *base;
    size_t bytes;
    enum tutti_scratch_kind kind;
    bool is_captured;
    struct tutti_chunk *next;
};

static void free_chunk(void *thing)
{
    struct tutti_chunk *chunk = thing;
    if (chunk->kind == TUTTI_SCRATCH_DEVICE) {
        tutti_driver.cuMemFree((CUdeviceptr)chunk->base);
    } else if (chunk->kind == TUTTI_SCRATCH_PINNED) {
        tutti_driver.cuMemFreeHost(chunk->base);
    } else {
        tutti_driver.cuMemHostUnregister(chunk->base);
        tutti_heap_free(chunk->base);
    }
    free(chunk);
}

static bool allocate_shareable(struct tutti_chunk *chunk)
{
    if (tutti_heap_allocate(chunk->bytes, (void **)&chunk->base) != ncclSuccess)
        return false;
    tutti_heap_note_pinned(chunk->base);
    CUresult error = tutti_driver.cuMemHostRegister(
        chunk->base, chunk->bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP);
    if (error)
        tutti_heap_free(chunk->base);
    return !error;
}

/* Scratch that cannot be shared only costs its calls their direct route. */
static ncclResult_t allocate(struct tutti_chunk *chunk)
{
    if (chunk->kind == TUTTI_SCRATCH_SHAREABLE && allocate_shareable(chunk))
        return ncclSuccess;
    bool is_pinned = chunk->kind != TUTTI_SCRATCH_DEVICE;
    CUdeviceptr address = 0;
    void *pinned = NULL;
    CUresult error = is_pinned ? tutti_driver.cuMemHostAlloc(&pinned, chunk->bytes, CU_MEMHOSTALLOC_DEVICEMAP)
                               : tutti_driver.cuMemAlloc(&address, chunk->bytes);
    chunk->kind = is_pinned ? TUTTI_SCRATCH_PINNED : TUTTI_SCRATCH_DEVICE;
    chunk->base = is_pinned ? pinned : tutti_device_pointer(address);
    if (error)
        return TUTTI_FAIL(
            ncclUnhandledCudaError,
            "could not allocate %zu bytes of %s memory for staging: %s. Buffers from cudaMalloc or "
            "ncclMemAlloc need none",
            chunk->bytes, is_pinned ? "pinned" : "device", tutti_driver_describe(error));
    return ncclSuccess;
}

/* The new chunk can take all that the old one has given out, so the same call will fit next time. */
static ncclResult_t grow(struct tutti_scratch *scratch, const struct tutti_device *device, size_t bytes)
{
    struct tutti_chunk *old = scratch->chunks, *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return TUTTI_FAIL_ERRNO(ENOMEM, "keep track of staging memory");
    size_t least_bytes = tutti_max(scratch->used_bytes + bytes, old ? old->bytes + old->bytes / 2 : 0);
    *chunk = (struct tutti_chunk){ .bytes = tutti_round_up(least_bytes, CHUNK_UNIT_BYTES),
                                   .kind = scratch->kind,
                                   .next = old && !old->is_captured ? old->next : old };
    ncclResult_t result = allocate(chunk);
    if (result != ncclSuccess) {
        free(chunk);
        return result;
    }
    if (old && !old->is_captured)
        tutti_janitor_defer(device, free_chunk, old);
    *scratch = (struct tutti_scratch){ .kind = scratch->kind, .chunks = chunk };
    return ncclSuccess;
}

ncclResult_t tutti_scratch_take(struct tutti_scratch *scratch, const struct tutti_device *device,
                                size_t bytes, bool is_captured, char **taken)
{
    bytes = tutti_round_up(bytes, ALIGNMENT_BYTES);
    if (!scratch->chunks || bytes > scratch->chunks->bytes - scratch->used_bytes)
        TUTTI_TRY(grow(scratch, device, bytes));
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it has grown, or failed */
    scratch->chunks->is_captured |= is_captured;
    *taken = scratch->chunks->base + scratch->used_bytes;
    scratch->used_bytes += bytes;
    return ncclSuccess;
}

void tutti_scratch_reuse(struct tutti_scratch *scratch)
{
    scratch->used_bytes = scratch->held_bytes;
}

void tutti_scratch_hold(struct tutti_scratch *scratch, bool all)
{
    scratch->held_bytes = scratch->used_bytes = all ? scratch->used_bytes : 0;
}

size_t tutti_scratch_bytes(const struct tutti_scratch *scratch, bool captured)
{
    size_t bytes = 0;
    for (const struct tutti_chunk *chunk = scratch->chunks; chunk; chunk = chunk->next)
        bytes += chunk->is_captured == captured ? chunk->bytes : 0;
    return bytes;
}

void tutti_scratch_trim(struct tutti_scratch *scratch, const struct tutti_device *device)
{
    struct tutti_chunk *newest = scratch->chunks;
    if (!newest || newest->is_captured)
        return;
    *scratch = (struct tutti_scratch){ .kind = scratch->kind, .chunks = newest->next };
    tutti_janitor_defer(device, free_chunk, newest);
}

void tutti_scratch_destroy(struct tutti_scratch *scratch)
{
    for (struct tutti_chunk *chunk = scratch->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        free_chunk(chunk);
    }
    scratch->chunks = NULL;
}
