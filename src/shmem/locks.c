/* locks.c: ticket locks, so first come is first served. PE 0's copy of the variable holds both counters. */
#include "shmem/ending.h"

enum { HOME = 0 };

union lock {
    uint64_t whole;
    struct {
        uint32_t drawn, served;
    };
};

#define CALL ((struct tutti_shmem_call){ __func__, TUTTI_SHMEM_WORLD, TUTTI_THREAD })

static union lock look(struct tutti_shmem_call call, const long *lock)
{
    union lock seen;
    tutti_shmem_atomic(call, TUTTI_GIN_FETCH, lock, sizeof seen, NULL, &seen, HOME);
    return seen;
}

/* It fetches, so that it has taken effect on return. */
static uint32_t advance(struct tutti_shmem_call call, const long *lock, size_t counter_offset)
{
    uint32_t one = 1, old;
    tutti_shmem_atomic(call, TUTTI_GIN_ADD, (const char *)lock + counter_offset, sizeof one, &one, &old,
                       HOME);
    return old;
}

void shmem_set_lock(long *lock)
{
    uint32_t ticket = advance(CALL, lock, offsetof(union lock, drawn));
    for (struct tutti_gin_wait wait = tutti_gin_wait_for(TUTTI_ANY_PEER); look(CALL, lock).served != ticket;)
        tutti_shmem_require(__func__, tutti_gin_pause(tutti_shmem_gin(CALL), &wait));
}

int shmem_test_lock(long *lock)
{
    union lock seen = look(CALL, lock), swap[] = { seen, seen }, old;
    if (seen.drawn != seen.served)
        return 1;
    swap[0].drawn++;
    tutti_shmem_atomic(CALL, TUTTI_GIN_COMPARE_SWAP, lock, sizeof old, swap, &old, HOME);
    return old.whole != seen.whole;
}

void shmem_clear_lock(long *lock)
{
    tutti_shmem_quiet(CALL);
    advance(CALL, lock, offsetof(union lock, served));
}
