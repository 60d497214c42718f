#include "base/arena.h"

#include <string.h>

#include "base/util.h"

/* A longer table has a block to itself. So has each under AddressSanitizer, which can then guard its end. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define SHARED_BYTES ((size_t)0)
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) ((void)0)
#define SHARED_BYTES (32 * TUTTI_KIB)
#endif

struct tutti_arena_block {
    struct tutti_arena_block *next;
};

/* calloc() leaves fresh pages untouched. */
static char *add_block(struct tutti_arena *arena, size_t bytes, bool clears)
{
    struct tutti_arena_block *block =
        clears ? calloc(1, TUTTI_LINE_BYTES + bytes) : malloc(TUTTI_LINE_BYTES + bytes);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    size_t gap_bytes = TUTTI_LINE_BYTES - (uintptr_t)block % TUTTI_LINE_BYTES;
    ASAN_POISON_MEMORY_REGION((char *)block + gap_bytes + bytes, TUTTI_LINE_BYTES - gap_bytes);
    return (char *)block + gap_bytes;
}

static void *take(struct tutti_arena *arena, size_t bytes, bool clears)
{
    if (!bytes || bytes > SHARED_BYTES / 2)
        return add_block(arena, bytes, clears);
    bytes = tutti_round_up(bytes, TUTTI_LINE_BYTES);
    if (!arena->rest || bytes > arena->rest_bytes) {
        if (!(arena->rest = add_block(arena, SHARED_BYTES, false)))
            return NULL;
        arena->rest_bytes = SHARED_BYTES;
    }
    char *table = arena->rest;
    arena->rest += bytes, arena->rest_bytes -= bytes;
    return clears ? memset(table, 0, bytes) : table;
}

void *tutti_arena_room(struct tutti_arena *arena, size_t bytes)
{
    return take(arena, bytes, false);
}

void *tutti_arena_zeros(struct tutti_arena *arena, size_t bytes)
{
    return take(arena, bytes, true);
}

void tutti_arena_empty(struct tutti_arena *arena)
{
    for (struct tutti_arena_block *block; (block = arena->blocks); free(block))
        arena->blocks = block->next;
    arena->rest = NULL;
}
