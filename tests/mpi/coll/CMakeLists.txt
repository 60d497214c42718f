# Plain MPI programs for the lines of a testlist. They are linked to the layer, so they need no preload.
set(programs allred allred2 reduce op_coll bcast bcast_gpu alltoall_gpu)
file(GLOB sources CONFIGURE_DEPENDS *.c)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH beside_source)
set(testlist ${beside_source}/shared/acceptance/coll.testlist)
if(NOT EXISTS ${testlist})
    set(testlist ${CMAKE_CURRENT_SOURCE_DIR}/own.testlist)
endif()

# The links are relative, so that they survive a copy of the build folder.
function(link_programs folder executable)
    file(MAKE_DIRECTORY ${folder})
    foreach(program ${programs})
        file(CREATE_LINK ${executable} ${folder}/${program} SYMBOLIC)
    endforeach()
endfunction()

# Open MPI's launcher sleeps for much of a short test, while MPICH's ranks keep every core busy.
set(openmpi_jobs 2)
set(mpich_jobs 1)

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
            add_test(NAME testlist-${abi} COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/run_list.py
                -j ${${abi}_jobs} ${PROJECT_BINARY_DIR} ${abi} ${testlist})
        endif()
    endif()
endforeach()
