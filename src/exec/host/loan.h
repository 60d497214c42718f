/* loan.h: long messages that their receiver copies straight from the sender's buffer.
 *
 * The sender puts an offer in the channel in place of the message, and waits for the answer. Memory of the
 * heap is mapped, which saves a copy. Other memory can be fetched through the kernel. That costs as much as
 * the two copies through a ring, so only a scatter's root asks for it, to be spared its share. Nothing is
 * probed: a rank that cannot borrow declines, and the message then goes the usual way. */
#ifndef TUTTI_EXEC_HOST_LOAN_H
#define TUTTI_EXEC_HOST_LOAN_H

#include "exec/host/channel.h"
#include "exec/host/gang.h"

/* A shorter message is not worth the wait for an answer. */
#define TUTTI_LOAN_LEAST_BYTES (64 * TUTTI_KIB)

struct tutti_loan_pair;

/* Those of one set of channels. */
struct tutti_loans {
    struct tutti_channels *channels;
    struct tutti_loan_pair *pairs; /* by peer */
    struct tutti_gang *gang;       /* that shares the copies, or NULL */
    size_t least_scatter_bytes;    /* from which blocks are worth fetching, or SIZE_MAX */
};

/* Returns false if memory runs out. tutti_loans_free() is due either way. */
bool tutti_loans_init(struct tutti_loans *loans, struct tutti_channels *channels);
void tutti_loans_free(struct tutti_loans *loans);

/* Whether this rank wants blocks fetched in a scatter of `bytes` in all. */
static inline bool tutti_loans_suit_scatter(const struct tutti_loans *loans, const struct tutti_call *call,
                                            size_t bytes)
{
    return TUTTI_UNLIKELY(bytes >= loans->least_scatter_bytes) && !call->packer;
}

/* As tutti_channel_put() and tutti_channel_take(). A put's buffer must not change until it is done, or
 * recalled. */
enum tutti_progress tutti_loans_put(struct tutti_loans *loans, int peer, const char *from, size_t bytes,
                                    uint64_t label, bool wants_fetch);
enum tutti_progress tutti_loans_take(struct tutti_loans *loans, int peer, char *to, size_t bytes,
                                     size_t limit, uint64_t *label, int spins);
/* After a failure. The peer then accepts nothing that it has copied. */
void tutti_loans_recall(struct tutti_loans *loans, int peer);

/* Of the loan that is under way, or 0. */
size_t tutti_loans_copied_bytes(const struct tutti_loans *loans, int peer, bool sends);
/* How many offers to a peer have been messages of their own, beside the one that they stood for. */
uint64_t tutti_loans_declined(const struct tutti_loans *loans, int peer);

#endif
