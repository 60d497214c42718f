/* device_platform.h: loads, stores, atomics and scopes, for a kernel and for the host. Not for programs. */
#ifndef TUTTI_DEVICE_PLATFORM_H
#define TUTTI_DEVICE_PLATFORM_H

#include <string.h>

#include "device_types.h"

#ifdef __CUDACC__
#define TUTTI_GIN_FN static __host__ __device__ __forceinline__ __attribute__((unused))
#define TUTTI_GIN_RARE static __host__ __device__ __noinline__ __attribute__((unused))
#else
#define TUTTI_GIN_FN static inline __attribute__((always_inline, unused))
#define TUTTI_GIN_RARE static __attribute__((noinline, unused))
#endif

#define TUTTI_GIN_TRY(call)                                   \
    do {                                                      \
        ncclResult_t tutti_tried_ = (call);                   \
        if (__builtin_expect(tutti_tried_ != ncclSuccess, 0)) \
            return tutti_tried_;                              \
    } while (0)

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* What the library does for a host rank's threads. */
void tutti_host_gin_progress(struct tutti_rma *owner);
void tutti_host_gin_idle(struct tutti_rma *owner, struct tutti_gin_wait *wait);
ncclResult_t tutti_host_gin_refuse(struct tutti_rma *owner, const struct tutti_gin_fault *fault);
ncclResult_t tutti_host_gin_failure(struct tutti_rma *owner);
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#ifdef __CUDA_ARCH__

/* ---- In a kernel. Loads acquire, stores release, and both are for the whole system ---- */

TUTTI_GIN_FN uint64_t tutti_word_load(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

TUTTI_GIN_FN uint64_t tutti_word_peek(const uint64_t *word)
{
    return *(const volatile uint64_t *)word;
}

TUTTI_GIN_FN void tutti_word_store(uint64_t *word, uint64_t value)
{
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

TUTTI_GIN_FN void tutti_memory_fence(void)
{
    __threadfence_system();
}

TUTTI_GIN_FN void tutti_memory_release(void)
{
    asm volatile("fence.acq_rel.sys;" : : : "memory");
}

#define TUTTI_WORD_CHANGE(Word)                                           \
    (op == TUTTI_GIN_SET   ? atomicExch_system((Word *)word, (Word)value) \
     : op == TUTTI_GIN_ADD ? atomicAdd_system((Word *)word, (Word)value)  \
     : op == TUTTI_GIN_AND ? atomicAnd_system((Word *)word, (Word)value)  \
     : op == TUTTI_GIN_OR  ? atomicOr_system((Word *)word, (Word)value)   \
     : op == TUTTI_GIN_XOR ? atomicXor_system((Word *)word, (Word)value)  \
                           : atomicCAS_system((Word *)word, (Word)compared, (Word)value))
#define TUTTI_WORD_FETCH(Word) (*(const volatile Word *)word)
#define TUTTI_WORD_ORDER() tutti_memory_release()
#define TUTTI_WORD_OPERAND const

TUTTI_GIN_FN int tutti_scope_lanes(enum tutti_scope scope)
{
    return scope == TUTTI_THREAD ? 1 : scope == TUTTI_WARP ? 32 : (int)(blockDim.x * blockDim.y * blockDim.z);
}

TUTTI_GIN_FN int tutti_scope_lane(enum tutti_scope scope)
{
    int thread = (int)(threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z));
    return scope == TUTTI_THREAD ? 0 : scope == TUTTI_WARP ? thread % 32 : thread;
}

TUTTI_GIN_FN void tutti_scope_sync(enum tutti_scope scope)
{
    if (scope == TUTTI_WARP)
        __syncwarp();
    else if (scope == TUTTI_BLOCK)
        __syncthreads();
}

/* Gives all the first lane's value, and what that lane has seen. */
TUTTI_GIN_FN uint64_t tutti_scope_share(enum tutti_scope scope, uint64_t value)
{
    __shared__ uint64_t shared;
    tutti_scope_sync(scope);
    if (scope != TUTTI_BLOCK)
        return scope == TUTTI_WARP ? __shfl_sync(~0U, value, 0) : value;
    if (tutti_scope_lane(scope) == 0)
        shared = value;
    __syncthreads();
    return shared;
}

TUTTI_GIN_FN bool tutti_scope_any(enum tutti_scope scope, bool own)
{
    return scope == TUTTI_THREAD ? own : scope == TUTTI_WARP ? __any_sync(~0U, own) : __syncthreads_or(own);
}

/* Copies the whole words, and gives their bytes. A thread's loads overlap. */
template <typename Word>
__device__ __forceinline__ size_t tutti_words_copy(enum tutti_scope scope, void *to, const void *from,
                                                   size_t bytes)
{
    enum { AT_ONCE = 4 };
    size_t count = bytes / sizeof(Word), lanes = (size_t)tutti_scope_lanes(scope),
           at = (size_t)tutti_scope_lane(scope);
    for (; at + (AT_ONCE - 1) * lanes < count; at += AT_ONCE * lanes) {
        Word words[AT_ONCE];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            words[i] = static_cast<const Word *>(from)[at + i * lanes];
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            static_cast<Word *>(to)[at + i * lanes] = words[i];
    }
#pragma unroll 1
    for (; at < count; at += lanes)
        static_cast<Word *>(to)[at] = static_cast<const Word *>(from)[at];
    return count * sizeof(Word);
}

/* It follows all that the scope has done before, and the first lane may signal its end. */
TUTTI_GIN_FN void tutti_scope_copy(enum tutti_scope scope, void *to, const void *from, size_t bytes)
{
    uintptr_t bits = (uintptr_t)to | (uintptr_t)from;
    tutti_scope_sync(scope);
    size_t done = bits % 16 == 0 && bytes >= 16 ? tutti_words_copy<uint4>(scope, to, from, bytes)
                  : bits % 8 == 0 && bytes >= 8 ? tutti_words_copy<uint64_t>(scope, to, from, bytes)
                  : bits % 4 == 0               ? tutti_words_copy<uint32_t>(scope, to, from, bytes)
                                                : 0;
    tutti_words_copy<char>(scope, (char *)to + done, (const char *)from + done, bytes - done);
    tutti_scope_sync(scope);
}

#else

/* ---- On the host ---- */

TUTTI_GIN_FN uint64_t tutti_word_load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

TUTTI_GIN_FN uint64_t tutti_word_peek(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

TUTTI_GIN_FN void tutti_word_store(uint64_t *word,
                                   uint64_t value) /* NOLINT(readability-non-const-parameter) */
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* ThreadSanitizer knows no fences, and follows the words themselves. */
#ifdef __SANITIZE_THREAD__
#define TUTTI_HOST_FENCE(order) __atomic_signal_fence(order)
#else
#define TUTTI_HOST_FENCE(order) __atomic_thread_fence(order)
#endif

TUTTI_GIN_FN void tutti_memory_fence(void)
{
    TUTTI_HOST_FENCE(__ATOMIC_SEQ_CST);
}

TUTTI_GIN_FN void tutti_memory_release(void)
{
    TUTTI_HOST_FENCE(__ATOMIC_ACQ_REL);
}

#define TUTTI_WORD_CHANGE(Word)                                                               \
    (op == TUTTI_GIN_SET   ? __atomic_exchange_n((Word *)word, (Word)value, __ATOMIC_ACQ_REL) \
     : op == TUTTI_GIN_ADD ? __atomic_fetch_add((Word *)word, (Word)value, __ATOMIC_ACQ_REL)  \
     : op == TUTTI_GIN_AND ? __atomic_fetch_and((Word *)word, (Word)value, __ATOMIC_ACQ_REL)  \
     : op == TUTTI_GIN_OR  ? __atomic_fetch_or((Word *)word, (Word)value, __ATOMIC_ACQ_REL)   \
     : op == TUTTI_GIN_XOR ? __atomic_fetch_xor((Word *)word, (Word)value, __ATOMIC_ACQ_REL)  \
                           : __sync_val_compare_and_swap((Word *)word, (Word)compared, (Word)value))
#define TUTTI_WORD_FETCH(Word) __atomic_load_n((Word *)word, __ATOMIC_ACQUIRE)
#define TUTTI_WORD_ORDER() (void)0
/* Otherwise GCC 12 can give an operand and the fetched value one register, and so lose the operand. */
#define TUTTI_WORD_OPERAND volatile

TUTTI_GIN_FN int tutti_scope_lanes(enum tutti_scope scope)
{
    return (void)scope, 1;
}

TUTTI_GIN_FN int tutti_scope_lane(enum tutti_scope scope)
{
    return (void)scope, 0;
}

TUTTI_GIN_FN void tutti_scope_sync(enum tutti_scope scope)
{
    (void)scope;
}

TUTTI_GIN_FN uint64_t tutti_scope_share(enum tutti_scope scope, uint64_t value)
{
    return (void)scope, value;
}

TUTTI_GIN_FN bool tutti_scope_any(enum tutti_scope scope, bool own)
{
    return (void)scope, own;
}

/* Between 2 KiB and a core's cache, glibc's memmove() is a string instruction. That takes AMD's Zen 3 over
 * ten times as long if the destination is just further into a page than the source, as when an array is
 * shifted. */
TUTTI_GIN_FN void tutti_bytes_move(char *to, const char *from, size_t bytes)
{
    enum { PIECE_BYTES = 2048, MOST_BYTES = 512 << 10, PAGE_BYTES = 4096, SLOW_DISTANCES = 31 };
    uintptr_t distance = (uintptr_t)to - (uintptr_t)from;
    if (bytes > PIECE_BYTES && bytes <= MOST_BYTES && (distance - 1) % PAGE_BYTES < SLOW_DISTANCES &&
        distance >= bytes)
        for (; bytes > PIECE_BYTES; bytes -= PIECE_BYTES, to += PIECE_BYTES, from += PIECE_BYTES)
            memmove(to, from, PIECE_BYTES);
    memmove(to, from, bytes);
}

/* memmove() stores a word twice, and so could raise a flag again that the peer has just lowered. */
TUTTI_GIN_FN void tutti_scope_copy(enum tutti_scope scope, void *to, const void *from, size_t bytes)
{
#define TUTTI_WORD_COPY(Word)                                 \
    do {                                                      \
        Word word;                                            \
        memcpy(&word, from, sizeof word);                     \
        __atomic_store_n((Word *)to, word, __ATOMIC_RELEASE); \
    } while (0)
    (void)scope;
    if (bytes == 8 && (uintptr_t)to % 8 == 0)
        TUTTI_WORD_COPY(uint64_t);
    else if (bytes == 4 && (uintptr_t)to % 4 == 0)
        TUTTI_WORD_COPY(uint32_t);
    else if (bytes == 2 && (uintptr_t)to % 2 == 0)
        TUTTI_WORD_COPY(uint16_t);
    else if (bytes)
        tutti_bytes_move((char *)to, (const char *)from, bytes);
}

#endif

/* ---- On both ---- */

TUTTI_GIN_FN bool tutti_word_takes(size_t bytes, enum tutti_gin_op op)
{
    return (unsigned)op <= TUTTI_GIN_COMPARE_SWAP &&
           (bytes == 8 || bytes == 4 || (op == TUTTI_GIN_FETCH && (bytes == 2 || bytes == 1)));
}

/* Acquires and releases. Gives the old value. */
TUTTI_GIN_FN uint64_t tutti_word_change(void *word, size_t bytes, enum tutti_gin_op op, uint64_t operand,
                                        uint64_t compared)
{
    TUTTI_WORD_OPERAND uint64_t value = operand;
    TUTTI_WORD_ORDER();
    uint64_t old = op != TUTTI_GIN_FETCH
                       ? (bytes == 8 ? TUTTI_WORD_CHANGE(unsigned long long) : TUTTI_WORD_CHANGE(unsigned))
                   : bytes == 8 ? TUTTI_WORD_FETCH(uint64_t)
                   : bytes == 4 ? TUTTI_WORD_FETCH(uint32_t)
                   : bytes == 2 ? TUTTI_WORD_FETCH(uint16_t)
                                : TUTTI_WORD_FETCH(uint8_t);
    TUTTI_WORD_ORDER();
    return old;
}

/* Releases. */
TUTTI_GIN_FN void tutti_word_signal(uint64_t *word, enum tutti_gin_op op, uint64_t value)
{
    const uint64_t compared = 0;
    if (op == TUTTI_GIN_SET) {
        tutti_word_store(word, value);
        return;
    }
    op = TUTTI_GIN_ADD;
    TUTTI_WORD_ORDER();
    (void)TUTTI_WORD_CHANGE(unsigned long long);
}

TUTTI_GIN_FN bool tutti_word_swap(uint64_t *word, uint64_t from, uint64_t to)
{
    return tutti_word_change(word, 8, TUTTI_GIN_COMPARE_SWAP, to, from) == from;
}

TUTTI_GIN_FN void tutti_word_raise(uint64_t *word, uint64_t value)
{
    for (uint64_t old; (old = tutti_word_peek(word)) < value && !tutti_word_swap(word, old, value);)
        continue;
}

/* Gives all the greatest of their results. */
TUTTI_GIN_FN ncclResult_t tutti_scope_failure(enum tutti_scope scope, ncclResult_t own)
{
    int greatest = ncclSuccess;
    while (tutti_scope_any(scope, (int)own > greatest))
        greatest++;
    return (ncclResult_t)greatest;
}

TUTTI_GIN_FN uint64_t tutti_scope_load(enum tutti_scope scope, const uint64_t *word)
{
    return tutti_scope_share(scope, tutti_scope_lane(scope) == 0 ? tutti_word_load(word) : 0);
}

#endif
