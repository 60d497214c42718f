/* call.h: one checked API call, as an executor receives it. */
#ifndef TUTTI_EXEC_CALL_H
#define TUTTI_EXEC_CALL_H

#include <string.h>

#include "plan/signature.h"

struct tutti_team;
struct tutti_host;
struct tutti_cuda;
struct tutti_flow;
struct tutti_fold;
struct tutti_observer;

/* All zeros, unless a call is recorded or profiled. */
struct tutti_observed {
    struct tutti_observer *observer;
    uint32_t serial, flags;
};

/* Runs folds in a kernel's place. A call's own makes the copies between buffers that are made-up addresses,
 * for bytes that lie scattered. Each has one source and one destination. Only a collective that does not
 * reduce, of host ranks on one machine, may have one. */
struct tutti_packer {
    void (*run)(const struct tutti_packer *packer, const struct tutti_fold *fold);
};

struct tutti_call {
    struct tutti_signature signature;
    /* The rank that runs it, and one of its two executors. */
    struct tutti_team *team;
    struct tutti_host *host;
    struct tutti_cuda *cuda;
    cudaStream_t stream;
    /* NULL where this rank's part does not use the buffer. */
    const void *send;
    void *recv;
    const void *bias;
    /* PreMulSum: an element, read from `scalar_address` when the call runs or, if that is NULL, held
     * in the first bytes of `scalar`. */
    const void *scalar_address;
    uint64_t scalar;
    /* Of an uneven call. Valid only until the executor's submit function returns. */
    const struct tutti_extent *extents;
    const struct tutti_flow *flow;     /* NULL unless a GPU rank relays the call in columns */
    const struct tutti_packer *packer; /* or NULL */
    struct tutti_observed observed;
};

/* In parts, since GCC clears a larger struct with a string instruction, which is slow to start. */
TUTTI_INLINE void tutti_call_init(struct tutti_call *call, struct tutti_signature signature)
{
    enum { HALF_BYTES = sizeof *call / 2 };
    memset(call, 0, HALF_BYTES);
    memset((char *)call + HALF_BYTES, 0, sizeof *call - HALF_BYTES);
    call->signature = signature;
}

/* A PreMulSum's scalar as it is now. Its address must be in host memory. */
static inline uint64_t tutti_call_scalar(const struct tutti_call *call)
{
    uint64_t scalar = call->scalar;
    if (call->scalar_address)
        memcpy(&scalar, call->scalar_address, tutti_type_bytes((ncclDataType_t)call->signature.type));
    return scalar;
}

/* Fails the teams of calls that could not be queued, for the last error. Their peers would wait for ever. */
void tutti_calls_fail(const struct tutti_call *calls, size_t count, ncclResult_t result);

#endif
