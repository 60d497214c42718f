# Coverage of the C sources: gcov's counters under GCC, and LLVM's source-based ones under clang.
option(ENABLE_CODE_COVERAGE "Count what the tests execute, for `tutti suite --coverage-report`" OFF)

if(ENABLE_CODE_COVERAGE)
    if(CMAKE_C_COMPILER_ID MATCHES "Clang")
        set(coverage_flags -fprofile-instr-generate -fcoverage-mapping)
        add_link_options(LINKER:-z,start-stop-visibility=hidden)
    else()
        set(coverage_flags --coverage -fprofile-abs-path)
    endif()
    # Ranks may be threads, whose races would corrupt plain counters.
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:${coverage_flags};-fprofile-update=atomic>")
    # The libraries would otherwise export the counters' runtime.
    add_link_options(${coverage_flags} LINKER:--exclude-libs,ALL)
endif()
