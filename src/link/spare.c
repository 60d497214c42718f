#include "link/spare.h"

#include "base/process.h"

void tutti_spare_release(struct tutti_spare spare)
{
    if (spare.segment)
        tutti_segment_release(spare.segment);
}

/* Returns what is left over. */
static struct tutti_spare exchange(struct tutti_lease lease, struct tutti_spare spare)
{
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    if (tutti_lease_is_valid(lease)) {
        struct tutti_spare held = lease.shelf->spare;
        lease.shelf->spare = spare;
        spare = held;
    }
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    return spare;
}

struct tutti_spare tutti_shelf_take(struct tutti_shelf *shelf)
{
    return exchange(tutti_shelf_lease(shelf), (struct tutti_spare){ .segment = NULL });
}

void tutti_shelf_put(struct tutti_lease lease, struct tutti_spare spare)
{
    if (spare.segment)
        tutti_spare_release(exchange(lease, spare));
}

void tutti_shelf_empty(struct tutti_shelf *shelf)
{
    shelf->era++;
    tutti_spare_release(tutti_shelf_take(shelf));
}
