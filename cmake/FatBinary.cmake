# Compiles kernels to a fat binary, which the library embeds. None of its host code goes through nvcc.

set(TUTTI_CUDA_ARCHITECTURES "75-virtual;90" CACHE STRING
    "GPUs to compile for: 80-real is machine code, 80-virtual is PTX for the driver to compile, and 80 is both")
option(BUILD_LOCAL_GPU_TARGET_ONLY "Compile kernels only for this machine's GPUs, or with none only to PTX" OFF)

function(tutti_cuda_architectures result)
    execute_process(COMMAND ${CUDAToolkit_BIN_DIR}/__nvcc_device_query
        OUTPUT_VARIABLE local RESULT_VARIABLE failed ERROR_QUIET)
    if(failed)
        set(local "")
    endif()
    string(REGEX MATCHALL "[0-9]+" local "${local}")
    list(TRANSFORM local APPEND -real)
    if(NOT BUILD_LOCAL_GPU_TARGET_ONLY)
        list(APPEND local ${TUTTI_CUDA_ARCHITECTURES})
    elseif(NOT local)
        set(local 75-virtual)
    endif()
    set(${result} ${local} PARENT_SCOPE)
endfunction()

# Runs nvcc on `source`, with the options that follow.
function(tutti_nvcc image source)
    tutti_cuda_architectures(architectures)
    foreach(architecture IN LISTS architectures)
        string(REGEX MATCH "^[0-9]+" number ${architecture})
        if(NOT architecture MATCHES "-virtual$")
            list(APPEND flags -gencode=arch=compute_${number},code=sm_${number})
        endif()
        if(NOT architecture MATCHES "-real$")
            list(APPEND flags -gencode=arch=compute_${number},code=compute_${number})
        endif()
    endforeach()
    list(REMOVE_DUPLICATES flags)
    if(TUTTI_WERROR)
        list(APPEND flags --Werror=all-warnings)
    endif()

    # The numeric contract: no fused multiply-add, and subnormals kept.
    add_custom_command(OUTPUT ${image} DEPENDS ${source} DEPFILE ${image}.d VERBATIM
        COMMENT "Compiling the GPU kernels"
        COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${ARGN} -std=c++17 -fmad=false -ftz=false ${flags}
            -Xfatbin=-compress-all -DTUTTI_NO_CUDA_HEADERS -I${PROJECT_SOURCE_DIR}/include
            -I${PROJECT_SOURCE_DIR}/src -MD -MF ${image}.d -o ${image} ${source})
endfunction()

function(tutti_fat_binary image source)
    tutti_nvcc(${image} ${source} -fatbin)
endfunction()
