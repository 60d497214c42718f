/* nccl.h: the NCCL and RCCL C API as Tutti implements it, binary compatible with NCCL.
 *
 * Counts and displacements are in elements. A call that fails leaves its reason in ncclGetLastError().
 * tutti.h has what NCCL lacks. */
#ifndef NCCL_H_
#define NCCL_H_

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Programs written for NCCL count on its header to bring in the CUDA runtime's. */
#if !defined(TUTTI_NO_CUDA_HEADERS) && defined(__has_include)
#if __has_include(<cuda_runtime.h>)
#define TUTTI_CUDA_HEADERS_INCLUDED 1
#include <cuda_runtime.h>
#ifdef __cplusplus
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#endif
#endif
#endif
#ifndef TUTTI_CUDA_HEADERS_INCLUDED
typedef struct CUstream_st *cudaStream_t;
#endif

/* From 2.28 on, programs take the version to promise NVIDIA's device API, which Tutti does not have. */
#define NCCL_MAJOR 2
#define NCCL_MINOR 27
#define NCCL_PATCH 7
#define NCCL_SUFFIX ""
#define NCCL_VERSION(major, minor, patch) \
    ((major) * ((major) <= 2 && (minor) <= 8 ? 1000 : 10000) + (minor)*100 + (patch))
#define NCCL_VERSION_CODE 22707

#define RCCL_ALLREDUCE_WITH_BIAS 1
#define RCCL_GATHER_SCATTER 1
#define RCCL_ALLTOALLV 1

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct ncclComm *ncclComm_t;
#define NCCL_COMM_NULL NULL

#define NCCL_UNIQUE_ID_BYTES 128
typedef struct {
    char internal[NCCL_UNIQUE_ID_BYTES];
} ncclUniqueId;

typedef enum {
    ncclSuccess = 0,
    ncclUnhandledCudaError = 1,
    ncclSystemError = 2,
    ncclInternalError = 3,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7,
    ncclTimeout = 8, /* never returned: older programs do not know it, so a deadline gives ncclRemoteError */
    ncclNumResults = 9
} ncclResult_t;

/* tutti.h has more, and C++ allows values past the last only with a fixed underlying type. */
#if defined(__cplusplus) && __cplusplus >= 201103L
typedef enum : unsigned {
#else
typedef enum {
#endif
    ncclInt8 = 0,
    ncclChar = 0,
    ncclUint8 = 1,
    ncclInt32 = 2,
    ncclInt = 2,
    ncclUint32 = 3,
    ncclInt64 = 4,
    ncclUint64 = 5,
    ncclFloat16 = 6,
    ncclHalf = 6,
    ncclFloat32 = 7,
    ncclFloat = 7,
    ncclFloat64 = 8,
    ncclDouble = 8,
    ncclBfloat16 = 9,
    ncclFloat8e4m3 = 10,
    ncclFloat8e5m2 = 11,
    ncclNumTypes = 12
} ncclDataType_t;

/* Values from ncclNumOps up are handles made by ncclRedOpCreatePreMulSum(). */
typedef enum {
    ncclSum = 0,
    ncclProd = 1,
    ncclMax = 2,
    ncclMin = 3,
    ncclAvg = 4,
    ncclNumOps = 5,
    ncclMaxRedOp = 0x7fffffff
} ncclRedOp_t;

typedef enum {
    ncclScalarDevice = 0,       /* read when the collective runs */
    ncclScalarHostImmediate = 1 /* read when the operator is created */
} ncclScalarResidence_t;

#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_DEFAULT 0
#define NCCL_SHRINK_ABORT 1 /* revoke the parent first */
#define NCCL_REVOKE_DEFAULT 0
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_CONFIG_UNDEF_PTR NULL
#define NCCL_CTA_POLICY_DEFAULT 0
#define NCCL_CTA_POLICY_EFFICIENCY 1

/* Start from NCCL_CONFIG_INITIALIZER. With `blocking` 0, calls that create or finalize the communicator give
 * ncclInProgress, and ncclCommGetAsyncError() tells when they are done. The fields after it tune NCCL's own
 * kernels and networks; Tutti accepts them and has no use for them. */
typedef struct ncclConfig_v22700 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    int blocking;
    int cgaClusterSize;
    int minCTAs;
    int maxCTAs;
    const char *netName;
    int splitShare;
    int trafficClass;
    const char *commName;
    int collnetEnable;
    int CTAPolicy;
    int shrinkShare;
    int nvlsCTAs;
} ncclConfig_t;

#define NCCL_CONFIG_INITIALIZER                                                                            \
    {                                                                                                      \
        sizeof(ncclConfig_t), 0xcafebeef, NCCL_VERSION_CODE, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, \
            NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_PTR, NCCL_CONFIG_UNDEF_INT,    \
            NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_PTR, NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT,    \
            NCCL_CONFIG_UNDEF_INT, NCCL_CONFIG_UNDEF_INT                                                   \
    }

/* ---- Library ---- */

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t result);
/* Why this thread's latest failed call failed or, if it had none, the process's. `comm` may be NULL. */
const char *ncclGetLastError(ncclComm_t comm);
/* Reads NCCL_DEBUG, NCCL_DEBUG_SUBSYS and NCCL_DEBUG_FILE again. */
void ncclResetDebugInit(void);

/* ---- Communicators ---- */

/* One process makes the id and hands it to every rank. Whoever holds it can join. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *uniqueId);
/* Waits for all ranks. A thread that creates several ranks puts the calls in a group. */
ncclResult_t ncclCommInitRank(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t *config);
/* All ranks pass the same ids in the same order. */
ncclResult_t ncclCommInitRankScalable(ncclComm_t *newcomm, int nranks, int myrank, int nId,
                                      ncclUniqueId *commIds, ncclConfig_t *config);
/* Creates all ranks in this process. A device may be listed more than once, and -1 is a host rank.
 * Without a list, rank r gets GPU r modulo their number, or is a host rank if there is none. */
ncclResult_t ncclCommInitAll(ncclComm_t *comms, int ndev, const int *devlist);
/* All ranks call. Those of one colour form a communicator, ordered by key and then by old rank. */
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *newcomm, ncclConfig_t *config);
/* The ranks that are not listed call, with the same list, and keep their order. The parent may have failed.
 */
ncclResult_t ncclCommShrink(ncclComm_t comm, int *excludeRanksList, int excludeRanksCount,
                            ncclComm_t *newcomm, ncclConfig_t *config, int shrinkFlags);
/* One member makes an id for a grow, and hands it to the newcomers. */
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *uniqueId);
/* Members pass their communicator and rank -1, and keep their numbers; all but one may pass a NULL id.
 * Newcomers pass a NULL communicator, the id, and a rank from the old size up. */
ncclResult_t ncclCommGrow(ncclComm_t comm, int nRanks, const ncclUniqueId *uniqueId, int rank,
                          ncclComm_t *newcomm, ncclConfig_t *config);
/* Waits until this rank's operations are done and its peers have made theirs, and refuses new ones. */
ncclResult_t ncclCommFinalize(ncclComm_t comm);
/* Waits for this rank's operations, and frees. Ranks may do so in any order. */
ncclResult_t ncclCommDestroy(ncclComm_t comm);
/* Cancels queued and running operations, or the creation, and frees. Any thread may call it at any time. */
ncclResult_t ncclCommAbort(ncclComm_t comm);
/* Cancels operations likewise, and keeps the handle for a split, a shrink or a grow. */
ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags);

/* The communicator's failure, if any, with its message in ncclGetLastError(). Any thread may call it. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError);
ncclResult_t ncclCommCount(ncclComm_t comm, int *count);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
/* A host rank's device is -1. */
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);

/* ---- Memory ---- */

/* Device memory where a new rank would be a GPU rank. Otherwise host memory that peers work on directly. */
ncclResult_t ncclMemAlloc(void **ptr, size_t size);
ncclResult_t ncclMemFree(void *ptr);
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buff, size_t size, void **handle);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);

#define NCCL_SUSPEND_MEM 1
/* Waits for this rank's operations and refuses new ones until the resume. NCCL_SUSPEND_MEM also frees its
 * staging memory on the GPU. */
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
ncclResult_t ncclCommResume(ncclComm_t comm);

typedef enum {
    ncclStatGpuMemSuspend = 0,   /* bytes that a suspend would free */
    ncclStatGpuMemSuspended = 1, /* 1 while it is suspended */
    ncclStatGpuMemPersist = 2,   /* bytes that it would keep */
    ncclStatGpuMemTotal = 3
} ncclCommMemStat_t;
ncclResult_t ncclCommMemStats(ncclComm_t comm, ncclCommMemStat_t stat, uint64_t *value);

/* ---- Operators ---- */

/* The sum over ranks of scalar * input, where each rank gives its own scalar. */
ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

/* ---- Collectives ---- */

/* `count` is the whole buffer. In place when sendbuff == recvbuff. */
ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
/* recvbuff[i] = op(the reduction of sendbuff[i], acc[i]), where each rank gives its own `acc`. */
ncclResult_t ncclAllReduceWithBias(const void *sendbuff, void *recvbuff, size_t count,
                                   ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                   cudaStream_t stream, const void *acc);
ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                           int root, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclBcast(void *buff, size_t count, ncclDataType_t datatype, int root, ncclComm_t comm,
                       cudaStream_t stream);

/* The count is one rank's share. In place when the smaller buffer is this rank's share of the larger. */
ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount, ncclDataType_t datatype,
                           ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclGather(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype, int root,
                        ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclScatter(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                         int root, ncclComm_t comm, cudaStream_t stream);

/* `count` is the share for each peer. In place when sendbuff == recvbuff. */
ncclResult_t ncclAlltoAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllToAll(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclComm_t comm, cudaStream_t stream);
/* The arrays are read during the call. In place when buffers, counts and displacements are the same
 * on both sides. */
ncclResult_t ncclAlltoAllv(const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void *recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclAllToAllv(const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                           void *recvbuff, const size_t recvcounts[], const size_t rdispls[],
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream);

/* ---- Point to point ---- */

/* Each pair's sends and receives match first in, first out, with equal type and count. A send may wait
 * for its receive, so calls that depend on each other go in one group. */
ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream);
ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream);

/* ---- Groups ---- */

/* This thread's calls are held until the outermost ncclGroupEnd(), and then advance together. */
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

typedef struct ncclSimInfo_v22200 {
    size_t size;
    unsigned int magic;
    unsigned int version;
    float estimatedTime; /* microseconds */
} ncclSimInfo_t;
#define NCCL_UNDEF_FLOAT (-1.0f)
#define NCCL_SIM_INFO_INITIALIZER                                              \
    {                                                                          \
        sizeof(ncclSimInfo_t), 0x74685283, NCCL_VERSION_CODE, NCCL_UNDEF_FLOAT \
    }
/* Ends a group without running it, and gives a rough estimate of how long it would have taken. */
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *simInfo);

/* ---- Settings, by the names that `tutti info` lists. Texts last until the environment changes ---- */

typedef struct ncclParamHandle *ncclParamHandle_t;
ncclResult_t ncclParamBind(ncclParamHandle_t *out, const char *key);
/* These need a setting that is a number, and that fits. */
ncclResult_t ncclParamGetI8(ncclParamHandle_t h, int8_t *out);
ncclResult_t ncclParamGetI16(ncclParamHandle_t h, int16_t *out);
ncclResult_t ncclParamGetI32(ncclParamHandle_t h, int32_t *out);
ncclResult_t ncclParamGetI64(ncclParamHandle_t h, int64_t *out);
ncclResult_t ncclParamGetU8(ncclParamHandle_t h, uint8_t *out);
ncclResult_t ncclParamGetU16(ncclParamHandle_t h, uint16_t *out);
ncclResult_t ncclParamGetU32(ncclParamHandle_t h, uint32_t *out);
ncclResult_t ncclParamGetU64(ncclParamHandle_t h, uint64_t *out);
ncclResult_t ncclParamGetStr(ncclParamHandle_t h, const char **out);
/* A number as an int64_t, or else the text with its final zero. */
ncclResult_t ncclParamGet(ncclParamHandle_t h, void *out, int maxLen, int *len);
ncclResult_t ncclParamGetParameter(const char *key, const char **value, int *valueLen);
ncclResult_t ncclParamGetAllParameterKeys(const char ***table, int *tableLen);
/* Prints them to the standard output. */
void ncclParamDumpAll(void);

/* ---- Windows and one-sided calls. docs/one-sided.md explains them ---- */

typedef struct ncclWindow_vidmem *ncclWindow_t;
#define NCCL_WIN_DEFAULT 0
#define NCCL_WIN_COLL_SYMMETRIC 1
#define NCCL_WIN_STRICT_ORDERING 2
#define NCCL_WIN_REQUIRED_ALIGNMENT 4096
typedef struct {
    int opCnt, peer, sigIdx, ctx;
} ncclWaitSignalDesc_t;

/* Collective. Sizes may differ between ranks, and `buff` is aligned to 8 bytes. No flag makes a difference.
 */
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buff, size_t size, ncclWindow_t *win,
                                    int winFlags);
/* Local. A NULL window is accepted. */
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t win);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t win, void **outUserPtr);
/* These need a window to have been registered. A put's signal arrives after its data. `sigIdx` is below 8,
 * and `ctx` and `flags` are 0. A wait takes `opCnt` signals from each peer that it lists. */
ncclResult_t ncclPutSignal(const void *localbuff, size_t count, ncclDataType_t datatype, int peer,
                           ncclWindow_t peerWin, size_t peerWinOffset, int sigIdx, int ctx,
                           unsigned int flags, ncclComm_t comm, cudaStream_t stream);
ncclResult_t ncclSignal(int peer, int sigIdx, int ctx, unsigned int flags, ncclComm_t comm,
                        cudaStream_t stream);
ncclResult_t ncclWaitSignal(int nDesc, ncclWaitSignalDesc_t *signalDescs, ncclComm_t comm,
                            cudaStream_t stream);

/* ---- For profilers, which replace ncclX and reach the library through pncclX ---- */

#define TUTTI_TWIN(name) extern __typeof__(nccl##name) pnccl##name;
/* clang-format off */
TUTTI_TWIN(GetVersion) TUTTI_TWIN(GetErrorString) TUTTI_TWIN(GetLastError) TUTTI_TWIN(ResetDebugInit)
TUTTI_TWIN(GetUniqueId) TUTTI_TWIN(CommInitRank) TUTTI_TWIN(CommInitRankConfig)
TUTTI_TWIN(CommInitRankScalable) TUTTI_TWIN(CommInitAll) TUTTI_TWIN(CommSplit) TUTTI_TWIN(CommShrink)
TUTTI_TWIN(CommGetUniqueId) TUTTI_TWIN(CommGrow) TUTTI_TWIN(CommFinalize) TUTTI_TWIN(CommDestroy)
TUTTI_TWIN(CommAbort) TUTTI_TWIN(CommRevoke) TUTTI_TWIN(CommGetAsyncError) TUTTI_TWIN(CommCount)
TUTTI_TWIN(CommUserRank) TUTTI_TWIN(CommCuDevice) TUTTI_TWIN(MemAlloc) TUTTI_TWIN(MemFree)
TUTTI_TWIN(CommRegister) TUTTI_TWIN(CommDeregister) TUTTI_TWIN(CommSuspend) TUTTI_TWIN(CommResume)
TUTTI_TWIN(CommMemStats) TUTTI_TWIN(RedOpCreatePreMulSum) TUTTI_TWIN(RedOpDestroy) TUTTI_TWIN(AllReduce)
TUTTI_TWIN(AllReduceWithBias) TUTTI_TWIN(Reduce) TUTTI_TWIN(Broadcast) TUTTI_TWIN(Bcast) TUTTI_TWIN(AllGather)
TUTTI_TWIN(ReduceScatter) TUTTI_TWIN(Gather) TUTTI_TWIN(Scatter) TUTTI_TWIN(AlltoAll) TUTTI_TWIN(AllToAll)
TUTTI_TWIN(AlltoAllv) TUTTI_TWIN(AllToAllv) TUTTI_TWIN(Send) TUTTI_TWIN(Recv) TUTTI_TWIN(GroupStart)
TUTTI_TWIN(GroupEnd) TUTTI_TWIN(GroupSimulateEnd) TUTTI_TWIN(ParamBind) TUTTI_TWIN(ParamGetI8)
TUTTI_TWIN(ParamGetI16) TUTTI_TWIN(ParamGetI32) TUTTI_TWIN(ParamGetI64) TUTTI_TWIN(ParamGetU8)
TUTTI_TWIN(ParamGetU16) TUTTI_TWIN(ParamGetU32) TUTTI_TWIN(ParamGetU64) TUTTI_TWIN(ParamGetStr)
TUTTI_TWIN(ParamGet) TUTTI_TWIN(ParamGetParameter) TUTTI_TWIN(ParamGetAllParameterKeys)
TUTTI_TWIN(ParamDumpAll) TUTTI_TWIN(CommWindowRegister) TUTTI_TWIN(CommWindowDeregister)
TUTTI_TWIN(WinGetUserPtr) TUTTI_TWIN(PutSignal) TUTTI_TWIN(Signal) TUTTI_TWIN(WaitSignal)
/* clang-format on */
#undef TUTTI_TWIN

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
