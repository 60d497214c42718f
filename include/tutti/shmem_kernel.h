/* shmem_kernel.h: OpenSHMEM in CUDA kernels, on tutti_device.h. shmem.h includes it under nvcc. */
#ifndef TUTTI_SHMEM_KERNEL_H
#define TUTTI_SHMEM_KERNEL_H

#include <assert.h>

#include "shmem_places.h"

/* ---- This file's copy of the PE's state ---- */

static int tutti_shmem_module_fill(const struct tutti_shmem_pe *pe)
{
    cudaError_t error = cudaMemcpyToSymbol(tutti_shmem_self, pe, sizeof *pe);
    return error != cudaSuccess ? error : cudaStreamSynchronize(0);
}

static struct tutti_shmem_module tutti_shmem_own_module = { TUTTI_SHMEM_ABI, tutti_shmem_module_fill, false,
                                                            NULL };

static __attribute__((constructor)) void tutti_shmem_module_load(void)
{
    tutti_shmem_module_add(&tutti_shmem_own_module);
}

static __attribute__((destructor)) void tutti_shmem_module_unload(void)
{
    tutti_shmem_module_remove(&tutti_shmem_own_module);
}

/* ---- Errors. The thread stays here until the host has reported it and ended the process ---- */

TUTTI_SHMEM_FATAL void tutti_shmem_give_up(const char *function)
{
    enum { NAP_NS = 1000000, NAPS = 10000 };
    for (int nap = 0; nap < NAPS && tutti_shmem_self.fault; nap++)
        __nanosleep(NAP_NS);
    __assert_fail("SHMEM is running, with its heap on the GPU", "shmem.h", 0, function);
    __builtin_unreachable();
}

TUTTI_SHMEM_FATAL void tutti_shmem_refuse(const char *function, enum tutti_shmem_reason reason,
                                          uint64_t first, uint64_t second)
{
    struct tutti_shmem_fault *fault = tutti_shmem_self.fault;
    if (fault && tutti_word_swap(tutti_shmem_self.has_fault, 0, 1)) {
        for (size_t i = 0; i + 1 < sizeof fault->function && function[i]; i++)
            fault->function[i] = function[i];
        fault->first = first, fault->second = second;
        tutti_word_store(&fault->reason, reason);
    }
    tutti_shmem_give_up(function);
}

#ifdef __CUDA_ARCH__
#include "shmem_access.h"

TUTTI_SHMEM_FN bool tutti_shmem_divert(struct tutti_shmem_call, const struct tutti_gin_request *)
{
    return false;
}

TUTTI_SHMEM_FN uint64_t tutti_shmem_load(struct tutti_shmem_call call, const void *ivar, size_t size)
{
    return tutti_scope_share(call.scope, tutti_scope_lane(call.scope)
                                             ? 0
                                             : tutti_word_change((void *)ivar, size, TUTTI_GIN_FETCH, 0, 0));
}

TUTTI_SHMEM_FN uint64_t tutti_shmem_tick(void)
{
    return (uint64_t)clock64();
}

TUTTI_SHMEM_FN bool tutti_shmem_is_near(const struct tutti_shmem_region *)
{
    return true;
}

TUTTI_SHMEM_FN void *tutti_shmem_shortcut(struct tutti_shmem_call, const void *, size_t, int)
{
    return NULL;
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_fence(struct tutti_shmem_call call)
{
    tutti_gin_fence(tutti_shmem_gin(call));
}

/* ---- Collectives. One scope of each member makes them ---- */

TUTTI_SHMEM_FN struct tutti_shmem_desk *tutti_shmem_desk_of(struct tutti_shmem_call call)
{
    return &tutti_shmem_self.desks[call.team % TUTTI_SHMEM_TEAMS];
}

/* Each signals all, since every further round would cost PEs that share a GPU a time slice. A signal also
 * vouches for the scope's earlier puts to that PE. */
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_sync(struct tutti_shmem_call call)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    struct tutti_shmem_desk *desk = tutti_shmem_desk_of(call);
    uint64_t turn = tutti_scope_load(call.scope, &desk->turn), *arrivals = &desk->arrivals[turn % 2];
    struct tutti_signal signal =
        tutti_signal_at(tutti_shmem_self.desk_window, (uintptr_t)arrivals - (uintptr_t)tutti_shmem_self.desks,
                        TUTTI_GIN_ADD, 1);
    struct tutti_gin alone = tutti_gin_open(&tutti_shmem_self.comm, 0, TUTTI_THREAD);
    for (int pe = tutti_scope_lane(call.scope); pe < roster->size; pe += tutti_scope_lanes(call.scope))
        tutti_shmem_require(call.function, tutti_gin_signal(alone, roster->ranks[pe], signal));
    tutti_scope_sync(call.scope);
    if (tutti_scope_lane(call.scope) == 0)
        tutti_word_store(&desk->turn, turn + 1);
    tutti_shmem_require(call.function,
                        tutti_gin_wait_until(tutti_shmem_gin(call), arrivals, TUTTI_REACHED,
                                             (turn / 2 + 1) * (uint64_t)roster->size, TUTTI_ANY_PEER, NULL));
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_barrier(struct tutti_shmem_call call)
{
    tutti_shmem_quiet(call);
    tutti_shmem_sync(call);
}

/* This PE's block, in a buffer that has one for each member. */
TUTTI_SHMEM_FN void *tutti_shmem_own_block(struct tutti_shmem_call call, void *dest, size_t bytes)
{
    const struct tutti_shmem_roster *roster = tutti_shmem_roster_of(call);
    tutti_shmem_locate(call.function, dest, tutti_shmem_bytes(bytes, (size_t)roster->size), 1);
    return (char *)dest + (size_t)roster->own * bytes;
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_alltoall(struct tutti_shmem_call call, void *dest, const void *source,
                                                size_t bytes)
{
    tutti_shmem_spread(call, tutti_shmem_own_block(call, dest, bytes), source, bytes, bytes);
    tutti_shmem_sync(call);
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_fcollect(struct tutti_shmem_call call, void *dest, const void *source,
                                                size_t bytes)
{
    tutti_shmem_spread(call, tutti_shmem_own_block(call, dest, bytes), source, bytes, 0);
    tutti_shmem_sync(call);
}

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_broadcast(struct tutti_shmem_call call, void *dest, const void *source,
                                                 size_t bytes, int root, bool)
{
    if (tutti_shmem_rank_of(call, root) == tutti_shmem_self.comm.rank)
        tutti_shmem_spread(call, dest, source, bytes, 0);
    tutti_shmem_sync(call);
}

/* As in Tutti's own: a NaN loses to a number, -0 is below +0, and integers wrap. */
template <typename Integer>
__device__ __forceinline__ Integer tutti_shmem_fold(Integer a, Integer b, ncclRedOp_t op)
{
    return (Integer)(op == ncclSum             ? (uint64_t)a + (uint64_t)b
                     : op == ncclProd          ? (uint64_t)a * (uint64_t)b
                     : op == TUTTI_BITWISE_AND ? (uint64_t)(a & b)
                     : op == TUTTI_BITWISE_OR  ? (uint64_t)(a | b)
                     : op == TUTTI_BITWISE_XOR ? (uint64_t)(a ^ b)
                                               : (uint64_t)((a > b) == (op == ncclMax) ? a : b));
}

TUTTI_SHMEM_FN float tutti_shmem_fold(float a, float b, ncclRedOp_t op)
{
    return op == ncclSum ? a + b : op == ncclProd ? a * b : op == ncclMax ? fmaxf(a, b) : fminf(a, b);
}

TUTTI_SHMEM_FN double tutti_shmem_fold(double a, double b, ncclRedOp_t op)
{
    return op == ncclSum ? a + b : op == ncclProd ? a * b : op == ncclMax ? fmax(a, b) : fmin(a, b);
}

template <typename Type>
__device__ __forceinline__ void tutti_shmem_fold_into(enum tutti_scope scope, void *folded, const void *next,
                                                      size_t bytes, ncclRedOp_t op)
{
    for (size_t i = (size_t)tutti_scope_lane(scope); i < bytes / sizeof(Type);
         i += (size_t)tutti_scope_lanes(scope))
        ((Type *)folded)[i] = tutti_shmem_fold(((Type *)folded)[i], ((const Type *)next)[i], op);
}

/* Each member folds all the sources in their order, a piece at a time. In place, a piece has to wait until
 * all have read it. */
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_reduce(struct tutti_shmem_call call, void *dest, const void *source,
                                              size_t count, size_t size, ncclDataType_t datatype,
                                              ncclRedOp_t op)
{
    struct tutti_shmem_desk *desk = tutti_shmem_desk_of(call);
    size_t total = tutti_shmem_bytes(count, size);
    tutti_shmem_locate(call.function, dest, total, size);
    tutti_shmem_sync(call);
    for (size_t done = 0; done < total; done += TUTTI_SHMEM_SCRATCH_BYTES) {
        size_t bytes = min(total - done, (size_t)TUTTI_SHMEM_SCRATCH_BYTES);
        tutti_shmem_get(call, desk->scratch[0], (const char *)source + done, bytes, 0, true);
        for (int pe = 1; pe < tutti_shmem_team_size(call.team); pe++) {
            tutti_shmem_get(call, desk->scratch[1], (const char *)source + done, bytes, pe, true);
#define TUTTI_SHMEM_FOLD_IF(name, Type, its_datatype, unused)                                    \
    datatype == its_datatype                                                                     \
        ? tutti_shmem_fold_into<Type>(call.scope, desk->scratch[0], desk->scratch[1], bytes, op) \
        :
            /* clang-format off */
            TUTTI_SHMEM_FLOATS(TUTTI_SHMEM_FOLD_IF, )
            TUTTI_SHMEM_EXACT_SIGNED(TUTTI_SHMEM_FOLD_IF, ) TUTTI_SHMEM_SMALL_EXACT_SIGNED(TUTTI_SHMEM_FOLD_IF, )
            TUTTI_SHMEM_EXACT_UNSIGNED(TUTTI_SHMEM_FOLD_IF, ) TUTTI_SHMEM_SMALL_EXACT_UNSIGNED(TUTTI_SHMEM_FOLD_IF, )
            (void)0;
            /* clang-format on */
#undef TUTTI_SHMEM_FOLD_IF
        }
        if (dest == source)
            tutti_shmem_sync(call);
        tutti_scope_copy(call.scope, (char *)dest + done, desk->scratch[0], bytes);
    }
    if (dest != source)
        tutti_shmem_sync(call);
}

#define TUTTI_SHMEM_DEFINE_IN_KERNELS(...) \
    extern "C" inline __host__ __device__ TUTTI_SHMEM_DEFINE(__VA_ARGS__)
TUTTI_SHMEM_COMMON_CALLS(TUTTI_SHMEM_DEFINE_IN_KERNELS)

#endif
#endif
