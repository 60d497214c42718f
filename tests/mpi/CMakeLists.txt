# Plain MPI programs. ../tools/mpi.c runs them with the layer preloaded.
foreach(abi openmpi mpich)
    if(${abi}_FOUND)
        add_executable(layer_${abi} layer.c random_calls.c)
        target_link_libraries(layer_${abi} PRIVATE PkgConfig::${abi} Threads::Threads m)
        target_link_options(layer_${abi} PRIVATE LINKER:--as-needed)
    endif()
endforeach()
