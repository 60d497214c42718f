#include "mpi/habits.h"

/* Votes come about this far apart, as the rank with the slowest calls sees it, and then cost next to nothing.
 */
static const uint64_t INTERVAL_NS = 4 * TUTTI_MS_NS;
enum { LONGEST_INTERVAL = 2048 };

ncclResult_t tutti_mpi_habits_vote(struct tutti_mpi_habits *habits, ncclComm_t comm)
{
    uint64_t now_ns = tutti_now_ns(),
             call_ns = (now_ns - habits->voted_ns) / (uint64_t)(habits->interval - habits->calls_before_vote);
    struct {
        uint32_t kinds, intervals;
    } votes = { 0, 1 };
    while (votes.intervals < LONGEST_INTERVAL && (int)votes.intervals <= habits->interval &&
           votes.intervals * call_ns < INTERVAL_NS)
        votes.intervals *= 2;
    for (enum tutti_kind kind = 0; kind < TUTTI_SEND; kind++)
        votes.kinds |= (uint32_t)(habits->balances[kind] > 0) << kind;
    TUTTI_TRY(ncclAllReduce(&votes, &votes, 2, ncclUint32, TUTTI_BITWISE_OR, comm, NULL));

    int interval = (int)(votes.intervals & -votes.intervals);
    *habits =
        (struct tutti_mpi_habits){ (habits->passed_kinds & ~habits->seen_kinds) | votes.kinds,
                                   .calls_before_vote = interval, .interval = interval, .voted_ns = now_ns };
    return ncclSuccess;
}
