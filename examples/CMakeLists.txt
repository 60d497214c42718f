# Part of Tutti's build, and also a project of its own against an installed Tutti:
#     cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.22)
project(TuttiExamples C)
if(PROJECT_IS_TOP_LEVEL)
    find_package(Tutti REQUIRED)
    find_package(CUDAToolkit QUIET)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

function(add_example name)
    add_executable(${name} ${name}.c)
    target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

add_example(plain_nccl Tutti::nccl)
add_example(launched Tutti::tutti)
add_example(host_streams Tutti::tutti)
add_example(elastic Tutti::tutti)
target_compile_definitions(elastic PRIVATE _GNU_SOURCE)
add_example(forgotten_send Tutti::tutti)
target_compile_definitions(forgotten_send PRIVATE _GNU_SOURCE)
add_example(experts Tutti::tutti)
add_example(own_test Tutti::tutti_test)
if(CUDAToolkit_FOUND)
    add_example(gpu_ranks Tutti::nccl CUDA::cudart_static)

    # The same source for GPU ranks, as PTX that the driver compiles for any GPU.
    add_custom_command(OUTPUT experts_gpu.o DEPENDS experts.c DEPFILE experts_gpu.d VERBATIM COMMAND_EXPAND_LISTS
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -c -x cu -std=c++17 -arch=compute_75 -Xcompiler=-fPIC
            "-I$<JOIN:$<TARGET_PROPERTY:Tutti::tutti,INTERFACE_INCLUDE_DIRECTORIES>,;-I>"
            -MD -MF experts_gpu.d -o experts_gpu.o ${CMAKE_CURRENT_SOURCE_DIR}/experts.c)
    add_executable(experts_gpu experts_gpu.o)
    set_target_properties(experts_gpu PROPERTIES LINKER_LANGUAGE C)
    target_link_libraries(experts_gpu PRIVATE Tutti::tutti CUDA::cudart_static stdc++)
endif()
