#include "cli/suite/map.h"

#include <string.h>

static uint32_t *slot_of(const struct tutti_map *map, const char *key)
{
    size_t at = tutti_hash_text(0, key) % map->slot_count;
    while (map->slots[at] && strcmp(map->pairs[map->slots[at] - 1].key, key) != 0)
        at = (at + 1) % map->slot_count;
    return &map->slots[at];
}

const void *tutti_map_get(const struct tutti_map *map, const char *key)
{
    uint32_t index = map->count ? *slot_of(map, key) : 0;
    return index ? map->pairs[index - 1].value : NULL;
}

void tutti_map_put(struct tutti_map *map, const char *key, const void *value)
{
    if (2 * map->count >= map->slot_count) {
        map->slot_count = 4 * map->count + 8;
        map->slots = tutti_pool_take(map->slot_count * sizeof *map->slots);
        for (uint32_t i = 0; i < map->count; i++)
            *slot_of(map, map->pairs[i].key) = i + 1;
    }
    uint32_t *slot = slot_of(map, key);
    if (!*slot) {
        map->pairs = tutti_pool_grow(map->pairs, map->count, sizeof *map->pairs);
        *slot = (uint32_t)++map->count;
    }
    map->pairs[*slot - 1] = (struct tutti_pair){ key, value };
}

void tutti_map_update(struct tutti_map *map, const struct tutti_map *stronger)
{
    for (size_t i = 0; i < stronger->count; i++)
        tutti_map_put(map, stronger->pairs[i].key, stronger->pairs[i].value);
}
