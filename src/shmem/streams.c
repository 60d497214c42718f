/* streams.c: calls in a stream's order. */
#include "shmem/collectives.h"
#include "shmem/gpu.h"
#include "shmem/teams.h"

#define CALL_ON(team) ((struct tutti_shmem_call){ __func__, TUTTI_SHMEM_ID(team), TUTTI_THREAD })
#define CALL CALL_ON(SHMEM_TEAM_WORLD)

_Atomic bool tutti_shmem_uses_streams;

static void queue(struct tutti_shmem_call call, struct tutti_gin_request request, cudaStream_t stream)
{
    ncclWindow_t heap = tutti_shmem_self.regions[0].window;
    if (tutti_shmem_has_gpu &&
        (request.window != heap || (request.signal.window && request.signal.window != heap)))
        tutti_shmem_fail(call.function, "a CUDA stream reaches only the symmetric heap, and not static data");
    tutti_shmem_uses_streams = true;
    tutti_shmem_enqueue(call.function, &request, stream);
}

static void queue_bare(struct tutti_shmem_call call, enum tutti_request_kind kind, cudaStream_t stream)
{
    queue(call, tutti_shmem_request(call, kind, NULL, NULL, 0, 0), stream);
}

void shmemx_putmem_on_stream(void *dest, const void *source, size_t nelems, int pe, cudaStream_t stream)
{
    queue(CALL, tutti_shmem_request(CALL, TUTTI_REQUEST_PUT, dest, source, nelems, pe), stream);
}

void shmemx_getmem_on_stream(void *dest, const void *source, size_t nelems, int pe, cudaStream_t stream)
{
    queue(CALL, tutti_shmem_request(CALL, TUTTI_REQUEST_GET, source, dest, nelems, pe), stream);
}

void shmemx_putmem_signal_on_stream(void *dest, const void *source, size_t nelems, uint64_t *sig_addr,
                                    uint64_t signal, int sig_op, int pe, cudaStream_t stream)
{
    struct tutti_gin_request request = tutti_shmem_request(CALL, TUTTI_REQUEST_PUT, dest, source, nelems, pe);
    request.signal = tutti_shmem_signal(CALL, sig_addr, signal, sig_op);
    queue(CALL, request, stream);
}

void shmemx_signal_wait_until_on_stream(uint64_t *sig_addr, int cmp, uint64_t cmp_value, cudaStream_t stream)
{
    struct tutti_gin_request request = tutti_shmem_request(CALL, TUTTI_REQUEST_WAIT, sig_addr, NULL, 8, 0);
    request.peer = TUTTI_ANY_PEER, request.comparison = tutti_shmem_comparison(CALL, cmp),
    request.value = cmp_value;
    queue(CALL, request, stream);
}

void shmemx_quiet_on_stream(cudaStream_t stream)
{
    queue_bare(CALL, TUTTI_REQUEST_QUIET, stream);
}

/* ---- Collectives ---- */

static ncclComm_t begin(struct tutti_shmem_call call)
{
    ncclComm_t comm = tutti_shmem_has_gpu ? tutti_shmem_team_gpu(call) : tutti_shmem_team_of(call)->host;
    tutti_shmem_uses_streams = true;
    tutti_shmem_queue_lock();
    return comm;
}

static int end(struct tutti_shmem_call call, ncclResult_t result)
{
    tutti_shmem_queue_unlock();
    tutti_shmem_require(call.function, result);
    return 0;
}

/* Tutti's barrier parks the stream, which costs no time slice, but only a kernel that waits serves the proxy.
 */
static void queue_sync(struct tutti_shmem_call call, cudaStream_t stream)
{
    if (tutti_shmem_gpu_has_proxy || !stream)
        queue_bare(call, TUTTI_REQUEST_BARRIER, stream);
    else
        end(call, tutti_barrier(begin(call), stream));
}

void shmemx_sync_all_on_stream(cudaStream_t stream)
{
    queue_sync(CALL, stream);
}

void shmemx_barrier_all_on_stream(cudaStream_t stream)
{
    queue_bare(CALL, TUTTI_REQUEST_QUIET, stream);
    queue_sync(CALL, stream);
}

int shmemx_alltoallmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                 cudaStream_t stream)
{
    if (!team)
        return -1;
    size_t bytes = tutti_shmem_bytes(nelems, (size_t)tutti_shmem_roster_of(CALL_ON(team))->size);
    tutti_shmem_check_buffers(__func__, dest, bytes, source, bytes);
    return end(CALL, ncclAlltoAll(source, dest, nelems, ncclUint8, begin(CALL_ON(team)), stream));
}

int shmemx_broadcastmem_on_stream(shmem_team_t team, void *dest, const void *source, size_t nelems,
                                  int PE_root, cudaStream_t stream)
{
    if (!team)
        return -1;
    tutti_shmem_rank_of(CALL_ON(team), PE_root);
    tutti_shmem_check_buffers(__func__, dest, nelems, source, nelems);
    return end(CALL, ncclBroadcast(source, dest, nelems, ncclUint8, PE_root, begin(CALL_ON(team)), stream));
}
