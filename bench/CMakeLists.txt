# One program for each MPI ABI found. versus_mpi.py runs it with any library of that ABI.
function(add_versus_mpi abi)
    if(${abi}_FOUND)
        add_executable(versus_${abi} versus_mpi.c versus_cells.c versus_check.c versus_clock.c versus_operations.c versus_timing.c)
        target_link_libraries(versus_${abi} PRIVATE tutti_cli_support tutti_kit PkgConfig::${abi} m ${CMAKE_DL_LIBS})
        target_link_options(versus_${abi} PRIVATE LINKER:--as-needed)
        set_target_properties(versus_${abi} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
    endif()
endfunction()
add_versus_mpi(openmpi)
add_versus_mpi(mpich)

add_executable(fold fold.c)
target_link_libraries(fold PRIVATE tutti_reduce m)
set_target_properties(fold PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(put_signal put_signal.c)
target_link_libraries(put_signal PRIVATE tutti_cli_support tutti_kit)
set_target_properties(put_signal PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

if(TUTTI_HAVE_CUDA)
    add_executable(gpu_timer gpu_timer.c)
    target_link_libraries(gpu_timer PRIVATE tutti_cli_support tutti_kit CUDA::cuda_driver)
    set_target_properties(gpu_timer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()

if(TUTTI_HAVE_CUDA AND openmpi_FOUND)
    add_executable(mpi_gpu mpi_gpu.c)
    target_link_libraries(mpi_gpu PRIVATE tutti_cli_support PkgConfig::openmpi CUDA::cudart_static)
    target_link_options(mpi_gpu PRIVATE LINKER:--as-needed)
    set_target_properties(mpi_gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
endif()

# versus_shmem.py compiles the same source with Open MPI's oshcc.
add_executable(shmem_timer shmem_timer.c)
target_link_libraries(shmem_timer PRIVATE tutti_shmem)
set_target_properties(shmem_timer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)

add_executable(recording recording.c)
target_link_libraries(recording PRIVATE tutti_cli_support)
set_target_properties(recording PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bench)
