if(NOT TUTTI_HAVE_CUDA)
    add_library(tutti_cuda OBJECT absent.c)
    target_link_libraries(tutti_cuda PRIVATE tutti_internal)
    return()
endif()

include(${PROJECT_SOURCE_DIR}/cmake/FatBinary.cmake)
set(image ${CMAKE_CURRENT_BINARY_DIR}/kernels.fatbin)
tutti_fat_binary(${image} ${CMAKE_CURRENT_SOURCE_DIR}/kernels/kernels.cu)

add_library(tutti_cuda OBJECT ${image}
    area.c buffer.c bundle.c collective.c crew.c device.c driver.c echo.c guest.c import.c janitor.c lane.c mapping.c
    memory.c one_sided.c pageable.c peers.c rank.c relay.c release.c scratch.c service.c slots.c submit.c swaps.c
    timer.c transfer.c turns.c windows.c work.c)
target_link_libraries(tutti_cuda PRIVATE tutti_internal)
# Only the headers: the driver is loaded on first use.
target_include_directories(tutti_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
set_source_files_properties(device.c PROPERTIES
    OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS TUTTI_KERNEL_IMAGE="${image}")
