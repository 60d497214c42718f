/* leave.c: how a rank leaves its team, and lets go of the segment or keeps a share of it. */
#include "link/lateness.h"
#include "link/remote.h"

/* For each rank, the most memory that a spare segment holds on to. */
#define SPARE_BYTES (256 * TUTTI_KIB)

void tutti_team_vacate(struct tutti_team *team)
{
    if (!team->seat)
        return;
    bool has_aborted = team->aborted || team->seat->state == TUTTI_SEAT_ABORTED;
    enum tutti_seat_state state = has_aborted ? TUTTI_SEAT_ABORTED : TUTTI_SEAT_DESTROYED;
    if (team->remote)
        tutti_remote_vacate(team->remote, state);
    else
        team->seat->state = state;
}

/* Afterwards nothing of this rank's touches the segment. */
static void withdraw(struct tutti_team *team)
{
    tutti_lateness_withdraw(team);
    tutti_team_vacate(team);
    if (team->remote)
        tutti_remote_close(team->remote);
    tutti_machines_free(&team->machines);
    tutti_arena_empty(&team->arena);
    team->seat = NULL, team->remote = NULL;
}

static void let_go(struct tutti_team *team)
{
    if (team->segment)
        tutti_segment_release(team->segment);
    team->control = NULL, team->segment = NULL;
}

void tutti_team_leave(struct tutti_team *team)
{
    withdraw(team);
    let_go(team);
}

/* Keeps what its founder has chosen for all ranks. */
static bool make_spare(const struct tutti_team *team)
{
    struct tutti_team_control *control = team->control;
    uint64_t byte_origin = control->byte_origin, call_origin = control->call_origin;
    if (!tutti_segment_clear(team->segment, (size_t)team->size * SPARE_BYTES, &control->backing))
        return false;
    control->byte_origin = byte_origin, control->call_origin = call_origin;
    control->layout = TUTTI_TEAM_LAYOUT;
    return true;
}

/* The last to leave clears the segment before it keeps its share, without which the others' are of no use. */
void tutti_team_retire(struct tutti_team *team, struct tutti_lease lease)
{
    struct tutti_team_control *control = team->control;
    struct tutti_spare spare = { team->segment, team->size, tutti_team_local_size(team), team->seat->mark,
                                 team->quota };
    bool keeps = tutti_lease_is_valid(lease) && !tutti_team_is_interrupted(team);
    withdraw(team);
    control->keepers += keeps;
    if (++control->returners == (uint32_t)spare.shares && control->keepers && !make_spare(team))
        keeps = false;
    if (keeps) {
        team->segment = NULL;
        tutti_shelf_put(lease, spare);
    }
    let_go(team);
}
