/* peers.c: whether a rank's kernels can use the memory of other GPUs. */
#include "exec/cuda/executor.h"
#include "exec/cuda/rank.h"

/* In this process, or -1 if CUDA_VISIBLE_DEVICES hides the member's GPU. */
static int ordinal_of(const struct tutti_member *member)
{
    const char *status;
    for (int ordinal = tutti_driver_load(&status) - 1; ordinal >= 0; ordinal--) {
        CUuuid uuid;
        if (tutti_driver.cuDeviceGetUuid(&uuid, ordinal) == CUDA_SUCCESS &&
            memcmp(uuid.bytes, member->gpu_uuid, sizeof uuid.bytes) == 0)
            return ordinal;
    }
    return -1;
}

static bool enable_access(int own_ordinal, int peer_ordinal)
{
    struct tutti_device *own, *peer;
    struct tutti_visit visit;
    if (tutti_device_get(own_ordinal, &own) != ncclSuccess ||
        tutti_device_get(peer_ordinal, &peer) != ncclSuccess ||
        tutti_device_enter(own, &visit) != ncclSuccess)
        return false;
    CUresult result = tutti_driver.cuCtxEnablePeerAccess(peer->context, 0);
    tutti_device_leave(visit);
    return result == CUDA_SUCCESS || result == CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
}

static bool reach(const struct tutti_member *own, const struct tutti_member *peer)
{
    if (tutti_member_shares_gpu(own, peer))
        return true;
    int ordinal = ordinal_of(peer), can_access = 0;
    if (ordinal < 0 || tutti_driver.cuDeviceCanAccessPeer(&can_access, own->device, ordinal) || !can_access)
        return false;
    /* For another process's memory, opening it does that, and needs no context on the peer's GPU. */
    return peer->process != own->process || enable_access(own->device, ordinal);
}

bool tutti_cuda_reach_peers(const struct tutti_team *team)
{
    /* Without NVSwitch a GPU can have no more, and the driver would say so only when one is opened. */
    enum { MOST_PEER_GPUS = 8 };
    if (team->size > TUTTI_MOST_WORKERS)
        return false;
    int gpus = 0;
    for (int rank = 0; rank < team->size; rank++) {
        gpus += tutti_team_is_first_on_gpu(team, rank);
        if (gpus > MOST_PEER_GPUS + 1 || !reach(&team->seat->member, tutti_team_member(team, rank)))
            return false;
    }
    return true;
}

bool tutti_cuda_shares_atomics(const struct tutti_member *own, const struct tutti_member *peer)
{
    int is_supported = tutti_member_shares_gpu(own, peer);
    if (!is_supported)
        tutti_driver.cuDeviceGetP2PAttribute(&is_supported, CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
                                             own->device, ordinal_of(peer));
    return is_supported;
}
