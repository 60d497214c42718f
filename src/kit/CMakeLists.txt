# What the tests and `tutti perf` share: buffers, streams, calls and checked data, on the public API alone.
add_library(tutti_kit STATIC buffer.c call.c data.c error.c level.c names.c reference.c stream.c ../base/json.c)
target_link_libraries(tutti_kit PUBLIC tutti_internal tutti m)
if(TUTTI_HAVE_CUDA)
    target_sources(tutti_kit PRIVATE gpu_cuda.c)
    target_link_libraries(tutti_kit PRIVATE CUDA::cudart_static)
else()
    target_sources(tutti_kit PRIVATE gpu_none.c)
endif()
