/* lane.h: the one stream on which a group's work is queued, and the flag operations gathered for it. */
#ifndef TUTTI_EXEC_CUDA_LANE_H
#define TUTTI_EXEC_CUDA_LANE_H

#include "exec/cuda/board.h"
#include "exec/cuda/driver.h"

enum { TUTTI_LANE_BATCH = 64 };

struct tutti_cuda_lane {
    CUstream stream;
    bool is_captured, may_park;
    ncclResult_t result; /* of the flag operations so far */
    unsigned gathered;
    CUstreamBatchMemOpParams batch[TUTTI_LANE_BATCH];
};

void tutti_cuda_lane_open(struct tutti_cuda_lane *lane, CUstream stream, bool is_captured);

/* These take the GPU's addresses, and reach the stream by the next flush. Each write costs it most of a
 * microsecond, and follows all earlier work. */
void tutti_cuda_lane_write_words(struct tutti_cuda_lane *lane, void *to, const void *from, size_t bytes);
void tutti_cuda_lane_write_flag(struct tutti_cuda_lane *lane, tutti_word *flag, uint32_t low_half);
void tutti_cuda_lane_await(struct tutti_cuda_lane *lane, tutti_word *word, uint64_t any_of_bits);

ncclResult_t tutti_cuda_lane_flush(struct tutti_cuda_lane *lane);

/* Between memory that is nearer to the program and memory that is nearer to the kernel. */
enum tutti_direction { TUTTI_INWARD, TUTTI_OUTWARD };
ncclResult_t tutti_cuda_lane_copy(const struct tutti_cuda_lane *lane, enum tutti_direction direction,
                                  char *outer, char *inner, size_t bytes);
/* A copy between pinned memory and the GPU's. */
ncclResult_t tutti_cuda_lane_cross(const struct tutti_cuda_lane *lane, bool uploads, char *pinned,
                                   char *device, size_t bytes);

#endif
