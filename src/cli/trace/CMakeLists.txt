# Everything that reads logs, which tests/fuzz/logs.c covers.
add_library(tutti_log_readers STATIC absence.c input.c input_json.c input_rccl.c job.c log.c naming.c series.c table.c timeline.c timing.c
    verdict.c ${PROJECT_SOURCE_DIR}/src/trace/event.c)
target_link_libraries(tutti_log_readers PUBLIC tutti_cli_support tutti_kit tutti_plan $<TARGET_NAME_IF_EXISTS:tutti_fyaml>)

target_sources(tutti_command PRIVATE trace.c)
target_link_libraries(tutti_command PRIVATE tutti_log_readers)
