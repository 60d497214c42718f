/* Ranks meet in a barrier of their own, because an MPI's can take milliseconds when ranks share cores.
 * A rank may also be descheduled for all of another's turn, so times are taken across ranks on the
 * machine's one clock. */
#include "versus.h"

#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/args.h"

/* Written by one rank. Nobody can be two meetings ahead, so two sets of times are enough. */
struct seat {
    _Atomic uint64_t meetings;
    struct {
        uint64_t start_ns, stop_ns;
    } times[2];
    char apart[TUTTI_APART_BYTES];
};

static struct {
    struct seat *seats;
    int rank, ranks;
    bool cores_shared;
    uint64_t meetings, start_ns;
} stopwatch;

/* Not an MPI window, since the ranks may be in different network namespaces. */
void *versus_share(int rank, size_t bytes)
{
    char path[64];
    void *memory;
    int file = rank == 0 ? memfd_create("versus", MFD_CLOEXEC) : -1;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), file);
    PMPI_Bcast(path, sizeof path, MPI_CHAR, 0, MPI_COMM_WORLD);
    file = rank == 0 ? file : open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 || ftruncate(file, (off_t)bytes) ||
        (memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        tutti_die("the ranks need one host, for its clock: %s", strerror(errno));
    PMPI_Barrier(MPI_COMM_WORLD);
    close(file);
    return memory;
}

void versus_clock_open(int rank, int ranks, bool cores_shared)
{
    stopwatch.seats = versus_share(rank, (size_t)ranks * sizeof(struct seat));
    stopwatch.rank = rank;
    stopwatch.ranks = ranks;
    stopwatch.cores_shared = cores_shared;
}

/* MPI may have returned with messages still queued, which move only while it is called. */
static void idle(void)
{
    int found;
    MPI_Iprobe(MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
    if (stopwatch.cores_shared)
        sched_yield();
}

/* Returns the latest stop less the earliest start. */
static uint64_t meet(uint64_t start_ns, uint64_t stop_ns)
{
    uint64_t meeting = ++stopwatch.meetings;
    struct seat *mine = &stopwatch.seats[stopwatch.rank];
    mine->times[meeting % 2].start_ns = start_ns;
    mine->times[meeting % 2].stop_ns = stop_ns;
    atomic_store_explicit(&mine->meetings, meeting, memory_order_release);

    for (int rank = 0; rank < stopwatch.ranks; rank++) {
        struct seat *seat = &stopwatch.seats[rank];
        while (atomic_load_explicit(&seat->meetings, memory_order_acquire) < meeting)
            idle();
        start_ns = tutti_min(start_ns, seat->times[meeting % 2].start_ns);
        stop_ns = tutti_max(stop_ns, seat->times[meeting % 2].stop_ns);
    }
    return stop_ns - start_ns;
}

void versus_clock_start(void)
{
    meet(0, 0);
    stopwatch.start_ns = tutti_now_ns();
}

uint64_t versus_clock_stop(void)
{
    return meet(stopwatch.start_ns, tutti_now_ns());
}

uint64_t versus_clock_now(void)
{
    return meet(0, tutti_now_ns());
}
