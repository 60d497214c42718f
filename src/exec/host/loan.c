#include "exec/host/loan.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>

#include "link/heap.h"
#include "link/socket.h"

/* Between pieces a borrower serves its other calls, and can be cancelled. */
#define PIECE_BYTES (4 * TUTTI_MIB)

struct offer {
    uint64_t place; /* in the heap, or an address */
    struct tutti_heap_name heap;
    uint64_t witness;
    const void *witness_place; /* in the lender's own memory; NULL if the message is in the heap */
};

enum answer { COPIED, DECLINED, BARRED, ANSWERS };

/* A put and a take may be under way at once, on different threads. */
struct tutti_loan_pair {
    struct {
        enum { BETWEEN_MESSAGES, TO_OFFER, OFFERED, PLAIN } state;
        struct offer offer;
        _Atomic uint64_t witness;
        uint64_t seen_bytes; /* borrowed: more is progress, so that a long message cannot time out */
        _Atomic uint64_t declined;
        bool cannot_map; /* the peer */
    } out;
    struct {
        bool has_offer;
        struct offer offer;
        struct tutti_heap_view view;
    } in;
};

/* With many cores, the root's copies alone take longer than a fetch. With few, the total work counts, and
 * that of staging is less for as long as the buffers and every rank's ring stay in the cache. */
static size_t least_scatter_bytes(const struct tutti_team *team)
{
    enum { MANY_CORES = 4, BLOCK_BYTES = 512 << 10 };
    if (team->size <= 2 || team->remote || tutti_team_has_gpu_ranks(team))
        return SIZE_MAX;
    size_t ranks = (size_t)team->size;
    if (team->size >= MANY_CORES * (1 + team->cores.sharers) && !team->cores.rationed)
        return ranks * BLOCK_BYTES;
    return tutti_max(ranks * TUTTI_LOAN_LEAST_BYTES, 2 * TUTTI_CACHE_BYTES / tutti_max(ranks, 4));
}

bool tutti_loans_init(struct tutti_loans *loans, struct tutti_channels *channels)
{
    struct tutti_team *team = channels->team;
    *loans = (struct tutti_loans){ channels, .least_scatter_bytes = least_scatter_bytes(team) };
    return TUTTI_ARENA_ZEROS(&team->arena, loans->pairs, team->size);
}

void tutti_loans_free(struct tutti_loans *loans)
{
    for (int peer = 0; loans->pairs && peer < loans->channels->team->size; peer++)
        tutti_heap_view_close(&loans->pairs[peer].in.view);
}

/* ---- Lending ---- */

static bool make_offer(struct tutti_loans *loans, int peer, const char *from, size_t bytes, bool wants_fetch)
{
    struct tutti_loan_pair *pair = &loans->pairs[peer];
    struct tutti_lane *lane = &loans->channels->peers[peer].out;
    struct offer *offer = &pair->out.offer;
    *offer = (struct offer){ .witness = tutti_hash_chain(lane->stamp, 0) | 1 };
    if (pair->out.cannot_map || !tutti_heap_locate(from, bytes, &offer->place, &offer->heap)) {
        if (!wants_fetch)
            return false;
        offer->place = (uintptr_t)from, offer->witness_place = &pair->out.witness;
    }
    pair->out.witness = lane->report->on_offer = offer->witness;
    return true;
}

static void note_barred(struct tutti_loans *loans, int peer)
{
    int rank = loans->channels->team->rank;
    if (!loans->pairs[peer].out.offer.witness_place) {
        tutti_info(TUTTI_SUBSYS_SHM,
                   "rank %d: its long messages to rank %d will be staged, since that cannot map them", rank,
                   peer);
        loans->pairs[peer].out.cannot_map = true;
    } else if (loans->least_scatter_bytes != SIZE_MAX) {
        tutti_info(TUTTI_SUBSYS_SHM,
                   "rank %d: its long scatters will be staged, since rank %d may not read its memory", rank,
                   peer);
        loans->least_scatter_bytes = SIZE_MAX;
    }
}

static enum tutti_progress await_answer(struct tutti_loans *loans, int peer)
{
    struct tutti_loan_pair *pair = &loans->pairs[peer];
    const struct tutti_lane *lane = &loans->channels->peers[peer].out;
    /* Acquire: the peer's reads come before the program's next stores. */
    uint64_t answer =
        atomic_load_explicit(&lane->report->answer, memory_order_acquire) - lane->messages * ANSWERS;
    if (answer >= ANSWERS) {
        uint64_t seen = pair->out.seen_bytes;
        pair->out.seen_bytes = atomic_load_explicit(&lane->report->borrowed_bytes, memory_order_relaxed);
        return pair->out.seen_bytes == seen ? TUTTI_STUCK : TUTTI_MOVED;
    }
    if (answer == COPIED)
        return TUTTI_DONE;
    if (answer == BARRED)
        note_barred(loans, peer);
    pair->out.declined++;
    pair->out.state = PLAIN;
    return TUTTI_MOVED;
}

enum tutti_progress tutti_loans_put(struct tutti_loans *loans, int peer, const char *from, size_t bytes,
                                    uint64_t label, bool wants_fetch)
{
    struct tutti_loan_pair *pair = &loans->pairs[peer];
    if (pair->out.state == BETWEEN_MESSAGES)
        pair->out.state = make_offer(loans, peer, from, bytes, wants_fetch) ? TO_OFFER : PLAIN;
    if (pair->out.state == TO_OFFER) {
        if (tutti_channel_put(loans->channels, peer, (const char *)&pair->out.offer, sizeof pair->out.offer,
                              label ^ TUTTI_OFFER_LABEL) != TUTTI_DONE)
            return TUTTI_STUCK;
        pair->out.state = OFFERED;
        return TUTTI_MOVED;
    }
    enum tutti_progress progress = pair->out.state == OFFERED ? await_answer(loans, peer) : TUTTI_STUCK;
    if (pair->out.state == PLAIN)
        progress = tutti_max(progress, tutti_channel_put(loans->channels, peer, from, bytes, label));
    if (progress == TUTTI_DONE)
        pair->out.state = BETWEEN_MESSAGES;
    return progress;
}

void tutti_loans_recall(struct tutti_loans *loans, int peer)
{
    /* The exchange also keeps the program's later stores behind it. */
    if (loans->pairs[peer].out.state == OFFERED)
        atomic_exchange(&loans->channels->peers[peer].out.report->on_offer, 0);
}

uint64_t tutti_loans_declined(const struct tutti_loans *loans, int peer)
{
    return loans->pairs[peer].out.declined;
}

/* ---- Borrowing ---- */

static bool fetch(const struct tutti_loans *loans, int peer, void *to, uintptr_t from, size_t bytes)
{
    return process_vm_readv(tutti_team_member(loans->channels->team, peer)->pid, &(struct iovec){ to, bytes },
                            1, &(struct iovec){ (void *)from, bytes }, 1, 0) == (ssize_t)bytes;
}

/* In another PID namespace, the lender's number may be a stranger's. */
static bool finds_witness(const struct tutti_loans *loans, int peer, const struct offer *offer)
{
    uint64_t witness;
    return fetch(loans, peer, &witness, (uintptr_t)offer->witness_place, sizeof witness) &&
           witness == offer->witness;
}

/* These two give COPIED if the message can be. */
static enum answer prepare_fetch(const struct tutti_loans *loans, int peer)
{
    if (loans->channels->packer)
        return DECLINED;
    /* A filter may answer the call by killing the process. */
    return prctl(PR_GET_SECCOMP) <= 0 && finds_witness(loans, peer, &loans->pairs[peer].in.offer) ? COPIED
                                                                                                  : BARRED;
}

static enum answer prepare_view(struct tutti_loans *loans, int peer, size_t bytes)
{
    const struct offer *offer = &loans->pairs[peer].in.offer;
    struct tutti_heap_view *view = &loans->pairs[peer].in.view;
    struct rlimit addresses;
    bool is_first = !view->base;
    /* A view takes many, which the program may need. */
    if (is_first && getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY)
        return BARRED;
    errno = 0;
    if (!tutti_heap_view_cover(view, &offer->heap, offer->place + bytes))
        return tutti_error_is_shortage(errno) ? DECLINED : BARRED;
    if (is_first)
        tutti_info(TUTTI_SUBSYS_TUNING, "rank %d borrows long messages from rank %d's heap",
                   loans->channels->team->rank, peer);
    return COPIED;
}

/* An abort may give the buffer back before the thread in the call has noticed. */
static bool is_still_lent(const struct tutti_loans *loans, int peer)
{
    const struct offer *offer = &loans->pairs[peer].in.offer;
    return (!offer->witness_place || finds_witness(loans, peer, offer)) &&
           loans->channels->peers[peer].in.report->on_offer == offer->witness &&
           loans->channels->team->control->seats[peer].state == TUTTI_SEAT_TAKEN;
}

static bool copy_piece(struct tutti_loans *loans, int peer, char *to, struct tutti_extent piece,
                       size_t message_bytes)
{
    const struct tutti_channels *channels = loans->channels;
    const struct tutti_loan_pair *pair = &loans->pairs[peer];
    uintptr_t place = pair->in.offer.place + piece.offset_bytes;
    if (pair->in.offer.witness_place)
        return fetch(loans, peer, to + piece.offset_bytes, place, piece.bytes);
    tutti_channels_deliver(channels,
                           loans->gang && !channels->packer ? tutti_gang_hire(loans->gang, channels->copy)
                                                            : channels->packer,
                           to + piece.offset_bytes, pair->in.view.base + place, piece.bytes, message_bytes);
    return true;
}

static enum tutti_progress give_answer(struct tutti_loans *loans, int peer, enum answer answer)
{
    struct tutti_lane *lane = &loans->channels->peers[peer].in;
    loans->pairs[peer].in.has_offer = false;
    atomic_store_explicit(&lane->report->answer, lane->messages * ANSWERS + answer, memory_order_release);
    tutti_doorbell_ring(loans->channels->team, lane->peers_ring);
    return answer == COPIED ? TUTTI_DONE : TUTTI_MOVED;
}

static enum tutti_progress borrow_piece(struct tutti_loans *loans, int peer, char *to, size_t bytes,
                                        size_t limit)
{
    struct tutti_lane_report *report = loans->channels->peers[peer].in.report;
    size_t done_bytes = report->borrowed_bytes;
    size_t end = tutti_min(tutti_min(done_bytes + PIECE_BYTES, bytes), limit);
    if (tutti_team_is_interrupted(loans->channels->team))
        return TUTTI_FAILED;
    if (end <= done_bytes)
        return TUTTI_STUCK;
    if (!copy_piece(loans, peer, to, (struct tutti_extent){ done_bytes, end - done_bytes }, bytes))
        return give_answer(loans, peer, DECLINED);
    atomic_exchange(&report->borrowed_bytes, end); /* and so the piece is read before what follows */
    return end < bytes ? TUTTI_MOVED
                       : give_answer(loans, peer, is_still_lent(loans, peer) ? COPIED : DECLINED);
}

enum tutti_progress tutti_loans_take(struct tutti_loans *loans, int peer, char *to, size_t bytes,
                                     size_t limit, uint64_t *label, int spins)
{
    struct tutti_loan_pair *pair = &loans->pairs[peer];
    if (pair->in.has_offer)
        return borrow_piece(loans, peer, to, bytes, limit);
    uint64_t offers_label = *label ^ TUTTI_OFFER_LABEL;
    enum tutti_progress progress = tutti_channel_take(loans->channels, peer, to, bytes, limit, label, spins);
    if (*label != offers_label)
        return progress;
    loans->channels->peers[peer].in.report->borrowed_bytes = 0;
    tutti_channel_take(loans->channels, peer, (char *)&pair->in.offer, sizeof pair->in.offer, SIZE_MAX, label,
                       0);
    *label ^= TUTTI_OFFER_LABEL;
    enum answer prospect =
        pair->in.offer.witness_place ? prepare_fetch(loans, peer) : prepare_view(loans, peer, bytes);
    if (prospect != COPIED)
        return give_answer(loans, peer, prospect);
    /* The copy waits for the next turn, so that this rank's own offers go out first. */
    pair->in.has_offer = true;
    return TUTTI_MOVED;
}

size_t tutti_loans_copied_bytes(const struct tutti_loans *loans, int peer, bool sends)
{
    const struct tutti_channel *channel = &loans->channels->peers[peer];
    const struct tutti_lane *lane = sends ? &channel->out : &channel->in;
    bool is_under_way =
        sends ? loans->pairs[peer].out.state == OFFERED && lane->report->messages == lane->messages
              : loans->pairs[peer].in.has_offer;
    return is_under_way ? lane->report->borrowed_bytes : 0;
}
