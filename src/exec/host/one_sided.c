/* one_sided.c: a host rank's one-sided calls, on a stream or not. */
#include <errno.h>
#include <stdlib.h>

#include "base/process.h"
#include "exec/host/host.h"
#include "exec/host/stream.h"
#include "rma/request.h"

struct queued_call {
    struct tutti_work work;
    struct tutti_host *host;
    struct tutti_rma_call call;
};

/* A long transfer goes in pieces, so that an abort gives its buffers back in time. */
ncclResult_t tutti_host_run_one_sided(struct tutti_host *host, const struct tutti_rma_call *call)
{
    const size_t piece_bytes = 32 * TUTTI_MIB;
    if (call->request.kind > TUTTI_REQUEST_GET || call->request.bytes <= piece_bytes)
        return tutti_request_perform(call, TUTTI_THREAD);
    struct tutti_rma_call piece = *call;
    for (size_t left = call->request.bytes; left; left -= piece.request.bytes) {
        size_t done = call->request.bytes - left;
        piece.request.local = (char *)call->request.local + done,
        piece.request.offset = call->request.offset + done;
        piece.request.bytes = tutti_min(left, piece_bytes);
        piece.request.signal = left <= piece_bytes ? call->request.signal : tutti_signal_none();
        TUTTI_TRY(tutti_team_interruption(host->team));
        TUTTI_TRY(tutti_request_perform(&piece, TUTTI_THREAD));
    }
    return ncclSuccess;
}

static ncclResult_t run(struct tutti_work *work)
{
    struct queued_call *queued = (struct queued_call *)work;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    ncclResult_t result = tutti_team_interruption(queued->host->team);
    if (result == ncclSuccess)
        result = tutti_host_run_one_sided(queued->host, &queued->call);
    tutti_lock(TUTTI_LOCK_STREAMS);
    queued->host->queued--;
    free(queued);
    return result;
}

ncclResult_t tutti_host_queue_one_sided(struct tutti_host *host, const struct tutti_rma_call *call,
                                        cudaStream_t stream)
{
    struct queued_call *queued = malloc(sizeof *queued);
    if (!queued)
        return TUTTI_FAIL_ERRNO(ENOMEM, "queue a one-sided call");
    *queued = (struct queued_call){ { .run = run }, host, *call };
    tutti_lock(TUTTI_LOCK_STREAMS);
    host->queued++;
    tutti_stream_push(stream, &queued->work, NULL);
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return ncclSuccess;
}
