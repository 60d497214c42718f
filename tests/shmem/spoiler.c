/* Preloaded, this clears one byte of what a blocking all-to-all has delivered. */
#include <dlfcn.h>
#include <nccl.h>

ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream)
{
    __typeof__(ncclAlltoAll) *real = dlsym(RTLD_NEXT, "ncclAlltoAll");
    ncclResult_t result = real(sendbuff, recvbuff, count, datatype, comm, stream);
    ((char *)recvbuff)[count - 1] = 0;
    return result;
}
