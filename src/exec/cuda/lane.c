#include "exec/cuda/lane.h"

void tutti_cuda_lane_open(struct tutti_cuda_lane *lane, CUstream stream, bool is_captured)
{
    lane->stream = stream;
    lane->is_captured = is_captured;
    lane->may_park = false;
    lane->result = ncclSuccess;
    lane->gathered = 0;
}

static CUstreamBatchMemOpParams *add(struct tutti_cuda_lane *lane)
{
    if (lane->gathered == TUTTI_LANE_BATCH)
        tutti_cuda_lane_flush(lane);
    return memset(&lane->batch[lane->gathered++], 0, sizeof lane->batch[0]);
}

void tutti_cuda_lane_write_words(struct tutti_cuda_lane *lane, void *to, const void *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        CUstreamBatchMemOpParams *write = add(lane);
        write->writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_64;
        write->writeValue.address = (CUdeviceptr)to + at;
        memcpy(&write->writeValue.value64, (const char *)from + at, sizeof(uint64_t));
    }
}

void tutti_cuda_lane_write_flag(struct tutti_cuda_lane *lane, tutti_word *flag, uint32_t low_half)
{
    CUstreamBatchMemOpParams *write = add(lane);
    write->writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    write->writeValue.address = (CUdeviceptr)flag;
    write->writeValue.value = low_half;
}

void tutti_cuda_lane_await(struct tutti_cuda_lane *lane, tutti_word *word, uint64_t any_of_bits)
{
    CUstreamBatchMemOpParams *wait = add(lane);
    wait->waitValue.operation = CU_STREAM_MEM_OP_WAIT_VALUE_64;
    wait->waitValue.address = (CUdeviceptr)word;
    wait->waitValue.value64 = any_of_bits;
    wait->waitValue.flags = CU_STREAM_WAIT_VALUE_AND;
    lane->may_park = true;
}

ncclResult_t tutti_cuda_lane_flush(struct tutti_cuda_lane *lane)
{
    if (lane->gathered && lane->result == ncclSuccess)
        lane->result = TUTTI_CU(cuStreamBatchMemOp, lane->stream, lane->gathered, lane->batch, 0);
    lane->gathered = 0;
    return lane->result;
}

ncclResult_t tutti_cuda_lane_copy(const struct tutti_cuda_lane *lane, enum tutti_direction direction,
                                  char *outer, char *inner, size_t bytes)
{
    char *from = direction == TUTTI_INWARD ? outer : inner, *to = direction == TUTTI_INWARD ? inner : outer;
    return TUTTI_CU(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, bytes, lane->stream);
}

/* A graph has to have the same nodes whatever the length, or it could not be updated. */
ncclResult_t tutti_cuda_lane_cross(const struct tutti_cuda_lane *lane, bool uploads, char *pinned,
                                   char *device, size_t bytes)
{
    return uploads && !lane->is_captured
               ? tutti_driver_upload(device, pinned, bytes, lane->stream)
               : tutti_cuda_lane_copy(lane, uploads ? TUTTI_INWARD : TUTTI_OUTWARD, pinned, device, bytes);
}
