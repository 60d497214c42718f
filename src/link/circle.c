#include "link/circle.h"

#include "base/yield.h"
#include "link/idle.h"
#include "link/lateness.h"
#include "link/watch.h"

enum { MOST_NEIGHBOURS = 10 };
_Static_assert(1 << MOST_NEIGHBOURS >= TUTTI_MAX_RANKS, "one for each level of the tree");

static const struct tutti_signature SET_UP = { .kind = TUTTI_KIND_COUNT };

/* One gather. */
struct round {
    struct tutti_circle *circle;
    struct tutti_wire *wire;
    char *records;
    size_t record_bytes;
    int neighbours;
    struct tutti_parcel objections[MOST_NEIGHBOURS];
    struct tutti_objection heard; /* the latest of those to come */
    struct tutti_stopwatch waited;
    uint64_t examined_ns;
    atomic_bool has_warned;
    bool has_lost_peer;
};

/* ---- The tree ---- */

/* The distance to a place's parent. Its children are at each lower power of two. Place 0 and its last child
 * are each other's parents. */
static int span_of(const struct tutti_circle *circle)
{
    int span = 1;
    while (!(circle->place & span) && 2 * span < circle->count)
        span *= 2;
    return span;
}

static int rank_at(const struct tutti_circle *circle, int place)
{
    return circle->ranks ? circle->ranks[place] : place;
}

static int list_neighbours(const struct tutti_circle *circle, int ranks[MOST_NEIGHBOURS])
{
    int count = 0;
    for (int span = span_of(circle); span; span /= 2)
        if ((circle->place ^ span) < circle->count)
            ranks[count++] = rank_at(circle, circle->place ^ span);
    return count;
}

/* ---- Objections ---- */

static uint64_t objection_tag(const struct tutti_circle *circle)
{
    return tutti_hash_chain(circle->topic, 0);
}

static ncclResult_t object(struct tutti_circle *circle, const struct tutti_objection *objection)
{
    int ranks[MOST_NEIGHBOURS];
    circle->objection = *objection;
    if (objection->culprit >= 0 && objection->culprit < circle->team->size)
        circle->team->control->seats[objection->culprit].is_blamed = true;
    for (int i = list_neighbours(circle, ranks); i-- > 0;) {
        struct tutti_parcel parcel = { ranks[i], objection_tag(circle), .bytes = sizeof *objection,
                                       circle->meeting, .data = (char *)&circle->objection };
        if (!tutti_wire_dispatch(circle->team->remote->meetings, &parcel))
            tutti_watch_ask(circle->team, ranks[i]);
    }
    return (ncclResult_t)objection->result;
}

void tutti_circle_object(struct tutti_circle *circle, ncclResult_t result, const char *format, ...)
{
    struct tutti_objection objection = { (int32_t)result, .culprit = -1 };
    TUTTI_FORMAT(objection.text, format);
    if (circle->objection.result == ncclSuccess)
        object(circle, &objection);
}

static void listen_for_objections(struct round *round)
{
    int ranks[MOST_NEIGHBOURS];
    round->neighbours = list_neighbours(round->circle, ranks);
    for (int i = 0; i < round->neighbours; i++) {
        round->objections[i] = (struct tutti_parcel){ ranks[i], objection_tag(round->circle),
                                                      sizeof round->heard, .data = (char *)&round->heard };
        tutti_wire_start(round->wire, &round->objections[i]);
    }
}

static bool has_heard(const struct round *round)
{
    for (int i = 0; i < round->neighbours; i++)
        if (tutti_parcel_is_done(&round->objections[i]))
            return true;
    return false;
}

/* The agent may deliver an objection until the last moment, and nobody would send it again. */
static ncclResult_t stop_listening(struct round *round)
{
    for (int i = 0; i < round->neighbours; i++)
        tutti_wire_withdraw(round->wire, &round->objections[i]);
    bool is_objected_to = has_heard(round) && !round->circle->objection.result;
    round->neighbours = 0;
    if (!is_objected_to)
        return (ncclResult_t)round->circle->objection.result;
    struct tutti_objection *heard = &round->heard;
    tutti_text_end(heard->text, sizeof heard->text - 1);
    if (heard->result <= ncclSuccess || heard->result > ncclRemoteError)
        heard->result = ncclInternalError;
    return object(round->circle, heard);
}

/* ---- Waiting ---- */

/* A peer that has gone gets until the next examination, since its last letter may be on its way. */
static ncclResult_t examine(struct round *round, const struct tutti_parcel *parcel, uint64_t since_ns)
{
    struct tutti_circle *circle = round->circle;
    struct tutti_awaited awaited = { circle->team, parcel->peer, SET_UP };
    struct tutti_objection objection = { ncclRemoteError, .culprit = parcel->peer };
    uint64_t waited_ns = round->waited.ns;
    tutti_watch_ask(circle->team, parcel->peer);
    tutti_lateness_publish(&awaited, parcel->peer);
    bool had_lost_peer = round->has_lost_peer;
    if ((round->has_lost_peer =
             tutti_team_explain_loss(circle->team, parcel->peer, true, SET_UP, objection.text)))
        return had_lost_peer ? object(circle, &objection) : ncclSuccess;
    if (tutti_remote_explain_trouble(&awaited, round->wire, parcel, waited_ns - since_ns, objection.text))
        tutti_circle_object(circle, ncclSystemError, "%s", objection.text);

    TUTTI_TRY((ncclResult_t)circle->objection.result);
    if (circle->timeout_ns && waited_ns >= circle->timeout_ns) {
        objection.culprit = tutti_lateness_explain_timeout(&awaited, parcel->peer, waited_ns, "TUTTI_TIMEOUT",
                                                           objection.text);
        return object(circle, &objection);
    }
    tutti_lateness_warn(&awaited, parcel->peer, waited_ns, &round->has_warned);
    return ncclSuccess;
}

static ncclResult_t await(struct round *round, const struct tutti_parcel *parcel)
{
    struct tutti_circle *circle = round->circle;
    for (uint64_t since_ns = round->waited.ns;; tutti_poll_pause(round->waited.ns - since_ns)) {
        if (!tutti_parcel_is_done(parcel))
            tutti_wire_poll(round->wire);
        if (has_heard(round))
            return stop_listening(round);
        if (tutti_parcel_is_done(parcel))
            return ncclSuccess;
        TUTTI_TRY(circle->check(circle->context, parcel->peer));
        if (tutti_stopwatch_tick(&round->waited) - round->examined_ns >=
            tutti_idle_examination_ns(circle->team)) {
            round->examined_ns = round->waited.ns;
            TUTTI_TRY(examine(round, parcel, since_ns));
        }
    }
}

/* ---- Gathering ---- */

static size_t offset_of(const struct round *round, int place)
{
    const struct tutti_circle *circle = round->circle;
    place = place < circle->count ? place : circle->count;
    return (size_t)(circle->starts ? circle->starts[place] : place) * round->record_bytes;
}

/* Sends or receives the records of `places` from `first` on, in at least one letter. */
static ncclResult_t pass(struct round *round, int place, bool sends, int first, int places)
{
    const struct tutti_circle *circle = round->circle;
    size_t offset = offset_of(round, first), end = offset_of(round, first + places);
    ncclResult_t result;
    do {
        size_t bytes = tutti_min(end - offset, TUTTI_NOTE_BYTES);
        uint64_t tag = tutti_hash_chain(tutti_hash_chain(circle->topic, circle->gathers), offset);
        struct tutti_parcel parcel = {
            rank_at(circle, place), tag, bytes, bytes, circle->meeting, .sends = sends,
            round->records + offset
        };
        tutti_wire_start(round->wire, &parcel);
        if ((result = await(round, &parcel)) != ncclSuccess)
            tutti_wire_withdraw(round->wire, &parcel);
        offset += bytes;
    } while (result == ncclSuccess && offset < end);
    return result;
}

static ncclResult_t go_round(struct round *round)
{
    int place = round->circle->place, count = round->circle->count, span = span_of(round->circle);
    for (int step = 1; step < span && place + step < count; step *= 2)
        TUTTI_TRY(pass(round, place + step, false, place + step, step));
    int parent = place ^ span;
    bool is_at_top = 2 * span >= count;
    TUTTI_TRY(pass(round, parent, true, place, span));
    TUTTI_TRY(is_at_top ? pass(round, parent, false, parent, span) : pass(round, parent, false, 0, count));
    for (int step = span / 2; step; step /= 2)
        if (place + step < count)
            TUTTI_TRY(pass(round, place + step, true, 0, count));
    return ncclSuccess;
}

ncclResult_t tutti_circle_gather(struct tutti_circle *circle, void *records, size_t record_bytes)
{
    struct round round = { circle, circle->team->remote->meetings, records, .record_bytes = record_bytes };
    circle->gathers++;
    listen_for_objections(&round);
    ncclResult_t result = go_round(&round);
    ncclResult_t objected = stop_listening(&round);
    if (objected != ncclSuccess)
        tutti_error_set(circle->objection.text);
    return result != ncclSuccess ? result : objected;
}

/* Meetings may end in any order. As many as the highest number among them are all up to that one. */
void tutti_circles_end(struct tutti_team *team, uint64_t meeting)
{
    struct tutti_remote *remote = team->remote;
    if (!remote)
        return;
    for (uint64_t highest = remote->highest_ended_meeting; highest < meeting;)
        if (atomic_compare_exchange_weak(&remote->highest_ended_meeting, &highest, meeting))
            break;
    uint64_t ended = ++remote->ended_meetings;
    if (ended == remote->highest_ended_meeting)
        tutti_wire_discard(remote->meetings, ended);
}
