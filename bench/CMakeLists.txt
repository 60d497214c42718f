set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

# One program for each MPI ABI found. versus_mpi.py runs it with any library of that ABI.
function(add_versus_mpi abi)
    if(${abi}_FOUND)
        add_executable(versus_${abi} versus_mpi.c versus_cells.c versus_check.c versus_clock.c versus_floor.c
            versus_operations.c versus_options.c versus_timing.c)
        target_link_libraries(versus_${abi} PRIVATE tutti_cli_support tutti_kit PkgConfig::${abi} m ${CMAKE_DL_LIBS})
        target_link_options(versus_${abi} PRIVATE LINKER:--as-needed)
    endif()
endfunction()
# The loop that rewrites send buffers runs at half its speed if it crosses a cache line.
set_source_files_properties(versus_timing.c PROPERTIES COMPILE_OPTIONS -falign-loops=32)
add_versus_mpi(openmpi)
add_versus_mpi(mpich)

add_executable(fold fold.c)
target_link_libraries(fold PRIVATE tutti_reduce m)

add_executable(put_signal put_signal.c)
target_link_libraries(put_signal PRIVATE tutti_cli_support tutti_kit)

if(TUTTI_HAVE_CUDA)
    add_executable(gpu_timer gpu_timer.c gpu_cells.c)
    target_link_libraries(gpu_timer PRIVATE tutti_cli_support tutti_kit CUDA::cuda_driver ${CMAKE_DL_LIBS})
endif()

if(TUTTI_HAVE_CUDA AND openmpi_FOUND)
    add_executable(mpi_gpu mpi_gpu.c)
    target_link_libraries(mpi_gpu PRIVATE tutti_cli_support PkgConfig::openmpi CUDA::cudart_static)
    target_link_options(mpi_gpu PRIVATE LINKER:--as-needed)
endif()

# shmem_peers.py compiles the same source with Open MPI's oshcc.
add_executable(shmem_timer shmem_timer.c)
target_link_libraries(shmem_timer PRIVATE tutti_shmem)

add_executable(recording recording.c)
target_link_libraries(recording PRIVATE tutti_cli_support)
