add_library(tutti_reduce STATIC cpu_path.c float_mode.c partial.c)
target_link_libraries(tutti_reduce PUBLIC tutti_internal)

# The kernels are generic code that constant folding cuts down, so they are optimised in a debug build too.
# Variable tracking, and the checks on their local arrays, would multiply the time that takes. GCC also needs half as
# long again if it expands AddressSanitizer's checks in line.
set(kernel_options -O2 $<$<CONFIG:Debug,RelWithDebInfo>:-g1>)
if(TUTTI_SANITIZE MATCHES address)
    list(APPEND kernel_options -fno-sanitize-address-use-after-scope
        $<$<C_COMPILER_ID:GNU>:--param=asan-instrumentation-with-call-threshold=0>)
endif()
if(TUTTI_SANITIZE MATCHES undefined)
    list(APPEND kernel_options
        -fno-sanitize=alignment,bounds,null,object-size,pointer-overflow,signed-integer-overflow)
endif()

# Builds the kernels for one CPU path. Further arguments are the compiler flags for its instructions.
function(tutti_add_cpu_path name vector_bytes)
    set(target tutti_kernels_${name})
    add_library(${target} OBJECT copy.c kernels.c)
    target_link_libraries(${target} PRIVATE tutti_internal)
    target_compile_definitions(${target} PRIVATE
        TUTTI_VECTOR_BYTES=${vector_bytes} TUTTI_PATH_NAME="${name}" TUTTI_PATH_KERNELS=${target}
        TUTTI_PATH_COPY=tutti_copy_${name})
    target_compile_options(${target} PRIVATE ${kernel_options} ${ARGN})
    target_sources(tutti_reduce PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

tutti_add_cpu_path(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    tutti_add_cpu_path(avx2 32 -mavx2 -mf16c)
    tutti_add_cpu_path(avx512 64 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
endif()
