# The test harness, which is installed for users.
add_library(tutti_test SHARED
    assert.c cases.c crew.c environment.c level.c log.c main.c ranks.c report.c runner.c settings.c
    supervise.c support.c sweep.c worker.c world.c)
add_library(Tutti::tutti_test ALIAS tutti_test)
set_target_properties(tutti_test PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_libraries(tutti_test PUBLIC tutti PRIVATE tutti_kit)
target_link_options(tutti_test PRIVATE LINKER:--exclude-libs,ALL)
