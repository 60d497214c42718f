#include "link/history.h"

#include <inttypes.h>

struct tutti_signature tutti_call_read(const struct tutti_posted_call *posted)
{
    struct tutti_signature signature = { .count =
                                             atomic_load_explicit(&posted->count, memory_order_acquire) };
    uint64_t form = atomic_load_explicit(&posted->form, memory_order_acquire);
    memcpy((char *)&signature + offsetof(struct tutti_signature, root), &form, sizeof form);
    return signature;
}

static struct tutti_witness witness_of(const struct tutti_team *team, int rank)
{
    return (struct tutti_witness){ &team->control->seats[rank], team->control->call_origin, rank };
}

static uint64_t length_of(struct tutti_witness witness)
{
    /* A seat that is still empty has not reached the origin. */
    uint64_t calls = atomic_load_explicit(&witness.seat->calls, memory_order_acquire);
    return calls ? calls - witness.origin : 0;
}

uint64_t tutti_history_length(const struct tutti_team *team, int rank)
{
    return length_of(witness_of(team, rank));
}

/* ---- Entries, numbered from 1. Ranks that agree have the same ones ---- */

static uint64_t entries_of(struct tutti_witness witness)
{
    return atomic_load_explicit(&witness.seat->entries, memory_order_acquire);
}

/* Returns false if it has been overwritten. Acquire: if a load sees part of a newer entry, the count that is
 * read after it shows that. */
static bool recall(struct tutti_witness witness, uint64_t index, struct tutti_past_call *call)
{
    const struct tutti_history_entry *entry = &witness.seat->history[(index - 1) % TUTTI_HISTORY_ENTRIES];
    call->number = atomic_load_explicit(&entry->calls, memory_order_acquire) - witness.origin;
    call->stamp = atomic_load_explicit(&entry->stamp, memory_order_acquire);
    call->signature = tutti_call_read(&entry->call);
    return index > 0 && entries_of(witness) - index < TUTTI_HISTORY_ENTRIES - 1;
}

bool tutti_history_recall(const struct tutti_team *team, int rank, uint64_t back,
                          struct tutti_past_call *call)
{
    struct tutti_witness witness = witness_of(team, rank);
    uint64_t entries = entries_of(witness);
    return back < entries && recall(witness, entries - back, call);
}

static struct tutti_signature latest_of(struct tutti_witness witness)
{
    struct tutti_past_call call;
    recall(witness, entries_of(witness), &call);
    return call.signature;
}

struct tutti_signature tutti_history_latest(const struct tutti_team *team, int rank)
{
    return latest_of(witness_of(team, rank));
}

/* The seat has no entries, so its latest call goes where entry 0 would be. */
void tutti_history_copy_latest(const struct tutti_team *team, struct tutti_witness remote)
{
    struct tutti_seat *seat = &team->control->seats[remote.rank];
    tutti_call_post(&seat->history[TUTTI_HISTORY_ENTRIES - 1].call, latest_of(remote));
    tutti_history_raise_length(team, remote.rank, length_of(remote));
}

void tutti_history_raise_length(const struct tutti_team *team, int rank, uint64_t length)
{
    _Atomic uint64_t *calls = &team->control->seats[rank].calls;
    for (uint64_t known = *calls; known < team->control->call_origin + length;)
        atomic_compare_exchange_weak(calls, &known, team->control->call_origin + length);
}

bool tutti_team_extends_run(const struct tutti_team *team, struct tutti_signature signature)
{
    struct tutti_witness own = witness_of(team, team->rank);
    uint64_t entries = entries_of(own);
    struct tutti_past_call last, before;
    return recall(own, entries, &last) && tutti_signature_is_empty(last.signature) &&
           (tutti_signature_equal(signature, last.signature) ||
            (recall(own, entries - 1, &before) && tutti_signature_is_empty(before.signature)));
}

/* ---- Comparing ---- */

/* Gives the index of the first entry on which two ranks are known to differ, or 0. */
static uint64_t first_difference(const struct tutti_witness pair[2])
{
    uint64_t calls[2], entries[2];
    struct tutti_past_call past[2];
    for (int i = 0; i < 2; i++) {
        calls[i] = length_of(pair[i]);
        entries[i] = entries_of(pair[i]);
    }
    /* Stamps differ from the first disagreement on, so walk back to where they were last equal. */
    uint64_t shared = tutti_min(entries[0], entries[1]), index = shared;
    while (recall(pair[0], index, &past[0]) && recall(pair[1], index, &past[1]) &&
           past[0].stamp != past[1].stamp)
        index--;
    if (index < shared)
        return index + 1;
    /* One rank's run of empty calls may have passed the place of the other's next entry. */
    int longer = entries[1] > entries[0];
    bool has_passed = entries[longer] > shared && recall(pair[longer], shared + 1, &past[0]) &&
                      past[0].number <= calls[!longer];
    return has_passed ? shared + 1 : 0;
}

/* Returns whether they differ. */
static bool describe_difference(struct tutti_witness one, struct tutti_witness other,
                                char text[TUTTI_MESSAGE_BYTES])
{
    const struct tutti_witness pair[] = { other.rank < one.rank ? other : one,
                                          other.rank < one.rank ? one : other };
    const int ranks[] = { pair[0].rank, pair[1].rank };
    uint64_t index = first_difference(pair), number = UINT64_MAX;
    if (index == 0)
        return false;
    struct tutti_past_call past[2] = { 0 };
    for (int i = 0; i < 2; i++) {
        if (index > entries_of(pair[i]) || !recall(pair[i], index, &past[i]))
            past[i].number = UINT64_MAX;
        number = tutti_min(number, past[i].number);
    }
    for (int i = 0; i < 2; i++)
        if (past[i].number > number)
            recall(pair[i], index - 1, &past[i]);

    if (tutti_signature_equal(past[0].signature, past[1].signature))
        snprintf(text, TUTTI_MESSAGE_BYTES,
                 "rank %d and rank %d disagreed on a collective before number %" PRIu64, ranks[0], ranks[1],
                 number);
    else
        snprintf(text, TUTTI_MESSAGE_BYTES,
                 "ranks disagree on collective %" PRIu64 ": rank %d called %s, but rank %d called %s", number,
                 ranks[0], tutti_signature_describe(past[0].signature).text, ranks[1],
                 tutti_signature_describe(past[1].signature).text);
    return true;
}

bool tutti_history_differs(const struct tutti_team *team, int one, int other, char text[TUTTI_MESSAGE_BYTES])
{
    return describe_difference(witness_of(team, one), witness_of(team, other), text);
}

ncclResult_t tutti_history_compare(struct tutti_team *team, struct tutti_witness peer)
{
    char text[TUTTI_MESSAGE_BYTES];
    return describe_difference(witness_of(team, team->rank), peer, text)
               ? tutti_team_fail(team, ncclInvalidUsage, "%s", text)
               : ncclSuccess;
}

ncclResult_t tutti_team_compare_calls(struct tutti_team *team)
{
    TUTTI_TRY(tutti_team_status(team));
    for (int peer = 0; peer < team->size; peer++)
        if (peer != team->rank && !tutti_team_is_remote(team, peer))
            TUTTI_TRY(tutti_history_compare(team, witness_of(team, peer)));
    return ncclSuccess;
}
