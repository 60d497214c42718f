/* shmem_places.h: a PE's state, and how addresses and PEs become windows, offsets and ranks. It is the same
 * for the host and for kernels. Not for programs. */
#ifndef TUTTI_SHMEM_PLACES_H
#define TUTTI_SHMEM_PLACES_H

#include "../tutti_device.h"
#include "shmem_primitives.h"

/* A change in the structures below changes this. */
#define TUTTI_SHMEM_ABI (100 * TUTTI_DEVICE_ABI + 1)

enum {
    TUTTI_SHMEM_TEAMS = 256, /* a handle's remainder is its slot, which is the same on all its members */
    TUTTI_SHMEM_REGIONS = 3,
    TUTTI_SHMEM_SCRATCH_BYTES = 4096
};

/* Symmetric memory. */
struct tutti_shmem_region {
    char *base;
    size_t bytes;
    ncclWindow_t window;
};

struct tutti_shmem_roster {
    uint32_t handle; /* or 0 */
    int size, own;
    uint16_t ranks[TUTTI_MAX_RANKS];
};

/* What a team's collectives need in kernels. Turns alternate, since a member can be one barrier ahead. */
struct tutti_shmem_desk {
    uint64_t arrivals[2], turn, unused;
    uint64_t scratch[2][TUTTI_SHMEM_SCRATCH_BYTES / 8];
};

enum tutti_shmem_reason {
    TUTTI_SHMEM_BAD_TEAM = 1,
    TUTTI_SHMEM_BAD_PE,        /* it, and the team's size */
    TUTTI_SHMEM_NOT_SYMMETRIC, /* the address */
    TUTTI_SHMEM_OVERRUN,       /* the address, and the bytes */
    TUTTI_SHMEM_MISALIGNED,    /* the same */
    TUTTI_SHMEM_NO_BUFFER,
    TUTTI_SHMEM_BAD_COMPARISON, /* it */
    TUTTI_SHMEM_BAD_SIGNAL_OP   /* it */
};

/* A kernel's first error, in pinned memory. The reason is written last. */
struct tutti_shmem_fault {
    uint64_t reason, first, second;
    char function[64];
};

struct tutti_shmem_pe {
    struct tutti_dev_comm comm;
    struct tutti_shmem_region regions[TUTTI_SHMEM_REGIONS]; /* the heap, and on the host static data */
    struct tutti_shmem_roster *rosters;                     /* by slot; NULL unless SHMEM has started */
    /* Only kernels have these. */
    struct tutti_shmem_desk *desks; /* by slot */
    ncclWindow_t desk_window;
    uint64_t *has_fault;
    struct tutti_shmem_fault *fault;
};

/* Each file that nvcc compiles has a copy of that for its kernels, which the library fills. */
struct tutti_shmem_module {
    int abi;
    int (*fill)(const struct tutti_shmem_pe *pe); /* gives a cudaError_t */
    bool is_filled;
    struct tutti_shmem_module *next;
};

#ifdef __CUDACC__
#define TUTTI_SHMEM_FN static __device__ __forceinline__ __attribute__((unused))
#define TUTTI_SHMEM_RARE static __device__ __noinline__ __attribute__((unused))
#define TUTTI_SHMEM_FATAL TUTTI_SHMEM_RARE __attribute__((noreturn))
static __constant__ struct tutti_shmem_pe tutti_shmem_self;
#else
#define TUTTI_SHMEM_FN static inline __attribute__((always_inline, unused))
#define TUTTI_SHMEM_RARE static __attribute__((noinline, unused))
#define TUTTI_SHMEM_FATAL __attribute__((noreturn, cold))
extern __attribute__((visibility("hidden"))) struct tutti_shmem_pe tutti_shmem_self;
#endif

#ifdef __cplusplus
extern "C" {
#endif
__attribute__((visibility("default"))) void tutti_shmem_module_add(struct tutti_shmem_module *module);
__attribute__((visibility("default"))) void tutti_shmem_module_remove(struct tutti_shmem_module *module);
#ifdef __cplusplus
}
#endif

/* ---- Errors end the PE ---- */

TUTTI_SHMEM_FATAL void tutti_shmem_refuse(const char *function, enum tutti_shmem_reason reason,
                                          uint64_t first, uint64_t second);
/* Of the failure that Tutti has just reported. */
TUTTI_SHMEM_FATAL void tutti_shmem_give_up(const char *function);

TUTTI_SHMEM_FN void tutti_shmem_require(const char *function, ncclResult_t result)
{
    if (__builtin_expect(result != ncclSuccess, 0))
        tutti_shmem_give_up(function);
}

/* ---- Teams ---- */

TUTTI_SHMEM_FN const struct tutti_shmem_roster *tutti_shmem_roster_find(uint32_t team)
{
    const struct tutti_shmem_roster *rosters = tutti_shmem_self.rosters;
    return rosters && team && rosters[team % TUTTI_SHMEM_TEAMS].handle == team
               ? &rosters[team % TUTTI_SHMEM_TEAMS]
               : NULL;
}

TUTTI_SHMEM_FN const struct tutti_shmem_roster *tutti_shmem_roster_of(struct tutti_shmem_call call)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_find(call.team);
    if (!roster)
        tutti_shmem_refuse(call.function, TUTTI_SHMEM_BAD_TEAM, 0, 0);
    return roster;
}

TUTTI_SHMEM_FN int tutti_shmem_rank_of(struct tutti_shmem_call call, int pe)
{
    if (__builtin_expect(
            call.team == TUTTI_SHMEM_WORLD && (unsigned)pe < (unsigned)tutti_shmem_self.comm.ranks, 1))
        return pe;
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    if ((unsigned)pe >= (unsigned)roster->size)
        tutti_shmem_refuse(call.function, TUTTI_SHMEM_BAD_PE, (uint64_t)pe, (uint64_t)roster->size);
    return roster->ranks[pe];
}

/* ---- Addresses ---- */

struct tutti_shmem_place {
    ncclWindow_t window;
    size_t offset;
};

TUTTI_SHMEM_FN const struct tutti_shmem_region *tutti_shmem_region_find(const void *address)
{
    for (int i = 0; i < TUTTI_SHMEM_REGIONS; i++)
        if ((uintptr_t)address - (uintptr_t)tutti_shmem_self.regions[i].base <
            tutti_shmem_self.regions[i].bytes)
            return &tutti_shmem_self.regions[i];
    return NULL;
}

/* With no bytes any address will do. `alignment` is a power of two. */
TUTTI_SHMEM_FN struct tutti_shmem_place tutti_shmem_locate(const char *function, const void *address,
                                                           size_t bytes, size_t alignment)
{
    struct tutti_shmem_place place = { tutti_shmem_self.regions[0].window, 0 };
    if (bytes == 0)
        return place;
    const struct tutti_shmem_region *region = tutti_shmem_region_find(address);
    if (!region)
        tutti_shmem_refuse(function, TUTTI_SHMEM_NOT_SYMMETRIC, (uintptr_t)address, 0);
    place.window = region->window, place.offset = (uintptr_t)address - (uintptr_t)region->base;
    if (bytes > region->bytes - place.offset)
        tutti_shmem_refuse(function, TUTTI_SHMEM_OVERRUN, (uintptr_t)address, bytes);
    if ((uintptr_t)address & (alignment - 1))
        tutti_shmem_refuse(function, TUTTI_SHMEM_MISALIGNED, (uintptr_t)address, bytes);
    return place;
}

/* ---- Requests ---- */

TUTTI_SHMEM_FN struct tutti_gin tutti_shmem_gin(struct tutti_shmem_call call)
{
    return tutti_gin_open(&tutti_shmem_self.comm, 0, call.scope);
}

TUTTI_SHMEM_FN struct tutti_gin_request tutti_shmem_request(struct tutti_shmem_call call,
                                                            enum tutti_request_kind kind,
                                                            const void *symmetric, const void *local,
                                                            size_t bytes, int pe)
{
    int peer = tutti_shmem_rank_of(call, pe);
    struct tutti_shmem_place place =
        tutti_shmem_locate(call.function, symmetric, bytes, kind <= TUTTI_REQUEST_GET ? 1 : bytes);
    if (kind <= TUTTI_REQUEST_GET && bytes && !local)
        tutti_shmem_refuse(call.function, TUTTI_SHMEM_NO_BUFFER, 0, 0);
    struct tutti_gin_request request = { kind,
                                         peer,
                                         place.window,
                                         place.offset,
                                         (void *)local,
                                         bytes,
                                         tutti_signal_none(),
                                         TUTTI_GIN_FETCH,
                                         TUTTI_EQUAL,
                                         0,
                                         0 };
    return request;
}

TUTTI_SHMEM_FN struct tutti_signal tutti_shmem_signal(struct tutti_shmem_call call, const uint64_t *sig_addr,
                                                      uint64_t signal, int sig_op)
{
    struct tutti_shmem_place place = tutti_shmem_locate(call.function, sig_addr, 8, 8);
    if (sig_op != TUTTI_GIN_SET && sig_op != TUTTI_GIN_ADD)
        tutti_shmem_refuse(call.function, TUTTI_SHMEM_BAD_SIGNAL_OP, (uint64_t)sig_op, 0);
    return tutti_signal_at(place.window, place.offset, (enum tutti_gin_op)sig_op, signal);
}

TUTTI_SHMEM_FN enum tutti_comparison tutti_shmem_comparison(struct tutti_shmem_call call, int cmp)
{
    if ((unsigned)cmp > TUTTI_AT_MOST)
        tutti_shmem_refuse(call.function, TUTTI_SHMEM_BAD_COMPARISON, (uint64_t)cmp, 0);
    return (enum tutti_comparison)cmp;
}

/* Puts to each member, starting with the next, a block that lies `step` further on for each. */
TUTTI_SHMEM_FN void tutti_shmem_spread(struct tutti_shmem_call call, void *dest, const void *source,
                                       size_t bytes, size_t step)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    for (int distance = 1; distance <= roster->size; distance++) {
        int pe = (roster->own + distance) % roster->size;
        tutti_shmem_put(call, dest, (const char *)source + (size_t)pe * step, bytes, pe);
    }
}

#endif
