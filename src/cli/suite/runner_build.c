/* The build step of runner JSON. It works only in a folder that is new, or that it made itself. */
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/suite/paths.h"
#include "cli/suite/runner.h"
#include "cli/variables.h"

static struct tutti_words cmake_options_of(const struct tutti_node *build)
{
    const struct tutti_node *given = tutti_node_get(build, "cmake_options");
    if (!given || given->kind != TUTTI_NODE_MAP)
        return tutti_node_arguments(given);
    struct tutti_words options = { 0 };
    for (size_t i = 0; i < given->members.count; i++) {
        const struct tutti_node *option = given->members.pairs[i].value;
        tutti_words_add(&options, tutti_text("-D%s=%s", option->name, tutti_node_text(option, "")));
    }
    return options;
}

static const char *build_type_of(const struct tutti_runner *runner, const struct tutti_node *build)
{
    const struct tutti_node *given = tutti_node_get(build, "build_type");
    const char *type = runner->suite->options->build_type;
    type = type ? type : tutti_node_text(given, NULL);
    if (given && strcasecmp(type, "debug") != 0 && strcasecmp(type, "release") != 0)
        tutti_place_refuse(given->place, "build_type takes debug or release, not '%s'", type);
    struct tutti_words flags = tutti_node_arguments(tutti_node_get(build, "install_flags"));
    bool is_debug = tutti_words_have(flags, "--debug") || tutti_words_have(flags, "--debug-fast") ||
                    tutti_words_have(cmake_options_of(build), "-DCMAKE_BUILD_TYPE=Debug");
    return (type ? strcasecmp(type, "debug") == 0 : is_debug) ? "debug" : "release";
}

/* Plans are written for machines with many more cores than most have. */
static const char *jobs_of(const struct tutti_node *build)
{
    long jobs = tutti_node_integer(tutti_node_get(build, "parallel_jobs"), 64, 1, INT_MAX);
    return tutti_text("%zu", tutti_min((size_t)jobs, (size_t)sysconf(_SC_NPROCESSORS_ONLN)));
}

static void add_step(const struct tutti_runner *runner, const struct tutti_node *build, const char *name,
                     const char *folder, struct tutti_words command)
{
    struct tutti_suite_test *step =
        tutti_suite_add_step(&runner->suite->steps, build->place, name, folder, command);
    tutti_node_variables(tutti_node_get(build, "env_variables"), &step->environment);
}

static void add_script_step(const struct tutti_runner *runner, const struct tutti_node *build,
                            const char *script)
{
    struct tutti_words command = { 0 }, options = cmake_options_of(build);
    if (runner->suite->options->build_folder)
        tutti_place_refuse(build->place, "%s chooses its own folder, so --build cannot take --build-dir",
                           script);
    tutti_words_add(&command, script);
    tutti_words_extend(&command, tutti_node_arguments(tutti_node_get(build, "install_flags")));
    if (strcmp(runner->build_type, "debug") == 0 && !tutti_words_have(command, "--debug"))
        tutti_words_add(&command, "--debug");
    if (options.count)
        TUTTI_WORDS_ADD(&command, "--cmake-options", tutti_words_join(options, " "));
    TUTTI_WORDS_ADD(&command, "-j", jobs_of(build));
    add_step(runner, build, "build", runner->workdir, command);
}

static void add_cmake_steps(const struct tutti_runner *runner, const struct tutti_node *build)
{
    struct tutti_words configure = { 0 }, compile = { 0 };
    struct tutti_words flags = tutti_node_arguments(tutti_node_get(build, "install_flags"));
    const char *generator = tutti_node_text(tutti_node_get(build, "generator"), NULL);
    const char *type =
        strcmp(runner->build_type, "debug") == 0 ? "-DCMAKE_BUILD_TYPE=Debug" : "-DCMAKE_BUILD_TYPE=Release";
    TUTTI_WORDS_ADD(&configure, "cmake", "-S", runner->workdir, "-B", runner->build_folder);
    if (generator)
        TUTTI_WORDS_ADD(&configure, "-G", generator);
    if (tutti_words_have(flags, "--enable-code-coverage"))
        tutti_words_add(&configure, "-DENABLE_CODE_COVERAGE=ON");
    tutti_words_extend(&configure, cmake_options_of(build));
    if (runner->suite->options->build_type ||
        !strstr(tutti_words_join(configure, " "), " -DCMAKE_BUILD_TYPE"))
        tutti_words_add(&configure, type);
    add_step(runner, build, "configure", runner->workdir, configure);
    TUTTI_WORDS_ADD(&compile, "cmake", "--build", runner->build_folder, "--parallel", jobs_of(build));
    add_step(runner, build, "build", runner->workdir, compile);
}

static void add_benchmark_step(const struct tutti_runner *runner, const struct tutti_node *build)
{
    const char *usual = tutti_path_from(tutti_path_folder(runner->workdir), "rccl-tests");
    const char *source = tutti_path_from(
        runner->workdir, tutti_runner_expand(runner, tutti_node_get(build, "source_dir"), usual));
    const char *script = tutti_runner_expand(runner, tutti_node_get(build, "install_script"), "install.sh");
    const char *home = tutti_runner_expand(runner, tutti_node_get(build, "rccl_home"), runner->build_folder);
    struct tutti_words command = { 0 };
    tutti_words_add(&command, tutti_path_from(source, script));
    tutti_words_extend(&command, tutti_node_arguments(tutti_node_get(build, "install_flags")));
    TUTTI_WORDS_ADD(&command, "--rccl_home", home ? home : tutti_path_of_tree());
    add_step(runner, build, "build rccl-tests", source, command);
    struct tutti_suite_tests *steps = &runner->suite->steps;
    tutti_map_put(&steps->items[steps->count - 1]->environment, "MAKEFLAGS",
                  tutti_text("-j%s", jobs_of(build)));
    tutti_words_add(&runner->suite->claimed_folders, tutti_path_from(source, "build"));
}

void tutti_runner_read_build(struct tutti_runner *runner)
{
    struct tutti_suite *suite = runner->suite;
    const struct tutti_suite_options *options = suite->options;
    const struct tutti_node *build = tutti_node_get(runner->root, "build_configuration");
    const struct tutti_node *benchmarks = tutti_node_get(runner->root, "rccl_tests_build_configuration");
    tutti_node_check_keys(
        build, "enabled cmake_options install_flags env_variables parallel_jobs generator build_type");
    tutti_node_check_keys(
        benchmarks, "enabled source_dir install_script install_flags rccl_home env_variables parallel_jobs");
    runner->build_type = build_type_of(runner, build);
    runner->workdir = tutti_path_from(
        NULL, tutti_runner_expand(runner, tutti_node_get(tutti_node_get(runner->root, "paths"), "workdir"),
                                  tutti_variable_get("WORKDIR", ".")));

    /* RCCL's script builds in build/TYPE. CMake gets a folder that nobody else would use. */
    const char *script = tutti_path_from(runner->workdir, "install.sh");
    const char *usual = tutti_text("%s/build/%s", runner->workdir, runner->build_type);
    bool has_script = tutti_path_is_program(script);
    const char *own =
        has_script ? usual : tutti_text("%s/build/suite-%s", runner->workdir, runner->build_type);
    bool is_enabled = build && tutti_node_flag(tutti_node_get(build, "enabled"), true);
    bool builds = is_enabled && options->builds;
    if (options->build_folder)
        runner->build_folder = options->build_folder;
    else if (builds || (options->reports_coverage && tutti_path_is_folder(own)))
        runner->build_folder = own;
    else if (tutti_path_is_folder(tutti_path_from(usual, "test")))
        runner->build_folder = usual;
    suite->source_folder = runner->workdir;
    suite->build_folder = runner->build_folder;

    if (builds) {
        tutti_words_add(&suite->claimed_folders, runner->build_folder);
        if (has_script)
            add_script_step(runner, build, script);
        else
            add_cmake_steps(runner, build);
    } else if (is_enabled && !options->never_builds && !options->build_folder &&
               !options->bin_folders.count) {
        tutti_words_add(&suite->notes, "the plan's build step is left out; --build runs it");
    }
    if (options->builds && benchmarks && tutti_node_flag(tutti_node_get(benchmarks, "enabled"), true))
        add_benchmark_step(runner, benchmarks);
}
