/* habits.h: which of a communicator's copying collectives tend to need packing.
 *
 * MPI is faster at those, since it packs as it sends. But only a rank itself knows its type, and a vote
 * before each call would cost too much, or block a call that may not. So ranks vote now and then, in a
 * blocking collective, on the calls since the last vote, and pass those kinds on until the next. */
#ifndef TUTTI_MPI_HABITS_H
#define TUTTI_MPI_HABITS_H

#include "base/log.h"
#include "plan/collective.h"

struct tutti_mpi_habits {
    /* The same on all ranks. */
    uint32_t passed_kinds, seen_kinds;
    int calls_before_vote;

    int interval, balances[TUTTI_SEND]; /* calls that pack much, less the others */
    uint64_t voted_ns;
};

#define TUTTI_MPI_NO_HABITS ((struct tutti_mpi_habits){ .calls_before_vote = 1, .interval = 1 })

/* Returns whether the call is to be passed on. */
static inline bool tutti_mpi_habits_note(struct tutti_mpi_habits *habits, enum tutti_kind kind,
                                         size_t packed_bytes)
{
    if (habits->calls_before_vote > INT16_MIN) {
        habits->calls_before_vote--;
        habits->balances[kind] += packed_bytes >= 16 * TUTTI_KIB ? 1 : -1;
        habits->seen_kinds |= 1U << kind;
    }
    return habits->passed_kinds >> kind & 1;
}

ncclResult_t tutti_mpi_habits_vote(struct tutti_mpi_habits *habits, ncclComm_t comm);

#endif
