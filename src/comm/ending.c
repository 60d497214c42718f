/* ending.c: finalizing, suspending, revoking, destroying and aborting. */
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/thread.h"
#include "base/yield.h"
#include "comm/comm.h"
#include "exec/cuda/executor.h"
#include "exec/host/executor.h"
#include "rma/vigil.h"

/* A cancelled call lets go within a few milliseconds, unless its stream or its group is held up by something
 * else. Then it no longer touches its buffers, and need not be waited for. */
static const uint64_t CANCEL_PATIENCE_NS = 50 * TUTTI_MS_NS;

/* ---- Waiting for this rank's own calls ---- */

ncclResult_t tutti_comm_drain(ncclComm_t comm)
{
    if (comm->cuda)
        return tutti_cuda_drain(comm->cuda);
    for (uint64_t started_ns = tutti_now_ns(); !tutti_host_is_idle(comm->host);
         tutti_poll_pause(tutti_now_ns() - started_ns))
        TUTTI_TRY(tutti_team_cancellation(&comm->team));
    return ncclSuccess;
}

static bool await_calls(ncclComm_t comm, bool and_visitors, uint64_t patience_ns)
{
    for (uint64_t started_ns = tutti_now_ns();;) {
        if (!(and_visitors && comm->visitors) && !comm->is_entered &&
            (!comm->host || tutti_host_is_idle(comm->host)))
            return true;
        uint64_t waited_ns = tutti_now_ns() - started_ns;
        if (waited_ns >= patience_ns)
            return false;
        tutti_poll_pause(waited_ns);
    }
}

/* The other half of tutti_comm_enter()'s fence, after a change of state. Where the kernel refuses, a pause
 * is far longer than any store stays hidden. */
static void fence_all_threads(void)
{
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) != 0 ||
        syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0)
        usleep(1000);
}

static void cancel(ncclComm_t comm, enum tutti_seat_state state)
{
    tutti_team_abort(&comm->team, state);
    if (comm->rma)
        tutti_rma_check(comm->rma);
    if (comm->cuda)
        tutti_cuda_cancel(comm->cuda);
    if (comm->rma)
        tutti_rma_close(comm->rma);
}

/* ---- Stopping, with the handle kept ---- */

ncclResult_t tutti_comm_check_sends(ncclComm_t comm, bool waits)
{
    if (comm->rma && waits)
        tutti_rma_await_sending(comm->rma);
    if (comm->rma)
        tutti_rma_check(comm->rma);
    struct tutti_host *host = comm->cuda ? tutti_cuda_host(comm->cuda) : comm->host;
    return host ? tutti_host_check_sends(host, waits) : tutti_team_status(&comm->team);
}

static ncclResult_t finish(ncclComm_t comm)
{
    TUTTI_TRY(tutti_comm_drain(comm));
    TUTTI_TRY(tutti_comm_check_sends(comm, true));
    return tutti_team_await_calls(&comm->team);
}

/* A failure stays in the team, where ncclCommGetAsyncError() finds it. */
static void *finish_in_background(void *argument)
{
    ncclComm_t comm = argument;
    ncclResult_t result = finish(comm);
    if (result != ncclSuccess && !comm->team.aborted)
        tutti_team_fail_for_last_error(&comm->team, result);
    comm->errands--;
    tutti_comm_depart(comm);
    return NULL;
}

ncclResult_t tutti_comm_finalize(ncclComm_t comm)
{
    uint32_t state = comm->state;
    if (state == TUTTI_COMM_OPEN || state == TUTTI_COMM_SUSPENDED)
        atomic_compare_exchange_strong(&comm->state, &state, TUTTI_COMM_FINALIZED);
    ncclResult_t result;
    if (comm->is_blocking) {
        result = finish(comm);
    } else {
        comm->errands++;
        result = tutti_thread_spawn("tutti-finalize", finish_in_background, comm);
        if (result == ncclSuccess)
            return ncclInProgress;
        comm->errands--;
    }
    tutti_comm_depart(comm);
    return result;
}

ncclResult_t tutti_comm_suspend(ncclComm_t comm, bool frees_memory)
{
    uint32_t state = TUTTI_COMM_OPEN;
    ncclResult_t result = atomic_compare_exchange_strong(&comm->state, &state, TUTTI_COMM_SUSPENDED)
                              ? tutti_comm_drain(comm)
                              : tutti_comm_refuse("ncclCommSuspend", comm, state);
    if (result == ncclSuccess && comm->cuda && frees_memory)
        tutti_cuda_trim(comm->cuda);
    tutti_comm_depart(comm);
    return result;
}

void tutti_comm_revoke(ncclComm_t comm)
{
    uint32_t state = comm->state;
    if (state >= TUTTI_COMM_OPEN && state != TUTTI_COMM_REVOKED &&
        atomic_compare_exchange_strong(&comm->state, &state, TUTTI_COMM_REVOKED)) {
        cancel(comm, TUTTI_SEAT_REVOKED);
        fence_all_threads();
        await_calls(comm, false, CANCEL_PATIENCE_NS);
    }
    tutti_comm_depart(comm);
}

/* ---- Freeing ---- */

void tutti_comm_dismantle(ncclComm_t comm)
{
    /* Windows, like a GPU's executor, may hold on to the segment. */
    bool retires = comm->lease.shelf && !comm->rma;
    if (comm->rma)
        tutti_rma_stop(comm->rma);
    if (comm->cuda)
        tutti_cuda_destroy(comm->cuda);
    if (comm->host)
        tutti_host_destroy(comm->host);
    if (comm->rma)
        tutti_rma_release(comm->rma);
    /* Later, freeing could stop a kernel that another waits for. An abort has no time for it. */
    if (comm->cuda && !comm->team.aborted)
        tutti_cuda_tidy();
    tutti_observer_stop(&comm->observer);
    comm->cuda = NULL, comm->host = NULL, comm->rma = NULL;
    if (retires)
        tutti_team_retire(&comm->team, comm->lease);
    else
        tutti_team_leave(&comm->team);
    tutti_shelf_empty(&comm->shelf);
}

static void *reap(void *argument)
{
    ncclComm_t comm = argument;
    await_calls(comm, true, UINT64_MAX);
    tutti_comm_dismantle(comm);
    tutti_comm_recycle(comm);
    return NULL;
}

/* Returns false if some of its work has to be cancelled instead. */
static bool await_work(ncclComm_t comm)
{
    for (uint64_t started_ns = tutti_now_ns(); comm->errands && comm->state != TUTTI_COMM_CLOSED;)
        tutti_poll_pause(tutti_now_ns() - started_ns);
    return comm->state == TUTTI_COMM_REVOKED || comm->state == TUTTI_COMM_STILLBORN ||
           (comm->state != TUTTI_COMM_CLOSED && tutti_comm_drain(comm) == ncclSuccess);
}

void tutti_comm_destroy(ncclComm_t comm, bool aborts)
{
    aborts = aborts || !await_work(comm);
    uint32_t state = atomic_exchange(&comm->state, TUTTI_COMM_CLOSED);
    tutti_comm_depart(comm);
    if (state == TUTTI_COMM_CLOSED)
        return;
    tutti_info(TUTTI_SUBSYS_INIT, "comm %p is %s", (void *)comm, aborts ? "aborted" : "destroyed");

    if (aborts && state >= TUTTI_COMM_OPEN) {
        cancel(comm, TUTTI_SEAT_ABORTED);
        fence_all_threads();
    }
    if (state == TUTTI_COMM_PENDING)
        comm->team.aborted = true;
    if (await_calls(comm, true, CANCEL_PATIENCE_NS) ||
        tutti_thread_spawn("tutti-reaper", reap, comm) != ncclSuccess)
        reap(comm);
}
