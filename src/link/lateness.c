#include "link/lateness.h"

#include <inttypes.h>

#include "base/process.h"
#include "link/history.h"
#include "link/watch.h"

static struct tutti_team *teams; /* guarded by TUTTI_LOCK_TEAMS */

void tutti_lateness_enrol(struct tutti_team *team)
{
    tutti_lock(TUTTI_LOCK_TEAMS);
    team->next = teams;
    teams = team;
    tutti_unlock(TUTTI_LOCK_TEAMS);
}

void tutti_lateness_withdraw(struct tutti_team *team)
{
    tutti_lock(TUTTI_LOCK_TEAMS);
    struct tutti_team **link = &teams;
    while (*link && *link != team)
        link = &(*link)->next;
    if (*link)
        *link = team->next;
    tutti_unlock(TUTTI_LOCK_TEAMS);
}

/* A rank that has stopped waiting, or has been stopped, lets its note go stale. */
static bool is_waiting(const struct tutti_team *team, const struct tutti_seat *seat)
{
    uint64_t fresh_ns = (250 + 4 * (uint64_t)team->size) * TUTTI_MS_NS, noted_ns = seat->waiting_ns;
    return noted_ns && tutti_now_ns() - noted_ns < fresh_ns;
}

int tutti_lateness_awaited(const struct tutti_team *team, int rank)
{
    const struct tutti_seat *seat = &team->control->seats[rank];
    return is_waiting(team, seat) ? seat->awaited_rank : TUTTI_WAITS_NOWHERE;
}

static void note_wait(struct tutti_seat *seat, int awaited_rank, struct tutti_signature call)
{
    tutti_call_post(&seat->waiting_call, call);
    seat->awaited_rank = awaited_rank;
    seat->waiting_ns = tutti_now_ns();
}

void tutti_lateness_publish(const struct tutti_awaited *awaited, int late)
{
    const struct tutti_team *own = awaited->team;
    note_wait(own->seat, late, awaited->call);
    tutti_lock(TUTTI_LOCK_TEAMS);
    for (const struct tutti_team *team = teams; team && own->caller; team = team->next)
        if (team->caller == own->caller && team->segment != own->segment &&
            team->seat->member.process == tutti_process_id() && tutti_lateness_awaited(team, team->rank) < 0)
            note_wait(team->seat, TUTTI_WAITS_ELSEWHERE, awaited->call);
    tutti_unlock(TUTTI_LOCK_TEAMS);
}

void tutti_lateness_retract(const struct tutti_team *team, struct tutti_signature call)
{
    if (tutti_signature_equal(tutti_call_read(&team->seat->waiting_call), call))
        team->seat->waiting_ns = 0;
}

static void describe_state(const struct tutti_team *team, int rank, char *text, size_t room)
{
    const struct tutti_seat *seat = &team->control->seats[rank];
    const struct tutti_past_transfer *latest = &seat->past_transfers[tutti_seat_latest_transfer(seat)];
    struct tutti_signature transfer = tutti_call_read(&latest->call);
    uint64_t calls = tutti_history_length(team, rank);
    if (seat->state == TUTTI_SEAT_EMPTY)
        snprintf(text, room, "has not joined");
    else if (seat->is_remote && seat->gathers == team->seat->gathers && !tutti_watch_has_answered(team, rank))
        snprintf(text, room, "does not answer");
    else if (tutti_lateness_awaited(team, rank) == TUTTI_WAITS_ELSEWHERE)
        snprintf(text, room, "is waiting in %s on another communicator",
                 tutti_signature_describe(tutti_call_read(&seat->waiting_call)).text);
    else if (!tutti_kind_is_collective(transfer.kind) && latest->calls_before == seat->calls)
        snprintf(text, room, "last called %s", tutti_signature_describe(transfer).text);
    else if (calls)
        snprintf(text, room, "last called %s, collective %" PRIu64,
                 tutti_signature_describe(tutti_history_latest(team, rank)).text, calls);
    else
        snprintf(text, room, "has made no call");
}

static int describe(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                    char text[TUTTI_MESSAGE_BYTES])
{
    const struct tutti_team *team = awaited->team;
    bool is_visited[TUTTI_MAX_RANKS] = { false };
    is_visited[team->rank] = true;
    for (;;) {
        const struct tutti_seat *seat = &team->control->seats[late];
        int next = tutti_lateness_awaited(team, late);
        if (next < 0)
            break;
        is_visited[late] = true;
        if (is_visited[next]) {
            snprintf(
                text, TUTTI_MESSAGE_BYTES,
                "ranks have waited %.1f s for each other: rank %d in %s, and rank %d in %s",
                (double)waited_ns / 1e9, late,
                tutti_signature_describe(tutti_call_read(&seat->waiting_call)).text, next,
                tutti_signature_describe(tutti_call_read(&team->control->seats[next].waiting_call)).text);
            return -1;
        }
        late = next;
    }
    char state[192];
    describe_state(team, late, state, sizeof state);
    snprintf(text, TUTTI_MESSAGE_BYTES, "rank %d is %.1f s late for %s; it %s", late, (double)waited_ns / 1e9,
             tutti_signature_describe(awaited->call).text, state);
    return tutti_lateness_awaited(team, late) == TUTTI_WAITS_ELSEWHERE ? -1 : late;
}

void tutti_lateness_warn(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                         atomic_bool *has_warned)
{
    if (waited_ns < TUTTI_LATE_NS || atomic_exchange(has_warned, true))
        return;
    char text[TUTTI_MESSAGE_BYTES];
    describe(awaited, late, waited_ns, text);
    tutti_warn("%s", text);
}

int tutti_lateness_explain_timeout(const struct tutti_awaited *awaited, int late, uint64_t waited_ns,
                                   const char *timeout_name, char text[TUTTI_MESSAGE_BYTES])
{
    int culprit = describe(awaited, late, waited_ns, text);
    size_t length = strlen(text);
    snprintf(text + length, TUTTI_MESSAGE_BYTES - length, ". %s has passed", timeout_name);
    return culprit;
}

void tutti_lateness_expire(struct tutti_team *team, struct tutti_signature call, uint64_t waited_ns)
{
    enum { MOST_NAMED = 24 };
    char names[MOST_NAMED * sizeof "rank 1000, " + sizeof " and 1000 more"] = "";
    int absent = 0, length = 0;
    bool is_collective = tutti_kind_is_collective(call.kind);
    if (is_collective && !tutti_team_is_interrupted(team))
        tutti_watch_survey(team);
    if (tutti_team_is_interrupted(team) || tutti_team_compare_calls(team) != ncclSuccess)
        return;
    for (int rank = 0; is_collective && rank < team->size; rank++) {
        if (tutti_history_length(team, rank) >= tutti_history_length(team, team->rank))
            continue;
        team->control->seats[rank].is_blamed = true;
        if (absent++ < MOST_NAMED)
            length += snprintf(names + length, sizeof names - (size_t)length, "%srank %d", length ? ", " : "",
                               rank);
    }
    if (absent > MOST_NAMED)
        snprintf(names + length, sizeof names - (size_t)length, " and %d more", absent - MOST_NAMED);
    if (absent)
        tutti_team_fail(team, ncclRemoteError, "%s did not call %s within its timeout of %.1f s", names,
                        tutti_signature_describe(tutti_history_latest(team, team->rank)).text,
                        (double)waited_ns / 1e9);
    else
        tutti_team_fail(team, ncclRemoteError, "%s did not finish within its timeout of %.1f s",
                        tutti_signature_describe(call).text, (double)waited_ns / 1e9);
}
