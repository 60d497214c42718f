#include "trace/profiler.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/process.h"

enum { RING_ENTRIES = 8192, LARGEST_BATCH = RING_ENTRIES / 4 };

struct entry {
    struct tutti_posted_call call;
    _Atomic uint64_t latency_ns;
};

struct ring {
    _Alignas(TUTTI_APART_BYTES) _Atomic uint64_t posted;
    struct entry entries[RING_ENTRIES];
};

struct board {
    _Atomic uint64_t claimed; /* collectives that some rank has undertaken to print */
    atomic_bool takes_part[TUTTI_MAX_RANKS];
    struct ring rings[];
};

struct tutti_profiler {
    const struct tutti_team *team;
    struct board *board;
    uint64_t batch, looked_ns, process;
    struct tutti_profiler *next;
};

static struct tutti_profiler *profilers; /* guarded by TUTTI_LOCK_OBSERVERS */

size_t tutti_profiler_area_bytes(int ranks)
{
    return sizeof(struct board) + (size_t)ranks * sizeof(struct ring);
}

/* Returns false if a rank that is far ahead has written over it. */
static bool print_collective(const struct tutti_profiler *profiler, uint64_t index)
{
    struct tutti_signature call = { 0 };
    uint64_t least_ns = UINT64_MAX, most_ns = 0;
    int quickest = 0, slowest = 0;
    for (int rank = 0; rank < profiler->team->size; rank++) {
        if (!profiler->board->takes_part[rank])
            continue;
        const struct ring *ring = &profiler->board->rings[rank];
        uint64_t latency_ns = ring->entries[index % RING_ENTRIES].latency_ns;
        call = tutti_call_read(&ring->entries[index % RING_ENTRIES].call);
        if (ring->posted - index >= RING_ENTRIES)
            return false;
        if (latency_ns < least_ns)
            least_ns = latency_ns, quickest = rank;
        if (latency_ns > most_ns)
            most_ns = latency_ns, slowest = rank;
    }
    tutti_log_print(
        "LATENCY",
        "communicator %08" PRIx64 ", collective %" PRIu64 ", %s, %.6f MiB: min %.3f us on rank %d, "
        "max %.3f us on rank %d, skew %" PRIu64 "%%",
        profiler->team->control->name >> 32, index + 1, tutti_signature_describe(call).text,
        (double)tutti_signature_block_bytes(call) / (double)TUTTI_MIB, (double)least_ns / 1e3, quickest,
        (double)most_ns / 1e3, slowest, 100 * (most_ns - least_ns) / tutti_max(least_ns, 1));
    return true;
}

/* Prints what all ranks have posted, if that is at least `least` collectives. */
static void print_complete(const struct tutti_profiler *profiler, uint64_t least)
{
    struct board *board = profiler->board;
    uint64_t first = board->claimed, end = UINT64_MAX, lost = 0;
    for (int rank = 0; rank < profiler->team->size; rank++)
        if (board->takes_part[rank])
            end = tutti_min(end, board->rings[rank].posted);
    do {
        if (end < first + least)
            return;
    } while (!atomic_compare_exchange_weak(&board->claimed, &first, end));
    for (uint64_t index = first; index < end; index++)
        lost += !print_collective(profiler, index);
    if (lost)
        tutti_warn("the latencies of %" PRIu64 " collectives are lost: one rank was too far ahead", lost);
}

void tutti_profiler_post(struct tutti_profiler *profiler, struct tutti_signature collective,
                         uint64_t latency_ns, uint64_t now_ns)
{
    struct ring *ring = &profiler->board->rings[profiler->team->rank];
    uint64_t index = atomic_load_explicit(&ring->posted, memory_order_relaxed);
    struct entry *entry = &ring->entries[index % RING_ENTRIES];
    tutti_call_post(&entry->call, collective);
    atomic_store_explicit(&entry->latency_ns, latency_ns, memory_order_release);
    ring->posted = index + 1;
    /* A slow job does not have to wait for a whole batch. */
    bool is_due = now_ns >= profiler->looked_ns + TUTTI_SECOND_NS;
    if (is_due || (index + 1) % profiler->batch == 0) {
        profiler->looked_ns = now_ns;
        print_complete(profiler, is_due ? 1 : tutti_divide_up(profiler->batch, 2));
    }
}

ncclResult_t tutti_profiler_create(const struct tutti_team *team, void *area, uint64_t batch,
                                   struct tutti_profiler **profiler)
{
    struct tutti_profiler *made = malloc(sizeof *made);
    if (!made)
        return TUTTI_FAIL_ERRNO(ENOMEM, "start the latency profiler");
    tutti_lock(TUTTI_LOCK_OBSERVERS);
    *made = (struct tutti_profiler){
        team,     area, tutti_max(1, tutti_min(batch, LARGEST_BATCH)), tutti_now_ns(), tutti_process_id(),
        profilers
    };
    *profiler = profilers = made;
    tutti_unlock(TUTTI_LOCK_OBSERVERS);
    made->board->takes_part[team->rank] = true;
    return ncclSuccess;
}

void tutti_profiler_destroy(struct tutti_profiler *profiler)
{
    tutti_lock(TUTTI_LOCK_OBSERVERS);
    struct tutti_profiler **link = &profilers;
    while (*link != profiler)
        link = &(*link)->next;
    *link = profiler->next;
    tutti_unlock(TUTTI_LOCK_OBSERVERS);
    print_complete(profiler, 1);
    free(profiler);
}

__attribute__((destructor)) static void print_at_exit(void)
{
    tutti_lock(TUTTI_LOCK_OBSERVERS);
    for (const struct tutti_profiler *profiler = profilers; profiler; profiler = profiler->next)
        if (profiler->process == tutti_process_id())
            print_complete(profiler, 1);
    tutti_unlock(TUTTI_LOCK_OBSERVERS);
}
