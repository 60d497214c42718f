/* loan.h: a long scatter whose ranks fetch their blocks from the root's buffer, through the kernel.
 *
 * A fetch costs as much as the two copies through staging, but none of it falls to the root. The root sends
 * each rank an offer in place of its block, and waits for the answer. Nothing is probed: a rank that cannot
 * fetch declines, and its block then goes the usual way. */
#ifndef TUTTI_EXEC_HOST_LOAN_H
#define TUTTI_EXEC_HOST_LOAN_H

#include "exec/host/channel.h"

/* A shorter block is not worth the wait for an answer. */
#define TUTTI_LOAN_LEAST_BYTES (64 * TUTTI_KIB)
/* An offer's label is that of its block, plus this. */
#define TUTTI_LOAN_LABEL (UINT64_C(1) << 40)

struct tutti_lender {
    size_t least_bytes;       /* of a scatter that is worth it, or SIZE_MAX */
    _Atomic uint64_t witness; /* of the call under way: borrowers read it before and after a block */
};

struct tutti_loan {
    enum { TUTTI_LOAN_NONE, TUTTI_LOAN_TO_OFFER, TUTTI_LOAN_OFFERED } state;
    uint64_t seen_fetches; /* each new one is progress, so that a long block cannot time out */
};

void tutti_lender_init(struct tutti_lender *lender, const struct tutti_team *team);

/* Whether this rank wants loans in a scatter of `bytes` in all. */
static inline bool tutti_lender_is_willing(const struct tutti_lender *lender, const struct tutti_call *call,
                                           size_t bytes)
{
    return TUTTI_UNLIKELY(bytes >= lender->least_bytes) && !call->packer;
}

/* A block that is much of the whole would leave its rank fetching long after the root could have sent it. */
static inline bool tutti_loan_suits(size_t block_bytes, size_t all_bytes)
{
    return block_bytes >= TUTTI_LOAN_LEAST_BYTES && block_bytes <= all_bytes / 3;
}

/* Comes before the loans of the call with this stamp. */
void tutti_lender_begin(struct tutti_lender *lender, uint64_t stamp);
/* After a failure. No borrower then accepts what it fetches, so the buffer may change. */
void tutti_lender_recall(struct tutti_lender *lender);

/* Advances the loan of a block with this label. It is done once the block is fetched. A declined
 * one becomes TUTTI_LOAN_NONE. It fails, and gives the label, if the peer's message is not an answer. */
enum tutti_progress tutti_loan_advance(struct tutti_lender *lender, struct tutti_loan *loan,
                                       struct tutti_channels *channels, int peer, const char *from,
                                       uint64_t *label);

/* Takes and answers an offer that has come, for a block with this label. Gives TUTTI_MOVED if it declines. */
enum tutti_progress tutti_loan_borrow(struct tutti_channels *channels, int peer, char *to, size_t bytes,
                                      uint64_t label);

#endif
