/* team.c: what a team's ranks do together outside the data path. */
#include "link/team.h"

#include "link/envoy.h"
#include "link/idle.h"
#include "link/mesh.h"

bool tutti_team_has_gpu_ranks(const struct tutti_team *team)
{
    int rank = 0;
    while (rank < team->size && tutti_team_member(team, rank)->device < 0)
        rank++;
    return rank < team->size;
}

bool tutti_team_is_first_on_gpu(const struct tutti_team *team, int rank)
{
    const struct tutti_member *member = tutti_team_member(team, rank);
    int first = 0;
    while (!tutti_member_shares_gpu(tutti_team_member(team, first), member))
        first++;
    return first == rank && member->device >= 0;
}

struct arrival {
    const struct tutti_seat *seat;
    uint64_t gathers;
    struct tutti_node *hub_node;
};

static bool has_arrived(void *context)
{
    const struct arrival *arrival = context;
    tutti_mesh_tend(arrival->hub_node);
    return atomic_load_explicit(&arrival->seat->gathers, memory_order_acquire) >= arrival->gathers;
}

static ncclResult_t await_arrival(struct tutti_team *team, int peer)
{
    struct arrival arrival = { &team->control->seats[peer], team->seat->gathers, team->hub_node };
    struct tutti_awaited awaited = { team, peer, { .kind = TUTTI_KIND_COUNT } };
    return tutti_idle_until(&awaited, TUTTI_RING_FOR_COLLECTIVES, has_arrived, &arrival);
}

/* Other machines' ranks arrive only after all of this one's. */
static ncclResult_t await_own_machine(struct tutti_team *team, size_t bytes)
{
    const struct tutti_machines *machines = &team->machines;
    int own = machines->of_rank[team->rank];
    tutti_doorbell_ring(team, TUTTI_RING_FOR_COLLECTIVES);
    for (int place = machines->starts[own]; place < machines->starts[own + 1]; place++)
        TUTTI_TRY(await_arrival(team, machines->roster[place]));
    return team->envoy ? tutti_envoy_exchange(team->envoy, bytes) : ncclSuccess;
}

/* Afterwards tutti_team_gathered() gives each rank's bytes, until this rank's next gather. Two buffers
 * suffice: nobody starts a gather before all have started the previous one, and so finished the one before.
 */
static ncclResult_t gather_in_seats(struct tutti_team *team, const void *mine, size_t bytes)
{
    TUTTI_TRY(tutti_team_status(team));
    uint64_t gathers = atomic_load_explicit(&team->seat->gathers, memory_order_relaxed) + 1;
    if (bytes)
        memcpy(team->seat->gathered[gathers % 2], mine, bytes);
    atomic_store(&team->seat->gathers, gathers);
    if (team->has_envoys)
        TUTTI_TRY(await_own_machine(team, bytes));

    /* Only the last to arrive wakes the others: of the arrivals, at least that one sees all the rest. */
    int arrived = 0;
    while (arrived < team->size && atomic_load(&team->control->seats[arrived].gathers) >= gathers)
        arrived++;
    if (arrived == team->size)
        tutti_doorbell_ring(team, TUTTI_RING_FOR_COLLECTIVES);
    for (int peer = arrived; peer < team->size; peer++)
        TUTTI_TRY(await_arrival(team, peer));
    tutti_mesh_tend(team->hub_node);
    return ncclSuccess;
}

const void *tutti_team_gathered(const struct tutti_team *team, int rank)
{
    uint64_t gathers = atomic_load_explicit(&team->seat->gathers, memory_order_relaxed);
    return team->control->seats[rank].gathered[gathers % 2];
}

ncclResult_t tutti_team_gather(struct tutti_team *team, const void *mine, size_t bytes, void *all)
{
    TUTTI_TRY(gather_in_seats(team, mine, bytes));
    for (int rank = 0; rank < team->size && all; rank++)
        memcpy((char *)all + (size_t)rank * bytes, tutti_team_gathered(team, rank), bytes);
    return ncclSuccess;
}

ncclResult_t tutti_team_agree(struct tutti_team *team, ncclResult_t mine)
{
    if (mine == ncclSuccess)
        return gather_in_seats(team, NULL, 0);
    atomic_store(&team->failure_logged, true);
    return tutti_team_fail_for_last_error(team, mine);
}
