/* schedule_cache.h: a rank's latest schedules, so that a repeated call plans nothing. */
#ifndef TUTTI_EXEC_HOST_SCHEDULE_CACHE_H
#define TUTTI_EXEC_HOST_SCHEDULE_CACHE_H

#include "link/team.h"
#include "plan/schedule.h"

enum { TUTTI_SCHEDULE_SLOTS = 256 };

struct tutti_cached_schedule {
    struct tutti_signature signature;
    bool direct;
    struct tutti_schedule schedule;
};

struct tutti_schedule_cache {
    const struct tutti_team *team;
    const struct tutti_cached_schedule *latest;
    /* A hash table of 1 + an index of `entries`, or 0. It is emptied when those are full. */
    uint8_t slots[TUTTI_SCHEDULE_SLOTS];
    struct tutti_cached_schedule *entries, listed;
    int count;
    /* For all their moves and operands, end to end. Those of `listed` come first. */
    struct tutti_move *moves;
    struct tutti_operand *operands;
    size_t used_moves, used_operands;
    struct tutti_extent *listed_extents;
};

/* Returns false if memory runs out. */
bool tutti_schedule_cache_init(struct tutti_schedule_cache *cache, struct tutti_team *team);

/* Each of these gives a schedule that lasts until the next is asked for. */
const struct tutti_schedule *tutti_schedule_cache_search(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature, bool direct);
const struct tutti_schedule *tutti_schedule_cache_listed(struct tutti_schedule_cache *cache,
                                                         struct tutti_signature signature,
                                                         const struct tutti_extent *extents);

static inline const struct tutti_schedule *
tutti_schedule_cache_get(struct tutti_schedule_cache *cache, struct tutti_signature signature, bool direct)
{
    if (TUTTI_LIKELY(tutti_signature_equal(cache->latest->signature, signature) &&
                     cache->latest->direct == direct))
        return &cache->latest->schedule;
    return tutti_schedule_cache_search(cache, signature, direct);
}

#endif
