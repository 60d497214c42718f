#include "shmem/ending.h"

#include <inttypes.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "shmem/gpu.h"

/* A global exit sets each PE's only signal to this, plus the status. */
enum { EXIT_SIGNAL = 0, EXIT_ORDER = 0x100 };
enum { ROUND_US = 20000, ROUNDS_FOR_A_ROLL_CALL = 12, PES_FOR_A_ROLL_CALL = 16, LAST_SECONDS = 5 };

static _Thread_local bool is_exiting;

static struct {
    pthread_t thread;
    ncclComm_t world;
    sem_t dismissal;
    atomic_bool are_peers_excused;
} sentry;

/* ---- Leaving ---- */

bool tutti_shmem_is_exiting(void)
{
    return is_exiting;
}

static void *end_late(void *status)
{
    for (unsigned left = LAST_SECONDS; left;)
        left = sleep(left);
    _exit((int)(intptr_t)status);
}

/* Only the first thread comes back. The others may hold locks that it needs, so it gets a deadline. */
static void claim_the_end(int status)
{
    static atomic_bool is_claimed;
    pthread_t thread;
    if (!atomic_exchange(&is_claimed, true))
        pthread_create(&thread, NULL, end_late, (void *)(intptr_t)status);
    else
        while (!is_exiting)
            pause();
}

static struct tutti_gin own_gin(void)
{
    return tutti_gin_open(&tutti_shmem_self.comm, 0, TUTTI_THREAD);
}

/* It lingers, so that every PE has the order before any is seen to be gone. Exit handlers would take the
 * program's data from under its running threads. */
static void obey_any_global_exit(void)
{
    uint64_t order = 0;
    if (!tutti_shmem_self.comm.ranks || is_exiting ||
        tutti_gin_signal_read(own_gin(), EXIT_SIGNAL, &order) != ncclSuccess || !order)
        return;
    claim_the_end((int)(order - EXIT_ORDER));
    usleep(2 * ROUND_US);
    fflush(NULL);
    _exit((int)(order - EXIT_ORDER));
}

void shmem_global_exit(int status)
{
    claim_the_end(status);
    is_exiting = true;
    if (tutti_shmem_self.comm.ranks) {
        struct tutti_signal order = tutti_signal_add(own_gin(), EXIT_SIGNAL, EXIT_ORDER + (status & 0xff));
        order.op = TUTTI_GIN_SET;
        for (int pe = 0; pe < tutti_shmem_self.comm.ranks; pe++)
            tutti_gin_signal(own_gin(), pe, order);
        tutti_gin_quiet(own_gin());
        usleep(2 * ROUND_US);
    }
    exit(status);
}

/* ---- Errors ---- */

void tutti_shmem_fail(const char *function, const char *format, ...)
{
    char text[1024], who[32] = "";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    obey_any_global_exit();
    claim_the_end(EXIT_FAILURE);
    if (tutti_shmem_self.comm.ranks)
        snprintf(who, sizeof who, " on PE %d", tutti_shmem_self.comm.rank);
    fflush(stdout);
    dprintf(STDERR_FILENO, "%s%s: %s\n", function, who, text);
    _exit(EXIT_FAILURE);
}

void tutti_shmem_give_up(const char *function)
{
    tutti_shmem_fail(function, "%s", ncclGetLastError(NULL));
}

void tutti_shmem_refuse(const char *function, enum tutti_shmem_reason reason, uint64_t first, uint64_t second)
{
    const struct tutti_shmem_region *region = tutti_shmem_region_find((void *)(uintptr_t)first);
    if (!tutti_shmem_self.rosters)
        tutti_shmem_fail(function, "SHMEM is not running: shmem_init() has to come first");
    switch (reason) {
    case TUTTI_SHMEM_BAD_TEAM:
        tutti_shmem_fail(function, "the team or context is invalid, or has been destroyed");
    case TUTTI_SHMEM_BAD_PE:
        tutti_shmem_fail(function, "there is no PE %d: they go from 0 to %d", (int)first, (int)second - 1);
    case TUTTI_SHMEM_NOT_SYMMETRIC:
        tutti_shmem_fail(function,
                         "address %#" PRIx64
                         " is not symmetric: it is neither in the symmetric heap nor, on the "
                         "host, a writable global or static variable of the main program",
                         first);
    case TUTTI_SHMEM_OVERRUN:
        tutti_shmem_fail(function, "%" PRIu64 " bytes at %#" PRIx64 " run past the end of %s, at %p", second,
                         first, region == tutti_shmem_self.regions ? "the symmetric heap" : "the static data",
                         region ? (void *)(region->base + region->bytes) : NULL);
    case TUTTI_SHMEM_MISALIGNED:
        tutti_shmem_fail(function, "address %#" PRIx64 " is not aligned for its type", first);
    case TUTTI_SHMEM_NO_BUFFER:
        tutti_shmem_fail(function, "the local buffer is NULL");
    case TUTTI_SHMEM_BAD_COMPARISON:
        tutti_shmem_fail(function, "cmp is %d, which is no SHMEM_CMP_ constant", (int)first);
    default:
        tutti_shmem_fail(function, "sig_op is %d, but must be SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD",
                         (int)first);
    }
}

void *tutti_shmem_allocate(const char *function, size_t bytes)
{
    void *memory = calloc(1, tutti_max(bytes, 1));
    if (!memory)
        tutti_shmem_fail(function, "there is no memory for %zu bytes", bytes);
    return memory;
}

/* ---- The sentry ---- */

/* The excuse is read last, since a peer ends in good order only after this PE has given it. */
static void call_the_roll(void)
{
    int failed[TUTTI_MAX_RANKS], count;
    if (!sentry.are_peers_excused && tutti_comm_failed_ranks(sentry.world, failed, &count) == ncclSuccess &&
        count && !sentry.are_peers_excused)
        tutti_shmem_fail("SHMEM", "PE %d (rank %d) has died, or cannot be reached", failed[0], failed[0]);
}

static bool is_dismissed_within_a_round(void)
{
    uint64_t end_ns = tutti_now_ns() + ROUND_US * TUTTI_US_NS;
    struct timespec end = tutti_timespec_of(end_ns);
    return sem_clockwait(&sentry.dismissal, CLOCK_MONOTONIC, &end) == 0;
}

/* A roll call asks every PE, so large jobs make fewer. */
static void *keep_watch(void *unused)
{
    size_t period =
        ROUNDS_FOR_A_ROLL_CALL * tutti_divide_up((size_t)tutti_shmem_self.comm.ranks, PES_FOR_A_ROLL_CALL);
    for (size_t round = 1; !is_dismissed_within_a_round(); round++) {
        obey_any_global_exit();
        if (tutti_shmem_has_gpu)
            tutti_shmem_gpu_check();
        if (round == period)
            round = 0, call_the_roll();
    }
    return unused;
}

void tutti_shmem_sentry_start(const char *function, ncclComm_t world)
{
    sigset_t all, previous;
    sentry.world = world, sentry.are_peers_excused = false;
    sem_init(&sentry.dismissal, 0, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&sentry.thread, NULL, keep_watch, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error)
        tutti_shmem_fail(function, "could not start a thread: %s", strerror(error));
    pthread_setname_np(sentry.thread, "tutti-sentry");
}

void tutti_shmem_sentry_excuse_peers(void)
{
    sentry.are_peers_excused = true;
}

void tutti_shmem_sentry_stop(void)
{
    sem_post(&sentry.dismissal);
    pthread_join(sentry.thread, NULL);
    sem_destroy(&sentry.dismissal);
}
