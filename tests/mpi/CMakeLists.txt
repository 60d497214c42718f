# Plain MPI programs. ../tools/mpi.c runs them with the layer preloaded.
foreach(abi openmpi mpich)
    if(${abi}_FOUND)
        add_executable(layer_${abi} completion.c layer.c random_calls.c random_types.c coll/memory.c coll/numbers.c
            coll/report.c coll/visibility.c)
        target_link_libraries(layer_${abi} PRIVATE PkgConfig::${abi} Threads::Threads m ${CMAKE_DL_LIBS})
        target_link_options(layer_${abi} PRIVATE LINKER:--as-needed)
    endif()
endforeach()

if(TUTTI_HAVE_CUDA)
    add_library(stand_in_driver MODULE stand_in_driver.c)
    target_link_libraries(stand_in_driver PRIVATE tutti_internal)
    target_include_directories(stand_in_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    # Unoptimised, it would keep unused functions of tutti_device.h, which need the library.
    target_compile_options(stand_in_driver PRIVATE -Wno-unused-parameter -O1)
    set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 C_VISIBILITY_PRESET default
        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/stand_in)
endif()
