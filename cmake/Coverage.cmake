# Coverage of the C sources: gcov's counters under GCC, and LLVM's source-based ones under clang.
option(ENABLE_CODE_COVERAGE "Count what the tests execute, for `tutti suite --coverage-report`" OFF)

if(ENABLE_CODE_COVERAGE)
    if(CMAKE_C_COMPILER_ID MATCHES "Clang")
        set(coverage_flags -fprofile-instr-generate -fcoverage-mapping)
    else()
        set(coverage_flags --coverage -fprofile-abs-path)
        add_link_options(LINKER:--exclude-libs,libgcov.a) # or the libraries would export it
    endif()
    # Ranks may be threads, whose races would corrupt plain counters.
    add_compile_options("$<$<COMPILE_LANGUAGE:C>:${coverage_flags};-fprofile-update=atomic>")
    add_link_options(${coverage_flags})
endif()
