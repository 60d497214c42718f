# OpenSHMEM, on the public API alone. It is never unloaded, since it has a thread and an exit handler.
add_library(tutti_shmem SHARED access.c calls.c collectives.c driver.c ending.c gpu.c heap.c locks.c setup.c statics.c
    streams.c teams.c)
target_link_libraries(tutti_shmem PUBLIC tutti PRIVATE tutti_internal)
target_link_options(tutti_shmem PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
target_compile_options(tutti_shmem PRIVATE -fno-plt -fno-semantic-interposition)
set_target_properties(tutti_shmem PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH "$ORIGIN")
add_library(Tutti::tutti_shmem ALIAS tutti_shmem)

# Thousands of one-line functions, in which a sanitizer would only cost time.
if(TUTTI_SANITIZE)
    set_source_files_properties(calls.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
endif()
