/* one_sided.c: a one-sided call on a host stream. */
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

static ncclResult_t run(struct tutti_work *work)
{
    struct queued_call *queued = (struct queued_call *)work;
    tutti_unlock(TUTTI_LOCK_STREAMS);
    ncclResult_t result = tutti_team_interruption(queued->host->team);
    if (result == ncclSuccess)
        result = tutti_request_perform(&queued->call, TUTTI_THREAD);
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
    *queued = (struct queued_call){ { run, NULL }, host, *call };
    tutti_lock(TUTTI_LOCK_STREAMS);
    host->queued++;
    tutti_stream_push(stream, &queued->work);
    tutti_unlock(TUTTI_LOCK_STREAMS);
    return ncclSuccess;
}
