if(NOT TARGET tutti_fyaml)
    return()
endif()

# A GoogleTest-like program for the plans to run. Some of its cases fail on purpose.
add_executable(suite_specimens specimens.c)
target_link_libraries(suite_specimens PRIVATE tutti_test)

add_executable(tutti-SuiteTests ../tools/shell.c building.c input.c readers.c reports.c running.c samples.c)
target_link_libraries(tutti-SuiteTests PRIVATE tutti_test tutti_internal)
target_compile_definitions(tutti-SuiteTests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(tutti-SuiteTests suite_specimens tutti_command)
add_test(NAME tutti-SuiteTests COMMAND env ${foreign_leaks} $<TARGET_FILE:tutti-SuiteTests>)
set_tests_properties(tutti-SuiteTests PROPERTIES LABELS shares-cores)

# `make fuzz` links it with libFuzzer. Here it is only compiled, for the linters.
add_library(tutti_fuzz_plans OBJECT ../fuzz/plans.c)
target_link_libraries(tutti_fuzz_plans PRIVATE tutti_internal)
target_compile_options(tutti_fuzz_plans PRIVATE -UNDEBUG)
