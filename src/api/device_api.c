/* device_api.c: the host side of NVIDIA's device API, which its nccl_device.h declares.
 *
 * That API is compiled into the program's own kernels and reads NCCL's private structures. So the queries say
 * that there is none, and whatever would set it up fails. */
#include "api/check.h"

#pragma GCC visibility push(default)

/* They read no argument, so they fit any declaration. */
#define UNSUPPORTED(name)                                                                              \
    ncclResult_t nccl##name(void)                                                                      \
    {                                                                                                  \
        return TUTTI_FAIL(ncclInvalidUsage, "%s: Tutti does not support NCCL's device API", __func__); \
    }                                                                                                  \
    TUTTI_DEFINE_TWIN(name)

UNSUPPORTED(DevCommCreate)
UNSUPPORTED(DevCommDestroy)
UNSUPPORTED(GetPeerDevicePointer)
UNSUPPORTED(GetLsaDevicePointer)
UNSUPPORTED(GetMultimemDevicePointer)
UNSUPPORTED(GetLsaMultimemDevicePointer)
UNSUPPORTED(GetPeerDeviceLeInfo)
UNSUPPORTED(GetMultimemDeviceLeInfo)
UNSUPPORTED(GetCftDeviceLeInfo)
UNSUPPORTED(LsaBarrierCreateRequirement)
UNSUPPORTED(GinBarrierCreateRequirement)
UNSUPPORTED(GinInboxA2ACreateRequirement)
UNSUPPORTED(GinOutboxCreateRequirement)
UNSUPPORTED(LLA2ACreateRequirement)

/* No slot can be made, so none is needed. */
int ncclLLA2ACalcSlots(void)
{
    return 0;
}
TUTTI_DEFINE_TWIN(LLA2ACalcSlots)

/* The fields after these all say what is supported, and zero is no. */
struct properties {
    size_t size;
    unsigned magic, version;
    int rank, ranks, device, nvml_device;
};

static ncclResult_t describe(const char *function, ncclComm_t comm, struct properties *props)
{
    enum { MOST_BYTES = 4096 };
    TUTTI_TRY(tutti_check_pointer(function, "props", props));
    if (props->magic != TUTTI_NCCL_MAGIC || props->size < sizeof *props || props->size > MOST_BYTES)
        return TUTTI_REFUSE(function, "props was not initialised with %s",
                            "NCCL_COMM_PROPERTIES_INITIALIZER");
    memset(props + 1, 0, props->size - sizeof *props);
    props->rank = comm->team.rank;
    props->ranks = comm->team.size;
    props->device = comm->device;
    props->nvml_device = -1; /* unknown */
    return ncclSuccess;
}

ncclResult_t ncclCommQueryProperties(ncclComm_t comm, struct properties *props)
{
    TUTTI_RETURN_VISITING(comm, describe(__func__, comm, props));
}
TUTTI_DEFINE_TWIN(CommQueryProperties)

/* ---- Teams. No rank's kernels may address another's memory, so each is alone in its load-store team ---- */

struct team {
    int ranks, rank, stride;
};

struct team ncclTeamWorld(ncclComm_t comm)
{
    struct team world = { .stride = 1 };
    if (ncclCommCount(comm, &world.ranks) == ncclSuccess)
        ncclCommUserRank(comm, &world.rank);
    return world;
}
TUTTI_DEFINE_TWIN(TeamWorld)

struct team ncclTeamRail(ncclComm_t comm)
{
    return ncclTeamWorld(comm);
}
TUTTI_DEFINE_TWIN(TeamRail)

struct team ncclTeamLsa(ncclComm_t comm)
{
    return (struct team){ ncclTeamWorld(comm).ranks > 0, 0, 1 };
}
TUTTI_DEFINE_TWIN(TeamLsa)

int ncclTeamRankToLsa(ncclComm_t comm, struct team team, int rank)
{
    return ncclTeamLsa(comm).rank + (rank - team.rank) * team.stride;
}
TUTTI_DEFINE_TWIN(TeamRankToLsa)

int ncclTeamRankToWorld(ncclComm_t comm, struct team team, int rank)
{
    return ncclTeamWorld(comm).rank + (rank - team.rank) * team.stride;
}
TUTTI_DEFINE_TWIN(TeamRankToWorld)

#pragma GCC visibility pop
