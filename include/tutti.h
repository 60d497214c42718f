/* tutti.h: what Tutti adds to the NCCL API. Failures are explained by ncclGetLastError(). */
#ifndef TUTTI_H
#define TUTTI_H

#include "nccl.h"

#define TUTTI_VERSION "0.1.0"
/* The most ranks that one communicator can have. */
#define TUTTI_MAX_RANKS 1024

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Launching ---- */

/* Gives each process started by `tutti run`, torchrun, mpirun, mpiexec or srun its rank in a new communicator
 * of them all. A process started any other way gets a communicator of one rank. */
ncclResult_t tutti_comm_from_env(ncclComm_t *comm);

/* The kind of launcher that this process's environment shows, or NULL. */
const char *tutti_launcher_name(void);

/* A launcher of your own describes the job to each rank in TUTTI_RANK, TUTTI_RANKS and TUTTI_JOB.
 * This makes a new value for TUTTI_JOB. */
#define TUTTI_JOB_TEXT_BYTES 65
ncclResult_t tutti_job_create(char text[TUTTI_JOB_TEXT_BYTES]);

/* Gives each rank's machine, numbered from 0 in the order of their lowest ranks. Ranks are on one machine if
 * they share memory. `machines` has room for all of the communicator's ranks. */
ncclResult_t tutti_comm_machines(ncclComm_t comm, int *machines);

/* ---- Host ranks and GPU ranks ---- */

typedef enum {
    TUTTI_RANK_DEFAULT = 0, /* as TUTTI_DEVICE says: by default a GPU rank if there is a GPU */
    TUTTI_RANK_HOST = 1,    /* never touches CUDA */
    TUTTI_RANK_GPU = 2      /* on the current CUDA device; an error if there is none */
} tutti_rank_kind;

/* Chooses what this thread's later communicators and ncclMemAlloc() buffers are.
 * A split keeps its parent's kind. */
ncclResult_t tutti_rank_kind_set(tutti_rank_kind kind);

/* Makes static data as reachable by peers as host memory from ncclMemAlloc(), for good. It keeps its address
 * and its contents, and a forked child still gets a copy of its own. No other thread may write to its pages
 * meanwhile. */
ncclResult_t tutti_memory_share(void *pointer, size_t bytes);

/* ---- Recovery ---- */

/* Lists, in rising order, the ranks whose processes have ended, and any that was late or gone when the
 * communicator failed: the list for ncclCommShrink(). `ranks` has room for all of the communicator's.
 * Ranks on other machines are asked, which can take a second. */
ncclResult_t tutti_comm_failed_ranks(ncclComm_t comm, int *ranks, int *count);

/* ---- Finding out why a job is stuck. docs/debugging.md explains the reports ---- */

/* Writes a report to the standard error. Any thread may call it, while others wait in the communicator. */
ncclResult_t ncclCommDump(ncclComm_t comm);
ncclResult_t pncclCommDump(ncclComm_t comm); /* its twin for profilers, like those of nccl.h */
/* Reports on each communicator of a process of this user's, with up to `calls` of each rank's latest
 * collectives and transfers. The caller frees `text`, which is empty if there is none. */
#define TUTTI_MOST_REPORTED_CALLS 500
ncclResult_t tutti_process_report(int pid, int calls, char **text);
/* The file in which RCCL_REPLAY_FILE has this process's calls recorded, or NULL. */
const char *tutti_recording_path(void);

/* ---- More types and operators, for every call that takes one ---- */

#define TUTTI_INT16 ((ncclDataType_t)20)
#define TUTTI_UINT16 ((ncclDataType_t)21)
#define TUTTI_BOOL ((ncclDataType_t)22)       /* one byte. It takes the logical operators */
#define TUTTI_COMPLEX64 ((ncclDataType_t)23)  /* two float32. These two take ncclSum and ncclProd */
#define TUTTI_COMPLEX128 ((ncclDataType_t)24) /* two float64 */
/* Pairs: a C struct of a value and an int32_t index. They take TUTTI_MAX_LOC and TUTTI_MIN_LOC. */
#define TUTTI_INT16_INDEX ((ncclDataType_t)25)
#define TUTTI_INT32_INDEX ((ncclDataType_t)26)
#define TUTTI_INT64_INDEX ((ncclDataType_t)27)
#define TUTTI_FLOAT32_INDEX ((ncclDataType_t)28)
#define TUTTI_FLOAT64_INDEX ((ncclDataType_t)29)

/* For integers. A logical operator takes any value but 0 for true, and gives 0 or 1. */
#define TUTTI_LOGICAL_AND ((ncclRedOp_t)0x7fff0000)
#define TUTTI_LOGICAL_OR ((ncclRedOp_t)0x7fff0001)
#define TUTTI_LOGICAL_XOR ((ncclRedOp_t)0x7fff0002)
#define TUTTI_BITWISE_AND ((ncclRedOp_t)0x7fff0003)
#define TUTTI_BITWISE_OR ((ncclRedOp_t)0x7fff0004)
#define TUTTI_BITWISE_XOR ((ncclRedOp_t)0x7fff0005)
/* The pair with the greatest or least value, and among those the least index. */
#define TUTTI_MAX_LOC ((ncclRedOp_t)0x7fff0006)
#define TUTTI_MIN_LOC ((ncclRedOp_t)0x7fff0007)

/* ---- More collectives. They are ordered, grouped and captured like NCCL's ---- */

/* No rank's stream gets past it until every rank's has come to it. With a NULL stream it blocks. */
ncclResult_t tutti_barrier(ncclComm_t comm, cudaStream_t stream);

/* Rank r gets the reduction of ranks 0 to r. `op` is not from ncclRedOpCreatePreMulSum(). */
ncclResult_t tutti_scan(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);
/* The same for ranks 0 to r - 1. Rank 0's `recvbuff` is not used. */
ncclResult_t tutti_exscan(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                          ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream);

/* The rest have blocks of different lengths. Arrays have a count, or a displacement, in elements for each
 * rank, and are free again on return. A call is in place if a rank's single block is its own block of the
 * other buffer. */

/* The arrays and the buffer with all the blocks are used only at the root. */
ncclResult_t tutti_gather_v(const void *sendbuff, size_t sendcount, void *recvbuff, const size_t recvcounts[],
                            const size_t rdispls[], ncclDataType_t datatype, int root, ncclComm_t comm,
                            cudaStream_t stream);
ncclResult_t tutti_scatter_v(const void *sendbuff, const size_t sendcounts[], const size_t sdispls[],
                             void *recvbuff, size_t recvcount, ncclDataType_t datatype, int root,
                             ncclComm_t comm, cudaStream_t stream);
/* `recvcounts` is the same on all ranks. */
ncclResult_t tutti_all_gather_v(const void *sendbuff, void *recvbuff, const size_t recvcounts[],
                                const size_t rdispls[], ncclDataType_t datatype, ncclComm_t comm,
                                cudaStream_t stream);
/* Likewise, and the blocks of `sendbuff` lie end to end. */
ncclResult_t tutti_reduce_scatter_v(const void *sendbuff, void *recvbuff, const size_t recvcounts[],
                                    ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                                    cudaStream_t stream);

/* ---- Host streams ----
 *
 * On a host rank a call with a NULL stream returns when this rank's part is done. With a host stream
 * it never waits for a peer, and the calls run in order, on the stream's own thread or on one that
 * synchronizes it. On an idle stream, a short call may also start, or finish, before it returns. What is left
 * of one goes on within about 0.3 ms, or sooner if the program synchronizes or queries a stream, or waits in
 * a collective, a send or a receive. */

ncclResult_t tutti_stream_create(cudaStream_t *stream);
/* Queues function(argument) for the stream's thread. It may make no call but those of tutti_device.h for
 * kernels. */
ncclResult_t tutti_stream_call(cudaStream_t stream, void (*function)(void *), void *argument);
/* Waits for all that is queued. Returns the first failure since one was last returned. */
ncclResult_t tutti_stream_synchronize(cudaStream_t stream);
/* ncclInProgress while work is queued, then as tutti_stream_synchronize(). */
ncclResult_t tutti_stream_query(cudaStream_t stream);
/* Synchronizes, then frees the stream whatever the result. */
ncclResult_t tutti_stream_destroy(cudaStream_t stream);

/* ---- Requests of host ranks ----
 *
 * A request starts at once, and gives a ticket. Its buffers are the library's until it is over. A thread that
 * waits for one request advances all of that communicator's, and a thread of the library's does so while the
 * program is away. Any thread may use a ticket, also after its communicator has gone. A NULL ticket stands
 * for a request that has succeeded. */

typedef struct tutti_ticket *tutti_ticket_t;

/* A receive gets the first message with its tag from its peer, or from TUTTI_ANY_RANK, and has to agree with
 * it on count and type. These advance apart from each other and from all other calls, are no part of a group,
 * and may be made by several threads at once. A send may have to wait for its receive. Destroying the
 * communicator fails those that are left. */
#define TUTTI_ANY_RANK (-1)
ncclResult_t tutti_tagged_send(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, int tag,
                               ncclComm_t comm, tutti_ticket_t *ticket);
ncclResult_t tutti_tagged_recv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, int tag,
                               ncclComm_t comm, tutti_ticket_t *ticket);

/* ncclGroupEnd(), but a group whose calls all have one host rank and a NULL stream is waited for only as by
 * tutti_ticket_wait(). If it is not over by then it goes on as a request, and otherwise the ticket is NULL. A
 * rank's posted groups run in order, as on a stream. */
ncclResult_t tutti_group_post(int64_t wait_ms, tutti_ticket_t *ticket);

/* The request's result, or ncclInProgress if it is not over after about `wait_ms`. 0 only tests, and -1 sets
 * no limit. */
ncclResult_t tutti_ticket_wait(tutti_ticket_t ticket, int64_t wait_ms);
/* Of a tagged request that has succeeded: the rank at its other end. */
int tutti_ticket_peer(tutti_ticket_t ticket);
/* Calls back when the request is over: at once if it is, and otherwise on the library's thread. A callback
 * may make any call, and holds up its communicator's later callbacks. A request can have one. */
typedef void (*tutti_ticket_callback)(void *argument);
ncclResult_t tutti_ticket_notify(tutti_ticket_t ticket, tutti_ticket_callback callback, void *argument);
/* The request goes on, and its callback is still made. */
void tutti_ticket_free(tutti_ticket_t ticket);

/* ---- Timeouts. 0 is never ---- */

/* Takes the place of TUTTI_TIMEOUT for this rank, also in an init that does not block and is under way. */
ncclResult_t tutti_comm_set_timeout(ncclComm_t comm, int64_t timeout_ms);
/* The same for one request. If a collective runs out of it, the message names every rank that has not called.
 */
ncclResult_t tutti_ticket_set_timeout(tutti_ticket_t ticket, int64_t timeout_ms);

/* ---- What this build and this machine have ---- */

/* TUTTI_VERSION of the library that is loaded. */
const char *tutti_version(void);

struct tutti_platform {
    const char *cpu_path;   /* the vector kernels in use: "avx512", "avx2" or "baseline" */
    int gpu_count;          /* GPUs that Tutti can use. Counting them initialises the CUDA driver */
    const char *gpu_status; /* the driver's version or, with no GPU, the reason */
};
/* Fails if a setting has a bad value. */
ncclResult_t tutti_platform_get(struct tutti_platform *platform);

/* libfabric's version, or why ranks on several machines have only plain TCP. It loads that library. */
const char *tutti_network_status(void);

struct tutti_gpu {
    char name[128];
    unsigned char uuid[16];
    size_t memory_bytes;
    int capability_major, capability_minor;
};
ncclResult_t tutti_gpu_get(int device, struct tutti_gpu *gpu);

struct tutti_setting {
    const char *name;    /* of the environment variable */
    const char *initial; /* its default; "" for none */
    const char *help;
    int secret; /* its value should not be shown */
};
/* The settings, from index 0; NULL after the last. */
const struct tutti_setting *tutti_setting_get(int index);

/* Whether the library logs at this level now: for programs whose own logging obeys NCCL_DEBUG. */
typedef enum {
    TUTTI_LOG_NONE,
    TUTTI_LOG_VERSION,
    TUTTI_LOG_WARN,
    TUTTI_LOG_INFO,
    TUTTI_LOG_TRACE
} tutti_log_level;
int tutti_log_enabled(tutti_log_level level);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
