set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test)

set(foreign_leaks LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp:print_suppressions=0)

file(GLOB sources CONFIGURE_DEPENDS support/*.c)
add_library(tutti_test_support STATIC ${sources})
target_include_directories(tutti_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tutti_test_support PUBLIC tutti_test tutti_kit)
if(TUTTI_SANITIZE OR ENABLE_CODE_COVERAGE OR CMAKE_CROSSCOMPILING_EMULATOR)
    target_compile_definitions(tutti_test_support PUBLIC TESTS_ARE_INSTRUMENTED)
endif()

add_subdirectory(one_sided)
if(TUTTI_HAVE_CUDA)
    add_subdirectory(gpu)
endif()

# Makes a program from the C files of one folder.
function(tutti_test_program name folder)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    add_executable(${name} ${sources})
    target_link_libraries(${name} PRIVATE tutti_test_support)
endfunction()

# Runs one of the plans in plans/. Further arguments are for `tutti suite`.
function(tutti_test_plan name plan)
    if(fyaml_FOUND)
        add_test(NAME ${name} COMMAND tutti_command suite --output ${PROJECT_BINARY_DIR}/suite-results/${name} ${ARGN}
            ${PROJECT_SOURCE_DIR}/plans/${plan})
        set_tests_properties(${name} PROPERTIES ENVIRONMENT "${foreign_leaks};MSG_SIZE=64K")
    endif()
endfunction()

tutti_test_plan(plan-smoke smoke.json)
tutti_test_plan(plan-one-sided one-sided.json --np 3)
tutti_test_plan(plan-level-0 levels.yaml --level 0 --levels ${PROJECT_SOURCE_DIR}/plans/definitions.yaml)

tutti_test_program(rccl-UnitTests collectives)
if(TUTTI_HAVE_CUDA AND CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.4) # which can list a module's kernels
    set(image ${PROJECT_BINARY_DIR}/src/exec/cuda/kernels.fatbin)
    set_source_files_properties(collectives/stack.c PROPERTIES OBJECT_DEPENDS ${image}
        COMPILE_DEFINITIONS KERNEL_IMAGE="${image}")
    target_include_directories(rccl-UnitTests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()
add_test(NAME rccl-UnitTests COMMAND rccl-UnitTests)

tutti_test_program(rccl-UnitTestsFixtures unit)
target_link_libraries(rccl-UnitTestsFixtures PRIVATE tutti_reduce tutti_plan tutti_test_stage)
set(driven_directly base/arena.c base/yield.c exec/host/gang.c exec/host/lag.c exec/host/linger.c exec/host/poster.c
    exec/host/runner.c)
list(TRANSFORM driven_directly PREPEND ${PROJECT_SOURCE_DIR}/src/)
target_sources(rccl-UnitTestsFixtures PRIVATE ${driven_directly})
add_test(NAME rccl-UnitTestsFixtures COMMAND rccl-UnitTestsFixtures --gtest_filter=-GinDeviceTest.*)
set_tests_properties(rccl-UnitTestsFixtures PROPERTIES LABELS shares-cores)
add_test(NAME GinDeviceTests COMMAND rccl-UnitTestsFixtures --gtest_filter=GinDeviceTest.*)

tutti_test_program(rccl-UnitTestsMPI launched)
add_test(NAME rccl-UnitTestsMPI
    COMMAND ${PROJECT_BINARY_DIR}/bin/tutti run -n 4 -- $<TARGET_FILE:rccl-UnitTestsMPI>)

tutti_test_program(tutti-ApiTests api)
target_link_libraries(tutti-ApiTests PRIVATE tutti_test_stage)
add_test(NAME tutti-ApiTests COMMAND tutti-ApiTests)

tutti_test_program(tutti-LevelTests levels)
target_link_libraries(tutti-LevelTests PRIVATE tutti_test_stage)

tutti_test_program(tutti-FailureTests failures)
target_sources(tutti-FailureTests PRIVATE ${PROJECT_SOURCE_DIR}/src/link/greeting.c) # to play a stranger
target_link_libraries(tutti-FailureTests PRIVATE tutti_test_stage)
if(NOT TUTTI_SANITIZE MATCHES thread)
    # Its other cases go beside those on several machines. scripts/run_tests.py says what the labels mean.
    set(busy Endurance.*:Soak.*:Containers.*)
    add_test(NAME tutti-FailureTests-busy COMMAND tutti-FailureTests --gtest_filter=${busy})
    add_test(NAME tutti-FailureTests COMMAND tutti-FailureTests --gtest_filter=-${busy})
    set_tests_properties(tutti-FailureTests PROPERTIES LABELS sleeps ENVIRONMENT ${foreign_leaks})
else()
    add_test(NAME tutti-FailureTests COMMAND tutti-FailureTests)
endif()

tutti_test_program(tutti-WireTests wire)
target_link_libraries(tutti-WireTests PRIVATE tutti_core tutti_cuda tutti_plan tutti_reduce)
add_test(NAME tutti-WireTests COMMAND tutti-WireTests --gtest_filter=-Fabric.*)
set(on_fabric FI_PROVIDER=tcp,net)
if(TUTTI_HAVE_FABRIC)
    add_test(NAME tutti-WireTests-on-fabric
        COMMAND env ${foreign_leaks} ${on_fabric} $<TARGET_FILE:tutti-WireTests> --gtest_filter=-Tcp.*)
endif()

# Runs a program's cases again, with a process for each rank and the ranks placed on several machines.
# Further arguments are variables, a SUFFIX for the test's name, and its LABEL.
function(tutti_test_apart program placement)
    cmake_parse_arguments(PARSE_ARGV 2 given "" "SUFFIX;LABEL" "")
    string(REGEX MATCHALL "[0-9]+" machines ${placement})
    list(LENGTH machines ranks)
    list(REMOVE_DUPLICATES machines)
    list(LENGTH machines count)
    set(name ${program}-on-${count}-machines${given_SUFFIX})
    add_test(NAME ${name}
        COMMAND ${PROJECT_SOURCE_DIR}/scripts/with_machines.sh ${placement}
            env ${foreign_leaks} UT_PROCESS_MASK=2 UT_MAX_GPUS=${ranks} ${given_UNPARSED_ARGUMENTS}
            $<TARGET_FILE:${program}>)
    set_tests_properties(${name} PROPERTIES LABELS "${given_LABEL}")
endfunction()

tutti_test_apart(rccl-UnitTests 0,0,1,2,1,2,0,1 UT_MIN_GPUS=3)
tutti_test_apart(rccl-UnitTestsFixtures 0,1,0 GTEST_FILTER=GinDeviceTest.*-*Caught:*Pointers*)
set(endings Abort.*:Death.*)
tutti_test_apart(tutti-FailureTests 0,1,2,0 GTEST_FILTER=${endings} SUFFIX -endings LABEL sleeps)
tutti_test_apart(tutti-FailureTests 0,1,2,0,1,3,0,4 GTEST_FILTER=Split* SUFFIX -splits LABEL sleeps)
if(NOT TUTTI_SANITIZE)
    # Left out: cases about one machine's kernel, and the long ones.
    tutti_test_apart(tutti-FailureTests 0,1,2,0 LABEL sleeps
        GTEST_FILTER=-${endings}:Split*:Containers.*:Loans.*:Network.*:Strangers.*:Endurance.*:Soak.*)
    tutti_test_apart(rccl-UnitTests 0,1,1,0 UT_MIN_GPUS=2)
    tutti_test_apart(rccl-UnitTests 0,1,2,3,4,5,6,7 UT_MIN_GPUS=8)
    tutti_test_apart(tutti-ApiTests 0,1,0,2,2,1,0,2 GTEST_FILTER=-Scale.*)
endif()
if(TUTTI_HAVE_FABRIC AND NOT TUTTI_SANITIZE)
    tutti_test_apart(rccl-UnitTests 0,1,2,0 UT_MIN_GPUS=4 ${on_fabric} SUFFIX -on-fabric)
    tutti_test_apart(tutti-FailureTests 0,1,2,0 GTEST_FILTER=${endings} ${on_fabric} SUFFIX -on-fabric LABEL sleeps)
endif()

# `make fuzz` links it with libFuzzer. Here it is only compiled, for the linters.
add_library(tutti_fuzz_targets OBJECT fuzz/greeting.c fuzz/logs.c)
target_link_libraries(tutti_fuzz_targets PRIVATE tutti_internal)
target_compile_options(tutti_fuzz_targets PRIVATE -UNDEBUG)

# These see only the public headers, as a user's program does.
add_library(tutti_test_languages OBJECT api/languages/c99.c)
set_target_properties(tutti_test_languages PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF CXX_STANDARD 11)
set_source_files_properties(api/languages/c99.c PROPERTIES COMPILE_OPTIONS -pedantic-errors)
target_link_libraries(tutti_test_languages PRIVATE tutti_test)
target_link_libraries(tutti-ApiTests PRIVATE tutti_test_languages)
include(CheckLanguage)
check_language(CXX)
if(CMAKE_CXX_COMPILER)
    enable_language(CXX)
    target_sources(tutti_test_languages PRIVATE api/languages/cxx.cc)
    set_source_files_properties(api/languages/cxx.cc PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror")
    target_compile_definitions(tutti-ApiTests PRIVATE TESTS_HAVE_CXX)
    # The flags for coverage are the C compiler's, and the other may be of another make.
    set_target_properties(tutti-ApiTests PROPERTIES LINKER_LANGUAGE C)
endif()

# Most specimens fail on purpose. The harness's own tests run them and read the reports.
tutti_test_program(tutti-HarnessSpecimens harness/specimens)
tutti_test_program(tutti-HarnessTests harness)
add_dependencies(tutti-HarnessTests tutti-HarnessSpecimens)
add_test(NAME tutti-HarnessTests COMMAND tutti-HarnessTests)

add_subdirectory(mpi)
add_subdirectory(mpi/coll)
add_subdirectory(shmem)
add_subdirectory(tools)
add_subdirectory(suite)

# The docs' commands compile plain programs, which cannot load an instrumented or foreign library.
if(NOT (TUTTI_SANITIZE OR ENABLE_CODE_COVERAGE OR CMAKE_CROSSCOMPILING))
    add_test(NAME docs COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/docs/run.py ${PROJECT_BINARY_DIR})
endif()
