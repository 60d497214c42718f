/* arena.h: memory for tables that all end together. An empty arena is all zeros. */
#ifndef TUTTI_BASE_ARENA_H
#define TUTTI_BASE_ARENA_H

#include <stddef.h>

struct tutti_arena {
    struct tutti_arena_block *blocks;
    char *rest;
    size_t rest_bytes;
};

/* Both start on a cache line, and give NULL if memory runs out. Only the second clears. */
void *tutti_arena_room(struct tutti_arena *arena, size_t bytes);
void *tutti_arena_zeros(struct tutti_arena *arena, size_t bytes);
void tutti_arena_empty(struct tutti_arena *arena);

/* These set `table` to an array of `count` elements. */
#define TUTTI_ARENA_ROOM(arena, table, count) \
    ((table) = tutti_arena_room(arena, (size_t)(count) * sizeof *(table)))
#define TUTTI_ARENA_ZEROS(arena, table, count) \
    ((table) = tutti_arena_zeros(arena, (size_t)(count) * sizeof *(table)))

#endif
