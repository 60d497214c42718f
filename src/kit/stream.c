#include "kit/stream.h"

#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include "kit/gpu.h"

int tutti_kit_gpu_count(void)
{
    struct tutti_platform platform;
    return tutti_kit_gpu && tutti_platform_get(&platform) == ncclSuccess ? platform.gpu_count : 0;
}

ncclResult_t tutti_kit_gpu_select(int device)
{
    return TUTTI_KIT_GPU_CALL(select, device);
}

bool tutti_kit_comm_is_gpu(ncclComm_t comm)
{
    int device;
    return ncclCommCuDevice(comm, &device) == ncclSuccess && device >= 0;
}

ncclResult_t tutti_kit_stream_create(struct tutti_kit_stream *stream, bool gpu)
{
    *stream = (struct tutti_kit_stream){ .gpu = gpu };
    if (gpu)
        return TUTTI_KIT_GPU_CALL(stream_create, &stream->handle);
    return tutti_kit_relay(tutti_stream_create(&stream->handle));
}

ncclResult_t tutti_kit_stream_call(struct tutti_kit_stream stream, void (*function)(void *), void *argument)
{
    if (stream.gpu)
        return TUTTI_KIT_GPU_CALL(stream_call, stream.handle, function, argument);
    if (stream.handle)
        return tutti_kit_relay(tutti_stream_call(stream.handle, function, argument));
    function(argument);
    return ncclSuccess;
}

ncclResult_t tutti_kit_stream_synchronize(struct tutti_kit_stream stream)
{
    if (stream.gpu)
        return TUTTI_KIT_GPU_CALL(stream_synchronize, stream.handle);
    return stream.handle ? tutti_kit_relay(tutti_stream_synchronize(stream.handle)) : ncclSuccess;
}

ncclResult_t tutti_kit_stream_query(struct tutti_kit_stream stream)
{
    if (stream.gpu)
        return TUTTI_KIT_GPU_CALL(stream_query, stream.handle);
    return stream.handle ? tutti_kit_relay(tutti_stream_query(stream.handle)) : ncclSuccess;
}

ncclResult_t tutti_kit_stream_destroy(struct tutti_kit_stream stream)
{
    if (!stream.handle)
        return ncclSuccess;
    if (stream.gpu)
        return TUTTI_KIT_GPU_CALL(stream_destroy, stream.handle);
    return tutti_kit_relay(tutti_stream_destroy(stream.handle));
}

ncclResult_t tutti_kit_capture_begin(struct tutti_kit_stream stream)
{
    if (!stream.gpu)
        return tutti_kit_fail(ncclInvalidUsage, "graphs need a GPU rank");
    return TUTTI_KIT_GPU_CALL(capture_begin, stream.handle);
}

ncclResult_t tutti_kit_capture_end(struct tutti_kit_stream stream, struct tutti_kit_graph **graph)
{
    return TUTTI_KIT_GPU_CALL(capture_end, stream.handle, graph);
}

ncclResult_t tutti_kit_graph_launch(struct tutti_kit_graph *graph, struct tutti_kit_stream stream)
{
    return TUTTI_KIT_GPU_CALL(graph_launch, graph, stream.handle);
}

ncclResult_t tutti_kit_graph_destroy(struct tutti_kit_graph *graph)
{
    return TUTTI_KIT_GPU_CALL(graph_destroy, graph);
}
