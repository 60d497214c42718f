/* configured.c: what NCCL 2.32 adds, which nccl.h does not declare but PyTorch links to. */
#include "api/check.h"

#pragma GCC visibility push(default)

/* NCCL's ncclCollConfig_t. All but the event tunes its own kernels. */
struct configuration {
    size_t size;
    unsigned magic, version;
    void *extensions;
    int least_blocks, most_blocks, switch_blocks, cluster_size;
    const char *algorithms;
    int forces_algorithms, policy;
    uint64_t profiler_tag;
    void *launch_event;
};

static ncclResult_t check_configuration(const char *function, const struct configuration *config)
{
    if (config && config->magic != TUTTI_NCCL_MAGIC)
        return TUTTI_REFUSE(function, "config was not initialised with %s", "NCCL_COLLCONFIG_INITIALIZER");
    if (config && config->size >= sizeof *config && config->launch_event)
        return TUTTI_FAIL(ncclInvalidUsage, "%s: Tutti does not support launchCompletionEvent", function);
    return ncclSuccess;
}

/* In a group, a call that is refused for its config still takes its place in the order. */
#define CONFIGURED(name, arguments, ...)                                                             \
    ncclResult_t nccl##name##Config(const void *sendbuff, void *recvbuff, size_t count, __VA_ARGS__, \
                                    ncclComm_t comm, cudaStream_t stream,                            \
                                    const struct configuration *config)                              \
    {                                                                                                \
        TUTTI_TRY(ncclGroupStart());                                                                 \
        tutti_group_remember(check_configuration(__func__, config));                                 \
        nccl##name(sendbuff, recvbuff, count, LIST arguments, comm, stream);                         \
        return ncclGroupEnd();                                                                       \
    }                                                                                                \
    TUTTI_DEFINE_TWIN(name##Config)
#define LIST(...) __VA_ARGS__

CONFIGURED(AllReduce, (type, op), ncclDataType_t type, ncclRedOp_t op)
CONFIGURED(Reduce, (type, op, root), ncclDataType_t type, ncclRedOp_t op, int root)
CONFIGURED(ReduceScatter, (type, op), ncclDataType_t type, ncclRedOp_t op)
CONFIGURED(Broadcast, (type, root), ncclDataType_t type, int root)
CONFIGURED(Gather, (type, root), ncclDataType_t type, int root)
CONFIGURED(Scatter, (type, root), ncclDataType_t type, int root)
CONFIGURED(AllGather, (type), ncclDataType_t type)
CONFIGURED(AlltoAll, (type), ncclDataType_t type)

/* It reads no argument, so it fits any declaration. */
ncclResult_t ncclSetEncryption(void)
{
    return TUTTI_FAIL(ncclInvalidUsage, "%s: Tutti does not support encryption", __func__);
}
TUTTI_DEFINE_TWIN(SetEncryption)

#pragma GCC visibility pop
