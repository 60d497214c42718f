/* stream.h: devices, streams and graphs, alike for host ranks and GPU ranks. */
#ifndef TUTTI_KIT_STREAM_H
#define TUTTI_KIT_STREAM_H

#include <stdbool.h>

#include "kit/error.h"

/* The GPUs that new ranks can use: 0 with no driver, no CUDA in this build, or TUTTI_DEVICE=none.
 * May start the CUDA driver, which does not survive a fork. */
int tutti_kit_gpu_count(void);
/* Makes `device` current on this thread. */
ncclResult_t tutti_kit_gpu_select(int device);
bool tutti_kit_comm_is_gpu(ncclComm_t comm);

/* A NULL handle is the NULL stream: blocking calls on a host rank, CUDA's default stream on a GPU rank. */
struct tutti_kit_stream {
    cudaStream_t handle;
    bool gpu;
};

/* A non-blocking CUDA stream, or a host stream. */
ncclResult_t tutti_kit_stream_create(struct tutti_kit_stream *stream, bool gpu);
/* Queues function(argument), which may call neither CUDA nor the library, but for tutti_device.h on a host
 * rank. */
ncclResult_t tutti_kit_stream_call(struct tutti_kit_stream stream, void (*function)(void *), void *argument);
ncclResult_t tutti_kit_stream_synchronize(struct tutti_kit_stream stream);
/* ncclInProgress while work is queued. */
ncclResult_t tutti_kit_stream_query(struct tutti_kit_stream stream);
/* Does nothing to the NULL stream. */
ncclResult_t tutti_kit_stream_destroy(struct tutti_kit_stream stream);

/* Graphs need a CUDA stream. A capture begins and ends on one thread. */
struct tutti_kit_graph;
ncclResult_t tutti_kit_capture_begin(struct tutti_kit_stream stream);
ncclResult_t tutti_kit_capture_end(struct tutti_kit_stream stream, struct tutti_kit_graph **graph);
ncclResult_t tutti_kit_graph_launch(struct tutti_kit_graph *graph, struct tutti_kit_stream stream);
ncclResult_t tutti_kit_graph_destroy(struct tutti_kit_graph *graph);

#endif
