/* shmem_calls.h: the name, parameters and body of each call that is a form of a primitive.
 *
 * The three lists at the end give CALL(Result, name, (parameters), body) for each. shmem.h declares them from
 * that, and the library and shmem_kernel.h define them. A body finds its tutti_shmem_call in `call`. */
#ifndef TUTTI_SHMEM_CALLS_H
#define TUTTI_SHMEM_CALLS_H

#include "shmem_primitives.h"

/* clang-format off */
#define TUTTI_SHMEM_DEFINE(Result, name, parameters, ...) Result name parameters { __VA_ARGS__; }
#define TUTTI_SHMEM_UNPACK(...) __VA_ARGS__
#define TUTTI_SHMEM_ID(handle) ((uint32_t)(uintptr_t)(handle))
#define TUTTI_SHMEM_AS(handle, scope) const struct tutti_shmem_call call = { __func__, TUTTI_SHMEM_ID(handle), scope }

/* ---- Forms. FORM(CALL, Result, stem, team, (parameters), body) makes the calls that share a stem ---- */

#define TUTTI_SHMEM_PLAIN(CALL, Result, stem, team, parameters, ...) \
    CALL(Result, shmem_##stem, parameters, TUTTI_SHMEM_AS(team, TUTTI_THREAD); __VA_ARGS__)
#define TUTTI_SHMEM_OR_CONTEXT(CALL, Result, stem, team, parameters, ...) \
    TUTTI_SHMEM_PLAIN(CALL, Result, stem, team, parameters, __VA_ARGS__) \
    TUTTI_SHMEM_PLAIN(CALL, Result, ctx_##stem, ctx, (shmem_ctx_t ctx, TUTTI_SHMEM_UNPACK parameters), __VA_ARGS__)
#define TUTTI_SHMEM_SCOPED(CALL, Result, stem, team, parameters, ...) \
    CALL(Result, shmemx_##stem##_warp, parameters, TUTTI_SHMEM_AS(team, TUTTI_WARP); __VA_ARGS__) \
    CALL(Result, shmemx_##stem##_block, parameters, TUTTI_SHMEM_AS(team, TUTTI_BLOCK); __VA_ARGS__)
#define TUTTI_SHMEM_SCOPED_OR_CONTEXT(CALL, Result, stem, team, parameters, ...) \
    TUTTI_SHMEM_SCOPED(CALL, Result, stem, team, parameters, __VA_ARGS__) \
    TUTTI_SHMEM_SCOPED(CALL, Result, ctx_##stem, ctx, (shmem_ctx_t ctx, TUTTI_SHMEM_UNPACK parameters), __VA_ARGS__)

/* ---- Transfers. A put is done with its source on return, so its _nbi form is the same ---- */

#define TUTTI_SHMEM_PUT(CALL, FORM, stem, Type, size) \
    FORM(CALL, void, stem, TUTTI_SHMEM_WORLD, (Type *dest, const Type *source, size_t nelems, int pe), \
         tutti_shmem_put(call, dest, source, tutti_shmem_bytes(nelems, size), pe))
#define TUTTI_SHMEM_PUT_SIGNAL(CALL, FORM, stem, Type, size) \
    FORM(CALL, void, stem, TUTTI_SHMEM_WORLD, \
         (Type *dest, const Type *source, size_t nelems, uint64_t *sig_addr, uint64_t signal, int sig_op, int pe), \
         tutti_shmem_put_signal(call, dest, source, tutti_shmem_bytes(nelems, size), sig_addr, signal, sig_op, pe))
#define TUTTI_SHMEM_GET(CALL, FORM, stem, Type, size, waits) \
    FORM(CALL, void, stem, TUTTI_SHMEM_WORLD, (Type *dest, const Type *source, size_t nelems, int pe), \
         tutti_shmem_get(call, dest, source, tutti_shmem_bytes(nelems, size), pe, waits))
#define TUTTI_SHMEM_TRANSFERS(CALL, FORM, put, get, Type, size) \
    TUTTI_SHMEM_PUT(CALL, FORM, put, Type, size) \
    TUTTI_SHMEM_PUT(CALL, FORM, put##_nbi, Type, size) \
    TUTTI_SHMEM_PUT_SIGNAL(CALL, FORM, put##_signal, Type, size) \
    TUTTI_SHMEM_PUT_SIGNAL(CALL, FORM, put##_signal_nbi, Type, size) \
    TUTTI_SHMEM_GET(CALL, FORM, get, Type, size, true) \
    TUTTI_SHMEM_GET(CALL, FORM, get##_nbi, Type, size, false)
#define TUTTI_SHMEM_TYPED_TRANSFERS(name, Type, datatype, CALL, FORM) \
    TUTTI_SHMEM_TRANSFERS(CALL, FORM, name##_put, name##_get, Type, sizeof(Type))

#define TUTTI_SHMEM_STRIDED(CALL, stem, puts, Type, size) \
    TUTTI_SHMEM_OR_CONTEXT(CALL, void, stem, TUTTI_SHMEM_WORLD, \
        (Type *dest, const Type *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, int pe), \
        tutti_shmem_stride(call, puts, dest, source, dst, sst, nelems, size, pe))
#define TUTTI_SHMEM_SIZED(CALL, bits) \
    TUTTI_SHMEM_TRANSFERS(CALL, TUTTI_SHMEM_OR_CONTEXT, put##bits, get##bits, void, bits / 8) \
    TUTTI_SHMEM_STRIDED(CALL, iput##bits, true, void, bits / 8) \
    TUTTI_SHMEM_STRIDED(CALL, iget##bits, false, void, bits / 8)
/* A fetch can land in a kernel's registers, and a get cannot. */
#define TUTTI_SHMEM_ELEMENTS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_TYPED_TRANSFERS(name, Type, datatype, CALL, TUTTI_SHMEM_OR_CONTEXT) \
    TUTTI_SHMEM_STRIDED(CALL, name##_iput, true, Type, sizeof(Type)) \
    TUTTI_SHMEM_STRIDED(CALL, name##_iget, false, Type, sizeof(Type)) \
    TUTTI_SHMEM_OR_CONTEXT(CALL, void, name##_p, TUTTI_SHMEM_WORLD, (Type *dest, Type value, int pe), \
        tutti_shmem_put(call, dest, &value, sizeof value, pe)) \
    TUTTI_SHMEM_OR_CONTEXT(CALL, Type, name##_g, TUTTI_SHMEM_WORLD, (const Type *source, int pe), \
        Type value; \
        sizeof value > 8 ? tutti_shmem_get(call, &value, source, sizeof value, pe, true) \
                         : tutti_shmem_atomic(call, TUTTI_GIN_FETCH, source, sizeof value, NULL, &value, pe); \
        return value)

/* ---- Atomics. A kind is its operator, its parameters but the last, and its operands ---- */

#define TUTTI_SHMEM_OF_VALUE(op, Type) TUTTI_GIN_##op, (Type *dest, Type value), (value)
#define TUTTI_SHMEM_OF_NOTHING(Type) TUTTI_GIN_FETCH, (const Type *dest), (0)
#define TUTTI_SHMEM_OF_ONE(Type) TUTTI_GIN_ADD, (Type *dest), (1)
#define TUTTI_SHMEM_OF_TWO(Type) TUTTI_GIN_COMPARE_SWAP, (Type *dest, Type cond, Type value), (value, cond)

#define TUTTI_SHMEM_CHANGE(Type, op, given, fetched) \
    const Type operands[] = { TUTTI_SHMEM_UNPACK given }; \
    tutti_shmem_atomic(call, op, dest, sizeof(Type), operands, fetched, pe)
#define TUTTI_SHMEM_UPDATE_(CALL, FORM, stem, Type, op, parameters, given) \
    FORM(CALL, void, stem, TUTTI_SHMEM_WORLD, (TUTTI_SHMEM_UNPACK parameters, int pe), \
         TUTTI_SHMEM_CHANGE(Type, op, given, NULL))
#define TUTTI_SHMEM_RETURN_(CALL, FORM, stem, Type, op, parameters, given) \
    FORM(CALL, Type, stem, TUTTI_SHMEM_WORLD, (TUTTI_SHMEM_UNPACK parameters, int pe), \
         Type old; TUTTI_SHMEM_CHANGE(Type, op, given, &old); return old)
#define TUTTI_SHMEM_FETCH_(CALL, FORM, stem, Type, op, parameters, given) \
    TUTTI_SHMEM_RETURN_(CALL, FORM, stem, Type, op, parameters, given) \
    FORM(CALL, void, stem##_nbi, TUTTI_SHMEM_WORLD, (Type *fetch, TUTTI_SHMEM_UNPACK parameters, int pe), \
         TUTTI_SHMEM_CHANGE(Type, op, given, fetch))
#define TUTTI_SHMEM_ATOMIC(HOW, CALL, stem, Type, ...) \
    TUTTI_SHMEM_##HOW##_(CALL, TUTTI_SHMEM_OR_CONTEXT, stem, Type, __VA_ARGS__)
#define TUTTI_SHMEM_OLD_ATOMIC(HOW, CALL, stem, Type, ...) \
    TUTTI_SHMEM_##HOW##_(CALL, TUTTI_SHMEM_PLAIN, stem, Type, __VA_ARGS__)

#define TUTTI_SHMEM_SWAPS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_ATOMIC(FETCH, CALL, name##_atomic_fetch, Type, TUTTI_SHMEM_OF_NOTHING(Type)) \
    TUTTI_SHMEM_ATOMIC(UPDATE, CALL, name##_atomic_set, Type, TUTTI_SHMEM_OF_VALUE(SET, Type)) \
    TUTTI_SHMEM_ATOMIC(FETCH, CALL, name##_atomic_swap, Type, TUTTI_SHMEM_OF_VALUE(SET, Type))
#define TUTTI_SHMEM_UPDATES(CALL, name, op, Type, ...) \
    TUTTI_SHMEM_ATOMIC(UPDATE, CALL, name##_atomic##op, Type, __VA_ARGS__) \
    TUTTI_SHMEM_ATOMIC(FETCH, CALL, name##_atomic_fetch##op, Type, __VA_ARGS__)
#define TUTTI_SHMEM_COUNTS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_ATOMIC(FETCH, CALL, name##_atomic_compare_swap, Type, TUTTI_SHMEM_OF_TWO(Type)) \
    TUTTI_SHMEM_UPDATES(CALL, name, _inc, Type, TUTTI_SHMEM_OF_ONE(Type)) \
    TUTTI_SHMEM_UPDATES(CALL, name, _add, Type, TUTTI_SHMEM_OF_VALUE(ADD, Type))
#define TUTTI_SHMEM_MASKS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_UPDATES(CALL, name, _and, Type, TUTTI_SHMEM_OF_VALUE(AND, Type)) \
    TUTTI_SHMEM_UPDATES(CALL, name, _or, Type, TUTTI_SHMEM_OF_VALUE(OR, Type)) \
    TUTTI_SHMEM_UPDATES(CALL, name, _xor, Type, TUTTI_SHMEM_OF_VALUE(XOR, Type))

#define TUTTI_SHMEM_OLD_SWAPS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_OLD_ATOMIC(RETURN, CALL, name##_fetch, Type, TUTTI_SHMEM_OF_NOTHING(Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(UPDATE, CALL, name##_set, Type, TUTTI_SHMEM_OF_VALUE(SET, Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(RETURN, CALL, name##_swap, Type, TUTTI_SHMEM_OF_VALUE(SET, Type))
#define TUTTI_SHMEM_OLD_COUNTS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_OLD_ATOMIC(RETURN, CALL, name##_cswap, Type, TUTTI_SHMEM_OF_TWO(Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(UPDATE, CALL, name##_inc, Type, TUTTI_SHMEM_OF_ONE(Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(RETURN, CALL, name##_finc, Type, TUTTI_SHMEM_OF_ONE(Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(UPDATE, CALL, name##_add, Type, TUTTI_SHMEM_OF_VALUE(ADD, Type)) \
    TUTTI_SHMEM_OLD_ATOMIC(RETURN, CALL, name##_fadd, Type, TUTTI_SHMEM_OF_VALUE(ADD, Type))

/* ---- Waits and tests ---- */

#define TUTTI_SHMEM_IS_SIGNED(datatype) (datatype == ncclInt32 || datatype == ncclInt64 || datatype == TUTTI_INT16)
#define TUTTI_SHMEM_LOOK(datatype, ivars, nelems, status, values, has_many, indices, quorum, waits) \
    const struct tutti_shmem_watch watch = { ivars, nelems, sizeof *ivars, TUTTI_SHMEM_IS_SIGNED(datatype), status, \
                                             cmp, values, has_many, indices, TUTTI_SHMEM_##quorum, waits }; \
    const size_t found = tutti_shmem_watch_many(call, &watch)
#define TUTTI_SHMEM_QUORUMS(CALL, stem, suffix, Type, datatype, waits, All, end_all, last, values, has_many) \
    TUTTI_SHMEM_PLAIN(CALL, All, stem##_all##suffix, TUTTI_SHMEM_WORLD, \
        (Type *ivars, size_t nelems, const int *status, int cmp, last), \
        TUTTI_SHMEM_LOOK(datatype, ivars, nelems, status, values, has_many, NULL, ALL, waits); end_all found) \
    TUTTI_SHMEM_PLAIN(CALL, size_t, stem##_any##suffix, TUTTI_SHMEM_WORLD, \
        (Type *ivars, size_t nelems, const int *status, int cmp, last), \
        TUTTI_SHMEM_LOOK(datatype, ivars, nelems, status, values, has_many, NULL, ANY, waits); return found) \
    TUTTI_SHMEM_PLAIN(CALL, size_t, stem##_some##suffix, TUTTI_SHMEM_WORLD, \
        (Type *ivars, size_t nelems, size_t *indices, const int *status, int cmp, last), \
        TUTTI_SHMEM_LOOK(datatype, ivars, nelems, status, values, has_many, indices, SOME, waits); return found)
#define TUTTI_SHMEM_VECTORS(CALL, stem, Type, ...) \
    TUTTI_SHMEM_QUORUMS(CALL, stem, , Type, __VA_ARGS__, Type cmp_value, &cmp_value, false) \
    TUTTI_SHMEM_QUORUMS(CALL, stem, _vector, Type, __VA_ARGS__, const Type *cmp_values, cmp_values, true)
#define TUTTI_SHMEM_AWAIT(datatype, cmp) \
    tutti_shmem_wait(call, ivar, sizeof *ivar, TUTTI_SHMEM_IS_SIGNED(datatype), cmp, (uint64_t)cmp_value)
#define TUTTI_SHMEM_WAITS(name, Type, datatype, CALL) \
    TUTTI_SHMEM_PLAIN(CALL, void, name##_wait_until, TUTTI_SHMEM_WORLD, (Type *ivar, int cmp, Type cmp_value), \
        TUTTI_SHMEM_AWAIT(datatype, cmp)) \
    TUTTI_SHMEM_PLAIN(CALL, int, name##_test, TUTTI_SHMEM_WORLD, (Type *ivar, int cmp, Type cmp_value), \
        TUTTI_SHMEM_LOOK(datatype, ivar, 1, NULL, &cmp_value, false, NULL, ALL, false); return (int)found) \
    TUTTI_SHMEM_VECTORS(CALL, name##_wait_until, Type, datatype, true, void, (void)) \
    TUTTI_SHMEM_VECTORS(CALL, name##_test, Type, datatype, false, int, return (int))
#define TUTTI_SHMEM_OLD_WAIT(name, Type, datatype, CALL) \
    TUTTI_SHMEM_PLAIN(CALL, void, name##_wait, TUTTI_SHMEM_WORLD, (Type *ivar, Type cmp_value), \
        TUTTI_SHMEM_AWAIT(datatype, SHMEM_CMP_NE))

/* ---- Collectives ---- */

#define TUTTI_SHMEM_ON_TEAM(CALL, FORM, stem, Type, parameters, ...) \
    FORM(CALL, int, stem, team, (shmem_team_t team, Type *dest, const Type *source, TUTTI_SHMEM_UNPACK parameters), \
         if (!team) return -1; __VA_ARGS__; return 0)
#define TUTTI_SHMEM_EXCHANGES(CALL, FORM, prefix, suffix, Type, size) \
    TUTTI_SHMEM_ON_TEAM(CALL, FORM, prefix##alltoall##suffix, Type, (size_t nelems), \
        tutti_shmem_alltoall(call, dest, source, tutti_shmem_bytes(nelems, size))) \
    TUTTI_SHMEM_ON_TEAM(CALL, FORM, prefix##fcollect##suffix, Type, (size_t nelems), \
        tutti_shmem_fcollect(call, dest, source, tutti_shmem_bytes(nelems, size))) \
    TUTTI_SHMEM_ON_TEAM(CALL, FORM, prefix##broadcast##suffix, Type, (size_t nelems, int PE_root), \
        tutti_shmem_broadcast(call, dest, source, tutti_shmem_bytes(nelems, size), PE_root, false))
#define TUTTI_SHMEM_TYPED_EXCHANGES(name, Type, datatype, CALL, FORM) \
    TUTTI_SHMEM_EXCHANGES(CALL, FORM, name##_, , Type, sizeof(Type))
#define TUTTI_SHMEM_HOST_EXCHANGES(CALL, prefix, suffix, Type, size) \
    TUTTI_SHMEM_ON_TEAM(CALL, TUTTI_SHMEM_PLAIN, prefix##collect##suffix, Type, (size_t nelems), \
        tutti_shmem_collect(call, dest, source, tutti_shmem_bytes(nelems, size))) \
    TUTTI_SHMEM_ON_TEAM(CALL, TUTTI_SHMEM_PLAIN, prefix##alltoalls##suffix, Type, \
        (ptrdiff_t dst, ptrdiff_t sst, size_t nelems), \
        tutti_shmem_alltoalls(call, dest, source, dst, sst, nelems, size))
#define TUTTI_SHMEM_TYPED_HOST_EXCHANGES(name, Type, datatype, CALL) \
    TUTTI_SHMEM_HOST_EXCHANGES(CALL, name##_, , Type, sizeof(Type))

#define TUTTI_SHMEM_REDUCE(CALL, FORM, stem, Type, datatype, op) \
    TUTTI_SHMEM_ON_TEAM(CALL, FORM, stem##_reduce, Type, (size_t nreduce), \
        tutti_shmem_reduce(call, dest, source, nreduce, sizeof(Type), datatype, op))
#define TUTTI_SHMEM_SUMS(name, Type, datatype, CALL, FORM, HOW) \
    HOW(CALL, FORM, name##_sum, Type, datatype, ncclSum) HOW(CALL, FORM, name##_prod, Type, datatype, ncclProd)
#define TUTTI_SHMEM_FOLDS(name, Type, datatype, CALL, FORM, HOW) \
    TUTTI_SHMEM_SUMS(name, Type, datatype, CALL, FORM, HOW) \
    HOW(CALL, FORM, name##_max, Type, datatype, ncclMax) HOW(CALL, FORM, name##_min, Type, datatype, ncclMin)
#define TUTTI_SHMEM_BIT_FOLDS(name, Type, datatype, CALL, FORM, HOW) \
    HOW(CALL, FORM, name##_and, Type, datatype, TUTTI_BITWISE_AND) \
    HOW(CALL, FORM, name##_or, Type, datatype, TUTTI_BITWISE_OR) \
    HOW(CALL, FORM, name##_xor, Type, datatype, TUTTI_BITWISE_XOR)

#define TUTTI_SHMEM_COLLECTIVES(CALL, FORM) \
    FORM(CALL, void, barrier_all, TUTTI_SHMEM_WORLD, (void), tutti_shmem_barrier(call)) \
    FORM(CALL, void, sync_all, TUTTI_SHMEM_WORLD, (void), tutti_shmem_sync(call)) \
    FORM(CALL, int, team_sync, team, (shmem_team_t team), if (!team) return -1; tutti_shmem_sync(call); return 0) \
    FORM(CALL, void, fence, TUTTI_SHMEM_WORLD, (void), tutti_shmem_fence(call)) \
    FORM(CALL, void, quiet, TUTTI_SHMEM_WORLD, (void), tutti_shmem_quiet(call)) \
    FORM(CALL, void, ctx_fence, ctx, (shmem_ctx_t ctx), tutti_shmem_fence(call)) \
    FORM(CALL, void, ctx_quiet, ctx, (shmem_ctx_t ctx), tutti_shmem_quiet(call)) \
    FORM(CALL, uint64_t, signal_fetch, TUTTI_SHMEM_WORLD, (const uint64_t *sig_addr), \
         return tutti_shmem_wait(call, sig_addr, 8, false, SHMEM_CMP_GE, 0)) \
    FORM(CALL, uint64_t, signal_wait_until, TUTTI_SHMEM_WORLD, (uint64_t *sig_addr, int cmp, uint64_t cmp_value), \
         return tutti_shmem_wait(call, sig_addr, 8, false, cmp, cmp_value)) \
    TUTTI_SHMEM_EXCHANGES(CALL, FORM, , mem, void, 1) \
    TUTTI_SHMEM_NUMBERS(TUTTI_SHMEM_TYPED_EXCHANGES, CALL, FORM) \
    TUTTI_SHMEM_NUMBERS(TUTTI_SHMEM_FOLDS, CALL, FORM, TUTTI_SHMEM_REDUCE) \
    TUTTI_SHMEM_BITS(TUTTI_SHMEM_BIT_FOLDS, CALL, FORM, TUTTI_SHMEM_REDUCE)

/* ---- Active sets, each of which becomes a team at its first use ---- */

#define TUTTI_SHMEM_SET int PE_start, int logPE_stride, int PE_size
#define TUTTI_SHMEM_ON_SET(CALL, stem, parameters, ...) \
    TUTTI_SHMEM_PLAIN(CALL, void, stem, tutti_shmem_active_set(__func__, PE_start, logPE_stride, PE_size, pSync), \
                      (TUTTI_SHMEM_UNPACK parameters, long *pSync), __VA_ARGS__)
#define TUTTI_SHMEM_TO_ALL(CALL, FORM, stem, Type, datatype, op) \
    TUTTI_SHMEM_ON_SET(CALL, stem##_to_all, (Type *dest, const Type *source, int nreduce, TUTTI_SHMEM_SET, Type *pWrk), \
        (void)pWrk; tutti_shmem_reduce(call, dest, source, (size_t)nreduce, sizeof(Type), datatype, op))
#define TUTTI_SHMEM_SET_EXCHANGE(CALL, what, bits) \
    TUTTI_SHMEM_ON_SET(CALL, what##bits, (void *dest, const void *source, size_t nelems, TUTTI_SHMEM_SET), \
        tutti_shmem_##what(call, dest, source, tutti_shmem_bytes(nelems, bits / 8)))
#define TUTTI_SHMEM_SET_EXCHANGES(CALL, bits) \
    TUTTI_SHMEM_SET_EXCHANGE(CALL, alltoall, bits) \
    TUTTI_SHMEM_SET_EXCHANGE(CALL, collect, bits) \
    TUTTI_SHMEM_SET_EXCHANGE(CALL, fcollect, bits) \
    TUTTI_SHMEM_ON_SET(CALL, alltoalls##bits, \
        (void *dest, const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, TUTTI_SHMEM_SET), \
        tutti_shmem_alltoalls(call, dest, source, dst, sst, nelems, bits / 8)) \
    TUTTI_SHMEM_ON_SET(CALL, broadcast##bits, \
        (void *dest, const void *source, size_t nelems, int PE_root, TUTTI_SHMEM_SET), \
        tutti_shmem_broadcast(call, dest, source, tutti_shmem_bytes(nelems, bits / 8), PE_root, true))

/* ---- The calls of the host and of kernels, those of the host alone, and those of warps and blocks ---- */

#define TUTTI_SHMEM_COMMON_CALLS(CALL) \
    CALL(int, shmem_my_pe, (void), return tutti_shmem_team_rank(TUTTI_SHMEM_WORLD)) \
    CALL(int, shmem_n_pes, (void), return tutti_shmem_team_size(TUTTI_SHMEM_WORLD)) \
    CALL(int, shmem_team_my_pe, (shmem_team_t team), return tutti_shmem_team_rank(TUTTI_SHMEM_ID(team))) \
    CALL(int, shmem_team_n_pes, (shmem_team_t team), return tutti_shmem_team_size(TUTTI_SHMEM_ID(team))) \
    CALL(int, shmem_team_translate_pe, (shmem_team_t src_team, int src_pe, shmem_team_t dest_team), \
         return tutti_shmem_translate(TUTTI_SHMEM_ID(src_team), src_pe, TUTTI_SHMEM_ID(dest_team))) \
    CALL(void *, shmem_ptr, (const void *dest, int pe), return tutti_shmem_pointer(dest, pe)) \
    TUTTI_SHMEM_TRANSFERS(CALL, TUTTI_SHMEM_OR_CONTEXT, putmem, getmem, void, 1) \
    TUTTI_SHMEM_SIZED(CALL, 8) TUTTI_SHMEM_SIZED(CALL, 16) TUTTI_SHMEM_SIZED(CALL, 32) \
    TUTTI_SHMEM_SIZED(CALL, 64) TUTTI_SHMEM_SIZED(CALL, 128) \
    TUTTI_SHMEM_NUMBERS(TUTTI_SHMEM_ELEMENTS, CALL) \
    TUTTI_SHMEM_WORDS(TUTTI_SHMEM_SWAPS, CALL) TUTTI_SHMEM_FLOATS(TUTTI_SHMEM_SWAPS, CALL) \
    TUTTI_SHMEM_WORDS(TUTTI_SHMEM_COUNTS, CALL) TUTTI_SHMEM_BIT_WORDS(TUTTI_SHMEM_MASKS, CALL) \
    TUTTI_SHMEM_WORDS(TUTTI_SHMEM_WAITS, CALL) TUTTI_SHMEM_SHORTS(TUTTI_SHMEM_WAITS, CALL) \
    TUTTI_SHMEM_COLLECTIVES(CALL, TUTTI_SHMEM_PLAIN)

#define TUTTI_SHMEM_HOST_CALLS(CALL) \
    TUTTI_SHMEM_WIDE_FLOATS(TUTTI_SHMEM_ELEMENTS, CALL) \
    TUTTI_SHMEM_WIDE_FLOATS(TUTTI_SHMEM_TYPED_EXCHANGES, CALL, TUTTI_SHMEM_PLAIN) \
    TUTTI_SHMEM_WIDE_FLOATS(TUTTI_SHMEM_FOLDS, CALL, TUTTI_SHMEM_PLAIN, TUTTI_SHMEM_REDUCE) \
    TUTTI_SHMEM_COMPLEXES(TUTTI_SHMEM_SUMS, CALL, TUTTI_SHMEM_PLAIN, TUTTI_SHMEM_REDUCE) \
    TUTTI_SHMEM_HOST_EXCHANGES(CALL, , mem, void, 1) \
    TUTTI_SHMEM_NUMBERS(TUTTI_SHMEM_TYPED_HOST_EXCHANGES, CALL) \
    TUTTI_SHMEM_WIDE_FLOATS(TUTTI_SHMEM_TYPED_HOST_EXCHANGES, CALL) \
    TUTTI_SHMEM_DEPRECATED_CALLS(CALL)

#define TUTTI_SHMEM_DEPRECATED_CALLS(CALL) \
    CALL(void, start_pes, (int npes), (void)npes; shmem_init()) \
    CALL(int, _my_pe, (void), return shmem_my_pe()) \
    CALL(int, _num_pes, (void), return shmem_n_pes()) \
    CALL(void *, shmalloc, (size_t size), return shmem_malloc(size)) \
    CALL(void *, shmemalign, (size_t alignment, size_t size), return shmem_align(alignment, size)) \
    CALL(void *, shrealloc, (void *ptr, size_t size), return shmem_realloc(ptr, size)) \
    CALL(void, shfree, (void *ptr), shmem_free(ptr)) \
    CALL(void, shmem_wait, (long *ivar, long cmp_value), shmem_long_wait(ivar, cmp_value)) \
    CALL(void, shmem_wait_until, (long *ivar, int cmp, long cmp_value), shmem_long_wait_until(ivar, cmp, cmp_value)) \
    TUTTI_SHMEM_OLD_INTEGERS(TUTTI_SHMEM_OLD_WAIT, CALL) \
    TUTTI_SHMEM_OLD_SWAPPED(TUTTI_SHMEM_OLD_SWAPS, CALL) TUTTI_SHMEM_SIGNED(TUTTI_SHMEM_OLD_COUNTS, CALL) \
    TUTTI_SHMEM_ON_SET(CALL, barrier, (TUTTI_SHMEM_SET), tutti_shmem_barrier(call)) \
    TUTTI_SHMEM_ON_SET(CALL, sync, (TUTTI_SHMEM_SET), tutti_shmem_sync(call)) \
    TUTTI_SHMEM_SET_EXCHANGES(CALL, 32) TUTTI_SHMEM_SET_EXCHANGES(CALL, 64) \
    TUTTI_SHMEM_OLD_INTEGERS(TUTTI_SHMEM_BIT_FOLDS, CALL, , TUTTI_SHMEM_TO_ALL) \
    TUTTI_SHMEM_OLD_INTEGERS(TUTTI_SHMEM_FOLDS, CALL, , TUTTI_SHMEM_TO_ALL) \
    TUTTI_SHMEM_FLOATS(TUTTI_SHMEM_FOLDS, CALL, , TUTTI_SHMEM_TO_ALL) \
    TUTTI_SHMEM_WIDE_FLOATS(TUTTI_SHMEM_FOLDS, CALL, , TUTTI_SHMEM_TO_ALL) \
    TUTTI_SHMEM_COMPLEXES(TUTTI_SHMEM_SUMS, CALL, , TUTTI_SHMEM_TO_ALL)

#define TUTTI_SHMEM_SCOPED_CALLS(CALL) \
    TUTTI_SHMEM_TRANSFERS(CALL, TUTTI_SHMEM_SCOPED_OR_CONTEXT, putmem, getmem, void, 1) \
    TUTTI_SHMEM_NUMBERS(TUTTI_SHMEM_TYPED_TRANSFERS, CALL, TUTTI_SHMEM_SCOPED_OR_CONTEXT) \
    TUTTI_SHMEM_COLLECTIVES(CALL, TUTTI_SHMEM_SCOPED)
/* clang-format on */

#endif
