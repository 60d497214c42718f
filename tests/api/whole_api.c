/* The parts of NCCL's API that few programs call, but that many link to. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/batch.h"
#include "support/comms.h"
#include "support/system.h"

static void *symbol(const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    TUTTI_ASSERT_MSG(found, "%s is not exported", name);
    return found;
}

/* All that NCCL 2.30 exports, what PyTorch 2.16 takes from 2.32, and the dump. */
static const char NAMES[] =
    "GetVersion GetUniqueId GetErrorString GetLastError ResetDebugInit CommInitRank CommInitRankConfig "
    "CommInitRankScalable CommInitAll CommSplit CommShrink CommGrow CommGetUniqueId CommRevoke CommFinalize "
    "CommDestroy CommAbort CommGetAsyncError CommCount CommCuDevice CommUserRank CommRegister CommDeregister "
    "CommSuspend CommResume CommMemStats MemAlloc MemFree RedOpCreatePreMulSum RedOpDestroy AllReduce Reduce "
    "Broadcast Bcast AllGather ReduceScatter AlltoAll Gather Scatter Send Recv GroupStart GroupEnd "
    "GroupSimulateEnd CommWindowRegister CommWindowDeregister WinGetUserPtr PutSignal Signal WaitSignal "
    "DevCommCreate DevCommDestroy TeamWorld TeamLsa TeamRail TeamRankToWorld TeamRankToLsa "
    "LsaBarrierCreateRequirement GinBarrierCreateRequirement LLA2ACreateRequirement LLA2ACalcSlots "
    "CommQueryProperties GetPeerDevicePointer GetLsaDevicePointer GetMultimemDevicePointer "
    "GetLsaMultimemDevicePointer GinInboxA2ACreateRequirement GinOutboxCreateRequirement ParamBind ParamGet "
    "ParamGetStr ParamGetI8 ParamGetI16 ParamGetI32 ParamGetI64 ParamGetU8 ParamGetU16 ParamGetU32 "
    "ParamGetU64 ParamGetParameter ParamGetAllParameterKeys ParamDumpAll AllReduceConfig "
    "ReduceConfig ReduceScatterConfig BroadcastConfig GatherConfig ScatterConfig AllGatherConfig "
    "AlltoAllConfig "
    "SetEncryption GetPeerDeviceLeInfo GetMultimemDeviceLeInfo CommDump";

TUTTI_TEST(WholeApi, EveryNameHasItsTwin)
{
    for (const char *name = NAMES; *name; name += strspn(name, " ")) {
        int length = (int)strcspn(name, " ");
        char *twin = text_format("pnccl%.*s", length, name);
        TUTTI_ASSERT_MSG(symbol(twin) == symbol(twin + 1), "%s is another function", twin);
        free(twin);
        name += length;
    }
    int version = 0;
    TUTTI_ASSERT_OK(pncclGetVersion(&version));
    TUTTI_ASSERT_EQ(version, NCCL_VERSION_CODE);
}

TUTTI_TEST_RANKS(WholeApi, WhatIsUnsupportedSaysSo, EXACTLY(2), HOST, QUIET)
{
    struct {
        size_t size;
        unsigned magic, version;
        int rank, ranks, device, nvml_device;
        char support[24];
    } props = { sizeof props, 0xcafebeef, 23007, -9, -9, -9, -9, "all of this is cleared" };
    static const char none[sizeof props.support];
    TUTTI_ASSERT_OK(
        ((ncclResult_t(*)(ncclComm_t, void *))symbol("ncclCommQueryProperties"))(self->comm, &props));
    TUTTI_ASSERT(props.rank == self->rank && props.ranks == 2 && props.device == -1);
    TUTTI_ASSERT_BYTES_EQ(props.support, none, sizeof none);

    ASSERT_REFUSED(((ncclResult_t(*)(void))symbol("ncclDevCommCreate"))(), ncclInvalidUsage, "support");
    comm_exercise(self);
}

TUTTI_TEST_RANKS(WholeApi, ACollectiveTakesAConfig, EXACTLY(2), HOST, QUIET)
{
    struct {
        size_t size;
        unsigned magic, version;
        char tuning[48];
        void *event;
    } config = { sizeof config, 0xcafebeef, 23203, .event = &config };
    ncclResult_t (*reduce)(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int, ncclComm_t,
                           cudaStream_t, const void *) = symbol("ncclReduceConfig");
    int value = 3 + self->rank;
    ASSERT_REFUSED(reduce(&value, &value, 1, ncclInt, ncclProd, 1, self->comm, NULL, &config),
                   ncclInvalidUsage, "launchCompletionEvent");
    config.event = NULL;
    TUTTI_ASSERT_OK(reduce(&value, &value, 1, ncclInt, ncclProd, 1, self->comm, NULL, &config));
    TUTTI_ASSERT_EQ(value, self->rank ? 12 : 3);
}

static float simulated_us(const struct tutti_test_rank *self, size_t count)
{
    char byte = 0; /* never touched */
    ncclSimInfo_t info = NCCL_SIM_INFO_INITIALIZER;
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(ncclAllReduce(&byte, &byte, count, ncclInt8, ncclSum, self->comm, self->stream));
    TUTTI_ASSERT_OK(ncclGroupSimulateEnd(&info));
    return info.estimatedTime;
}

TUTTI_TEST_RANKS(WholeApi, ASimulatedGroupDoesNotRun, EXACTLY(2))
{
    if (self->rank == 0)
        TUTTI_ASSERT(simulated_us(self, 1) > 0 &&
                     simulated_us(self, 1024 * TUTTI_MIB) > 10 * simulated_us(self, 1));
    comm_exercise(self);
}

static uint64_t stat_of(const struct tutti_test_rank *self, ncclCommMemStat_t stat)
{
    uint64_t value;
    TUTTI_ASSERT_OK(ncclCommMemStats(self->comm, stat, &value));
    return value;
}

TUTTI_TEST_RANKS(WholeApi, SuspendFreesStagingUntilTheResume, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES,
                 QUIET)
{
    for (int life = 0; life < 2; life++) {
        struct batch batch =
            batch_create(self, (struct batch_options){ .memories = MEMORY_BIT(TUTTI_KIT_MALLOC) });
        batch_add_each_collective(&batch, ncclFloat, 1000);
        batch_run(&batch);
        TUTTI_ASSERT_EQ(stat_of(self, ncclStatGpuMemSuspend) > 0, rank_is_gpu(self));
        TUTTI_ASSERT(stat_of(self, ncclStatGpuMemTotal) < 64 * TUTTI_MIB);

        TUTTI_ASSERT_OK(ncclCommSuspend(self->comm, NCCL_SUSPEND_MEM));
        TUTTI_ASSERT(stat_of(self, ncclStatGpuMemSuspended) && !stat_of(self, ncclStatGpuMemSuspend));
        ASSERT_REFUSED(ncclBcast(NULL, 0, ncclInt, 0, self->comm, self->stream), ncclInvalidUsage,
                       "suspended");
        TUTTI_ASSERT_OK(ncclCommResume(self->comm));
        ASSERT_REFUSED(ncclCommResume(self->comm), ncclInvalidUsage, "suspended");
    }
    TUTTI_ASSERT_OK(ncclCommSuspend(self->comm, NCCL_SUSPEND_MEM));
    TUTTI_ASSERT_OK(ncclCommFinalize(self->comm));
    ASSERT_REFUSED(ncclCommResume(self->comm), ncclInvalidUsage, "suspended");
}

TUTTI_TEST_ISOLATED(WholeApi, ParametersAreTheSettings, QUIET,
                    .env = { "TUTTI_RANKS=300", "TUTTI_TIMEOUT", "TUTTI_JOB=hidden" })
{
    ncclParamHandle_t handle;
    const char *text, **keys;
    int length;
    int8_t narrow;
    uint16_t wide;
    TUTTI_ASSERT_OK(ncclParamBind(&handle, "TUTTI_RANKS"));
    TUTTI_ASSERT(ncclParamGetU16(handle, &wide) == ncclSuccess && wide == 300);
    ASSERT_REFUSED(ncclParamGetI8(handle, &narrow), ncclInvalidArgument, "300");
    ASSERT_REFUSED(ncclParamGet(handle, &narrow, 1, &length), ncclInvalidArgument, "maxLen");
    ASSERT_REFUSED(ncclParamBind(&handle, "NCCL_ALGO"), ncclInvalidArgument, "NCCL_ALGO");

    TUTTI_ASSERT_OK(ncclParamGetParameter("TUTTI_TIMEOUT", &text, &length));
    TUTTI_ASSERT(strcmp(text, "30m") == 0 && length == 3);
    TUTTI_ASSERT_OK(ncclParamGetAllParameterKeys(&keys, &length));
    TUTTI_ASSERT(tutti_setting_get(length - 1) && !tutti_setting_get(length));
    for (int i = 0, bytes; i < length; i++) {
        TUTTI_ASSERT_OK(ncclParamGetParameter(keys[i], &text, &bytes));
        TUTTI_ASSERT_LACKS(text, "hidden");
    }
}
