#include "plan/staging.h"

/* Each rank's share of a bank. */
#define BANK_SHARE_BYTES (1088 * TUTTI_KIB)
/* Before the banks: room for the cells of two ranks that are small enough to share cache lines.
 * It also keeps the first cells off the start of a page, where long buffers tend to begin: reduce/copy.c has
 * to do without its fastest copy between places that are that close within a page. */
#define PAIR_BYTES TUTTI_KIB
/* Keeps equal cursors in different outboxes out of the same cache set. */
#define OUTBOX_STRIDE_BYTES (TUTTI_OUTBOX_BYTES + 5 * (size_t)TUTTI_APART_BYTES)

static size_t bank_offset(int ranks, int bank)
{
    return PAIR_BYTES + (size_t)bank * (size_t)ranks * BANK_SHARE_BYTES;
}

static size_t outbox_offset(int ranks, int rank)
{
    return bank_offset(ranks, 2) + (size_t)rank * OUTBOX_STRIDE_BYTES;
}

size_t tutti_staging_bytes(int ranks)
{
    return outbox_offset(ranks, ranks);
}

/* Slicing costs a second wait, and spares each rank reading the whole of every other's block. */
static bool is_worth_slicing(const struct tutti_schedule_request *request, struct tutti_shape shape)
{
    if (!tutti_shape_reduces(shape) || shape.dests == TUTTI_SIDE_EACH || tutti_shape_scans(shape) ||
        request->ranks == 1)
        return false;
    size_t read_bytes = request->block_bytes * (size_t)(request->ranks - 1);
    /* A lone root reads the least in all, and slicing only shares that out among idle cores. */
    if (shape.dests == TUTTI_SIDE_ROOT)
        return !request->crowded && request->ranks > 2 && read_bytes > 64 * TUTTI_KIB;
    /* Two ranks read as much of each other's either way. */
    return read_bytes > (request->crowded || request->ranks == 2 ? 128 : 32) * TUTTI_KIB;
}

/* What a rank should write in one round: enough to make the wait cheap, and little enough to stay in the
 * cache. A wait on a shared core costs a context switch. */
static size_t round_bytes(const struct tutti_schedule_request *request, enum tutti_route route)
{
    size_t outbox_bytes = (request->crowded ? 256 : 64) * TUTTI_KIB;
    /* A scatter's root writes that much for every rank, and can be cancelled only between rounds. */
    if (request->kind == TUTTI_SCATTER)
        return tutti_min(outbox_bytes, 8 * TUTTI_MIB / (size_t)request->ranks);
    if (route == TUTTI_ROUTE_OUTBOX)
        return outbox_bytes;
    return (request->crowded ? 1024 : 256) * TUTTI_KIB;
}

/* Short links read the least, but each is a wait. With short blocks a rank reads about as many cells as there
 * are links. A total that has been rounded or scaled cannot be passed on. */
static int link_ranks(const struct tutti_schedule_request *request)
{
    if (!request->is_plain)
        return request->ranks;
    if (request->block_bytes > 2 * TUTTI_KIB)
        return 1;
    int length = 4;
    while (length * length < request->ranks)
        length++;
    return length;
}

static size_t cells_per_rank(const struct tutti_staging *staging)
{
    return staging->multicast || staging->route == TUTTI_ROUTE_OUTBOX
               ? 1
               : tutti_max((size_t)staging->ranks - 1, 1);
}

void tutti_staging_choose(const struct tutti_schedule_request *request, struct tutti_staging *staging)
{
    struct tutti_shape shape = tutti_shape_of(request->kind);
    size_t ranks = (size_t)request->ranks;
    *staging = (struct tutti_staging){ .ranks = request->ranks, .part_bytes = request->block_bytes };
    staging->sliced = is_worth_slicing(request, shape);
    staging->multicast = !staging->sliced && shape.dests != TUTTI_SIDE_EACH;
    staging->link_ranks = link_ranks(request);
    bool flows_one_way = tutti_shape_scans(shape) || (tutti_shape_has_root(shape) && !staging->sliced);
    staging->route = flows_one_way ? TUTTI_ROUTE_OUTBOX : TUTTI_ROUTE_EXCHANGE;
    if (staging->sliced)
        staging->part_bytes = tutti_staging_slice_bytes(request->block_bytes, request->ranks);

    size_t cells = cells_per_rank(staging);
    size_t chunks = staging->sliced && request->kind == TUTTI_ALL_REDUCE_BIAS ? 2 : 1;
    size_t room_bytes = staging->route == TUTTI_ROUTE_OUTBOX ? TUTTI_OUTBOX_BYTES / TUTTI_RING_RECORD_SHARE
                                                             : BANK_SHARE_BYTES;
    size_t wanted_bytes = tutti_max(round_bytes(request, staging->route) / cells, 8 * TUTTI_KIB);
    size_t fitting_bytes = room_bytes / cells - TUTTI_APART_BYTES;
    size_t largest_bytes =
        tutti_round_down(tutti_min(wanted_bytes, fitting_bytes / chunks), TUTTI_LINE_BYTES);
    staging->chunk_bytes = tutti_min(largest_bytes, tutti_round_up(staging->part_bytes, TUTTI_STAMP_BYTES));

    staging->cell_bytes = tutti_ring_record_bytes(staging->chunk_bytes + TUTTI_STAMP_BYTES +
                                                  (request->has_scalars ? sizeof(uint64_t) : 0));
    /* More than two ranks would queue for a shared line. */
    if (ranks > 2 && staging->route == TUTTI_ROUTE_EXCHANGE)
        staging->cell_bytes = tutti_max(staging->cell_bytes, TUTTI_LINE_BYTES);
    if (chunks == 2) {
        staging->bias_offset = staging->cell_bytes;
        staging->cell_bytes += staging->chunk_bytes;
    }
}

static size_t exchange_cell_index(const struct tutti_staging *staging, int source, int dest, bool swapped)
{
    if (staging->multicast)
        return (size_t)(swapped && source + 1 == staging->ranks ? 0 : source + swapped);
    int row = swapped ? dest : source, column = swapped ? source : dest;
    return (size_t)row * (size_t)(staging->ranks - 1) + (size_t)(column - (column > row));
}

static size_t exchange_cell_offset(const struct tutti_staging *staging, int source, int dest, int turn)
{
    int bank = turn % 2;
    /* An answered cell comes back to its sender, which is then the last to have read it. */
    bool swapped = turn / 2 && !staging->sliced;
    size_t offset = exchange_cell_index(staging, source, dest, swapped) * staging->cell_bytes;
    /* With both banks in one line, each trip of that line between two cores completes a call. */
    if (4 * staging->cell_bytes <= TUTTI_LINE_BYTES)
        return (size_t)bank * 2 * staging->cell_bytes + offset;
    return bank_offset(staging->ranks, bank) + offset;
}

void tutti_staging_offsets(const struct tutti_staging *staging, int source, int dest, size_t within,
                           size_t offsets[TUTTI_TURNS])
{
    const struct tutti_staging unaliased = *staging;
    for (int turn = 0; turn < TUTTI_TURNS; turn++)
        offsets[turn] = within + (unaliased.route == TUTTI_ROUTE_EXCHANGE
                                      ? exchange_cell_offset(&unaliased, source, dest, turn)
                                      : outbox_offset(unaliased.ranks, unaliased.multicast ? source : dest));
}
