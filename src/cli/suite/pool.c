#include "cli/suite/pool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "cli/args.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)0
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)0
#endif

enum { LEAST_CHUNK_BYTES = 1 << 18 };

static struct chunk {
    struct chunk *earlier;
    size_t earlier_bytes; /* the pool's size when this was added */
    size_t room_bytes;
    _Alignas(max_align_t) char data[];
} * chunk;
static size_t pool_bytes;

static void add_chunk(size_t room_bytes)
{
    size_t bytes = sizeof *chunk + room_bytes;
    struct chunk *added = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (added == MAP_FAILED)
        tutti_die("out of memory");
    madvise(added, bytes, MADV_DONTFORK);
    *added = (struct chunk){ .earlier = chunk, .earlier_bytes = pool_bytes, .room_bytes = room_bytes };
    chunk = added;
    ASAN_POISON_MEMORY_REGION(chunk->data, room_bytes);
}

void *tutti_pool_take(size_t bytes)
{
    /* A gap follows every piece, for AddressSanitizer to watch. */
    size_t spaced = (bytes / _Alignof(max_align_t) + 1) * _Alignof(max_align_t);
    if (!chunk || pool_bytes - chunk->earlier_bytes + spaced > chunk->room_bytes)
        add_chunk(tutti_max(spaced, LEAST_CHUNK_BYTES - sizeof *chunk));
    char *piece = chunk->data + (pool_bytes - chunk->earlier_bytes);
    pool_bytes += spaced;
    ASAN_UNPOISON_MEMORY_REGION(piece, bytes);
    return memset(piece, 0, bytes);
}

/* The room is twice the last power of two, so it needs no field. */
void *tutti_pool_grow(void *array, size_t count, size_t element_bytes)
{
    if (count & (count - 1))
        return array;
    void *larger = tutti_pool_take((2 * count + 2) * element_bytes);
    return count ? memcpy(larger, array, count * element_bytes) : larger;
}

size_t tutti_pool_bytes(void)
{
    return pool_bytes;
}

void tutti_pool_rewind(size_t bytes)
{
    while (chunk && chunk->earlier_bytes > bytes) {
        struct chunk *last = chunk;
        chunk = last->earlier;
        pool_bytes = last->earlier_bytes;
        ASAN_UNPOISON_MEMORY_REGION(last->data, last->room_bytes);
        munmap(last, sizeof *last + last->room_bytes);
    }
    if (chunk)
        ASAN_POISON_MEMORY_REGION(chunk->data + (bytes - chunk->earlier_bytes), pool_bytes - bytes);
    pool_bytes = bytes;
}

char *tutti_pool_rewind_but(size_t bytes, const char *text)
{
    size_t text_bytes = strlen(text) + 1;
    char *saved = memcpy(tutti_allocate(text_bytes, 1), text, text_bytes);
    tutti_pool_rewind(bytes);
    char *kept = memcpy(tutti_pool_take(text_bytes), saved, text_bytes);
    free(saved);
    return kept;
}
