#include "shmem/collectives.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>

#include "shmem/access.h"
#include "shmem/driver.h"
#include "shmem/gpu.h"
#include "shmem/teams.h"

/* ---- Meeting ---- */

/* A peer may come only once this PE's GPU has answered it. */
static void sync_and_serve(struct tutti_shmem_call call, struct tutti_shmem_team *team)
{
    if (!team->host_stream)
        tutti_shmem_require(call.function, tutti_stream_create(&team->host_stream));
    tutti_shmem_require(call.function, tutti_barrier(team->host, team->host_stream));
    ncclResult_t result;
    for (; (result = tutti_stream_query(team->host_stream)) == ncclInProgress; sched_yield())
        tutti_shmem_gpu_serve(call.function);
    tutti_shmem_require(call.function, result);
}

void tutti_shmem_sync(struct tutti_shmem_call call)
{
    struct tutti_shmem_team *team = tutti_shmem_team_of(call);
    if (TUTTI_UNLIKELY(tutti_shmem_has_gpu))
        tutti_shmem_gpu_fill_modules(call.function);
    if (TUTTI_UNLIKELY(tutti_shmem_gpu_has_proxy))
        sync_and_serve(call, team);
    else
        tutti_shmem_require(call.function, tutti_barrier(team->host, NULL));
}

/* Tutti's barrier itself orders loads and stores. */
void tutti_shmem_barrier(struct tutti_shmem_call call)
{
    if (!tutti_shmem_is_direct)
        tutti_shmem_quiet(call);
    tutti_shmem_sync(call);
}

/* Gives the team once it is safe to wait for it without serving anybody. */
static struct tutti_shmem_team *gather_team(struct tutti_shmem_call call)
{
    struct tutti_shmem_team *team = tutti_shmem_team_of(call);
    if (tutti_shmem_gpu_has_proxy)
        sync_and_serve(call, team);
    return team;
}

void tutti_shmem_vote(struct tutti_shmem_call call, uint64_t *words, size_t count)
{
    tutti_shmem_require(call.function, ncclAllReduce(words, words, count, ncclUint64, TUTTI_BITWISE_OR,
                                                     gather_team(call)->host, NULL));
}

bool tutti_shmem_is_shared(struct tutti_shmem_call call, uint64_t value)
{
    uint64_t words[] = { value, ~value };
    tutti_shmem_vote(call, words, TUTTI_COUNT_OF(words));
    return !(words[0] & words[1]);
}

bool tutti_shmem_agree(const char *function, uint64_t value)
{
    struct tutti_shmem_call call = { function, TUTTI_SHMEM_WORLD, TUTTI_THREAD };
    tutti_shmem_quiet(call);
    return tutti_shmem_is_shared(call, value);
}

/* ---- Running one of Tutti's, on the ranks that have the heap ---- */

struct route {
    ncclComm_t comm;
    cudaStream_t stream;
};

static struct route begin_on_gpu(struct tutti_shmem_call call)
{
    struct tutti_shmem_team *team = gather_team(call);
    /* Another thread's put would queue behind it, and a peer may come only once it has that. */
    if (call.team == TUTTI_SHMEM_WORLD && !tutti_shmem_gpu_has_proxy)
        tutti_shmem_sync(call);
    if (!team->gpu_stream)
        team->gpu_stream = tutti_shmem_driver_stream_create();
    struct route route = { tutti_shmem_team_gpu(call), team->gpu_stream };
    if (call.team == TUTTI_SHMEM_WORLD)
        tutti_shmem_queue_lock();
    return route;
}

TUTTI_INLINE struct route begin(struct tutti_shmem_call call)
{
    return TUTTI_UNLIKELY(tutti_shmem_has_gpu) ? begin_on_gpu(call)
                                               : (struct route){ tutti_shmem_team_of(call)->host, NULL };
}

TUTTI_INLINE void end(struct tutti_shmem_call call, struct route route, ncclResult_t result)
{
    tutti_shmem_require(call.function, result);
    if (route.stream && call.team == TUTTI_SHMEM_WORLD)
        tutti_shmem_queue_unlock();
    if (route.stream)
        tutti_shmem_gpu_finish(call.function, route.comm, route.stream);
}

#define RUN(collective, ...)                                                 \
    do {                                                                     \
        struct route route = begin(call);                                    \
        end(call, route, collective(__VA_ARGS__, route.comm, route.stream)); \
    } while (0)

static size_t for_all(struct tutti_shmem_call call, size_t each)
{
    size_t total;
    return __builtin_mul_overflow(each, (size_t)tutti_shmem_roster_of(call)->size, &total) ? SIZE_MAX : total;
}

/* ---- Copies ---- */

/* OpenSHMEM promises that every `dest` is ready beforehand. Tutti cannot know that, and stages blocks of
 * middling size, so those are put. */
void tutti_shmem_alltoall(struct tutti_shmem_call call, void *dest, const void *source, size_t bytes)
{
    enum { LEAST_PUT_BYTES = 1024, MOST_PUT_BYTES = 512 * TUTTI_KIB };
    size_t total = for_all(call, bytes);
    tutti_shmem_check_buffers(call.function, dest, total, source, total);
    if (!tutti_shmem_is_direct || bytes < LEAST_PUT_BYTES || total > MOST_PUT_BYTES ||
        tutti_overlap(dest, total, source, total)) {
        RUN(ncclAlltoAll, source, dest, bytes, ncclUint8);
        return;
    }
    tutti_shmem_spread(call, (char *)dest + (size_t)tutti_shmem_team_rank(call.team) * bytes, source, bytes,
                       bytes);
    if (!tutti_shmem_is_shared(call, bytes))
        tutti_shmem_fail(call.function, "the PEs differ in their blocks, which have %zu bytes here", bytes);
}

void tutti_shmem_fcollect(struct tutti_shmem_call call, void *dest, const void *source, size_t bytes)
{
    tutti_shmem_check_buffers(call.function, dest, for_all(call, bytes), source, bytes);
    RUN(ncclAllGather, source, dest, bytes, ncclUint8);
}

void tutti_shmem_broadcast(struct tutti_shmem_call call, void *dest, const void *source, size_t bytes,
                           int root, bool skips_root)
{
    bool is_root = tutti_shmem_rank_of(call, root) == tutti_shmem_self.comm.rank;
    tutti_shmem_check_buffers(call.function, dest, bytes, source, bytes);
    RUN(ncclBroadcast, source, is_root && skips_root ? (void *)source : dest, bytes, ncclUint8, root);
}

void tutti_shmem_collect(struct tutti_shmem_call call, void *dest, const void *source, size_t bytes)
{
    size_t counts[TUTTI_MAX_RANKS], offsets[TUTTI_MAX_RANKS], total = 0;
    tutti_shmem_check_buffers(call.function, dest, bytes, source, bytes);
    tutti_shmem_require(call.function,
                        ncclAllGather(&bytes, counts, 1, ncclUint64, gather_team(call)->host, NULL));
    for (int pe = 0; pe < tutti_shmem_roster_of(call)->size; pe++)
        offsets[pe] = total, total += counts[pe];
    tutti_shmem_locate(call.function, dest, total, 1);
    RUN(tutti_all_gather_v, source, dest, counts, offsets, ncclUint8);
}

/* From the first element to the end of the last. */
static size_t span_bytes(size_t count, ptrdiff_t stride, size_t size)
{
    size_t last = count ? tutti_shmem_bytes(tutti_shmem_bytes(count - 1, (size_t)stride), size) : 0;
    return count ? tutti_min(last, SIZE_MAX - size) + size : 0;
}

void tutti_shmem_alltoalls(struct tutti_shmem_call call, void *dest, const void *source, ptrdiff_t dst,
                           ptrdiff_t sst, size_t count, size_t size)
{
    size_t total = for_all(call, count);
    if (dst < 1 || sst < 1)
        tutti_shmem_fail(call.function, "dst is %td and sst is %td, but both must be at least 1", dst, sst);
    tutti_shmem_check_buffers(call.function, dest, span_bytes(total, dst, size), source,
                              span_bytes(total, sst, size));
    char *packed = tutti_shmem_allocate(call.function, total * size);
    for (size_t i = 0; i < total; i++)
        tutti_shmem_copy(packed + i * size, (const char *)source + i * (size_t)sst * size, size);
    RUN(ncclAlltoAll, packed, packed, count * size, ncclUint8);
    for (size_t i = 0; i < total; i++)
        tutti_shmem_copy((char *)dest + i * (size_t)dst * size, packed + i * size, size);
    free(packed);
}

/* ---- Reductions ---- */

static long double fold(long double a, long double b, ncclRedOp_t op)
{
    return op == ncclSum                                 ? a + b
           : op == ncclProd                              ? a * b
           : isnan(b) || (op == ncclMax ? a > b : a < b) ? a
                                                         : b;
}

static void reduce_long_doubles(struct tutti_shmem_call call, long double *dest, const long double *source,
                                size_t count, ncclRedOp_t op)
{
    enum { PIECE = 1024 };
    if (!tutti_shmem_is_shared(call, tutti_hash_chain(count, op)))
        tutti_shmem_fail(call.function, "the PEs differ in the operator or in the count, which is %zu here",
                         count);
    long double *all =
        tutti_shmem_allocate(call.function, for_all(call, tutti_min(count, PIECE) * sizeof *all));
    for (size_t done = 0; done < count; done += PIECE) {
        size_t piece = tutti_min(count - done, PIECE);
        RUN(ncclAllGather, source + done, all, piece * sizeof *all, ncclUint8);
        for (size_t i = piece, total = for_all(call, piece); i < total; i++)
            all[i % piece] = fold(all[i % piece], all[i], op);
        tutti_shmem_copy(dest + done, all, piece * sizeof *all);
    }
    free(all);
}

void tutti_shmem_reduce(struct tutti_shmem_call call, void *dest, const void *source, size_t count,
                        size_t size, ncclDataType_t datatype, ncclRedOp_t op)
{
    size_t bytes = tutti_shmem_bytes(count, size);
    tutti_shmem_check_buffers(call.function, dest, bytes, source, bytes);
    if (datatype == TUTTI_SHMEM_LONG_DOUBLE)
        reduce_long_doubles(call, dest, source, count, op);
    else
        RUN(ncclAllReduce, source, dest, count, datatype, op);
}
