/* device_windows.h: finding a place in a window, or refusing it. Not for programs. */
#ifndef TUTTI_DEVICE_WINDOWS_H
#define TUTTI_DEVICE_WINDOWS_H

#include "device_platform.h"

TUTTI_GIN_FN const struct tutti_gin_place *tutti_gin_place_of(const struct tutti_dev_comm *comm, int peer,
                                                              ncclWindow_t window)
{
    return &comm->places[(uintptr_t)window % TUTTI_GIN_WINDOWS * (size_t)comm->ranks + (size_t)peer];
}

/* The host cannot read a GPU rank's tables. */
TUTTI_GIN_FN bool tutti_gin_is_out_of_place(const struct tutti_dev_comm *comm)
{
#ifdef __CUDA_ARCH__
    return (void)comm, false;
#else
    return __builtin_expect(comm->is_for_kernels, 0);
#endif
}

struct tutti_gin_finding {
    enum tutti_gin_verdict verdict;
    bool is_direct, is_spoiled;
    char *base;
};

/* A peer that is reached through the proxy judges its own window again. The loads come first, so that a GPU
 * overlaps them. */
TUTTI_GIN_FN struct tutti_gin_finding tutti_gin_judge(const struct tutti_dev_comm *comm, int peer,
                                                      ncclWindow_t window, size_t offset, size_t bytes)
{
    struct tutti_gin_finding finding = { tutti_gin_is_out_of_place(comm) ? TUTTI_GIN_FOR_KERNELS
                                                                         : TUTTI_GIN_BAD_PEER,
                                         false, false, NULL };
    if (tutti_gin_is_out_of_place(comm) || (unsigned)peer >= (unsigned)comm->ranks)
        return finding;
    uint64_t handle = (uintptr_t)window, slot = handle % TUTTI_GIN_WINDOWS;
    const uint64_t *live = (const uint64_t *)(uintptr_t)tutti_word_peek(&comm->lives[peer]);
    uint64_t here = tutti_word_peek(&comm->live[slot]),
             is_spoiled = tutti_word_peek(&comm->state->is_spoiled);
    struct tutti_gin_place place = *tutti_gin_place_of(comm, peer, window);
    uint64_t there = live ? tutti_word_peek(&live[slot]) : handle;
    finding.verdict = !handle || here != handle                              ? TUTTI_GIN_STALE_HERE
                      : there != handle                                      ? TUTTI_GIN_STALE_THERE
                      : offset > place.bytes || bytes > place.bytes - offset ? TUTTI_GIN_PAST_THE_END
                                                                             : TUTTI_GIN_SOUND;
    finding.is_direct = live != NULL, finding.is_spoiled = is_spoiled != 0, finding.base = place.base;
    return finding;
}

/* Leaves the rank's first fault for its proxy, which fails the communicator. A kernel may ignore a refusal,
 * so from then on all calls are refused: no signal may vouch for lost data. */
TUTTI_GIN_RARE void tutti_gin_spoil(const struct tutti_dev_comm *comm, struct tutti_gin_fault fault)
{
    struct tutti_gin_fault *left = &comm->port->fault;
    if (!tutti_word_swap(&comm->state->is_spoiled, 0, 1))
        return;
    left->window = fault.window, left->offset = fault.offset, left->bytes = fault.bytes;
    left->peer = fault.peer, left->origin = fault.origin;
    tutti_word_store(&left->verdict, fault.verdict);
}

TUTTI_GIN_FN ncclResult_t tutti_gin_refuse(struct tutti_gin gin, enum tutti_gin_verdict verdict, int peer,
                                           ncclWindow_t window, size_t offset, size_t bytes)
{
    bool is_id = window == gin.comm->window && offset == SIZE_MAX;
    struct tutti_gin_fault fault = {
        (uint64_t)(is_id ? TUTTI_GIN_BAD_ID : verdict), (uintptr_t)window, offset, bytes, peer, gin.comm->rank
    };
#ifdef __CUDA_ARCH__
    if (tutti_scope_lane(gin.scope) == 0)
        tutti_gin_spoil(gin.comm, fault);
    return ncclInvalidArgument;
#else
    ncclResult_t result = tutti_host_gin_refuse(gin.comm->owner, &fault);
    return result != ncclSuccess ? result : ncclInvalidArgument;
#endif
}

TUTTI_GIN_FN ncclResult_t tutti_gin_check_place(struct tutti_gin gin)
{
    return tutti_gin_is_out_of_place(gin.comm) ? tutti_gin_refuse(gin, TUTTI_GIN_FOR_KERNELS, 0, NULL, 0, 0)
                                               : ncclSuccess;
}

/* Gives NULL for a peer that is reached through the proxy. `alignment` is a power of two, of at most 8. One
 * lane decides, since another thread may be changing the tables. */
TUTTI_GIN_FN ncclResult_t tutti_gin_locate(struct tutti_gin gin, int peer, ncclWindow_t window, size_t offset,
                                           size_t bytes, size_t alignment, char **address)
{
    uint64_t outcome = 0; /* an address, or a verdict, which is lower than any */
    if (tutti_scope_lane(gin.scope) == 0) {
        struct tutti_gin_finding found = tutti_gin_judge(gin.comm, peer, window, offset, bytes);
        outcome = found.verdict != TUTTI_GIN_SOUND ? (uint64_t)found.verdict
                  : offset & (alignment - 1)       ? (uint64_t)TUTTI_GIN_MISALIGNED
                  : found.is_spoiled               ? (uint64_t)TUTTI_GIN_SPOILED
                  : found.is_direct && found.base  ? (uintptr_t)found.base + offset
                                                   : 0;
    }
    outcome = tutti_scope_share(gin.scope, outcome);
    *address = (char *)(uintptr_t)outcome;
    return __builtin_expect(outcome - 1 < TUTTI_GIN_SPOILED, 0)
               ? tutti_gin_refuse(gin, (enum tutti_gin_verdict)outcome, peer, window, offset, bytes)
               : ncclSuccess;
}

TUTTI_GIN_FN bool tutti_signal_is_given(struct tutti_signal signal)
{
    return signal.op != TUTTI_GIN_FETCH;
}

TUTTI_GIN_FN ncclResult_t tutti_gin_locate_signal(struct tutti_gin gin, int peer, struct tutti_signal signal,
                                                  char **address)
{
    if (signal.op != TUTTI_GIN_ADD && signal.op != TUTTI_GIN_SET)
        return tutti_gin_refuse(gin, TUTTI_GIN_BAD_SIGNAL, peer, NULL, 0, 0);
    return tutti_gin_locate(gin, peer, signal.window, signal.offset, 8, 8, address);
}

/* ---- A device communicator's own window. Each signal and counter has a cache line ---- */

/* A barrier has a word for each rank's arrivals, and then a line that counts this rank's turns. */
TUTTI_GIN_FN size_t tutti_gin_barrier_words(int ranks)
{
    return ((size_t)(ranks - 1) / TUTTI_GIN_LINE_WORDS + 2) * TUTTI_GIN_LINE_WORDS;
}

TUTTI_GIN_FN size_t tutti_gin_words_before(struct tutti_dev_needs needs, int ranks, int context, int index)
{
    return (size_t)needs.barriers * tutti_gin_barrier_words(ranks) +
           ((size_t)context * (size_t)(needs.signals + needs.counters) + (size_t)index) *
               TUTTI_GIN_LINE_WORDS;
}

/* Of word `id` among `count` that follow `first` others. SIZE_MAX if there is none. */
TUTTI_GIN_FN size_t tutti_gin_word_offset(struct tutti_gin gin, int id, int first, int count)
{
    bool is_there =
        (unsigned)id < (unsigned)count && (unsigned)gin.context < (unsigned)gin.comm->needs.contexts;
    return is_there ? tutti_gin_words_before(gin.comm->needs, gin.comm->ranks, gin.context, first + id) * 8
                    : SIZE_MAX;
}

TUTTI_GIN_FN ncclResult_t tutti_gin_own_word(struct tutti_gin gin, size_t offset, uint64_t **word)
{
    *word = offset == SIZE_MAX ? NULL : gin.comm->words + offset / 8;
    return *word ? tutti_gin_check_place(gin)
                 : tutti_gin_refuse(gin, TUTTI_GIN_BAD_ID, 0, gin.comm->window, offset, 0);
}

TUTTI_GIN_FN ncclResult_t tutti_gin_signal_word(struct tutti_gin gin, int id, uint64_t **word)
{
    return tutti_gin_own_word(gin, tutti_gin_word_offset(gin, id, 0, gin.comm->needs.signals), word);
}

TUTTI_GIN_FN ncclResult_t tutti_gin_counter_word(struct tutti_gin gin, int id, uint64_t **word)
{
    return tutti_gin_own_word(
        gin, tutti_gin_word_offset(gin, id, gin.comm->needs.signals, gin.comm->needs.counters), word);
}

#endif
