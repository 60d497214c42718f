# run.py runs it, where there is a GPU.
set(object ${CMAKE_CURRENT_BINARY_DIR}/averages.o)
tutti_nvcc(${object} ${CMAKE_CURRENT_SOURCE_DIR}/averages.cu -c -Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics)
add_executable(gpu_averages ${object})
set_target_properties(gpu_averages PROPERTIES LINKER_LANGUAGE C)
target_link_libraries(gpu_averages PRIVATE CUDA::cudart_static)
