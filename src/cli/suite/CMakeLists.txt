if(NOT TARGET tutti_fyaml)
    target_sources(tutti_command PRIVATE absent.c)
    return()
endif()

# Everything that turns files into the model, which tests/fuzz/plans.c covers.
add_library(tutti_suite_readers STATIC files.c levels.c load.c map.c matrix.c model.c node.c parse.c paths.c place.c
    pool.c runner.c runner_build.c runner_values.c select.c testlist.c text.c unquote.c words.c)
target_link_libraries(tutti_suite_readers PUBLIC tutti_cli_support tutti_kit tutti_fyaml)

target_sources(tutti_command PRIVATE bandwidth.c baseline.c build_folder.c command.c console.c coverage.c evidence.c
    hosts.c html.c json_report.c junit.c keeper.c launcher.c markup.c options.c plot.c program.c ranks.c report.c run.c
    schedule.c secrets.c shown.c suite.c tap.c verdict.c)
target_link_libraries(tutti_command PRIVATE tutti_suite_readers)
