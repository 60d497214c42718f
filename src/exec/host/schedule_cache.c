#include "exec/host/schedule_cache.h"

#include <stdlib.h>

static const struct tutti_signature never_asked_for = { .kind = TUTTI_KIND_COUNT };

bool tutti_schedule_cache_init(struct tutti_schedule_cache *cache, const struct tutti_team *team)
{
    *cache = (struct tutti_schedule_cache){ .team = team, .latest = cache->entries };
    struct tutti_schedule *first = &cache->entries->schedule;
    size_t count = TUTTI_COUNT_OF(cache->entries), moves = tutti_schedule_max_moves(team->size),
           operands = tutti_schedule_max_operands(team->size);
    first->moves = malloc(count * moves * sizeof *first->moves);
    first->operands = malloc(count * operands * sizeof *first->operands);
    cache->listed_extents = malloc(2 * (size_t)team->size * sizeof *cache->listed_extents);
    if (!first->moves || !first->operands || !cache->listed_extents)
        return false;
    for (size_t i = 0; i < count; i++) {
        cache->entries[i].signature = never_asked_for;
        cache->entries[i].schedule.moves = first->moves + i * moves;
        cache->entries[i].schedule.operands = first->operands + i * operands;
    }
    return true;
}

void tutti_schedule_cache_free(struct tutti_schedule_cache *cache)
{
    free(cache->entries->schedule.moves);
    free(cache->entries->schedule.operands);
    free(cache->listed_extents);
}

static const struct tutti_schedule *build(const struct tutti_team *team, struct tutti_cached_schedule *entry,
                                          struct tutti_signature signature,
                                          const struct tutti_extent *extents, bool direct)
{
    struct tutti_schedule_request request = { signature.kind,
                                              team->size,
                                              team->rank,
                                              signature.root,
                                              tutti_signature_block_bytes(signature),
                                              extents,
                                              team->cores.crowded,
                                              direct,
                                              tutti_reduction_is_plain(signature.type, signature.op),
                                              signature.op == TUTTI_OP_PREMULSUM };
    entry->signature = signature;
    entry->direct = direct;
    tutti_schedule_build(&request, &entry->schedule);

    static const char *const routes[] = { "exchange", "outbox", "direct" };
    if (tutti_info_enabled(TUTTI_SUBSYS_TUNING))
        tutti_info(TUTTI_SUBSYS_TUNING, "rank %d: %s of %zu bytes a block: %s route, %zu rounds of %zu bytes",
                   request.rank, tutti_kind_name(request.kind), request.block_bytes,
                   routes[entry->schedule.route], entry->schedule.rounds, entry->schedule.chunk_bytes);
    return &entry->schedule;
}

const struct tutti_schedule *tutti_schedule_cache_search(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature, bool direct)
{
    for (struct tutti_cached_schedule *entry = cache->entries;
         entry < cache->entries + TUTTI_CACHED_SCHEDULES; entry++) {
        if (tutti_signature_equal(entry->signature, signature) && entry->direct == direct) {
            cache->latest = entry;
            return &entry->schedule;
        }
    }
    cache->latest = &cache->entries[cache->oldest];
    cache->oldest = (cache->oldest + 1) % TUTTI_CACHED_SCHEDULES;
    return build(cache->team, cache->latest, signature, NULL, direct);
}

const struct tutti_schedule *tutti_schedule_cache_listed(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature,
                                                         const struct tutti_extent *extents)
{
    struct tutti_cached_schedule *entry = &cache->entries[TUTTI_CACHED_SCHEDULES];
    size_t bytes = 2 * (size_t)cache->team->size * sizeof *extents;
    if (tutti_signature_equal(entry->signature, signature) &&
        memcmp(cache->listed_extents, extents, bytes) == 0)
        return &entry->schedule;
    memcpy(cache->listed_extents, extents, bytes);
    return build(cache->team, entry, signature, extents, false);
}
