# What `make install` copies. Nothing in it names the prefix, so an installed tree can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(libraries tutti nccl tutti_shmem tutti_test)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Tutti)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tutti_command PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
set_target_properties(tutti_test PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS tutti_command)
install(TARGETS ${libraries} EXPORT Tutti INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
foreach(abi openmpi mpich)
    if(TARGET tutti_${abi})
        install(TARGETS tutti_${abi})
        list(APPEND mpi_layers tutti_${abi})
    endif()
endforeach()
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/tutti)

install(EXPORT Tutti NAMESPACE Tutti:: FILE TuttiConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(TuttiConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/TuttiConfigVersion.cmake DESTINATION ${package_dir})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(install_pkg_config name requires description)
    configure_file(cmake/library.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(tutti "" "Collective communication with the API of NCCL and RCCL")
install_pkg_config(tutti_shmem tutti "OpenSHMEM, for the host and for CUDA kernels")
install_pkg_config(tutti_test tutti "A test harness for programs that use collectives")

if(SKBUILD)
    include(${CMAKE_CURRENT_LIST_DIR}/Python.cmake)
endif()
