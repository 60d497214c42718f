foreach(spoiler corrupt faults)
    add_library(${spoiler} MODULE ${spoiler}.c)
    target_link_libraries(${spoiler} PRIVATE tutti_internal)
    set_target_properties(${spoiler} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()

add_executable(steady steady.c)
target_link_libraries(steady PRIVATE tutti)

add_executable(stuck stuck.c waiters.c)
target_link_libraries(stuck PRIVATE tutti)

add_executable(recorded recorded.c waiters.c)
target_link_libraries(recorded PRIVATE tutti_kit)

if(TUTTI_SANITIZE)
    set(sanitize_flags -fsanitize=${TUTTI_SANITIZE})
endif()
add_executable(tutti-ToolTests shell.c bench.c clusters.c drop_in.c mpi.c one_sided.c perf.c recording.c replay.c plans.c
    run.c setup.c trace.c)
target_link_libraries(tutti-ToolTests PRIVATE tutti_test tutti_cli_support)
target_compile_definitions(tutti-ToolTests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}"
    SANITIZE_FLAGS="${sanitize_flags}")
add_dependencies(tutti-ToolTests corrupt recorded faults forgotten_send rccl-UnitTests steady stuck tutti_command)

# Further arguments are the test's properties. scripts/run_tests.py says what the label `shares-cores` means.
function(tutti_test_tools name filter)
    add_test(NAME ${name} COMMAND env ${foreign_leaks} $<TARGET_FILE:tutti-ToolTests> --gtest_filter=${filter})
    set_tests_properties(${name} PROPERTIES ${ARGN})
endfunction()

# A busy core would make another rank late.
set(lateness Logs.NameASlowRank:Logs.ExplainTheManualsExample:Logs.AreNotMisledByAMachinesClock)
set(with_mpi MpiLayer.*:Launchers.*:Bench.*)
tutti_test_tools(tutti-ToolTests -Cluster.*:${with_mpi}:${lateness} LABELS shares-cores)
tutti_test_tools(tutti-ToolTests-lateness ${lateness} RUN_SERIAL ON)
if(TUTTI_SANITIZE)
    # The other cases spend their time in timeouts and in other programs, so only the plain build runs them.
    tutti_test_tools(tutti-ToolTests-mpi MpiLayer.* LABELS shares-cores)
else()
    tutti_test_tools(tutti-ToolTests-mpi ${with_mpi} LABELS shares-cores)
    tutti_test_tools(tutti-ToolTests-clusters Cluster.* LABELS shares-cores COST 100) # the longest starts first
endif()

if(TUTTI_HAVE_CUDA)
    add_library(profiler MODULE profiler.c)
    target_include_directories(profiler SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
    set_target_properties(profiler PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    add_dependencies(tutti-ToolTests profiler)
endif()
