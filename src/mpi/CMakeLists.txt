# One layer for each MPI ABI found. Each has its own hidden copy of the library, so that a program may also use
# NVIDIA's NCCL.
function(add_mpi_layer abi)
    if(${abi}_FOUND)
        add_library(tutti_${abi} SHARED collectives.c decode.c first_sums.c founding.c layout.c mirror.c operation.c
            packer.c progress.c report.c requests.c served.c twin.c types.c view.c)
        target_link_libraries(tutti_${abi} PRIVATE tutti_core tutti_cuda tutti_plan tutti_reduce PkgConfig::${abi})
        set_target_properties(tutti_${abi} PROPERTIES C_VISIBILITY_PRESET default) # MPICH's header says nothing
        target_link_options(tutti_${abi} PRIVATE LINKER:-z,nodelete LINKER:--as-needed
            LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
    endif()
endfunction()
add_mpi_layer(openmpi)
add_mpi_layer(mpich)

# With a sanitizer's checks, a copy of all the steps in each entry point would take half a minute to compile.
if(TUTTI_SANITIZE)
    set_source_files_properties(collectives.c PROPERTIES COMPILE_DEFINITIONS always_inline=unused)
endif()
