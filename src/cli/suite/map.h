/* map.h: a map from strings, in the pool. */
#ifndef TUTTI_CLI_SUITE_MAP_H
#define TUTTI_CLI_SUITE_MAP_H

#include "cli/suite/pool.h"

/* Starts zeroed, and keeps its keys in the order in which they first came. */
struct tutti_map {
    struct tutti_pair {
        const char *key;
        const void *value;
    } * pairs;
    size_t count;
    uint32_t *slots; /* a hash table of indices into `pairs`, from 1 */
    size_t slot_count;
};
const void *tutti_map_get(const struct tutti_map *map, const char *key);
__attribute__((nonnull)) void tutti_map_put(struct tutti_map *map, const char *key, const void *value);
void tutti_map_update(struct tutti_map *map, const struct tutti_map *stronger);

#endif
