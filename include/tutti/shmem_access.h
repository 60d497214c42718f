/* shmem_access.h: the primitives for transfers, atomics, waits and queries, for the host and for kernels. Not
 * for programs.
 *
 * The file that includes it defines the functions below. They let the host divert what concerns a heap on the
 * GPU, which it cannot load and store. */
#ifndef TUTTI_SHMEM_ACCESS_H
#define TUTTI_SHMEM_ACCESS_H

#include "shmem_places.h"

/* Returns whether it has carried the request out. */
TUTTI_SHMEM_FN bool tutti_shmem_divert(struct tutti_shmem_call call, const struct tutti_gin_request *request);
/* Loads a symmetric variable of this PE's, and acquires. */
TUTTI_SHMEM_FN uint64_t tutti_shmem_load(struct tutti_shmem_call call, const void *ivar, size_t size);
/* A number that changes from call to call. */
TUTTI_SHMEM_FN uint64_t tutti_shmem_tick(void);
/* Whether loads and stores reach a region. */
TUTTI_SHMEM_FN bool tutti_shmem_is_near(const struct tutti_shmem_region *region);
/* Where stores reach a sound range of a PE's, if that is quick to tell. Otherwise NULL. */
TUTTI_SHMEM_FN void *tutti_shmem_shortcut(struct tutti_shmem_call call, const void *address, size_t bytes,
                                          int pe);

/* ---- Transfers ---- */

/* The way that refuses what is wrong, and reaches any PE. */
#define TUTTI_SHMEM_NO_SIGNAL INT_MIN
TUTTI_SHMEM_RARE void tutti_shmem_send(struct tutti_shmem_call call, void *dest, const void *source,
                                       size_t bytes, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)
{
    struct tutti_gin_request request = tutti_shmem_request(call, TUTTI_REQUEST_PUT, dest, source, bytes, pe);
    if (sig_op != TUTTI_SHMEM_NO_SIGNAL)
        request.signal = tutti_shmem_signal(call, sig_addr, signal, sig_op);
    if (!tutti_shmem_divert(call, &request))
        tutti_shmem_require(call.function,
                            tutti_gin_put(tutti_shmem_gin(call), request.peer, request.window, request.offset,
                                          source, bytes, request.signal, TUTTI_NO_COUNTER));
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_put(struct tutti_shmem_call call, void *dest, const void *source,
                                           size_t bytes, int pe)
{
    void *to = tutti_shmem_shortcut(call, dest, bytes, pe);
    if (to && source)
        tutti_scope_copy(call.scope, to, source, bytes);
    else
        tutti_shmem_send(call, dest, source, bytes, NULL, 0, TUTTI_SHMEM_NO_SIGNAL, pe);
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_put_signal(struct tutti_shmem_call call, void *dest,
                                                  const void *source, size_t bytes, uint64_t *sig_addr,
                                                  uint64_t signal, int sig_op, int pe)
{
    void *to = tutti_shmem_shortcut(call, dest, bytes, pe),
         *word = tutti_shmem_shortcut(call, sig_addr, 8, pe);
    if (to && source && word && (uintptr_t)word % 8 == 0 &&
        (sig_op == TUTTI_GIN_SET || sig_op == TUTTI_GIN_ADD)) {
        tutti_scope_copy(call.scope, to, source, bytes);
        tutti_word_signal((uint64_t *)word, (enum tutti_gin_op)sig_op, signal);
    } else {
        tutti_shmem_send(call, dest, source, bytes, sig_addr, signal, sig_op, pe);
    }
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_get(struct tutti_shmem_call call, void *dest, const void *source,
                                           size_t bytes, int pe, bool waits)
{
    struct tutti_gin gin = tutti_shmem_gin(call);
    struct tutti_gin_request request = tutti_shmem_request(call, TUTTI_REQUEST_GET, source, dest, bytes, pe);
    if (tutti_shmem_divert(call, &request))
        return;
    tutti_shmem_require(call.function,
                        tutti_gin_get(gin, request.peer, request.window, request.offset, dest, bytes));
    if (waits)
        tutti_shmem_require(call.function, tutti_gin_flush(gin));
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_stride(struct tutti_shmem_call call, bool puts, void *dest,
                                              const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t count,
                                              size_t size, int pe)
{
    if (dst == 1 && sst == 1)
        size = tutti_shmem_bytes(count, size), count = 1;
    for (size_t i = 0; i < count; i++) {
        void *to = (void *)((uintptr_t)dest + i * (size_t)dst * size);
        const void *from = (const void *)((uintptr_t)source + i * (size_t)sst * size);
        if (puts)
            tutti_shmem_put(call, to, from, size, pe);
        else
            tutti_shmem_get(call, to, from, size, pe, i + 1 == count);
    }
}

/* ---- Atomics ---- */

/* Element `index` of an array of 2, 4 or 8 bytes each, which may be floats. */
TUTTI_SHMEM_FN uint64_t tutti_shmem_bits(const void *values, size_t index, size_t size)
{
    uint64_t bits = 0;
    const char *value = (const char *)values + index * size;
    size == 8 ? memcpy(&bits, value, 8) : size == 4 ? memcpy(&bits, value, 4) : memcpy(&bits, value, 2);
    return bits;
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_atomic(struct tutti_shmem_call call, enum tutti_gin_op op,
                                              const void *dest, size_t size, const void *operands,
                                              void *fetched, int pe)
{
    uint64_t value = op == TUTTI_GIN_FETCH ? 0 : tutti_shmem_bits(operands, 0, size),
             compared = op == TUTTI_GIN_COMPARE_SWAP ? tutti_shmem_bits(operands, 1, size) : 0, old = 0;
    void *word = tutti_shmem_shortcut(call, dest, size, pe);
    if (word && ((uintptr_t)word & (size - 1)) == 0) {
        old = tutti_word_change(word, size, op, value, compared);
    } else {
        struct tutti_gin_request request =
            tutti_shmem_request(call, TUTTI_REQUEST_ATOMIC, dest, fetched, size, pe);
        request.op = op, request.value = value, request.compared = compared;
        if (tutti_shmem_divert(call, &request))
            return;
        tutti_shmem_require(call.function, tutti_gin_atomic(tutti_shmem_gin(call), request.peer,
                                                            request.window, request.offset, size, op, value,
                                                            compared, fetched ? &old : NULL));
    }
    if (fetched)
        size == 8   ? memcpy(fetched, &old, 8)
        : size == 4 ? memcpy(fetched, &old, 4)
                    : memcpy(fetched, &old, size);
}

/* ---- Ordering. All contexts share one ordered route to each PE ---- */

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_quiet(struct tutti_shmem_call call)
{
    if (!call.team) /* SHMEM_CTX_INVALID has nothing to complete */
        return;
    struct tutti_gin_request request = tutti_shmem_request(call, TUTTI_REQUEST_QUIET, NULL, NULL, 0, 0);
    if (!tutti_shmem_divert(call, &request))
        tutti_shmem_require(call.function, tutti_gin_quiet(tutti_shmem_gin(call)));
}

/* ---- Waits ---- */

/* Puts a number where comparing it as 64 unsigned bits gives its own order. */
TUTTI_SHMEM_FN uint64_t tutti_shmem_key(uint64_t bits, size_t size, bool is_signed)
{
    return bits << (64 - 8 * size) ^ (uint64_t)is_signed << 63;
}

TUTTI_SHMEM_FN void tutti_shmem_pause(struct tutti_shmem_call call, struct tutti_gin_wait *wait)
{
    tutti_shmem_require(call.function, tutti_gin_pause(tutti_shmem_gin(call), wait));
}

TUTTI_SHMEM_FN uint64_t tutti_shmem_poll(struct tutti_shmem_call call, const void *ivar, size_t size,
                                         bool is_signed, enum tutti_comparison comparison, uint64_t value)
{
    uint64_t key = tutti_shmem_key(value, size, is_signed);
    for (struct tutti_gin_wait wait = tutti_gin_wait_for(TUTTI_ANY_PEER);; tutti_shmem_pause(call, &wait)) {
        uint64_t seen = tutti_shmem_load(call, ivar, size);
        if (tutti_comparison_holds(comparison, tutti_shmem_key(seen, size, is_signed), key))
            return seen;
    }
}

TUTTI_SHMEM_PRIMITIVE uint64_t tutti_shmem_wait(struct tutti_shmem_call call, const void *ivar, size_t size,
                                                bool is_signed, int cmp, uint64_t value)
{
    enum tutti_comparison comparison = tutti_shmem_comparison(call, cmp);
    tutti_shmem_locate(call.function, ivar, size, size);
    tutti_gin_progress(tutti_shmem_gin(call));
    /* Signals get a loop of their own, with nothing to work out between their arrival and the return. */
    if (size == 8 && !is_signed && comparison == TUTTI_EQUAL)
        return tutti_shmem_poll(call, ivar, 8, false, TUTTI_EQUAL, value);
    if (size == 8 && !is_signed && comparison == TUTTI_AT_LEAST)
        return tutti_shmem_poll(call, ivar, 8, false, TUTTI_AT_LEAST, value);
    return tutti_shmem_poll(call, ivar, size, is_signed, comparison, value);
}

TUTTI_SHMEM_FN bool tutti_shmem_compares(struct tutti_shmem_call call, const struct tutti_shmem_watch *watch,
                                         size_t index)
{
    size_t size = watch->size;
    uint64_t seen = tutti_shmem_load(call, (const char *)watch->ivars + index * size, size),
             value = tutti_shmem_bits(watch->values, watch->has_many_values ? index : 0, size);
    return tutti_comparison_holds((enum tutti_comparison)watch->cmp,
                                  tutti_shmem_key(seen, size, watch->is_signed),
                                  tutti_shmem_key(value, size, watch->is_signed));
}

/* Returns whether the wait is over. A search for any starts at a changing place, so that none is passed over
 * for ever. One for all goes on from `*next`. */
TUTTI_SHMEM_FN bool tutti_shmem_look(struct tutti_shmem_call call, const struct tutti_shmem_watch *watch,
                                     size_t *next, size_t *found)
{
    bool is_empty = true, is_any = watch->quorum == TUTTI_SHMEM_ANY;
    size_t first =
        is_any && watch->count ? (tutti_shmem_tick() * 0x9e3779b97f4a7c15U >> 32) % watch->count : 0;
    *found = is_any ? SIZE_MAX : 0;
    for (size_t i = *next; i < watch->count; i++) {
        size_t index = first + i < watch->count ? first + i : first + i - watch->count;
        if (watch->status && watch->status[index])
            continue;
        is_empty = false;
        bool compares = tutti_shmem_compares(call, watch, index);
        if (watch->quorum == TUTTI_SHMEM_ALL && !compares)
            return *next = i, false;
        if (is_any && compares)
            return *found = index, true;
        if (watch->quorum == TUTTI_SHMEM_SOME && compares)
            watch->indices[(*found)++] = index;
    }
    *found += watch->quorum == TUTTI_SHMEM_ALL;
    return is_empty || (!is_any && *found);
}

/* A test that fails pauses too, since it is usually in a loop. */
TUTTI_SHMEM_PRIMITIVE size_t tutti_shmem_watch_many(struct tutti_shmem_call call,
                                                    const struct tutti_shmem_watch *watch)
{
    size_t next = 0, found;
    tutti_shmem_comparison(call, watch->cmp);
    tutti_shmem_locate(call.function, watch->ivars, tutti_shmem_bytes(watch->count, watch->size),
                       watch->size);
    for (struct tutti_gin_wait wait = tutti_gin_wait_for(TUTTI_ANY_PEER);
         !tutti_shmem_look(call, watch, &next, &found);) {
        tutti_shmem_pause(call, &wait);
        if (!watch->waits)
            break;
    }
    return found;
}

/* ---- Queries ---- */

TUTTI_SHMEM_PRIMITIVE void *tutti_shmem_pointer(const void *dest, int pe)
{
    const struct tutti_shmem_region *region = tutti_shmem_region_find(dest);
    if (region && pe == tutti_shmem_self.comm.rank)
        return (void *)dest;
    return region && tutti_shmem_is_near(region)
               ? tutti_gin_pointer(&tutti_shmem_self.comm, pe, region->window,
                                   (uintptr_t)dest - (uintptr_t)region->base)
               : NULL;
}

TUTTI_SHMEM_PRIMITIVE int tutti_shmem_team_rank(uint32_t team)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_find(team);
    return roster ? roster->own : -1;
}

TUTTI_SHMEM_PRIMITIVE int tutti_shmem_team_size(uint32_t team)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_find(team);
    return roster ? roster->size : -1;
}

TUTTI_SHMEM_PRIMITIVE int tutti_shmem_translate(uint32_t from, int pe, uint32_t to)
{
    const struct tutti_shmem_roster *source = tutti_shmem_roster_find(from),
                                    *dest = tutti_shmem_roster_find(to);
    for (int i = 0; source && dest && (unsigned)pe < (unsigned)source->size && i < dest->size; i++)
        if (dest->ranks[i] == source->ranks[pe])
            return i;
    return -1;
}

#endif
