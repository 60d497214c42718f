#include "shmem/teams.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shmem/collectives.h"
#include "shmem/driver.h"
#include "shmem/gpu.h"

enum { FIRST_FREE_SLOT = TUTTI_SHMEM_SHARED + 1, NO_SLOT = 0 };

struct tutti_shmem_team tutti_shmem_teams[TUTTI_SHMEM_TEAMS];
/* Guards which slots are taken, and by which active sets. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* Members of a parent, by their numbers there. */
struct progression {
    int start, stride, size;
};

static struct tutti_shmem_call call_on(const char *function, uint32_t team)
{
    return (struct tutti_shmem_call){ function, team, TUTTI_THREAD };
}

/* ---- Slots ---- */

static bool claim(size_t slot)
{
    pthread_mutex_lock(&mutex);
    bool was_taken = tutti_shmem_teams[slot].is_taken;
    tutti_shmem_teams[slot].is_taken = true;
    pthread_mutex_unlock(&mutex);
    return !was_taken;
}

static void vacate(size_t slot)
{
    struct tutti_shmem_team *team = &tutti_shmem_teams[slot];
    if (team->gpu)
        ncclCommDestroy(team->gpu);
    if (team->gpu_stream)
        tutti_shmem_driver_stream_destroy(team->gpu_stream);
    if (team->host)
        ncclCommDestroy(team->host);
    if (team->host_stream)
        tutti_stream_destroy(team->host_stream);
    pthread_mutex_lock(&mutex);
    memset(team, 0, sizeof *team);
    pthread_mutex_unlock(&mutex);
}

/* Collective on the parent. Another thread may take a slot between the vote and the claim. */
static size_t agree_on_slot(struct tutti_shmem_call parent, bool joins)
{
    for (;;) {
        uint64_t taken[TUTTI_SHMEM_TEAMS / 64] = { 0 };
        pthread_mutex_lock(&mutex);
        for (size_t slot = 0; slot < TUTTI_SHMEM_TEAMS && joins; slot++)
            taken[slot / 64] |= (uint64_t)tutti_shmem_teams[slot].is_taken << slot % 64;
        pthread_mutex_unlock(&mutex);
        tutti_shmem_vote(parent, taken, TUTTI_COUNT_OF(taken));
        size_t slot = FIRST_FREE_SLOT;
        while (slot < TUTTI_SHMEM_TEAMS && taken[slot / 64] >> slot % 64 & 1)
            slot++;
        if (slot == TUTTI_SHMEM_TEAMS)
            return NO_SLOT;
        bool has_claimed = joins && claim(slot);
        uint64_t is_lost = joins && !has_claimed;
        tutti_shmem_vote(parent, &is_lost, 1);
        if (!is_lost)
            return slot;
        if (has_claimed)
            vacate(slot);
    }
}

/* ---- Rosters ---- */

static void enrol(size_t slot, int rank)
{
    struct tutti_shmem_roster *roster = &tutti_shmem_self.rosters[slot];
    if (rank == tutti_shmem_self.comm.rank)
        roster->own = roster->size;
    roster->ranks[roster->size++] = (uint16_t)rank;
}

/* A handle comes again only after millions of others. */
static uint32_t found(size_t slot, uint32_t parent, struct progression members)
{
    static atomic_uint serials;
    struct tutti_shmem_roster *rosters = tutti_shmem_self.rosters;
    rosters[slot].size = 0;
    for (int i = 0; i < members.size; i++)
        enrol(slot, rosters[parent % TUTTI_SHMEM_TEAMS].ranks[members.start + i * members.stride]);
    return rosters[slot].handle = ++serials * TUTTI_SHMEM_TEAMS + (uint32_t)slot;
}

static bool is_within(struct progression members, int size)
{
    int64_t last = members.start + (int64_t)members.stride * ((int64_t)members.size - 1);
    return members.size >= 1 && members.start >= 0 && members.start < size && last >= 0 && last < size &&
           (members.stride != 0 || members.size == 1);
}

/* Gives -1 for no member. */
static int number_among(struct progression members, int pe)
{
    int number = members.size == 1 ? 0 : (pe - members.start) / members.stride;
    return number >= 0 && number < members.size && members.start + number * members.stride == pe ? number
                                                                                                 : -1;
}

/* ---- The two teams that are always there ---- */

void tutti_shmem_teams_open(const char *function, ncclComm_t host)
{
    tutti_shmem_self.rosters =
        tutti_shmem_allocate(function, TUTTI_SHMEM_TEAMS * sizeof(struct tutti_shmem_roster));
    tutti_shmem_teams[TUTTI_SHMEM_WORLD].host = host;
    tutti_shmem_self.rosters[TUTTI_SHMEM_WORLD].handle = TUTTI_SHMEM_WORLD;
    for (int rank = 0; rank < tutti_shmem_self.comm.ranks; rank++)
        enrol(TUTTI_SHMEM_WORLD, rank);
}

/* A machine's PEs, unless some cannot map the others' host memory. */
void tutti_shmem_teams_complete(const char *function)
{
    const struct tutti_dev_comm *comm = &tutti_shmem_self.comm;
    ncclComm_t world = tutti_shmem_teams[TUTTI_SHMEM_WORLD].host;
    int machines[TUTTI_MAX_RANKS];
    uint64_t is_apart = false;
    tutti_shmem_require(function, tutti_comm_machines(world, machines));
    for (int rank = 0; rank < comm->ranks && !tutti_shmem_has_gpu; rank++)
        is_apart |=
            machines[rank] == machines[comm->rank] && !shmem_ptr(tutti_shmem_self.regions[0].base, rank);
    tutti_shmem_vote(call_on(function, TUTTI_SHMEM_WORLD), &is_apart, 1);
    for (int rank = 0; rank < comm->ranks; rank++)
        if (is_apart ? rank == comm->rank : machines[rank] == machines[comm->rank])
            enrol(TUTTI_SHMEM_SHARED, rank);
    struct tutti_shmem_roster *shared = &tutti_shmem_self.rosters[TUTTI_SHMEM_SHARED];
    shared->handle = TUTTI_SHMEM_SHARED;
    tutti_shmem_require(function, ncclCommSplit(world, shared->ranks[0], 0,
                                                &tutti_shmem_teams[TUTTI_SHMEM_SHARED].host, NULL));
    for (size_t slot = TUTTI_SHMEM_WORLD; slot <= TUTTI_SHMEM_SHARED && tutti_shmem_has_gpu; slot++)
        tutti_shmem_gpu_publish(slot);
}

void tutti_shmem_teams_close(void)
{
    for (size_t slot = TUTTI_SHMEM_TEAMS; slot-- > 0;)
        vacate(slot);
    free(tutti_shmem_self.rosters);
    tutti_shmem_self.rosters = NULL;
}

/* ---- Communicators that only their members make ---- */

static ncclComm_t join(struct tutti_shmem_call call, tutti_rank_kind kind, ncclUniqueId id)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    ncclComm_t comm;
    tutti_rank_kind_set(kind);
    tutti_shmem_require(call.function, ncclCommInitRank(&comm, roster->size, id, roster->own));
    tutti_rank_kind_set(TUTTI_RANK_DEFAULT);
    return comm;
}

static ncclUniqueId make_id_if_first(struct tutti_shmem_call call)
{
    ncclUniqueId id = { 0 };
    if (tutti_shmem_roster_of(call)->own == 0)
        tutti_shmem_require(call.function,
                            ncclCommGetUniqueId(tutti_shmem_teams[TUTTI_SHMEM_WORLD].host, &id));
    return id;
}

ncclComm_t tutti_shmem_team_gpu(struct tutti_shmem_call call)
{
    struct tutti_shmem_team *team = tutti_shmem_team_of(call);
    if (!team->gpu) {
        ncclUniqueId id = make_id_if_first(call);
        tutti_shmem_require(call.function, ncclBcast(&id, sizeof id, ncclUint8, 0, team->host, NULL));
        team->gpu = join(call, TUTTI_RANK_GPU, id);
    }
    return team->gpu;
}

/* The first member sends an id through pSync, which is then as it was. */
static ncclComm_t join_through(struct tutti_shmem_call call, long *sync)
{
    static const long idle[SHMEM_SYNC_SIZE] = { SHMEM_SYNC_VALUE };
    static const uint64_t SENT = UINT64_C(0x7475747469);
    _Static_assert(sizeof idle == sizeof(ncclUniqueId) + sizeof SENT, "it carries both");
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    ncclUniqueId id = make_id_if_first(call);
    tutti_shmem_locate(call.function, sync, sizeof idle, sizeof *sync);
    uint64_t *signal = (uint64_t *)sync + SHMEM_SYNC_SIZE - 1;
    for (int pe = 1; pe < roster->size && roster->own == 0; pe++)
        tutti_shmem_put_signal(call, sync, &id, sizeof id, signal, SENT, SHMEM_SIGNAL_SET, pe);
    if (roster->own != 0) {
        tutti_shmem_wait(call, signal, sizeof SENT, false, SHMEM_CMP_EQ, SENT);
        tutti_shmem_copy(&id, sync, sizeof id);
        tutti_shmem_copy(sync, idle, sizeof idle);
    }
    return join(call, TUTTI_RANK_HOST, id);
}

/* Kernels know no active sets, so members need not agree on the slot. Teams take theirs from the other end.
 */
uint32_t tutti_shmem_active_set(const char *function, int start, int log_stride, int size, long *sync)
{
    const struct tutti_shmem_roster *world = tutti_shmem_roster_of(call_on(function, TUTTI_SHMEM_WORLD));
    struct progression members = { start, log_stride >= 0 && log_stride < 31 ? 1 << log_stride : 0, size };
    if (start == 0 && log_stride == 0 && size == world->size)
        return TUTTI_SHMEM_WORLD;
    if (!is_within(members, world->size) || number_among(members, world->own) < 0)
        tutti_shmem_fail(
            function,
            "the active set of PE_start %d, logPE_stride %d and PE_size %d must have this PE, and lie "
            "within the job's %d",
            start, log_stride, size, world->size);
    size_t slot = NO_SLOT;
    pthread_mutex_lock(&mutex);
    for (size_t other = TUTTI_SHMEM_TEAMS - 1; other >= FIRST_FREE_SLOT; other--) {
        const struct tutti_shmem_team *its = &tutti_shmem_teams[other];
        bool is_same = its->set.size == size && its->set.start == start && its->set.log_stride == log_stride;
        if (is_same || (slot == NO_SLOT && !its->is_taken))
            slot = other;
        if (is_same)
            break;
    }
    if (slot == NO_SLOT)
        tutti_shmem_fail(function, "a PE can be in %d teams and active sets",
                         TUTTI_SHMEM_TEAMS - FIRST_FREE_SLOT);
    struct tutti_shmem_team *team = &tutti_shmem_teams[slot];
    bool is_new = !team->is_taken;
    team->is_taken = true, team->set.start = start, team->set.log_stride = log_stride, team->set.size = size;
    pthread_mutex_unlock(&mutex);
    if (is_new)
        team->host = join_through(call_on(function, found(slot, TUTTI_SHMEM_WORLD, members)), sync);
    return tutti_shmem_self.rosters[slot].handle;
}

/* ---- Splitting ---- */

/* Collective on the parent. Each PE gives the members of the one team that it may join. */
static int split(struct tutti_shmem_call parent, struct progression members,
                 const shmem_team_config_t *config, long mask, shmem_team_t *made)
{
    int number = number_among(members, tutti_shmem_roster_of(parent)->own);
    size_t slot = agree_on_slot(parent, number >= 0);
    ncclComm_t comm = NULL;
    if (slot == NO_SLOT)
        return -1;
    tutti_shmem_require(parent.function,
                        ncclCommSplit(tutti_shmem_team_of(parent)->host,
                                      number >= 0 ? members.start : NCCL_SPLIT_NOCOLOR, number, &comm, NULL));
    if (number >= 0) {
        tutti_shmem_teams[slot].host = comm;
        tutti_shmem_teams[slot].contexts =
            config && mask & SHMEM_TEAM_NUM_CONTEXTS ? config->num_contexts : 0;
        *made = (shmem_team_t)(uintptr_t)found(slot, parent.team, members);
        if (tutti_shmem_has_gpu)
            tutti_shmem_gpu_publish(slot);
    }
    tutti_shmem_sync(parent);
    return 0;
}

/* Or their rosters would not match their communicator. */
static void require_same_split(struct tutti_shmem_call parent, struct progression given)
{
    uint64_t hash = tutti_hash_chain(tutti_hash_chain((uint64_t)given.start, (uint64_t)given.stride),
                                     (uint64_t)given.size);
    if (!tutti_shmem_is_shared(parent, hash))
        tutti_shmem_fail(parent.function, "the PEs differ in the teams that they ask for");
}

int shmem_team_split_strided(shmem_team_t parent_team, int start, int stride, int size,
                             const shmem_team_config_t *config, long config_mask, shmem_team_t *new_team)
{
    struct progression members = { start, stride, size };
    *new_team = SHMEM_TEAM_INVALID;
    if (shmem_team_n_pes(parent_team) > 0)
        require_same_split(call_on(__func__, TUTTI_SHMEM_ID(parent_team)), members);
    if (!is_within(members, shmem_team_n_pes(parent_team)))
        return -1;
    return split(call_on(__func__, TUTTI_SHMEM_ID(parent_team)), members, config, config_mask, new_team);
}

int shmem_team_split_2d(shmem_team_t parent_team, int xrange, const shmem_team_config_t *xaxis_config,
                        long xaxis_mask, shmem_team_t *xaxis_team, const shmem_team_config_t *yaxis_config,
                        long yaxis_mask, shmem_team_t *yaxis_team)
{
    struct tutti_shmem_call parent = call_on(__func__, TUTTI_SHMEM_ID(parent_team));
    int size = shmem_team_n_pes(parent_team), own = shmem_team_my_pe(parent_team);
    *xaxis_team = *yaxis_team = SHMEM_TEAM_INVALID;
    if (size > 0)
        require_same_split(parent, (struct progression){ -1, -1, xrange });
    if (size < 1 || xrange < 1)
        return -1;
    xrange = xrange < size ? xrange : size;
    int x = own % xrange, row_start = own - x;
    struct progression row = { row_start, 1, size - row_start < xrange ? size - row_start : xrange },
                       column = { x, xrange, (size - x + xrange - 1) / xrange };
    if (split(parent, row, xaxis_config, xaxis_mask, xaxis_team) == 0 &&
        split(parent, column, yaxis_config, yaxis_mask, yaxis_team) == 0)
        return 0;
    shmem_team_destroy(*xaxis_team);
    *xaxis_team = SHMEM_TEAM_INVALID;
    return -1;
}

void shmem_team_destroy(shmem_team_t team)
{
    struct tutti_shmem_call call = call_on(__func__, TUTTI_SHMEM_ID(team));
    size_t slot = call.team % TUTTI_SHMEM_TEAMS;
    if (team == SHMEM_TEAM_INVALID)
        return;
    if (team == SHMEM_TEAM_WORLD || team == SHMEM_TEAM_SHARED)
        tutti_shmem_fail(__func__, "a predefined team cannot be destroyed");
    tutti_shmem_quiet(call);
    tutti_shmem_sync(call);
    tutti_shmem_self.rosters[slot].handle = 0;
    if (tutti_shmem_has_gpu)
        tutti_shmem_gpu_publish(slot);
    vacate(slot);
}

int shmem_team_get_config(shmem_team_t team, long config_mask, shmem_team_config_t *config)
{
    if (!tutti_shmem_roster_find(TUTTI_SHMEM_ID(team)) || config_mask & ~SHMEM_TEAM_NUM_CONTEXTS)
        return -1;
    if (config_mask)
        config->num_contexts = tutti_shmem_teams[TUTTI_SHMEM_ID(team) % TUTTI_SHMEM_TEAMS].contexts;
    return 0;
}

/* ---- Contexts. One holds nothing but its team, so there is no limit to them ---- */

int shmem_team_create_ctx(shmem_team_t team, long options, shmem_ctx_t *ctx)
{
    static atomic_uint serials;
    bool is_valid = tutti_shmem_roster_find(TUTTI_SHMEM_ID(team)) &&
                    !(options & ~(SHMEM_CTX_SERIALIZED | SHMEM_CTX_PRIVATE | SHMEM_CTX_NOSTORE));
    *ctx = is_valid ? (shmem_ctx_t)((uintptr_t)++serials << 32 | TUTTI_SHMEM_ID(team)) : SHMEM_CTX_INVALID;
    return is_valid ? 0 : -1;
}

int shmem_ctx_create(long options, shmem_ctx_t *ctx)
{
    return shmem_team_create_ctx(SHMEM_TEAM_WORLD, options, ctx);
}

void shmem_ctx_destroy(shmem_ctx_t ctx)
{
    tutti_shmem_quiet(call_on(__func__, TUTTI_SHMEM_ID(ctx)));
}

int shmem_ctx_get_team(shmem_ctx_t ctx, shmem_team_t *team)
{
    *team = tutti_shmem_roster_find(TUTTI_SHMEM_ID(ctx)) ? (shmem_team_t)(uintptr_t)TUTTI_SHMEM_ID(ctx)
                                                         : SHMEM_TEAM_INVALID;
    return *team ? 0 : -1;
}
