/* schedule_cache.h: a rank's latest schedules, so that a repeated call plans nothing. */
#ifndef TUTTI_EXEC_HOST_SCHEDULE_CACHE_H
#define TUTTI_EXEC_HOST_SCHEDULE_CACHE_H

#include "link/team.h"
#include "plan/schedule.h"

enum { TUTTI_CACHED_SCHEDULES = 8 };

struct tutti_cached_schedule {
    struct tutti_signature signature;
    bool direct;
    struct tutti_schedule schedule;
};

struct tutti_schedule_cache {
    const struct tutti_team *team;
    struct tutti_cached_schedule *latest;
    int oldest;
    struct tutti_cached_schedule entries[TUTTI_CACHED_SCHEDULES + 1]; /* the last is for listed blocks */
    struct tutti_extent *listed_extents;
};

/* Returns false if memory runs out. tutti_schedule_cache_free() is due either way. */
bool tutti_schedule_cache_init(struct tutti_schedule_cache *cache, const struct tutti_team *team);
void tutti_schedule_cache_free(struct tutti_schedule_cache *cache);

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
