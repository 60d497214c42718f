# What the command shares with the benchmarks.
add_library(tutti_cli_support STATIC args.c cores.c samples.c)
target_link_libraries(tutti_cli_support PUBLIC tutti_internal tutti m)

add_executable(tutti_command main.c info.c run.c drop_in.c launch.c children.c variables.c
    perf/perf.c perf/options.c perf/worker.c perf/device.c perf/measure.c perf/report.c)
target_link_libraries(tutti_command PRIVATE tutti_cli_support tutti_kit)
add_dependencies(tutti_command nccl) # which it preloads
set_target_properties(tutti_command PROPERTIES OUTPUT_NAME tutti)
if(TUTTI_HAVE_CUDA)
    set(image ${CMAKE_CURRENT_BINARY_DIR}/exchange.fatbin)
    tutti_fat_binary(${image} ${CMAKE_CURRENT_SOURCE_DIR}/perf/exchange.cu)
    target_sources(tutti_command PRIVATE ${image})
    set_source_files_properties(perf/device.c PROPERTIES
        OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS EXCHANGE_IMAGE="${image}")
endif()

add_subdirectory(suite)
add_subdirectory(trace)
target_sources(tutti_command PRIVATE replay/action.c replay/cast.c replay/player.c replay/replay.c)

# The names under which suites written for nccl-tests and rccl-tests look for it.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/test)
foreach(collective all_gather all_reduce all_reduce_bias alltoall alltoallv broadcast gather reduce
        reduce_scatter scatter sendrecv)
    file(CREATE_LINK ../bin/tutti ${PROJECT_BINARY_DIR}/test/${collective}_perf SYMBOLIC)
endforeach()
