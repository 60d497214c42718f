#include "rma/fault.h"

#include <inttypes.h>

void tutti_rma_fault_describe(const struct tutti_rma *rma, const struct tutti_gin_fault *fault,
                              char text[TUTTI_MESSAGE_BYTES])
{
    ncclWindow_t window = (ncclWindow_t)(uintptr_t)fault->window;
#define SAY(...) snprintf(text, TUTTI_MESSAGE_BYTES, __VA_ARGS__)
    if (fault->verdict == TUTTI_GIN_BAD_PEER)
        SAY("rank %d named peer %d, but the ranks go from 0 to %d", fault->origin, fault->peer,
            rma->view.ranks - 1);
    else if (fault->verdict == TUTTI_GIN_STALE_HERE)
        SAY("rank %d named window %p, which is not registered with this communicator", fault->origin,
            (void *)window);
    else if (fault->verdict == TUTTI_GIN_STALE_THERE && window == rma->front)
        SAY("rank %d signalled rank %d, which has destroyed or aborted its communicator", fault->origin,
            fault->peer);
    else if (fault->verdict == TUTTI_GIN_STALE_THERE)
        SAY("rank %d named window %p, which rank %d has deregistered", fault->origin, (void *)window,
            fault->peer);
    else if (fault->verdict == TUTTI_GIN_PAST_THE_END)
        SAY("rank %d named %" PRIu64 " bytes at offset %" PRIu64 " of window %p, which has %" PRIu64
            " bytes on rank %d",
            fault->origin, fault->bytes, fault->offset, (void *)window,
            tutti_gin_place_of(&rma->view, fault->peer, window)->bytes, fault->peer);
    else if (fault->verdict == TUTTI_GIN_MISALIGNED)
        SAY("rank %d named a word of %" PRIu64 " bytes at offset %" PRIu64 ", which is not aligned to it",
            fault->origin, fault->bytes, fault->offset);
    else if (fault->verdict == TUTTI_GIN_BAD_SIZE)
        SAY("rank %d named a value of %" PRIu64 " bytes, which its operation does not take", fault->origin,
            fault->bytes);
    else if (fault->verdict == TUTTI_GIN_BAD_SIGNAL)
        SAY("rank %d named a signal whose op is neither TUTTI_GIN_ADD nor TUTTI_GIN_SET", fault->origin);
    else if (fault->verdict == TUTTI_GIN_SPOILED)
        SAY("rank %d has refused an earlier one-sided call", fault->origin);
    else if (fault->verdict == TUTTI_GIN_FOR_KERNELS)
        SAY("rank %d is a GPU rank, so only its kernels can make this call; the host has tutti_gin_enqueue",
            fault->origin);
    else
        SAY("rank %d named a context, signal, counter or barrier beyond its device communicator's needs",
            fault->origin);
#undef SAY
}
