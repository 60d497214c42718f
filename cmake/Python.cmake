# What pip's build adds to an installation, which there is the package `tutti`.

# The backend is linked to a copy of the library whose names it hides, since PyTorch may have NVIDIA's NCCL.
add_library(tutti_hidden STATIC)
foreach(part tutti_core tutti_cuda tutti_plan tutti_reduce)
    target_sources(tutti_hidden PRIVATE $<TARGET_OBJECTS:${part}>)
endforeach()
get_target_property(sources tutti_reduce SOURCES)
list(FILTER sources INCLUDE REGEX TARGET_OBJECTS)
target_sources(tutti_hidden PRIVATE ${sources})

add_custom_target(tutti_package)
add_dependencies(tutti_package tutti_hidden tutti_command ${libraries} ${mpi_layers})
install(TARGETS tutti_hidden DESTINATION pytorch)
install(DIRECTORY python/tutti/ DESTINATION . PATTERN __pycache__ EXCLUDE)

# pip runs this with the user's own Python, and hides that one's packages through these two variables. Where there
# is no PyTorch to be seen, or it fails, the backend is built on first use instead.
find_package(Python REQUIRED COMPONENTS Interpreter)
install(CODE "execute_process(WORKING_DIRECTORY \"\${CMAKE_INSTALL_PREFIX}/..\"
    COMMAND \"${CMAKE_COMMAND}\" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE --unset=PYTHONSAFEPATH
        \"${Python_EXECUTABLE}\" -B -m tutti.pytorch --in-package)")
