# Plain MPI programs for the lines of a testlist. They are linked to the layer, so they need no preload.
set(programs allred allred2 reduce op_coll bcast bcast_gpu alltoall_gpu)
file(GLOB sources CONFIGURE_DEPENDS *.c)

# The links are relative, so that they survive a copy of the build folder.
function(link_programs folder executable)
    file(MAKE_DIRECTORY ${folder})
    foreach(program ${programs})
        file(CREATE_LINK ${executable} ${folder}/${program} SYMBOLIC)
    endforeach()
endfunction()

# `make test-gpu` runs the other lines, which differ only in their kinds of GPU memory or in the GPUs that ranks see.
set(not_about_gpus "-*evenmemtype=*:-allred2 8 *")

set(first_abi "")
foreach(abi openmpi mpich)
    if(${abi}_FOUND)
        add_executable(coll_${abi} ${sources})
        target_link_libraries(coll_${abi} PRIVATE tutti_${abi} PkgConfig::${abi} ${CMAKE_DL_LIBS})
        target_link_options(coll_${abi} PRIVATE LINKER:--as-needed)
        link_programs(${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${abi} ../coll_${abi})
        if(NOT first_abi)
            set(first_abi ${abi})
            link_programs(${CMAKE_RUNTIME_OUTPUT_DIRECTORY} coll_${abi})
        endif()
        # Under a sanitizer a list takes minutes, and the layer's own cases cover the same code.
        if(NOT TUTTI_SANITIZE)
            tutti_test_plan(testlist-${abi} coll.testlist --bin-dir ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${abi}
                --test-name ${not_about_gpus})
        endif()
    endif()
endforeach()
