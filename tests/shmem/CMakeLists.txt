# Adds a CUDA file to a program, if there is a toolkit.
function(add_kernels program source)
    if(TUTTI_HAVE_CUDA)
        set(object ${CMAKE_CURRENT_BINARY_DIR}/${program}.o)
        tutti_nvcc(${object} ${CMAKE_CURRENT_SOURCE_DIR}/${source} -c
            -Xcompiler=-fPIC,-fno-exceptions,-fno-threadsafe-statics)
        target_sources(${program} PRIVATE ${object})
        target_compile_definitions(${program} PRIVATE HAVE_KERNELS)
        target_link_libraries(${program} PRIVATE CUDA::cudart_static)
    endif()
endfunction()

add_executable(rocshmem_functional_tests functional/main.c functional/options.c functional/play_on_host.c)
target_link_libraries(rocshmem_functional_tests PRIVATE tutti_shmem tutti_cli_support tutti_kit)
add_kernels(rocshmem_functional_tests functional/play_on_gpu.cu)

# A user's program, which plays the scenario that it is given.
add_executable(shmem_pe pe/main.c pe/errors.c pe/memory.c pe/random.c pe/signals.c pe/teams.c pe/types.c)
target_link_libraries(shmem_pe PRIVATE tutti_shmem Threads::Threads m ${CMAKE_DL_LIBS})
add_kernels(shmem_pe pe/kernels.cu)

add_library(shmem_spoiler MODULE spoiler.c)
target_link_libraries(shmem_spoiler PRIVATE tutti_internal)
set_target_properties(shmem_spoiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

add_executable(tutti-ShmemTests shmem.c ../tools/shell.c)
target_link_libraries(tutti-ShmemTests PRIVATE tutti_test tutti_internal)
target_compile_definitions(tutti-ShmemTests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(tutti-ShmemTests rocshmem_functional_tests shmem_pe shmem_spoiler tutti_command)
add_test(NAME tutti-ShmemTests COMMAND env ${foreign_leaks} $<TARGET_FILE:tutti-ShmemTests>)
