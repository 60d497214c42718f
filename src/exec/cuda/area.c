#include "exec/cuda/area.h"

_Static_assert(sizeof(struct tutti_descriptor) == TUTTI_LINE_BYTES, "one read across the bus");
_Static_assert(sizeof(struct tutti_mailbox) == TUTTI_APART_BYTES, "polled by different streams");

/* Every process pins the board, which is much of an init's time. So a larger team has less for each rank. */
static const size_t ALL_RINGS_BYTES = 2 * TUTTI_MIB, MOST_RING_SLOTS = 1024;
static const size_t ALL_SPARE_POSTINGS = 32768, MOST_SPARE_POSTINGS = 4096;

static void *take(uintptr_t *cursor, size_t bytes)
{
    void *taken = tutti_device_pointer(*cursor);
    *cursor += tutti_round_up(bytes, TUTTI_APART_BYTES);
    return taken;
}

int tutti_slot_lines(int ranks, int workers, bool is_uneven)
{
    size_t bytes = tutti_slot_references_bytes(workers) + (is_uneven ? tutti_slot_extents_bytes(ranks) : 0);
    return 1 + (int)tutti_divide_up(bytes, TUTTI_LINE_BYTES);
}

struct tutti_area tutti_area_at(uintptr_t base, int ranks, int workers)
{
    size_t n = (size_t)ranks, longest_lines = (size_t)tutti_slot_lines(ranks, workers, workers > 0);
    size_t wanted_lines = workers ? MOST_RING_SLOTS * (size_t)tutti_slot_lines(ranks, workers, false) : 0;
    struct tutti_area area = {
        .ring_lines =
            (int)tutti_max(tutti_min(wanted_lines, ALL_RINGS_BYTES / n / TUTTI_LINE_BYTES), longest_lines),
    };
    struct tutti_board *board = &area.board;
    *board = (struct tutti_board){
        .ranks = ranks,
        .lines_per_rank = 2 * area.ring_lines + (int)longest_lines,
        .postings_per_rank = 4 * ranks + (int)tutti_min(ALL_SPARE_POSTINGS / n, MOST_SPARE_POSTINGS),
        .exports_per_rank = 4 * ranks + 1024,
    };

    uintptr_t cursor = base;
    board->progress = take(&cursor, sizeof *board->progress);
    board->mailboxes = take(&cursor, n * sizeof *board->mailboxes);
    board->slots = take(&cursor, n * board->lines_per_rank * sizeof *board->slots);
    board->postings = take(&cursor, n * board->postings_per_rank * sizeof *board->postings);
    board->backlogs = take(&cursor, n * n * sizeof *board->backlogs);
    board->backlog_locks = take(&cursor, (size_t)workers * workers * sizeof *board->backlog_locks);
    board->mapped = take(&cursor, n * board->exports_per_rank * sizeof *board->mapped);
    area.pinned_bytes = tutti_round_up(cursor - base, TUTTI_LARGEST_PAGE_BYTES);

    cursor = base + area.pinned_bytes;
    area.desks = take(&cursor, n * sizeof *area.desks);
    area.offers = take(&cursor, n * board->exports_per_rank * sizeof *area.offers);
    area.bytes = cursor - base;
    return area;
}
