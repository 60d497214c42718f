/* derive.c: working out a child's members from its parent's, in a split, a shrink or a grow.
 *
 * The parent may have failed or been revoked, so none of its calls is used. On several machines its ranks
 * meet in a circle. On one, those that do not come together in a muster derive a key from its secret, and
 * meet in a new team. */
#include <errno.h>
#include <stdlib.h>

#include "comm/create.h"
#include "link/circle.h"
#include "link/muster.h"
#include "link/remote.h"

struct proposal {
    enum tutti_derivation derivation;
    int color, order, size;
    bool has_key;
    struct tutti_team_key key;
    struct tutti_root root;
    uint64_t spare_id; /* of the segment of which it has a share, or 0 */
};
_Static_assert(sizeof(struct proposal) <= TUTTI_GATHER_BYTES, "it is gathered");

/* The name is public, so it does not come from the secret. */
static struct tutti_team_key key_for(const struct tutti_team *parent, uint64_t purpose)
{
    struct tutti_team_key key = parent->key;
    key.name[0] = tutti_hash_chain(key.name[0], purpose);
    key.name[1] = tutti_hash_chain(key.name[1] + tutti_team_member(parent, 0)->machine, ~purpose);
    return key;
}

static bool is_apart(const struct tutti_lineage *lineage, int size)
{
    int rank = 0;
    while (rank < size && !tutti_team_is_remote(lineage->parent, lineage->ranks[rank]))
        rank++;
    return rank < size;
}

static void shrink(struct tutti_comm_request *request, struct tutti_lineage *lineage)
{
    const struct tutti_team *parent = lineage->parent;
    uint64_t purpose = TUTTI_BY_SHRINK;
    uint64_t survivors[TUTTI_COUNT_OF(parent->seat->survivors)] = { 0 };
    request->size = 0;
    for (int rank = 0; rank < parent->size; rank++) {
        if (rank == parent->rank)
            request->rank = request->size;
        if (request->is_excluded[rank])
            continue;
        lineage->ranks[request->size++] = rank;
        survivors[rank / 64] |= UINT64_C(1) << rank % 64;
        purpose = tutti_hash_chain(purpose, (uint64_t)rank);
    }
    request->key = key_for(parent, purpose);
    if (is_apart(lineage, request->size)) {
        struct tutti_address first = parent->remote->contacts[lineage->ranks[0]].agent;
        request->root = (struct tutti_root){ .port = first.port, TUTTI_ROOT_DERIVED, 1, { first.ip } };
    }
    lineage->is_shrink = true;
    for (size_t i = 0; i < TUTTI_COUNT_OF(survivors); i++)
        parent->seat->survivors[i] = survivors[i];
    parent->seat->shrinking_ns = tutti_now_ns();
}

/* The same for a split and a grow, so that ranks that disagree on which it is meet and find out. */
static uint64_t purpose_of(uint64_t meeting)
{
    return tutti_hash_chain(0, meeting << 8);
}

static void split(struct tutti_comm_request *request, const struct proposal *proposals,
                  struct tutti_lineage *lineage)
{
    const struct tutti_team *parent = lineage->parent;
    request->size = 0;
    for (int rank = 0; rank < parent->size && request->color != NCCL_SPLIT_NOCOLOR; rank++) {
        if (proposals[rank].color != request->color)
            continue;
        int place = request->size++;
        for (; place > 0 && proposals[lineage->ranks[place - 1]].order > proposals[rank].order; place--)
            lineage->ranks[place] = lineage->ranks[place - 1];
        lineage->ranks[place] = rank;
    }
    for (int place = 0; place < request->size; place++)
        if (lineage->ranks[place] == parent->rank)
            request->rank = place;
    request->key = key_for(parent, tutti_hash_chain(purpose_of(request->meeting), (uint64_t)request->color));
    lineage->has_envoys = is_apart(lineage, request->size);
}

static bool hold_all_shares(struct tutti_spare spare, const struct proposal *proposals,
                            const struct tutti_lineage *lineage, int size)
{
    if (!spare.segment || spare.ranks != size)
        return false;
    int neighbours = 0, holders = 0;
    for (const int *rank = lineage->ranks; rank < lineage->ranks + size; rank++) {
        neighbours += !tutti_team_is_remote(lineage->parent, *rank);
        holders += proposals[*rank].spare_id == spare.segment->id;
    }
    return holders == spare.shares && holders == neighbours;
}

static ncclResult_t grow(struct tutti_comm_request *request, const struct proposal *proposals,
                         struct tutti_lineage *lineage)
{
    const struct tutti_team *parent = lineage->parent;
    int giver = -1;
    for (int rank = 0; rank < parent->size; rank++) {
        struct proposal proposal = proposals[rank];
        if (proposal.size != request->size)
            return TUTTI_FAIL(ncclInvalidUsage,
                              "ncclCommGrow: rank %d gave nRanks %d, but rank %d gave nRanks %d", rank,
                              proposal.size, parent->rank, request->size);
        if (!proposal.has_key)
            continue;
        if (giver >= 0 && memcmp(&proposal.key, &request->key, sizeof request->key) != 0)
            return TUTTI_FAIL(ncclInvalidUsage, "ncclCommGrow: rank %d and rank %d gave different ids", giver,
                              rank);
        giver = rank;
        request->key = proposal.key;
        request->root = proposal.root;
    }
    if (giver < 0)
        return TUTTI_FAIL(ncclInvalidUsage, "ncclCommGrow: no member gave a uniqueId");
    request->rank = parent->rank;
    for (int rank = parent->size; rank < request->size; rank++)
        lineage->ranks[rank] = -1;
    return ncclSuccess;
}

static ncclResult_t compare_derivations(const struct proposal *proposals, int size)
{
    for (int rank = 1; rank < size; rank++)
        if (proposals[rank].derivation != proposals[0].derivation)
            return TUTTI_FAIL(ncclInvalidUsage,
                              "ranks disagree: rank %d called ncclCommSplit, but rank %d called ncclCommGrow",
                              proposals[0].derivation == TUTTI_BY_SPLIT ? 0 : rank,
                              proposals[0].derivation == TUTTI_BY_SPLIT ? rank : 0);
    return ncclSuccess;
}

/* ---- Meetings ---- */

static struct tutti_circle circle_of(struct tutti_team *parent, uint64_t meeting)
{
    return (struct tutti_circle){ parent, meeting, purpose_of(meeting), .count = parent->size,
                                  .place = parent->rank };
}

static void stay_away(struct tutti_team *parent, uint64_t meeting)
{
    struct tutti_circle circle = circle_of(parent, meeting);
    tutti_team_drop_out(parent, meeting);
    if (parent->remote)
        tutti_circle_object(&circle, ncclInvalidUsage, TUTTI_REFUSED_MEETING, parent->rank);
}

void tutti_comm_refuse_meeting(ncclComm_t parent, uint64_t meeting)
{
    stay_away(&parent->team, meeting);
    tutti_circles_end(&parent->team, meeting);
}

/* `context` is the team that is yet to be made. */
static ncclResult_t check_parent(void *context, int awaited)
{
    (void)awaited;
    struct tutti_team *team = context, *parent = team->lineage->parent;
    TUTTI_TRY(tutti_team_cancellation(team));
    return parent->seat->state == TUTTI_SEAT_REVOKED ? ncclSuccess : tutti_team_status(parent);
}

static ncclResult_t meet_apart(const struct tutti_comm_request *request, struct tutti_team *team,
                               struct tutti_lineage *lineage, struct proposal *proposals)
{
    struct tutti_team *parent = lineage->parent;
    struct tutti_circle circle = circle_of(parent, request->meeting);
    circle.timeout_ns = request->settings.values[TUTTI_SETTING_TIMEOUT];
    circle.check = check_parent, circle.context = team;
    team->lineage = lineage;
    ncclResult_t result = tutti_circle_gather(&circle, proposals, sizeof *proposals);
    bool is_cancelled = result != ncclSuccess && !circle.objection.result && tutti_team_cancellation(team);
    team->lineage = NULL;
    if (result == ncclSuccess)
        return result;
    if (circle.objection.result)
        tutti_warn("%s (seen on rank %d)", circle.objection.text, parent->rank);
    else if (is_cancelled)
        tutti_circle_object(&circle, ncclRemoteError, TUTTI_ABORTED_JOINING, parent->rank);
    else
        tutti_circle_object(&circle, result, "%s", tutti_error_last());
    /* Some may have gone on to a child before the objection reaches them. */
    tutti_team_drop_out(parent, request->meeting);
    return result;
}

static ncclResult_t meet_together(const struct tutti_comm_request *request, struct tutti_team *team,
                                  struct tutti_lineage *lineage, struct proposal *proposals)
{
    struct tutti_team *parent = lineage->parent;
    struct proposal mine = proposals[parent->rank];
    if (tutti_team_muster(parent, request->meeting, &team->aborted, &mine, sizeof mine, proposals))
        return ncclSuccess;
    /* The others may come to the new team only after this rank has left it. */
    if (team->aborted)
        tutti_team_drop_out(parent, request->meeting);

    for (int rank = 0; rank < parent->size; rank++)
        lineage->ranks[rank] = rank;
    struct tutti_team_request meeting = { .key = key_for(parent, purpose_of(request->meeting)),
                                          .rank = parent->rank,
                                          .size = parent->size,
                                          .settings = &request->settings,
                                          .lineage = lineage };
    TUTTI_TRY(tutti_team_join(&meeting, team));
    ncclResult_t result = tutti_team_gather(team, &mine, sizeof mine, proposals);
    tutti_team_settle(team, result);
    tutti_team_leave(team);
    return result;
}

static ncclResult_t meet(const struct tutti_comm_request *request, struct tutti_team *team,
                         struct tutti_lineage *lineage, const struct proposal *mine,
                         struct proposal *proposals)
{
    const struct tutti_team *parent = lineage->parent;
    proposals[parent->rank] = *mine;
    lineage->meeting = request->meeting;
    TUTTI_TRY((parent->remote ? meet_apart : meet_together)(request, team, lineage, proposals));
    lineage->has_met = true;
    return compare_derivations(proposals, parent->size);
}

static ncclResult_t meet_to_split(struct tutti_comm_request *request, struct tutti_team *team,
                                  struct tutti_lineage *lineage, struct proposal *proposals)
{
    request->lease = tutti_shelf_lease(&request->parent->shelf);
    struct tutti_spare spare = tutti_shelf_take(request->lease.shelf);
    struct proposal mine = { TUTTI_BY_SPLIT, request->color, request->order,
                             .spare_id = spare.segment ? spare.segment->id : 0 };
    ncclResult_t result = meet(request, team, lineage, &mine, proposals);
    if (result == ncclSuccess)
        split(request, proposals, lineage);
    if (result == ncclSuccess && hold_all_shares(spare, proposals, lineage, request->size))
        request->spare = spare;
    else
        tutti_shelf_put(request->lease, spare);
    return result;
}

static ncclResult_t meet_to_grow(struct tutti_comm_request *request, struct tutti_team *team,
                                 struct tutti_lineage *lineage, struct proposal *proposals)
{
    struct proposal mine = { TUTTI_BY_GROW, .size = request->size, request->has_key, request->key,
                             request->root };
    TUTTI_TRY(meet(request, team, lineage, &mine, proposals));
    return grow(request, proposals, lineage);
}

ncclResult_t tutti_comm_derive(struct tutti_comm_request *request, struct tutti_team *team,
                               struct tutti_lineage *lineage)
{
    struct tutti_team *parent = lineage->parent = &request->parent->team;
    if (request->derivation == TUTTI_BY_SHRINK) {
        shrink(request, lineage);
        return ncclSuccess;
    }
    struct proposal *proposals = malloc((size_t)parent->size * sizeof *proposals);
    if (!proposals) {
        stay_away(parent, request->meeting);
        return TUTTI_FAIL_ERRNO(ENOMEM, "meet the other ranks");
    }
    ncclResult_t result = (request->derivation == TUTTI_BY_SPLIT ? meet_to_split : meet_to_grow)(
        request, team, lineage, proposals);
    free(proposals);
    return result;
}
