#include "exec/host/chain.h"

/* With its envelope, that fits in the 64 KiB that Linux passes through TCP at a time. */
enum { SHORT_PIECE_BYTES = 60 << 10 };
enum { LEAST_LONG_BYTES = 4 * TUTTI_LETTER_BYTES, MOST_PIECE_BYTES = TUTTI_NETWORK_MESSAGE_BYTES / 4 };

struct piece {
    size_t count;
    const char *own;
    char *result;          /* NULL on a rank that gets none */
    char *prefix, *totals; /* of the ranks before this one, and with it */
};

void tutti_chain_start(struct tutti_chain *chain, struct tutti_courier *courier,
                       const struct tutti_fold_kernels *kernels, const struct tutti_call *call,
                       uint64_t stamp)
{
    struct tutti_signature signature = call->signature;
    int sources = tutti_scan_sources(tutti_shape_of(signature.kind), call->team->rank);
    *chain = (struct tutti_chain){ courier, { kernels, signature.type, signature.op, sources }, 0, false };
    tutti_courier_begin_call(courier, call, stamp, 2);
}

/* Of an element that a rank hands on. */
static size_t unit_bytes(const struct tutti_chain *chain, int sender)
{
    return tutti_type_bytes(sender ? tutti_partial_type(&chain->partial) : chain->partial.type);
}

/* All ranks can be at work at once if there are two pieces for each hop. A letter waits for no request, but
 * is copied at both ends, so longer pieces have to be worth their requests. */
static size_t piece_bytes(const struct tutti_chain *chain, const struct tutti_call *call)
{
    size_t share_bytes = call->signature.count * unit_bytes(chain, 1) / (2 * ((size_t)call->team->size - 1));
    return share_bytes < LEAST_LONG_BYTES
               ? SHORT_PIECE_BYTES
               : tutti_min(tutti_round_down(share_bytes, TUTTI_LINE_BYTES), MOST_PIECE_BYTES);
}

static struct piece next_piece(const struct tutti_chain *chain, const struct tutti_call *call)
{
    size_t done_bytes = chain->done_count * unit_bytes(chain, 0), room_bytes = piece_bytes(chain, call);
    struct piece piece = {
        tutti_min(call->signature.count - chain->done_count, room_bytes / unit_bytes(chain, 1)),
        (const char *)call->send + done_bytes, chain->partial.ranks ? (char *)call->recv + done_bytes : NULL,
        chain->courier->scratch, chain->courier->scratch + room_bytes
    };
    if (call->signature.kind == TUTTI_SCAN && tutti_partial_is_plain(&chain->partial))
        piece.totals = piece.result;
    return piece;
}

static void fold_in(const struct tutti_chain *chain, const struct piece *piece, int rank)
{
    const struct tutti_partial *partial = &chain->partial;
    const void *sources[] = { piece->prefix, piece->own };
    uint64_t scalars[2];
    if (unit_bytes(chain, rank - 1) == unit_bytes(chain, 0)) {
        tutti_partial_begin(partial, sources, scalars, 2, piece->totals, piece->count);
    } else {
        tutti_partial_begin(partial, sources + 1, scalars, 1, piece->totals, piece->count);
        tutti_partial_merge(partial, piece->prefix, piece->totals, piece->totals, piece->count);
    }
}

static void store_result(const struct tutti_chain *chain, const struct piece *piece, int rank)
{
    const struct tutti_partial *partial = &chain->partial;
    const void *folded = partial->ranks == rank ? piece->prefix : rank ? piece->totals : piece->own;
    if (partial->ranks == 1)
        partial->kernels->reduce[partial->type][partial->op](&(struct tutti_fold){
            &folded, (void *[]){ piece->result }, .bytes = piece->count * unit_bytes(chain, 0),
            .source_count = 1, .dest_count = 1 });
    else if (piece->result && folded != piece->result)
        tutti_partial_end(partial, folded, NULL, piece->result, piece->count);
}

/* The next rank gets a piece before this one sees to its own result. */
static enum tutti_progress step(struct tutti_chain *chain, const struct tutti_call *call, int spins,
                                int *awaited_peer)
{
    int rank = call->team->rank;
    bool is_last = rank == call->team->size - 1;
    struct piece piece = next_piece(chain, call);
    enum tutti_progress progress = TUTTI_DONE;
    if (rank && !chain->has_prefix) {
        progress = tutti_courier_take(chain->courier, call, *awaited_peer = rank - 1, piece.prefix,
                                      piece.count * unit_bytes(chain, rank - 1), SIZE_MAX, spins);
        if (progress != TUTTI_DONE)
            return progress;
        if (!is_last || call->signature.kind == TUTTI_SCAN)
            fold_in(chain, &piece, rank);
        chain->has_prefix = true;
        return TUTTI_MOVED;
    }
    if (!is_last)
        progress =
            tutti_courier_put(chain->courier, *awaited_peer = rank + 1, rank ? piece.totals : piece.own,
                              piece.count * unit_bytes(chain, rank), false);
    if (progress != TUTTI_DONE)
        return progress;
    store_result(chain, &piece, rank);
    chain->has_prefix = false;
    chain->done_count += piece.count;
    return chain->done_count == call->signature.count ? TUTTI_DONE
           : tutti_team_is_interrupted(call->team)    ? TUTTI_FAILED
                                                      : TUTTI_MOVED;
}

enum tutti_progress tutti_chain_advance(struct tutti_chain *chain, const struct tutti_call *call, int spins,
                                        int *awaited_peer)
{
    enum tutti_progress progress = TUTTI_STUCK;
    for (bool has_polled = false;;) {
        enum tutti_progress stepped = step(chain, call, spins, awaited_peer);
        if (stepped >= TUTTI_DONE)
            return stepped;
        if (!tutti_courier_go_on(chain->courier, stepped, &has_polled))
            return progress;
        progress = tutti_max(progress, stepped);
    }
}
