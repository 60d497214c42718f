#include "exec/cuda/slots.h"

#include <errno.h>
#include <stdlib.h>

ncclResult_t tutti_slots_create(struct tutti_slots *slots, const struct tutti_cuda_crew *crew, int rank)
{
    *slots = (struct tutti_slots){ .crew = crew, .rank = rank };
    slots->sequences = calloc((size_t)crew->area.ring_lines, sizeof *slots->sequences);
    return slots->sequences ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "create a GPU rank");
}

void tutti_slots_destroy(struct tutti_slots *slots)
{
    free(slots->sequences);
}

static int last_slot(const struct tutti_area *area)
{
    return 2 * area->ring_lines;
}

static bool claim(struct tutti_slots *slots, int first, int lines, uint64_t sequence)
{
    uint64_t finished = slots->crew->area.board.progress->sequence;
    for (int line = first; line < first + lines; line++)
        if (slots->sequences[line] > finished)
            return false;
    for (int line = first; line < first + lines; line++)
        slots->sequences[line] = sequence;
    return true;
}

/* Every call moves the ring on, so that all ranks have the same slot as a rule. */
static int choose(struct tutti_slots *slots, bool is_captured, int lines, uint64_t sequence)
{
    const struct tutti_area *area = &slots->crew->area;
    int first = slots->next_line + lines <= area->ring_lines ? slots->next_line : 0;
    slots->next_line = first + lines;
    if (!is_captured)
        return claim(slots, first, lines, sequence) ? first : last_slot(area);
    if (slots->captured_lines + lines > area->ring_lines)
        return last_slot(area);
    first = area->ring_lines + slots->captured_lines;
    slots->captured_lines += lines;
    return first;
}

int tutti_slots_post(struct tutti_slots *slots, struct tutti_cuda_lane *lane,
                     const struct tutti_descriptor *descriptor, const uint64_t *references,
                     const struct tutti_extent *extents)
{
    const struct tutti_cuda_crew *crew = slots->crew;
    int ranks = crew->area.board.ranks;
    int slot = choose(slots, lane->is_captured, tutti_slot_lines(ranks, crew->workers, extents != NULL),
                      descriptor->sequence);
    bool is_queued = slot == last_slot(&crew->area);
    char *to = (char *)tutti_board_slot(is_queued ? &crew->gpu_board : &crew->area.board, slots->rank, slot);
    const struct {
        const void *from;
        size_t bytes;
    } parts[] = { { descriptor, sizeof *descriptor },
                  { references, tutti_slot_references_bytes(crew->workers) },
                  { extents, tutti_slot_extents_bytes(ranks) } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(parts) && parts[i].from; to += parts[i++].bytes) {
        if (is_queued)
            tutti_cuda_lane_write_words(lane, to, parts[i].from, parts[i].bytes);
        else
            memcpy(to, parts[i].from, parts[i].bytes);
    }
    atomic_thread_fence(memory_order_release);
    tutti_cuda_lane_write_flag(lane, &crew->gpu_board.mailboxes[slots->rank].flag,
                               (uint32_t)slot << TUTTI_FLAG_TAG_SHIFT | TUTTI_FLAG_READY);
    return slot;
}
