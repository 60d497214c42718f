# What every part of the library is compiled with.
add_library(tutti_internal INTERFACE)
target_include_directories(tutti_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tutti_internal INTERFACE TUTTI_NO_CUDA_HEADERS)
target_link_libraries(tutti_internal INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(reduce)
add_subdirectory(exec/cuda)

add_library(tutti_plan STATIC plan/machines.c plan/schedule.c plan/signature.c plan/staging.c plan/tour.c)
target_link_libraries(tutti_plan PUBLIC tutti_internal)

add_library(tutti_core OBJECT
    api/arguments.c api/communicator.c api/configured.c api/creation.c api/device_api.c api/dump.c api/library.c
    api/memory.c api/one_sided.c api/operations.c api/parameters.c api/tickets.c api/uneven.c api/windows.c
    base/arena.c base/array.c base/error.c base/json.c base/log.c base/process.c base/ranges.c base/settings.c
    base/thread.c base/yield.c
    comm/comm.c comm/create.c comm/derive.c comm/ending.c comm/estimate.c comm/group.c comm/handles.c comm/id.c
    comm/launcher.c comm/placement.c comm/pmi.c comm/pmix.c comm/windows.c
    exec/call.c exec/host/batch.c exec/host/chain.c exec/host/channel.c exec/host/cluster.c exec/host/collective.c
    exec/host/courier.c exec/host/desk.c exec/host/direct.c exec/host/distant.c exec/host/executor.c exec/host/flow.c
    exec/host/gang.c exec/host/lag.c exec/host/linger.c exec/host/loan.c exec/host/mail.c exec/host/one_sided.c
    exec/host/poster.c exec/host/ragged.c exec/host/reach.c exec/host/runner.c exec/host/schedule_cache.c
    exec/host/series.c exec/host/stream.c exec/host/tagged.c exec/host/task.c exec/host/trip.c exec/host/vector.c exec/observer.c
    link/address.c link/agent.c link/bundle.c link/circle.c link/cores.c link/entry.c link/envoy.c link/farewell.c
    link/flight.c link/freight.c link/greeting.c link/health.c link/heap.c link/history.c link/hub.c link/idle.c
    link/join.c link/lateness.c link/leave.c link/machine.c link/maker.c link/mesh.c link/mirror.c link/muster.c
    link/network.c link/post.c
    link/remote.c link/segment.c link/socket.c link/spare.c link/tcp.c link/tcp_calls.c link/team.c
    link/uplink.c link/watch.c link/wire.c
    rma/fault.c rma/host_memory.c rma/proxy.c rma/rma.c rma/vigil.c rma/window.c
    trace/event.c trace/log_file.c trace/profiler.c trace/recorder.c trace/report.c)
target_link_libraries(tutti_core PRIVATE tutti_internal)

# Only their headers: the libraries are loaded on first use.
if(PKG_CONFIG_FOUND AND NOT CMAKE_CROSSCOMPILING)
    pkg_check_modules(fabric QUIET libfabric>=1.11)
    pkg_check_modules(pmix QUIET pmix)
endif()
if(fabric_FOUND)
    set(TUTTI_HAVE_FABRIC ON PARENT_SCOPE)
    target_sources(tutti_core PRIVATE link/fabric.c)
    target_include_directories(tutti_core SYSTEM PRIVATE ${fabric_INCLUDE_DIRS})
else()
    message(STATUS "No libfabric headers: machines will talk over plain TCP only")
    target_sources(tutti_core PRIVATE link/fabric_absent.c)
endif()
if(pmix_FOUND)
    target_compile_definitions(tutti_core PRIVATE TUTTI_HAVE_PMIX)
    target_include_directories(tutti_core SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
endif()

if(TUTTI_HAVE_CUDA)
    target_compile_definitions(tutti_core PRIVATE TUTTI_HAVE_NVTX)
    target_include_directories(tutti_core SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endif()

# Each twin that nccl.h lists is a second name for the same function.
set(header ${PROJECT_SOURCE_DIR}/include/nccl.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} declarations)
string(REGEX MATCHALL "TUTTI_TWIN\\([A-Z][A-Za-z0-9]*" twins "${declarations}")
list(TRANSFORM twins REPLACE ".*\\((.*)" "LINKER:--defsym=pnccl\\1=nccl\\1")

# The same library under two sonames. It is never unloaded, since threads that end run its code.
foreach(name tutti nccl)
    add_library(${name} SHARED)
    target_link_libraries(${name} PRIVATE tutti_core tutti_cuda tutti_plan tutti_reduce)
    target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions ${twins})
endforeach()
set_target_properties(tutti PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR})
set_target_properties(nccl PROPERTIES SOVERSION 2)
