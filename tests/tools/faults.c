/* Preloaded, this gives the library the fault that $FAULT names. */
#include <dlfcn.h>
#include <nccl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

static bool has_fault(const char *name)
{
    const char *fault = getenv("FAULT");
    return fault && strcmp(fault, name) == 0;
}

ncclResult_t ncclAllReduceWithBias(const void *sendbuff, void *recvbuff, size_t count,
                                   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                   cudaStream_t stream, const void *acc)
{
    op = op == ncclMin && has_fault("operator") ? ncclMax : op;
    return REAL(ncclAllReduceWithBias)(sendbuff, recvbuff, count, datatype, op, comm, stream, acc);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream)
{
    count -= count > 4096 && has_fault("tail") ? count % 16 : 0;
    return REAL(ncclBroadcast)(sendbuff, recvbuff, count, datatype, root, comm, stream);
}

/* On a host rank's NULL stream, a call does not wait for what its own stream holds. */
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    return REAL(ncclAllReduce)(sendbuff, recvbuff, count, datatype, op, comm,
                               has_fault("wait") ? NULL : stream);
}
