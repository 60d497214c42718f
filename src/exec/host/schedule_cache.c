#include "exec/host/schedule_cache.h"

enum { MOST_ENTRIES = TUTTI_SCHEDULE_SLOTS / 4 };

/* Room for a few of the largest schedules, and for all entries of a small team. */
static size_t room_for(size_t most_in_one, size_t few)
{
    return 9 * most_in_one + MOST_ENTRIES * few;
}

static size_t move_room(int ranks)
{
    return room_for(tutti_schedule_max_moves(ranks), 2);
}

static size_t operand_room(int ranks)
{
    return room_for(tutti_schedule_max_operands(ranks), 4);
}

static void empty(struct tutti_schedule_cache *cache)
{
    memset(cache->slots, 0, sizeof cache->slots);
    cache->count = 0;
    cache->used_moves = tutti_schedule_max_moves(cache->team->size);
    cache->used_operands = tutti_schedule_max_operands(cache->team->size);
}

bool tutti_schedule_cache_init(struct tutti_schedule_cache *cache, struct tutti_team *team)
{
    static const struct tutti_cached_schedule none = { .signature.kind = TUTTI_KIND_COUNT };
    *cache = (struct tutti_schedule_cache){ .team = team, .latest = &none, .listed = none };
    empty(cache);
    return TUTTI_ARENA_ROOM(&team->arena, cache->entries, MOST_ENTRIES) &&
           (cache->listed.schedule.moves =
                TUTTI_ARENA_ROOM(&team->arena, cache->moves, move_room(team->size))) &&
           (cache->listed.schedule.operands =
                TUTTI_ARENA_ROOM(&team->arena, cache->operands, operand_room(team->size))) &&
           TUTTI_ARENA_ROOM(&team->arena, cache->listed_extents, 2 * team->size);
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

/* The slot that has it, or else is free for it. */
static uint8_t *slot_of(struct tutti_schedule_cache *cache, struct tutti_signature signature, bool direct)
{
    for (uint64_t hash = tutti_signature_hash(signature);; hash++) {
        uint8_t *slot = &cache->slots[hash % TUTTI_SCHEDULE_SLOTS];
        if (!*slot || (tutti_signature_equal(cache->entries[*slot - 1].signature, signature) &&
                       cache->entries[*slot - 1].direct == direct))
            return slot;
    }
}

static bool is_full(const struct tutti_schedule_cache *cache)
{
    int ranks = cache->team->size;
    return cache->count == MOST_ENTRIES ||
           cache->used_moves + tutti_schedule_max_moves(ranks) > move_room(ranks) ||
           cache->used_operands + tutti_schedule_max_operands(ranks) > operand_room(ranks);
}

const struct tutti_schedule *tutti_schedule_cache_search(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature, bool direct)
{
    uint8_t *slot = slot_of(cache, signature, direct);
    if (TUTTI_LIKELY(*slot))
        return &(cache->latest = &cache->entries[*slot - 1])->schedule;
    if (is_full(cache)) {
        empty(cache);
        slot = slot_of(cache, signature, direct);
    }
    struct tutti_cached_schedule *entry = &cache->entries[cache->count++];
    *slot = (uint8_t)cache->count;
    entry->schedule.moves = cache->moves + cache->used_moves;
    entry->schedule.operands = cache->operands + cache->used_operands;
    build(cache->team, entry, signature, NULL, direct);
    cache->used_moves += (size_t)entry->schedule.move_count;
    cache->used_operands += (size_t)entry->schedule.operand_count;
    return &(cache->latest = entry)->schedule;
}

const struct tutti_schedule *tutti_schedule_cache_listed(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature,
                                                         const struct tutti_extent *extents)
{
    struct tutti_cached_schedule *entry = &cache->listed;
    size_t bytes = 2 * (size_t)cache->team->size * sizeof *extents;
    if (tutti_signature_equal(entry->signature, signature) &&
        memcmp(cache->listed_extents, extents, bytes) == 0)
        return &entry->schedule;
    memcpy(cache->listed_extents, extents, bytes);
    return build(cache->team, entry, signature, extents, false);
}
