#include "mpi/operation.h"

#include "comm/group.h"
#include "exec/cuda/guest.h"
#include "mpi/progress.h"
#include "mpi/twin.h"

/* Between machines, MPI is faster at shorter calls with a root. */
#define APART_ROOTED_BYTES (32 * TUTTI_KIB)
/* There it is also faster at data that needs packing, from this size of a rank's larger buffer. */
#define APART_PACKED_BYTES (128 * TUTTI_KIB)

ncclResult_t tutti_mpi_refuse(struct tutti_mpi_served *served, enum tutti_kind kind, ncclResult_t result)
{
    tutti_mpi_drain(served);
    TUTTI_TRY(tutti_comm_enter("the MPI layer", served->comm));
    return tutti_group_add_refusal(served->comm, kind, NULL, result);
}

/* Ends a group that holds a call, its refusal or nothing. A drain may make calls, so it comes after that. */
static ncclResult_t take_from_group(struct tutti_mpi_served *served, ncclResult_t issued,
                                    struct tutti_call *call)
{
    if (tutti_group_take(call) && issued != ncclSuccess) {
        tutti_mpi_drain(served);
        tutti_host_run(call);
    }
    return issued;
}

ncclResult_t tutti_mpi_take_call(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                                 struct tutti_call *call)
{
    ncclResult_t result = tutti_group_start();
    if (result != ncclSuccess)
        return tutti_mpi_refuse(served, operation->call.kind, result);
    TUTTI_TRY(
        take_from_group(served, tutti_mpi_issue(operation, operation->call.kind, served->comm, NULL), call));
    call->packer = operation->has_packer ? &operation->packer.calls : NULL;
    return ncclSuccess;
}

ncclResult_t tutti_mpi_take_vote(struct tutti_mpi_served *served, struct tutti_call *call, bool *objects)
{
    TUTTI_TRY(tutti_group_start());
    return take_from_group(served, ncclAllReduce(objects, objects, 1, ncclUint8, ncclMax, served->comm, NULL),
                           call);
}

/* ---- Packing on the way ---- */

ncclResult_t tutti_mpi_open_packer(struct tutti_mpi_operation *operation,
                                   const struct tutti_mpi_served *served)
{
    bool has_own_block = tutti_shape_of(operation->call.kind).dests != TUTTI_SIDE_EACH;
    operation->has_packer = true;
    return tutti_mpi_packer_open(&operation->packer, &operation->input, &operation->output,
                                 has_own_block ? served->comm->team.rank : 0,
                                 served->comm->host->collective.kernels->copy);
}

ncclResult_t tutti_mpi_run_packing(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served)
{
    struct tutti_call call = { 0 };
    TUTTI_TRY(tutti_mpi_take_call(operation, served, &call));
    return tutti_host_run(&call);
}

/* ---- GPU memory ---- */

/* Those of the input and the output, or -1. */
struct devices {
    int input, output;
};

static struct devices devices_of(const struct tutti_mpi_operation *operation)
{
    if (!tutti_mpi_sees_gpus || !tutti_guest_is_started())
        return (struct devices){ -1, -1 };
    return (struct devices){ tutti_mpi_view_device(&operation->input),
                             tutti_mpi_view_device(&operation->output) };
}

static ncclResult_t mirror_side(struct tutti_mpi_mirror *mirror, struct tutti_mpi_side *side, int device,
                                const struct tutti_mpi_view *input, const struct tutti_mpi_view *output,
                                cudaStream_t stream)
{
    if (device < 0)
        return ncclSuccess;
    TUTTI_TRY(tutti_mpi_mirror_open(mirror, device, input, output, stream));
    side->buffer = (char *)((uintptr_t)side->buffer + mirror->shift);
    return ncclSuccess;
}

/* After its side has moved. */
static void follow(struct tutti_mpi_view *view)
{
    if (view->bytes && !view->is_copy)
        view->data = tutti_mpi_view_address(view, view->hull.first);
}

static ncclResult_t mirror(struct tutti_mpi_operation *operation, struct devices devices, cudaStream_t stream)
{
    static const struct tutti_mpi_view none;
    struct tutti_mpi_call *call = &operation->call;
    if (devices.input < 0 && devices.output < 0)
        return ncclSuccess;
    operation->is_mirrored = true;
    operation->send_mirror.pinned = operation->recv_mirror.pinned = NULL;
    if (devices.input >= 0 && operation->input.side == &call->recv) {
        TUTTI_TRY(mirror_side(&operation->recv_mirror, &call->recv, devices.input, &operation->input,
                              &operation->output, stream));
    } else {
        TUTTI_TRY(mirror_side(&operation->send_mirror, &call->send, devices.input, &operation->input, &none,
                              stream));
        TUTTI_TRY(mirror_side(&operation->recv_mirror, &call->recv, devices.output, &none, &operation->output,
                              stream));
    }
    follow(&operation->input);
    follow(&operation->output);
    return ncclSuccess;
}

ncclResult_t tutti_mpi_unmirror(struct tutti_mpi_operation *operation, bool has_result)
{
    ncclResult_t result = has_result && operation->recv_mirror.pinned
                              ? tutti_mpi_mirror_store(&operation->recv_mirror, &operation->output)
                              : ncclSuccess;
    tutti_mpi_mirror_close(&operation->send_mirror);
    tutti_mpi_mirror_close(&operation->recv_mirror);
    operation->is_mirrored = false;
    tutti_mpi_release_types(operation);
    return result;
}

static struct tutti_mpi_place place_in_mpi(const struct tutti_mpi_call *call)
{
    struct tutti_shape shape = tutti_shape_of(call->kind);
    struct tutti_mpi_place place = { .root = call->root };
    int is_inter = 0;
    PMPI_Comm_rank(call->handle, &place.rank);
    PMPI_Comm_test_inter(call->handle, &is_inter);
    (is_inter && !tutti_shape_reduces(shape) ? PMPI_Comm_remote_size : PMPI_Comm_size)(call->handle,
                                                                                       &place.ranks);
    if (is_inter && tutti_shape_has_root(shape)) {
        bool is_root = call->root == MPI_ROOT, is_idle = call->root == MPI_PROC_NULL;
        place.root = is_root ? place.rank : -1;
        place.only_gives = is_idle || (is_root && shape.sources == TUTTI_SIDE_ROOT);
        place.only_gets = is_idle || (is_root && shape.dests == TUTTI_SIDE_ROOT);
    }
    return place;
}

ncclResult_t tutti_mpi_stage(struct tutti_mpi_operation *operation)
{
    if (tutti_mpi_is_gpu_aware || operation->call.handle == MPI_COMM_NULL || !tutti_guest_is_started())
        return ncclSuccess;
    if (tutti_mpi_open(operation, operation->call.kind, place_in_mpi(&operation->call)) != ncclSuccess)
        return ncclSuccess; /* MPI reports that in its own words */
    ncclResult_t result = mirror(operation, devices_of(operation), NULL);
    if (result != ncclSuccess)
        tutti_mpi_unmirror(operation, false);
    else if (operation->is_mirrored)
        tutti_mpi_hold_types(operation);
    return result;
}

/* ---- Voting on what only each rank knows ---- */

enum { PACKS = 1, IS_LONG = 2, NEEDS_HOST = 4, HAS_NOT_STARTED_CUDA = 8 };

static int device_for_twin(const struct tutti_mpi_operation *operation, struct devices devices)
{
    const struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    struct tutti_shape shape = tutti_shape_of(operation->call.kind);
    bool moves_result = tutti_shape_reduces(shape) && shape.dests == TUTTI_SIDE_EACH &&
                        operation->call.send.buffer == MPI_IN_PLACE;
    if (input->is_copy || output->is_copy || moves_result ||
        (input->bytes && output->bytes && devices.input != devices.output))
        return TUTTI_MPI_NO_GPU;
    return input->bytes ? devices.input : output->bytes ? devices.output : TUTTI_MPI_ANY_GPU;
}

/* The twin's stream waits for no other, so the default stream's work has to be done first. That is before the
 * vote, where peers learn of a failure. */
static ncclResult_t settle(const struct tutti_mpi_operation *operation, struct tutti_mpi_served *served)
{
    ncclResult_t result = operation->device >= 0 ? tutti_guest_settle(operation->device, NULL) : ncclSuccess;
    return result == ncclSuccess ? result : tutti_team_fail_for_last_error(&served->comm->team, result);
}

static ncclResult_t run_on_twin(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served)
{
    TUTTI_TRY(tutti_mpi_twin_start(served, operation));
    TUTTI_TRY(tutti_mpi_twin_finish(served, true));
    return TUTTI_MPI_DONE;
}

/* Only each rank knows how long these are. Until all have started CUDA, few of them vote. */
static bool ragged_call_votes(struct tutti_mpi_served *served)
{
    enum { LONGEST_INTERVAL = 256 };
    unsigned calls = ++served->ragged_calls;
    return served->has_started_cuda || (calls & (calls - 1)) == 0 || calls % LONGEST_INTERVAL == 0;
}

static ncclResult_t vote(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                         struct devices devices, size_t bytes)
{
    struct tutti_shape shape = tutti_shape_of(operation->call.kind);
    bool is_ragged = shape.form == TUTTI_FORM_RAGGED;
    bool on_packing = served->is_apart && !tutti_shape_reduces(shape) && bytes >= APART_PACKED_BYTES;
    bool on_gpus =
        served->may_use_gpus && (is_ragged ? ragged_call_votes(served) : bytes >= TUTTI_MPI_GPU_BYTES);
    if (!on_packing && !on_gpus)
        return ncclSuccess;
    tutti_mpi_hold_types(operation);
    operation->device = device_for_twin(operation, devices);
    if (on_gpus)
        TUTTI_TRY(settle(operation, served));
    bool has_claim = on_gpus && tutti_mpi_twin_claim(served, operation);
    uint32_t votes = (operation->input.is_copy || operation->output.is_copy ? PACKS : 0) |
                     (bytes >= TUTTI_MPI_GPU_BYTES ? IS_LONG : 0) | (has_claim ? 0 : NEEDS_HOST) |
                     (served->may_use_gpus && tutti_guest_is_started() ? 0 : HAS_NOT_STARTED_CUDA);
    ncclResult_t result = ncclAllReduce(&votes, &votes, 1, ncclUint32, TUTTI_BITWISE_OR, served->comm, NULL);
    served->has_started_cuda = !(votes & HAS_NOT_STARTED_CUDA);
    if (result == ncclSuccess && on_packing && votes & PACKS)
        result = TUTTI_MPI_DECLINED;
    else if (result == ncclSuccess && (votes & (IS_LONG | NEEDS_HOST)) == IS_LONG &&
             tutti_mpi_twin_provide(served))
        result = run_on_twin(operation, served);
    if (has_claim)
        tutti_mpi_twin_unclaim();
    return result;
}

/* An uneven call stays on the host, since a program may free its counts before its turn. */
static ncclResult_t plan_vote(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                              struct devices devices, size_t bytes)
{
    operation->votes_later = served->may_use_gpus && bytes >= TUTTI_MPI_GPU_BYTES &&
                             !tutti_shape_is_uneven(tutti_shape_of(operation->call.kind));
    if (!operation->votes_later)
        return ncclSuccess;
    /* A log has calls in the order of their making, and a deferred one would be made late. */
    operation->device = served->comm->observer.is_on ? TUTTI_MPI_NO_GPU : device_for_twin(operation, devices);
    tutti_mpi_hold_types(operation);
    return settle(operation, served);
}

/* On a stream of its own, since the default one may have later work by now, which could wait for a peer. */
ncclResult_t tutti_mpi_resume(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                              struct tutti_call *call)
{
    cudaStream_t stream = NULL;
    ncclResult_t result = tutti_guest_stream_create(operation->device, &stream);
    if (result == ncclSuccess) {
        result = mirror(operation, devices_of(operation), stream);
        tutti_guest_stream_destroy(stream);
    }
    return result == ncclSuccess ? tutti_mpi_take_call(operation, served, call)
                                 : tutti_mpi_refuse(served, operation->call.kind, result);
}

/* The same on all ranks, unless blocks are ragged. */
static size_t widest_bytes(const struct tutti_mpi_operation *operation, enum tutti_kind kind, int ranks)
{
    const struct tutti_mpi_view *input = &operation->input, *output = &operation->output;
    if (kind == TUTTI_GATHER || kind == TUTTI_SCATTER)
        return (size_t)ranks * tutti_mpi_block_bytes(input->bytes ? input : output);
    return tutti_max(input->bytes, output->bytes);
}

ncclResult_t tutti_mpi_route(struct tutti_mpi_operation *operation, struct tutti_mpi_served *served,
                             bool blocks)
{
    enum tutti_kind kind = operation->call.kind;
    const struct tutti_team *team = &served->comm->team;
    size_t bytes = widest_bytes(operation, kind, team->size);
    if (served->is_apart && tutti_shape_has_root(tutti_shape_of(kind)) &&
        (bytes < APART_ROOTED_BYTES || team->machines.most_ranks == 1))
        return TUTTI_MPI_DECLINED;
    struct devices devices = devices_of(operation);
    ncclResult_t result = (blocks ? vote : plan_vote)(operation, served, devices, bytes);
    if (result != ncclSuccess) {
        tutti_mpi_release_types(operation);
        return result;
    }
    result = tutti_mpi_is_deferred(operation) ? ncclSuccess : mirror(operation, devices, NULL);
    return result == ncclSuccess ? result : tutti_mpi_refuse(served, kind, result);
}
