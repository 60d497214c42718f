/* reach.h: finding out whether all ranks can work on each other's buffers, and where those lie.
 *
 * They can within one process, and between processes for memory from ncclMemAlloc(). */
#ifndef TUTTI_EXEC_HOST_REACH_H
#define TUTTI_EXEC_HOST_REACH_H

#include "exec/call.h"
#include "link/heap.h"
#include "link/team.h"
#include "plan/schedule.h"

/* What a rank tells the others about its buffers for one call. */
struct tutti_offer {
    uint64_t places[TUTTI_BUFFER_COUNT]; /* addresses within one process, else offsets in the heap */
    uint64_t heap_bytes;                 /* how much of the heap covers them; TUTTI_NO_OFFER if none does */
    struct tutti_heap_name heap;
};
#define TUTTI_NO_OFFER UINT64_MAX

/* Set while a rank works on its peers' buffers. */
struct tutti_reach_flag {
    _Alignas(TUTTI_APART_BYTES) atomic_bool reaching;
};

struct tutti_reach {
    struct tutti_team *team;
    /* Of every rank's heap, this rank's own too: all ranks then know when any has to map more. */
    struct tutti_heap_view *views;
    struct tutti_reach_flag *flags;
    void *offered_recv; /* what peers may write in the latest call */
    size_t offered_recv_bytes;
    bool denied; /* some rank once failed to map a heap */
};

static inline size_t tutti_reach_area_bytes(int ranks)
{
    return (size_t)ranks * sizeof(struct tutti_reach_flag);
}

/* Returns false if memory runs out. tutti_reach_free() is due either way. */
bool tutti_reach_init(struct tutti_reach *reach, struct tutti_team *team, void *area);
void tutti_reach_free(struct tutti_reach *reach);

struct tutti_offer tutti_reach_offer(struct tutti_reach *reach, const struct tutti_call *call);

/* Whether an offer needs more of its heap mapped. All ranks get the same answer. */
bool tutti_reach_lacks(const struct tutti_reach *reach, int rank, const struct tutti_offer *offer);
bool tutti_reach_map(struct tutti_reach *reach, int rank, const struct tutti_offer *offer);
char *tutti_reach_locate(const struct tutti_reach *reach, int rank, const struct tutti_offer *offer,
                         enum tutti_buffer buffer);

/* Brackets the work on peers' buffers. Both fail if the team has: a peer may then have taken its buffers
 * back. */
bool tutti_reach_enter(struct tutti_reach *reach);
bool tutti_reach_leave(struct tutti_reach *reach);
/* Takes back this rank's offer after a failed call: on return no peer can change its buffers. */
void tutti_reach_withdraw(struct tutti_reach *reach);

#endif
