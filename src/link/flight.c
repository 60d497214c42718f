#include "link/flight.h"

#include <inttypes.h>

#include "link/history.h"

enum { FREE, CLAIMED, POSTED };

void tutti_flight_post(struct tutti_team *team, struct tutti_flight **flight, struct tutti_flight_state state)
{
    for (int i = 0; !*flight && i < TUTTI_FLIGHTS; i++) {
        uint32_t expected = FREE;
        if (atomic_compare_exchange_strong(&team->seat->flights[i].state, &expected, CLAIMED))
            *flight = &team->seat->flights[i];
    }
    struct tutti_flight *own = *flight;
    if (!own)
        return;
    tutti_call_post(&own->call, state.call);
    own->peer = state.peer;
    own->number = state.number;
    own->posted = state.posted;
    own->moved = state.moved;
    own->done = state.done;
    own->state = POSTED;
}

void tutti_flight_end(struct tutti_flight **flight)
{
    if (*flight)
        (*flight)->state = FREE;
    *flight = NULL;
}

static void describe_flight(const struct tutti_flight *flight, char *line, size_t room)
{
    struct tutti_signature call = tutti_call_read(&flight->call);
    bool is_collective = tutti_kind_is_collective(call.kind), sends = call.kind == TUTTI_SEND;
    char number[24] = "", peer[40] = "", moved[40] = "", steps[112] = "";
    if (flight->number)
        snprintf(number, sizeof number, " %" PRIu64, flight->number);
    if (!is_collective)
        snprintf(moved, sizeof moved, " %" PRIu64 " %s,", flight->moved, sends ? "sent" : "received");
    if (flight->posted)
        snprintf(steps, sizeof steps, ": steps %" PRIu64 " posted,%s %" PRIu64 " done", flight->posted, moved,
                 flight->done);
    if (flight->peer >= 0)
        snprintf(peer, sizeof peer, "%s rank %d",
                 is_collective ? ", which needs"
                 : sends       ? " to"
                               : " from",
                 flight->peer);
    snprintf(line, room, "in flight: %s%s%s, %s%s",
             is_collective ? "collective"
             : sends       ? "send"
                           : "receive",
             number, peer, tutti_signature_describe(call).text, steps);
}

void tutti_flight_tell(const struct tutti_team *team, int rank, int calls,
                       void (*tell)(const char *line, void *context), void *context)
{
    const struct tutti_seat *seat = &team->control->seats[rank];
    char line[TUTTI_MESSAGE_BYTES];
    struct tutti_past_call call;
    for (uint64_t back = (uint64_t)calls; back-- > 0;) {
        if (!tutti_history_recall(team, rank, back, &call))
            continue;
        snprintf(line, sizeof line, "collective %" PRIu64 ": %s", call.number,
                 tutti_signature_describe(call.signature).text);
        tell(line, context);
    }
    uint64_t end = seat->transfers;
    for (uint64_t index = end - tutti_min(end, tutti_min((size_t)calls, TUTTI_PAST_TRANSFERS - 1));
         index < end; index++) {
        const struct tutti_past_transfer *past = &seat->past_transfers[index % TUTTI_PAST_TRANSFERS];
        snprintf(line, sizeof line, "transfer %" PRIu64 ", after collective %" PRIu64 ": %s", index + 1,
                 past->calls_before - team->control->call_origin,
                 tutti_signature_describe(tutti_call_read(&past->call)).text);
        tell(line, context);
    }
    for (const struct tutti_flight *flight = seat->flights; flight < seat->flights + TUTTI_FLIGHTS;
         flight++) {
        if (flight->state != POSTED)
            continue;
        describe_flight(flight, line, sizeof line);
        tell(line, context);
    }
}
