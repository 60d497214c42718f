#include "exec/host/loan.h"

#include <sys/prctl.h>
#include <sys/uio.h>

/* A fetch can be cancelled between pieces. */
#define PIECE_BYTES (4 * TUTTI_MIB)

struct offer {
    const char *block;
    const void *witness_place;
    uint64_t witness;
};

enum answer { FETCHED, DECLINED, BARRED };

/* ---- The root ---- */

/* With many cores, the root's copies alone take longer than a fetch. With few, the total work counts, and
 * that of staging is less for as long as the buffers and every rank's ring stay in the cache. */
void tutti_lender_init(struct tutti_lender *lender, const struct tutti_team *team)
{
    enum { MANY_CORES = 4, BLOCK_BYTES = 512 << 10 };
    bool is_fit = team->size > 2 && !team->remote && !tutti_team_has_gpu_ranks(team);
    bool has_many_cores = team->size >= MANY_CORES * (1 + team->cores.sharers) && !team->cores.rationed;
    size_t blocks_bytes = (size_t)team->size * (has_many_cores ? BLOCK_BYTES : TUTTI_LOAN_LEAST_BYTES);
    lender->least_bytes =
        !is_fit ? SIZE_MAX
                : tutti_max(blocks_bytes,
                            has_many_cores ? 0 : 2 * TUTTI_CACHE_BYTES / tutti_max((size_t)team->size, 4));
}

void tutti_lender_begin(struct tutti_lender *lender, uint64_t stamp)
{
    lender->witness = stamp | 1;
}

void tutti_lender_recall(struct tutti_lender *lender)
{
    atomic_exchange(&lender->witness, 0); /* which also keeps the program's later stores behind it */
}

enum tutti_progress tutti_loan_advance(struct tutti_lender *lender, struct tutti_loan *loan,
                                       struct tutti_channels *channels, int peer, const char *from,
                                       uint64_t *label)
{
    *label += TUTTI_LOAN_LABEL;
    if (loan->state == TUTTI_LOAN_TO_OFFER) {
        struct offer offer = { from, &lender->witness, lender->witness };
        if (tutti_channel_put(channels, peer, (const char *)&offer, sizeof offer, *label) != TUTTI_DONE)
            return TUTTI_STUCK;
        loan->state = TUTTI_LOAN_OFFERED;
        return TUTTI_MOVED;
    }
    enum answer answer;
    enum tutti_progress progress =
        tutti_channel_take(channels, peer, (char *)&answer, sizeof answer, SIZE_MAX, label, 0);
    if (progress == TUTTI_STUCK) {
        uint64_t seen = loan->seen_fetches;
        loan->seen_fetches =
            atomic_load_explicit(&channels->peers[peer].out.report->fetches, memory_order_relaxed);
        return loan->seen_fetches == seen ? TUTTI_STUCK : TUTTI_MOVED;
    }
    if (progress != TUTTI_DONE)
        return progress;
    loan->state = TUTTI_LOAN_NONE;
    if (answer == BARRED && lender->least_bytes != SIZE_MAX) {
        tutti_info(TUTTI_SUBSYS_SHM,
                   "rank %d: its long scatters will be staged, since rank %d may not read its memory",
                   channels->team->rank, peer);
        lender->least_bytes = SIZE_MAX;
    }
    return answer == FETCHED ? TUTTI_DONE : TUTTI_MOVED;
}

/* ---- The others ---- */

static bool fetch(int pid, void *to, const void *from, size_t bytes)
{
    return process_vm_readv(pid, &(struct iovec){ to, bytes }, 1, &(struct iovec){ (void *)from, bytes }, 1,
                            0) == (ssize_t)bytes;
}

/* In another PID namespace, the root's number may be a stranger's. */
static bool is_on_offer(int pid, const struct offer *offer)
{
    uint64_t witness;
    return fetch(pid, &witness, offer->witness_place, sizeof witness) && witness == offer->witness;
}

static enum answer fetch_block(const struct tutti_channels *channels, int peer, const struct offer *offer,
                               char *to, size_t bytes)
{
    const struct tutti_team *team = channels->team;
    int pid = tutti_team_member(team, peer)->pid;
    /* A filter may answer the call by killing the process. */
    if (prctl(PR_GET_SECCOMP) > 0 || !is_on_offer(pid, offer))
        return BARRED;
    for (size_t done = 0; done < bytes; done += PIECE_BYTES) {
        if (tutti_team_is_interrupted(team) ||
            !fetch(pid, to + done, offer->block + done, tutti_min(bytes - done, PIECE_BYTES)))
            return DECLINED;
        channels->peers[peer].in.report->fetches++; /* and so the witness is read after the piece */
    }
    return is_on_offer(pid, offer) ? FETCHED : DECLINED;
}

enum tutti_progress tutti_loan_borrow(struct tutti_channels *channels, int peer, char *to, size_t bytes,
                                      uint64_t label)
{
    struct offer offer;
    label += TUTTI_LOAN_LABEL;
    tutti_channel_take(channels, peer, (char *)&offer, sizeof offer, SIZE_MAX, &label, 0);
    enum answer answer = channels->packer ? DECLINED : fetch_block(channels, peer, &offer, to, bytes);
    /* There is room, since the root has taken all earlier messages. */
    tutti_channel_put(channels, peer, (const char *)&answer, sizeof answer, label);
    return answer == FETCHED ? TUTTI_DONE : TUTTI_MOVED;
}
