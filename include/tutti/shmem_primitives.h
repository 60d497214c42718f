/* shmem_primitives.h: the few functions behind OpenSHMEM's many. Not for programs.
 *
 * The library has them for the host, and shmem_kernel.h for kernels. None returns after an error. */
#ifndef TUTTI_SHMEM_PRIMITIVES_H
#define TUTTI_SHMEM_PRIMITIVES_H

#include "shmem_types.h"

#ifdef __CUDACC__
#define TUTTI_SHMEM_ANYWHERE __host__ __device__
#else
#define TUTTI_SHMEM_ANYWHERE
#endif
#ifdef __CUDA_ARCH__
#define TUTTI_SHMEM_PRIMITIVE static __device__ __noinline__ __attribute__((unused))
#else
#define TUTTI_SHMEM_PRIMITIVE TUTTI_SHMEM_ANYWHERE __attribute__((visibility("default")))
#endif

#define TUTTI_SHMEM_WORLD 1
#define TUTTI_SHMEM_SHARED 2

/* Who asks. It fits in two registers. */
struct tutti_shmem_call {
    const char *function;
    uint32_t team; /* whose numbers its PEs have */
    enum tutti_scope scope;
};

enum tutti_shmem_quorum { TUTTI_SHMEM_ALL, TUTTI_SHMEM_ANY, TUTTI_SHMEM_SOME };

struct tutti_shmem_watch {
    const void *ivars;
    size_t count, size;
    bool is_signed;
    const int *status;
    int cmp;
    const void *values;
    bool has_many_values;
    size_t *indices;
    enum tutti_shmem_quorum quorum;
    bool waits;
};

/* Saturates, so that too many elements are an overrun. */
static inline TUTTI_SHMEM_ANYWHERE size_t tutti_shmem_bytes(size_t count, size_t size)
{
    return (count | size) >> 32 && size && count > SIZE_MAX / size ? SIZE_MAX : count * size;
}

#ifdef __cplusplus
extern "C" {
#endif

TUTTI_SHMEM_PRIMITIVE void tutti_shmem_put(struct tutti_shmem_call call, void *dest, const void *source,
                                           size_t bytes, int pe);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_put_signal(struct tutti_shmem_call call, void *dest,
                                                  const void *source, size_t bytes, uint64_t *sig_addr,
                                                  uint64_t signal, int sig_op, int pe);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_get(struct tutti_shmem_call call, void *dest, const void *source,
                                           size_t bytes, int pe, bool waits);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_stride(struct tutti_shmem_call call, bool puts, void *dest,
                                              const void *source, ptrdiff_t dst, ptrdiff_t sst, size_t count,
                                              size_t size, int pe);
/* `operands` are the value and then what it is compared with, as far as `op` has them. `fetched` may be NULL.
 */
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_atomic(struct tutti_shmem_call call, enum tutti_gin_op op,
                                              const void *dest, size_t size, const void *operands,
                                              void *fetched, int pe);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_fence(struct tutti_shmem_call call);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_quiet(struct tutti_shmem_call call);

/* Gives the value that ended the wait. */
TUTTI_SHMEM_PRIMITIVE uint64_t tutti_shmem_wait(struct tutti_shmem_call call, const void *ivar, size_t size,
                                                bool is_signed, int cmp, uint64_t value);
/* Gives whether all compare, the index of any or SIZE_MAX, or the number of some. */
TUTTI_SHMEM_PRIMITIVE size_t tutti_shmem_watch_many(struct tutti_shmem_call call,
                                                    const struct tutti_shmem_watch *watch);

TUTTI_SHMEM_PRIMITIVE void *tutti_shmem_pointer(const void *dest, int pe);
/* These give -1 for what is no team, or no member. */
TUTTI_SHMEM_PRIMITIVE int tutti_shmem_team_rank(uint32_t team);
TUTTI_SHMEM_PRIMITIVE int tutti_shmem_team_size(uint32_t team);
TUTTI_SHMEM_PRIMITIVE int tutti_shmem_translate(uint32_t from, int pe, uint32_t to);

/* Collectives. `bytes` is one PE's block. */
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_sync(struct tutti_shmem_call call);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_barrier(struct tutti_shmem_call call);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_alltoall(struct tutti_shmem_call call, void *dest, const void *source,
                                                size_t bytes);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_fcollect(struct tutti_shmem_call call, void *dest, const void *source,
                                                size_t bytes);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_broadcast(struct tutti_shmem_call call, void *dest, const void *source,
                                                 size_t bytes, int root, bool skips_root);
TUTTI_SHMEM_PRIMITIVE void tutti_shmem_reduce(struct tutti_shmem_call call, void *dest, const void *source,
                                              size_t count, size_t size, ncclDataType_t datatype,
                                              ncclRedOp_t op);

#ifdef __cplusplus
}
#endif

#endif
