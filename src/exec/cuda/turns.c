#include "exec/cuda/turns.h"

/* The copy adds half to the time of calls that run back to back. A thread that makes call after call on one
 * stream, with no time between them to launch a kernel, is therefore spared it. */
static const uint64_t NO_LAUNCH_NS = 1500;
enum { BURST_GAPS = 4 };

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    uint64_t left_ns, short_gaps;
    CUstream stream;
} pace;

void tutti_turns_survey(const struct tutti_cuda *cuda)
{
    if (tutti_driver_has_few_copy_queues())
        return;
    const struct tutti_member *own = tutti_team_member(cuda->team, cuda->team->rank);
    for (int rank = 0; rank < cuda->team->size; rank++) {
        const struct tutti_member *other = tutti_team_member(cuda->team, rank);
        if (other->process != own->process && tutti_member_shares_gpu(other, own))
            cuda->device->ends_lanes_with_copies = true;
    }
}

void tutti_turns_enter(const struct tutti_call *calls, size_t count)
{
    bool follows = tutti_now_ns() - pace.left_ns < NO_LAUNCH_NS;
    for (size_t i = 0; i < count; i++)
        follows &= calls[i].stream == pace.stream;
    pace.short_gaps = follows ? pace.short_gaps + 1 : 0;
    pace.stream = calls->stream;
}

void tutti_turns_leave(void)
{
    pace.left_ns = tutti_now_ns();
}

/* With one hardware queue, the other stream's wait comes only after this one's. A graph must have the same
 * nodes each time that it is captured. */
ncclResult_t tutti_turns_end_lane(struct tutti_cuda_lane *lane, const struct tutti_cuda *cuda)
{
    if (!lane->may_park || !cuda->device->ends_lanes_with_copies || cuda->crew->hardware_queues == 1 ||
        (pace.short_gaps >= BURST_GAPS && !lane->is_captured))
        return ncclSuccess;
    uint32_t *sink = &cuda->crew->area.board.progress->sink;
    TUTTI_TRY(tutti_cuda_lane_flush(lane));
    return tutti_cuda_lane_copy(lane, TUTTI_OUTWARD, (char *)sink, (char *)cuda->launch.workspace,
                                sizeof *sink);
}
