#include "cli/suite/command.h"

#include "cli/suite/launcher.h"
#include "cli/suite/paths.h"

static const char *find_program(const struct tutti_suite_test *test, struct tutti_command *command)
{
    struct tutti_words folders = test->program_folders;
    if (!folders.count) {
        const char *found = tutti_path_search(test->program);
        command->problem = found ? NULL : tutti_text("there is no program %s", test->program);
        return found ? found : test->program;
    }
    for (size_t i = 0; i < folders.count; i++)
        if (tutti_path_is_program(tutti_path_from(folders.items[i], test->program)))
            return tutti_path_from(folders.items[i], test->program);
    const char *path = tutti_path_from(folders.items[0], test->program);
    command->problem = tutti_path_exists(path)
                           ? tutti_text("%s cannot be executed", path)
                           : tutti_text("there is no program %s; --bin-dir says where they are", path);
    return path;
}

struct tutti_command tutti_command_make(const struct tutti_suite *suite, const struct tutti_suite_test *test,
                                        const char *stem, bool is_rerun)
{
    struct tutti_command command = { 0 };
    command.program = find_program(test, &command);
    command.folder = test->folder ? test->folder : tutti_path_folder(command.program);
    if (!command.problem && !tutti_path_is_folder(command.folder))
        command.problem = tutti_text("there is no folder %s to run in", command.folder);
    tutti_map_update(&command.environment, &test->environment);
    if (is_rerun)
        tutti_map_update(&command.environment, &test->rerun_environment);

    struct tutti_program program = tutti_program_inspect(command.program);
    command.is_own = program.is_own;
    if (test->launch.launcher)
        tutti_launcher_add(suite, test, program, &command);
    tutti_words_extend(&command.argv, test->wrapper);
    tutti_words_add(&command.argv, command.program);
    tutti_words_extend(&command.argv, test->arguments);
    if (test->rule == TUTTI_RULE_GTEST) {
        command.case_report = tutti_text("%s.json", stem);
        tutti_words_add(&command.argv, tutti_text("--gtest_output=json:%s", command.case_report));
    } else if (test->rule == TUTTI_RULE_PYTEST) {
        command.case_report = tutti_text("%s.xml", stem);
        tutti_words_add(&command.argv, tutti_text("--junitxml=%s", command.case_report));
    }
    command.skip = test->skip ? test->skip : command.skip;
    command.problem = test->problem ? test->problem : command.problem;
    return command;
}
