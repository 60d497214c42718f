/* Preloaded, this spoils the last element of a float allreduce on host rank 1. */
#include <dlfcn.h>
#include <tutti.h>

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    __typeof__(ncclAllReduce) *real = dlsym(RTLD_NEXT, "ncclAllReduce");
    __typeof__(ncclCommUserRank) *rank_of = dlsym(RTLD_NEXT, "ncclCommUserRank");
    ncclResult_t result = real(sendbuff, recvbuff, count, datatype, op, comm, stream);
    int rank;
    if (stream)
        ((__typeof__(tutti_stream_synchronize) *)dlsym(RTLD_NEXT, "tutti_stream_synchronize"))(stream);
    if (datatype == ncclFloat && count > 0 && rank_of(comm, &rank) == ncclSuccess && rank == 1)
        ((uint32_t *)recvbuff)[count - 1] ^= 1;
    return result;
}
