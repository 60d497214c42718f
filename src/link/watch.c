#include "link/watch.h"

#include <errno.h>
#include <unistd.h>

#include "link/history.h"

static const uint64_t TICK_NS = 10 * TUTTI_MS_NS, ASK_NS = 100 * TUTTI_MS_NS, CALL_NS = 5 * TUTTI_SECOND_NS;
/* A seat shows that its rank has gone only after this long. What it sent to any rank of this machine, and
 * news of a failure that made it leave, then come first. */
static const uint64_t VERDICT_NS = 200 * TUTTI_MS_NS;
static const uint64_t UNREACHABLE_NS = 14 * TUTTI_SECOND_NS;
enum { MOST_QUESTIONS = 16, LEAST_MISSES = 3, MOST_HOPS = 16, MOST_POLLS = 32 };

enum { QUESTION = TUTTI_PACKET_OWN_TYPES, ANSWER, NEWS };
enum { CALLED, ASKING };

struct news {
    uint64_t failure; /* ncclResult_t */
    uint64_t failed_ranks[TUTTI_MAX_RANKS / 64];
    char message[TUTTI_MESSAGE_BYTES];
};

/* Also a rank's farewell. */
struct status {
    struct news news;
    uint64_t state, calls, received;
};

struct answer {
    struct status status;
    uint64_t now_ns, call_origin, has_history;
    uint64_t seat[sizeof(struct tutti_seat) / sizeof(uint64_t)];
};

static struct tutti_remote *remote_of(struct tutti_service *service)
{
    return (struct tutti_remote *)service;
}

/* Even, unlike the mesh's, and tied to this team even if its key is used again. */
static uint64_t target_of(const struct tutti_team *team, int rank)
{
    return tutti_team_member(team, 0)->machine << 24 | ((uint64_t)rank + 1) << 1;
}

/* ---- Telling ---- */

static void write_news(const struct tutti_team *team, struct news *news)
{
    memset(news, 0, sizeof *news);
    if (!(news->failure = team->control->failure))
        return;
    memcpy(news->message, team->control->message, sizeof news->message);
    for (int rank = 0; rank < team->size; rank++)
        news->failed_ranks[rank / 64] |= (uint64_t)tutti_team_has_failed(team, rank) << rank % 64;
}

static void write_status(const struct tutti_remote *remote, int peer, struct status *status)
{
    const struct tutti_team *team = remote->team;
    write_news(team, &status->news);
    status->state = tutti_remote_state(remote);
    status->calls = tutti_history_length(team, team->rank);
    status->received = remote->peers[peer].received;
}

size_t tutti_watch_write_farewell(void *context, int peer, void *text)
{
    _Static_assert(sizeof(struct status) <= TUTTI_FAREWELL_BYTES, "it is a farewell's text");
    const struct tutti_remote *remote = context;
    struct status *status = text;
    write_status(remote, peer, status);
    /* The hearer keeps that to itself until this rank has gone. */
    if (remote->team->seat->state == TUTTI_SEAT_DESTROYED)
        status->state = TUTTI_SEAT_DESTROYED;
    return sizeof *status;
}

static void answer(const struct tutti_remote *remote, struct tutti_line *line, int asker)
{
    static struct answer made; /* under the lock */
    const struct tutti_team *team = remote->team;
    const _Atomic uint64_t *words = (const _Atomic uint64_t *)team->seat;
    uint64_t entries = team->seat->entries, calls = team->seat->calls;
    for (size_t i = offsetof(struct tutti_seat, refused_meeting) / sizeof *words;
         i < TUTTI_COUNT_OF(made.seat); i++)
        made.seat[i] = atomic_load_explicit(&words[i], memory_order_acquire);
    /* A rank that is making calls is in no need of having them compared. */
    made.has_history = team->seat->entries == entries && team->seat->calls == calls;
    write_status(remote, asker, &made.status);
    made.now_ns = tutti_now_ns();
    made.call_origin = team->control->call_origin;
    tutti_line_send(line, ANSWER, &made, sizeof made);
}

static void tell_rank(struct tutti_remote *remote, int rank, const struct news *news)
{
    struct tutti_line *line;
    const struct tutti_seat *seat = &remote->team->control->seats[rank];
    if (!seat->is_remote || seat->absence ||
        tutti_line_dial(&remote->service, remote->contacts[rank].agent, target_of(remote->team, rank),
                        CALL_NS, &line))
        return;
    line->state = TUTTI_LINE_URGENT;
    tutti_line_send(line, NEWS, news, sizeof *news);
    tutti_line_hang_up(line);
}

void tutti_watch_tell(struct tutti_remote *remote)
{
    const struct tutti_team *team = remote->team;
    if (!team->control->failure || remote->has_told || !remote->is_ready)
        return;
    struct news news;
    write_news(team, &news);
    remote->has_told = true;
    for (int distance = 1; 2 * distance <= team->size; distance *= 2) {
        tell_rank(remote, (team->rank + distance) % team->size, &news);
        if (2 * distance < team->size)
            tell_rank(remote, (team->rank + team->size - distance) % team->size, &news);
    }
}

/* ---- Hearing ---- */

static void hear_news(struct tutti_team *team, const struct news *news)
{
    if (news->failure == ncclSuccess || news->failure > ncclRemoteError)
        return;
    char message[TUTTI_MESSAGE_BYTES];
    memcpy(message, news->message, sizeof message);
    tutti_text_end(message, sizeof message - 1);
    for (int rank = 0; rank < team->size; rank++)
        if (news->failed_ranks[rank / 64] >> rank % 64 & 1)
            team->control->seats[rank].is_blamed = true;
    tutti_team_fail(team, (ncclResult_t)news->failure, "%s", message);
}

static void hear_status(struct tutti_remote *remote, int rank, const struct status *status)
{
    struct tutti_team *team = remote->team;
    hear_news(team, &status->news);
    tutti_history_raise_length(team, rank, status->calls);
    if (status->received > remote->peers[rank].delivered)
        remote->peers[rank].delivered = status->received;
    if (status->state > TUTTI_SEAT_TAKEN && status->state <= TUTTI_SEAT_ABORTED) {
        remote->peers[rank].state = (uint8_t)status->state;
        remote->any_wanted = remote->peers[rank].is_wanted = true;
    }
}

void tutti_watch_hear_farewell(void *context, int peer, const void *text, size_t bytes)
{
    struct tutti_remote *remote = context;
    struct status status;
    if (bytes != sizeof status)
        return;
    memcpy(&status, text, sizeof status);
    /* Its seat is this whole machine's, whose other ranks may still be receiving from it. */
    if (status.state == TUTTI_SEAT_DESTROYED) {
        remote->peers[peer].has_destroyed = true;
        status.state = TUTTI_SEAT_TAKEN;
    }
    hear_status(remote, peer, &status);
}

static void copy_seat(struct tutti_team *team, struct tutti_witness witness, uint64_t their_now_ns)
{
    struct tutti_seat *seat = &team->control->seats[witness.rank];
    const struct tutti_seat *theirs = witness.seat;
    uint64_t now_ns = tutti_now_ns(), shift_ns = now_ns - their_now_ns;
    tutti_history_copy_latest(team, witness);
    seat->refused_meeting = theirs->refused_meeting;
    for (size_t i = 0; i < TUTTI_COUNT_OF(seat->survivors); i++)
        seat->survivors[i] = theirs->survivors[i];
    seat->shrinking_ns = theirs->shrinking_ns ? theirs->shrinking_ns + shift_ns : 0;
    struct tutti_past_transfer *transfer = &seat->past_transfers[tutti_seat_latest_transfer(seat)];
    const struct tutti_past_transfer *latest = &theirs->past_transfers[tutti_seat_latest_transfer(theirs)];
    tutti_call_post(&transfer->call, tutti_call_read(&latest->call));
    transfer->calls_before = latest->calls_before - witness.origin + team->control->call_origin;
    seat->refused_kind = theirs->refused_kind;
    seat->refused_transfers = theirs->refused_transfers;
    tutti_call_post(&seat->waiting_call, tutti_call_read(&theirs->waiting_call));
    seat->awaited_rank = theirs->awaited_rank % team->size;
    seat->waiting_ns = theirs->waiting_ns ? theirs->waiting_ns + shift_ns : 0;
    seat->answered_ns = now_ns;
}

static void hear_answer(struct tutti_remote *remote, int rank, const struct answer *answer)
{
    static struct tutti_seat theirs; /* under the lock */
    memcpy(&theirs, answer->seat, sizeof theirs);
    struct tutti_witness witness = { &theirs, answer->call_origin, rank };
    hear_news(remote->team, &answer->status.news);
    if (answer->has_history && !remote->team->control->failure)
        tutti_history_compare(remote->team, witness);
    copy_seat(remote->team, witness, answer->now_ns);
    hear_status(remote, rank, &answer->status);
}

static void end_question(struct tutti_remote *remote, int rank, enum tutti_absence verdict)
{
    struct tutti_remote_peer *peer = &remote->peers[rank];
    peer->is_asked = false;
    remote->questions--;
    if (verdict) {
        peer->verdict = (uint8_t)verdict;
        remote->any_wanted = peer->is_wanted = true;
    }
}

static void greeted(struct tutti_service *service, struct tutti_line *line, const struct tutti_hello *hello)
{
    (void)service, (void)line, (void)hello;
}

static void heard(struct tutti_service *service, struct tutti_line *line, unsigned type, const void *payload,
                  size_t bytes)
{
    struct tutti_remote *remote = remote_of(service);
    if (line->state == ASKING) {
        if (type == ANSWER && bytes == sizeof(struct answer))
            hear_answer(remote, line->rank, payload);
        remote->peers[line->rank].misses = 0;
        end_question(remote, line->rank,
                     type == TUTTI_PACKET_NO_SUCH_SERVICE ? TUTTI_HAS_LEFT : TUTTI_PRESENT);
    } else if (type == QUESTION && bytes == sizeof(uint32_t)) {
        answer(remote, line, (int)(*(const uint32_t *)payload % (uint32_t)remote->team->size));
    } else if (type == NEWS && bytes == sizeof(struct news)) {
        hear_news(remote->team, payload);
        tutti_watch_tell(remote);
    }
    tutti_line_hang_up(line);
}

/* A stopped process's kernel still takes the call, so that rank is only late. */
static void lost(struct tutti_service *service, struct tutti_line *line, int error)
{
    struct tutti_remote *remote = remote_of(service);
    if (line->state != ASKING)
        return;
    struct tutti_remote_peer *peer = &remote->peers[line->rank];
    peer->missed_ns = peer->misses ? peer->missed_ns : peer->asked_ns;
    peer->misses = line->is_connected ? 0 : (uint8_t)tutti_min(peer->misses + 1U, LEAST_MISSES);
    bool is_cut_off = peer->misses == LEAST_MISSES && tutti_now_ns() - peer->missed_ns >= UNREACHABLE_NS;
    end_question(remote, line->rank,
                 error == ECONNREFUSED ? TUTTI_HAS_ENDED
                 : is_cut_off          ? TUTTI_IS_UNREACHABLE
                                       : TUTTI_PRESENT);
}

/* ---- Asking ---- */

void tutti_watch_ask(const struct tutti_team *team, int rank)
{
    struct tutti_remote *remote = team->remote;
    for (int hop = 0; remote && remote->is_ready && hop < MOST_HOPS && rank >= 0 && rank != team->rank;
         hop++) {
        const struct tutti_seat *seat = &team->control->seats[rank];
        if (seat->is_remote && !seat->absence && seat->state < TUTTI_SEAT_DESTROYED)
            remote->any_wanted = remote->peers[rank].is_wanted = true;
        rank = tutti_now_ns() - seat->waiting_ns < TUTTI_SECOND_NS ? seat->awaited_rank : -1;
    }
}

void tutti_watch_survey(const struct tutti_team *team)
{
    uint64_t started_ns = tutti_now_ns(), patience_ns = TUTTI_SECOND_NS + (uint64_t)team->size * TUTTI_MS_NS;
    for (bool is_open = team->remote; is_open && tutti_now_ns() - started_ns < patience_ns;
         usleep(TICK_NS / TUTTI_US_NS)) {
        is_open = false;
        for (int rank = 0; rank < team->size && team->seat->state != TUTTI_SEAT_ABORTED; rank++) {
            const struct tutti_seat *seat = &team->control->seats[rank];
            if (seat->is_remote && !seat->absence && !seat->is_blamed && seat->state < TUTTI_SEAT_DESTROYED &&
                seat->answered_ns < started_ns) {
                team->remote->peers[rank].is_wanted = true;
                team->remote->any_wanted = true;
                is_open = true;
            }
        }
    }
}

bool tutti_watch_has_answered(const struct tutti_team *team, int rank)
{
    uint64_t answered_ns = team->control->seats[rank].answered_ns;
    return answered_ns && tutti_now_ns() - answered_ns < TUTTI_SECOND_NS;
}

/* A machine is cut off as a whole. */
static void pronounce(const struct tutti_team *team, int rank, enum tutti_absence verdict)
{
    const int *machines = team->machines.of_rank;
    for (int other = 0; other < team->size; other++)
        if (other == rank || (verdict == TUTTI_IS_UNREACHABLE && machines[other] == machines[rank]))
            team->control->seats[other].absence = (uint8_t)verdict;
}

/* Returns false if that has to wait. */
static bool attend(struct tutti_remote *remote, int rank, uint64_t now_ns)
{
    struct tutti_remote_peer *peer = &remote->peers[rank];
    struct tutti_seat *seat = &remote->team->control->seats[rank];
    enum tutti_absence verdict = peer->verdict;
    if (verdict && peer->has_destroyed)
        peer->state = (uint8_t)tutti_max(peer->state, TUTTI_SEAT_DESTROYED);
    if ((verdict && !seat->absence) || peer->state > seat->state) {
        peer->verdict_ns = peer->verdict_ns ? peer->verdict_ns : now_ns;
        if (now_ns < peer->verdict_ns + VERDICT_NS)
            return false;
        peer->verdict_ns = 0;
        seat->state = (uint32_t)tutti_max(seat->state, peer->state);
        if (verdict)
            pronounce(remote->team, rank, verdict);
    }
    if (seat->absence || seat->state >= TUTTI_SEAT_DESTROYED)
        return true;
    struct tutti_line *line;
    if (peer->is_asked || now_ns < peer->asked_ns + ASK_NS || remote->questions == MOST_QUESTIONS)
        return false;
    peer->asked_ns = now_ns;
    if (tutti_line_dial(&remote->service, remote->contacts[rank].agent, target_of(remote->team, rank),
                        CALL_NS, &line))
        return false;
    line->state = ASKING, line->rank = rank;
    tutti_line_send(line, QUESTION, &(uint32_t){ (uint32_t)remote->team->rank }, sizeof(uint32_t));
    peer->is_asked = true;
    remote->questions++;
    return true;
}

/* It also drives both wires, so that connections open and letters arrive while the program computes. */
static uint64_t tick(struct tutti_service *service, uint64_t now_ns)
{
    struct tutti_remote *remote = remote_of(service);
    if (!remote->is_ready)
        return TICK_NS;
    for (int polls = 0; polls < MOST_POLLS && tutti_wire_poll(remote->wire);)
        polls++;
    tutti_wire_poll(remote->meetings);
    tutti_watch_tell(remote);
    if (!atomic_exchange(&remote->any_wanted, false))
        return TICK_NS;
    for (int rank = 0; rank < remote->team->size; rank++)
        if (atomic_exchange(&remote->peers[rank].is_wanted, false) && !attend(remote, rank, now_ns))
            remote->any_wanted = remote->peers[rank].is_wanted = true;
    return TICK_NS;
}

int tutti_watch_start(struct tutti_remote *remote)
{
    static const struct tutti_service_calls calls = { greeted, heard, lost, tick };
    const struct tutti_team *team = remote->team;
    remote->service = (struct tutti_service){ &calls, team->key, .target = target_of(team, team->rank),
                                              .due_ns = tutti_now_ns() + TICK_NS };
    return tutti_service_start(&remote->service);
}
