#include "link/mirror.h"

#include <inttypes.h>
#include <stdlib.h>

#include "link/idle.h"

bool tutti_mirror_init(struct tutti_mirror *mirror, struct tutti_team *team)
{
    *mirror = (struct tutti_mirror){ team, .passed = calloc((size_t)team->size, sizeof *mirror->passed) };
    return mirror->passed != NULL;
}

void tutti_mirror_free(struct tutti_mirror *mirror)
{
    free(mirror->passed);
}

bool tutti_mirror_next_change(struct tutti_mirror *mirror, struct tutti_entry *entry)
{
    const struct tutti_team *team = mirror->team;
    memset(entry, 0, sizeof *entry);
    if ((entry->value = team->control->failure)) {
        memcpy(entry->text, team->control->message, sizeof entry->text);
        return true;
    }
    for (int turn = 0; turn < team->size; turn++, mirror->next_rank = (mirror->next_rank + 1) % team->size) {
        int rank = entry->rank = mirror->next_rank;
        const struct tutti_seat *seat = &team->control->seats[rank];
        if (seat->state == TUTTI_SEAT_EMPTY || seat->is_remote || mirror->passed[rank] > seat->gathers)
            continue;
        uint64_t gather = mirror->passed[rank]++;
        entry->kind = gather ? TUTTI_ENTRY_GATHER : TUTTI_ENTRY_SEAT;
        entry->value = gather ? (int64_t)gather : team->size;
        if (gather) {
            memcpy(entry->gathered, seat->gathered[gather % 2], sizeof entry->gathered);
        } else {
            entry->member = seat->member;
            entry->member.route = team->control->route;
        }
        return true;
    }
    return false;
}

void tutti_mirror_seat(struct tutti_team *team, int rank, const void *member)
{
    struct tutti_seat *seat = &team->control->seats[rank];
    if (atomic_exchange(&seat->is_claimed, true)) {
        tutti_team_fail(team, ncclInvalidUsage, "two callers joined as rank %d", rank);
        return;
    }
    memcpy(&seat->member, member, sizeof seat->member);
    seat->is_remote = true;
    seat->state = TUTTI_SEAT_TAKEN;
    team->control->remote_seats++;
}

void tutti_mirror_gather(struct tutti_team *team, int rank, uint64_t gather, const void *given, size_t bytes)
{
    struct tutti_seat *seat = &team->control->seats[rank];
    if (!seat->is_remote || team->control->failure)
        return;
    memcpy(seat->gathered[gather % 2], given, bytes);
    seat->gathers = gather;
    tutti_doorbell_ring(team, TUTTI_RING_FOR_COLLECTIVES);
}

void tutti_mirror_apply(struct tutti_mirror *mirror, const struct tutti_entry *entry)
{
    struct tutti_team *team = mirror->team;
    int rank = entry->rank % team->size;
    if (entry->kind == TUTTI_ENTRY_FAILURE)
        tutti_team_fail(team, (ncclResult_t)entry->value, "%s", entry->text);
    else if (entry->kind == TUTTI_ENTRY_GATHER)
        tutti_mirror_gather(team, rank, (uint64_t)entry->value, entry->gathered, sizeof entry->gathered);
    else if (entry->value == team->size)
        tutti_mirror_seat(team, rank, &entry->member);
    else
        tutti_team_fail(team, ncclInvalidUsage, "rank %d gave nranks %" PRId64 ", but rank %d gave nranks %d",
                        entry->rank, entry->value, team->rank, team->size);
}
