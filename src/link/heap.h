/* heap.h: host memory that the machine's other ranks can map, behind ncclMemAlloc() and GPU ranks' scratch.
 *
 * A process keeps all of it in one sparse memfd, which a peer maps whole. Freeing punches a hole, so the
 * memory returns at once whoever has it mapped, and no mapping ever goes stale. */
#ifndef TUTTI_LINK_HEAP_H
#define TUTTI_LINK_HEAP_H

#include <nccl.h>
#include <stdbool.h>

ncclResult_t tutti_heap_allocate(size_t bytes, void **pointer);
/* Returns false unless tutti_heap_allocate() gave the pointer. */
bool tutti_heap_free(void *pointer);

/* Moves the pages of a range into the heap, at the same address: see tutti_memory_share(). */
ncclResult_t tutti_heap_adopt(void *pointer, size_t bytes);

/* All that a peer needs to map a process's heap. */
struct tutti_heap_name {
    uint64_t inode;
    int32_t pid, fd;
};

/* Whether the range lies in one allocation, and if so where in which heap. */
bool tutti_heap_locate(const void *pointer, size_t bytes, uint64_t *offset, struct tutti_heap_name *name);

/* Puts new, private pages behind a range of an allocation, out of every peer's reach. The range loses its
 * contents, and the bytes around it keep theirs. */
void tutti_heap_detach(void *pointer, size_t bytes);

/* The allocation around `pointer` is then retired instead of detached, since a GPU would go on using the old
 * pages. */
void tutti_heap_note_pinned(const void *pointer);

/* Keeps the place of the allocation around `pointer`, if there is one, from ever being used again. */
void tutti_heap_retire(const void *pointer);

/* Maps the first `bytes` of a heap, for the caller to munmap(). Gives NULL where the system does not let one
 * process open another's files, as between PID namespaces. */
void *tutti_heap_map(const struct tutti_heap_name *name, size_t bytes);

/* A mapping of a peer's heap that is kept between calls. It starts as zeros. */
struct tutti_heap_view {
    char *base;
    size_t bytes;
    uint64_t inode;
};

/* What a view maps for a heap's first `bytes`. It has room to grow, since a new one has to fault its pages in
 * again. */
size_t tutti_heap_view_bytes(size_t bytes);
/* Maps anew if it has to. Fails as tutti_heap_map() does, and then leaves the view as it was. */
bool tutti_heap_view_cover(struct tutti_heap_view *view, const struct tutti_heap_name *name, size_t bytes);
void tutti_heap_view_close(const struct tutti_heap_view *view);

#endif
