#include "kit/names.h"

#include <strings.h>

#include "base/util.h"

static const char *const types[ncclNumTypes][3] = {
    [ncclInt8] = { "int8", "ncclInt8" },
    [ncclUint8] = { "uint8", "ncclUint8" },
    [ncclInt32] = { "int32", "ncclInt32" },
    [ncclUint32] = { "uint32", "ncclUint32" },
    [ncclInt64] = { "int64", "ncclInt64" },
    [ncclUint64] = { "uint64", "ncclUint64" },
    [ncclFloat16] = { "half", "ncclFloat16", "float16" },
    [ncclFloat32] = { "float", "ncclFloat32", "float32" },
    [ncclFloat64] = { "double", "ncclFloat64", "float64" },
    [ncclBfloat16] = { "bfloat16", "ncclBfloat16" },
    [ncclFloat8e4m3] = { "fp8_e4m3", "ncclFloat8e4m3", "f8e4m3" },
    [ncclFloat8e5m2] = { "fp8_e5m2", "ncclFloat8e5m2", "f8e5m2" },
};

static const char *const ops[TUTTI_NCCL_OP_COUNT][3] = {
    [TUTTI_OP_SUM] = { "sum", "ncclSum" }, [TUTTI_OP_PROD] = { "prod", "ncclProd" },
    [TUTTI_OP_MAX] = { "max", "ncclMax" }, [TUTTI_OP_MIN] = { "min", "ncclMin" },
    [TUTTI_OP_AVG] = { "avg", "ncclAvg" }, [TUTTI_OP_PREMULSUM] = { "mulsum", "premulsum" },
};

static const char *const collectives[TUTTI_KIT_COLLECTIVE_COUNT][3] = {
    [TUTTI_KIT_ALL_REDUCE] = { "all_reduce", "allreduce" },
    [TUTTI_KIT_ALL_REDUCE_BIAS] = { "all_reduce_bias", "allreducebias" },
    [TUTTI_KIT_REDUCE] = { "reduce" },
    [TUTTI_KIT_REDUCE_SCATTER] = { "reduce_scatter", "reducescatter" },
    [TUTTI_KIT_BROADCAST] = { "broadcast", "bcast" },
    [TUTTI_KIT_SCATTER] = { "scatter" },
    [TUTTI_KIT_ALL_GATHER] = { "all_gather", "allgather" },
    [TUTTI_KIT_GATHER] = { "gather" },
    [TUTTI_KIT_ALL_TO_ALL] = { "alltoall", "all_to_all" },
    [TUTTI_KIT_ALL_TO_ALL_V] = { "alltoallv", "all_to_allv" },
    [TUTTI_KIT_SEND_RECV] = { "sendrecv", "send_recv" },
};

static const char *const memories[TUTTI_KIT_MEMORY_COUNT][3] = {
    [TUTTI_KIT_MALLOC] = { "malloc" }, [TUTTI_KIT_MEM_ALLOC] = { "nccl", "ncclMemAlloc" },
    [TUTTI_KIT_DEVICE] = { "device" }, [TUTTI_KIT_MANAGED] = { "managed" },
    [TUTTI_KIT_PINNED] = { "pinned" }, [TUTTI_KIT_POOL] = { "pool" },
};

const struct tutti_kit_names tutti_kit_types = { ncclNumTypes, types };
const struct tutti_kit_names tutti_kit_ops = { TUTTI_NCCL_OP_COUNT, ops };
const struct tutti_kit_names tutti_kit_collectives = { TUTTI_KIT_COLLECTIVE_COUNT, collectives };
const struct tutti_kit_names tutti_kit_memories = { TUTTI_KIT_MEMORY_COUNT, memories };

const char *tutti_kit_name(const struct tutti_kit_names *names, int value)
{
    return names->spellings[value][0];
}

int tutti_kit_name_find(const struct tutti_kit_names *names, const char *spelling)
{
    for (int value = 0; value < names->count; value++) {
        const char *const *known = names->spellings[value];
        for (size_t i = 0; i < TUTTI_COUNT_OF(names->spellings[value]) && known[i]; i++)
            if (strcasecmp(known[i], spelling) == 0)
                return value;
    }
    return -1;
}
