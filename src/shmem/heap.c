#include "shmem/heap.h"

#include <ctype.h>
#include <stdlib.h>

#include "shmem/collectives.h"
#include "shmem/driver.h"
#include "shmem/gpu.h"

#define DEFAULT_BYTES (1024 * TUTTI_MIB)
#define BASE_ALIGNMENT (2 * TUTTI_MIB)
#define MOST_BYTES 0x1p50

struct block {
    size_t offset, bytes;
};

/* The books are kept in private memory, where no stray put can spoil them. */
static struct {
    void *allocation;
    struct block *blocks; /* in order of offset */
    size_t count, room;
    size_t packed; /* so many lie end to end from the start */
} heap;

static struct tutti_shmem_region *const region = tutti_shmem_self.regions;

/* ---- The whole ---- */

size_t tutti_shmem_heap_bytes(const char *function)
{
    static const char *const names[] = { "SHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE", "ROCSHMEM_HEAP_SIZE" };
    static const char suffixes[] = "kmgt";
    for (size_t i = 0; i < TUTTI_COUNT_OF(names); i++) {
        const char *text = getenv(names[i]);
        if (!text || !*text)
            continue;
        char *end;
        double bytes = strtod(text, &end);
        const char *suffix = *end ? strchr(suffixes, tolower((unsigned char)*end)) : NULL;
        if (suffix && end != text) {
            bytes *= (double)(UINT64_C(1) << 10 * (suffix - suffixes + 1));
            end += 1 + (tolower((unsigned char)end[1]) == 'b');
        }
        if (*end || !(bytes >= 0 && bytes < MOST_BYTES))
            tutti_shmem_fail(
                function,
                "%s is \"%.64s\", but must be a number of bytes below 1024T, such as 65536, 512M or 1.5G",
                names[i], text);
        return tutti_round_up(tutti_max((size_t)bytes, 1), 4 * TUTTI_KIB);
    }
    return DEFAULT_BYTES;
}

void tutti_shmem_heap_open(const char *function, ncclComm_t comm, size_t bytes)
{
    if (ncclMemAlloc(&heap.allocation, bytes + BASE_ALIGNMENT) != ncclSuccess)
        tutti_shmem_fail(
            function, "there is no room for a symmetric heap of %zu bytes; lower SHMEM_SYMMETRIC_SIZE (%s)",
            bytes, ncclGetLastError(NULL));
    region->base = (char *)tutti_round_up((uintptr_t)heap.allocation, BASE_ALIGNMENT), region->bytes = bytes;
    tutti_shmem_require(function, ncclCommWindowRegister(comm, region->base, bytes, &region->window,
                                                         NCCL_WIN_COLL_SYMMETRIC));
}

void tutti_shmem_heap_close(void)
{
    ncclMemFree(heap.allocation);
    free(heap.blocks);
    memset(&heap, 0, sizeof heap);
}

/* ---- Blocks ---- */

/* Of the gap in front of a block, or after the last. */
static size_t gap_start(size_t index)
{
    return index ? heap.blocks[index - 1].offset + heap.blocks[index - 1].bytes : 0;
}

static size_t gap_end(size_t index)
{
    return index < heap.count ? heap.blocks[index].offset : region->bytes;
}

static void insert(const char *function, size_t index, struct block block)
{
    if (heap.count == heap.room) {
        struct block *blocks = realloc(heap.blocks, (heap.room = 2 * heap.room + 16) * sizeof block);
        if (!blocks)
            tutti_shmem_fail(function, "there is no memory to list %zu blocks", heap.room);
        heap.blocks = blocks;
    }
    memmove(heap.blocks + index + 1, heap.blocks + index, (heap.count++ - index) * sizeof block);
    heap.blocks[index] = block;
}

/* The first gap that holds it. Blocks share no cache line. */
static void *take(const char *function, size_t bytes, size_t alignment)
{
    while (heap.packed < heap.count && gap_start(heap.packed) == gap_end(heap.packed))
        heap.packed++;
    for (size_t index = heap.packed; index <= heap.count && alignment <= BASE_ALIGNMENT; index++) {
        size_t offset = tutti_round_up(gap_start(index), alignment);
        if (offset <= gap_end(index) && bytes <= gap_end(index) - offset) {
            insert(function, index, (struct block){ offset, tutti_round_up(bytes, TUTTI_LINE_BYTES) });
            return region->base + offset;
        }
    }
    return NULL;
}

static int compare_offsets(const void *offset, const void *block)
{
    size_t wanted = *(const size_t *)offset, its = ((const struct block *)block)->offset;
    return (wanted > its) - (wanted < its);
}

static size_t index_of(const char *function, const void *pointer)
{
    size_t offset = (uintptr_t)pointer - (uintptr_t)region->base;
    const struct block *block =
        heap.count ? bsearch(&offset, heap.blocks, heap.count, sizeof *block, compare_offsets) : NULL;
    if (!block)
        tutti_shmem_fail(function, "%p is not a block of the symmetric heap, or has been freed", pointer);
    return (size_t)(block - heap.blocks);
}

static void drop(size_t index)
{
    memmove(heap.blocks + index, heap.blocks + index + 1, (--heap.count - index) * sizeof *heap.blocks);
    heap.packed = tutti_min(heap.packed, index);
}

/* ---- The calls. Their barriers also find PEs that disagree, whose heaps would no longer be symmetric ----
 */

static void meet(const char *function, size_t first, size_t second)
{
    if (!tutti_shmem_agree(function, tutti_hash_chain(tutti_hash_chain(1, first), second)))
        tutti_shmem_fail(function, "the PEs differ in the size, alignment or block that they gave");
}

static void *allocate(const char *function, size_t bytes, size_t alignment, bool clears)
{
    if (bytes == 0)
        return NULL;
    void *block = take(function, bytes, alignment);
    if (block && clears && tutti_shmem_has_gpu)
        tutti_shmem_driver_clear(block, bytes);
    else if (block && clears)
        memset(block, 0, bytes);
    meet(function, bytes, alignment);
    return block;
}

static void release(const char *function, void *pointer)
{
    if (!pointer)
        return;
    size_t index = index_of(function, pointer);
    meet(function, 0, index);
    drop(index);
}

void *shmem_malloc(size_t size)
{
    return allocate(__func__, size, TUTTI_LINE_BYTES, false);
}

void *shmem_malloc_with_hints(size_t size, long hints)
{
    (void)hints;
    return allocate(__func__, size, TUTTI_LINE_BYTES, false);
}

void *shmem_calloc(size_t count, size_t size)
{
    return allocate(__func__, tutti_shmem_bytes(count, size), TUTTI_LINE_BYTES, true);
}

void *shmem_align(size_t alignment, size_t size)
{
    if (!alignment || alignment & (alignment - 1))
        tutti_shmem_fail(__func__, "alignment is %zu, which is not a power of two", alignment);
    return allocate(__func__, size, tutti_max(alignment, TUTTI_LINE_BYTES), false);
}

void shmem_free(void *ptr)
{
    release(__func__, ptr);
}

void *shmem_realloc(void *ptr, size_t size)
{
    if (!ptr || !size) {
        release(__func__, ptr);
        return allocate(__func__, size, TUTTI_LINE_BYTES, false);
    }
    size_t index = index_of(__func__, ptr);
    struct block old = heap.blocks[index];
    meet(__func__, size, ~index);
    void *moved = ptr;
    if (size <= gap_end(index + 1) - old.offset) {
        heap.blocks[index].bytes = tutti_round_up(size, TUTTI_LINE_BYTES);
        heap.packed = tutti_min(heap.packed, index);
    } else if ((moved = take(__func__, size, TUTTI_LINE_BYTES))) {
        tutti_shmem_copy(moved, ptr, old.bytes);
        drop(index_of(__func__, ptr));
    }
    meet(__func__, size, ~index);
    return moved;
}
