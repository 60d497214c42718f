/* Reads RCCL's runner JSON. */
#include "cli/suite/runner.h"

#include <string.h>

#include "cli/suite/load.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

enum { DEFAULT_GPUS = 8 };

#define SHARED_KEYS                                                                                        \
    "description is_gtest binary num_ranks num_nodes num_gpus timeout env_variables rerun_env_variables "  \
    "mpi_args command_args test_filter test_binary_dir is_pytest test_dir python_bin setup_venv venv_dir " \
    "requirements "

/* Where a test's settings come from, weakest first. */
enum { CONFIGURATION, SUITE, TEST, LAYERS };

struct scope {
    struct tutti_runner *runner;
    const struct tutti_node *layers[LAYERS];
};

static const struct tutti_node *setting(const struct scope *scope, const char *key)
{
    const struct tutti_node *found = NULL;
    for (int layer = TEST; layer >= 0 && !found; layer--)
        found = tutti_node_get(scope->layers[layer], key);
    return found;
}

static const char *path_of(const struct tutti_runner *runner, const char *key, const char *otherwise)
{
    return tutti_runner_expand(runner, tutti_node_get(tutti_node_get(runner->root, "paths"), key), otherwise);
}

static const struct tutti_node *profile_in(const struct tutti_runner *runner,
                                           const struct tutti_node *profiles)
{
    const char *system = runner->suite->options->system;
    return tutti_node_get(profiles, system ? system : "default");
}

static void add_arguments(const struct scope *scope, const char *key, struct tutti_words *words)
{
    for (int layer = 0; layer < LAYERS; layer++)
        tutti_words_extend(words, tutti_node_arguments(tutti_node_get(scope->layers[layer], key)));
}

static bool is_auto(const struct tutti_node *node)
{
    return strcmp(tutti_node_text(node, ""), "auto") == 0;
}

static void read_launch(const struct scope *scope, struct tutti_suite_launch *launch)
{
    const struct tutti_runner *runner = scope->runner;
    const struct tutti_node *gpus = setting(scope, "num_gpus"), *ranks = setting(scope, "num_ranks");
    launch->nodes = (int)tutti_node_integer(setting(scope, "num_nodes"), 1, 1, 1 << 14);
    launch->gpus =
        is_auto(gpus) ? runner->suite->count_gpus() : (int)tutti_node_integer(gpus, DEFAULT_GPUS, 0, 1 << 10);
    launch->gpus = launch->gpus ? launch->gpus : DEFAULT_GPUS;
    launch->ranks = is_auto(ranks) ? launch->gpus * launch->nodes
                                   : (int)tutti_node_integer(ranks, 1, 1, TUTTI_SUITE_MOST_RANKS);
    if (launch->ranks == 1)
        return;

    const char *mpi = path_of(runner, "mpi_path", NULL);
    launch->launcher = mpi && *mpi ? tutti_path_from(mpi, "bin/mpirun") : "mpirun";
    launch->needs_gpus = launch->uses_hostfile = true;
    launch->asks_slurm = tutti_node_flag(tutti_node_get(runner->root, "auto_detect_hosts"), false);
    const struct tutti_node *base = tutti_node_get(runner->root, "mpi_args");
    if (base && base->kind == TUTTI_NODE_MAP)
        base = profile_in(runner, base);
    launch->has_stock_flags = !base;
    launch->flags = tutti_node_arguments(base);
    add_arguments(scope, "mpi_args", &launch->flags);
}

static void add_library_path(const struct tutti_runner *runner, struct tutti_map *environment)
{
    const char *planned = tutti_map_get(environment, "LD_LIBRARY_PATH");
    const char *build = runner->build_folder, *mpi = path_of(runner, "mpi_path", "");
    struct tutti_words folders = { 0 };
    if (build)
        TUTTI_WORDS_ADD(&folders, build, tutti_path_from(build, "lib"));
    tutti_words_extend(&folders, tutti_words_split(planned ? planned : "", ":"));
    tutti_words_extend(&folders, tutti_words_split(tutti_variable_get("LD_LIBRARY_PATH", ""), ":"));
    tutti_words_add(&folders, tutti_path_from(path_of(runner, "rocm_path", "/opt/rocm"), "lib"));
    if (*mpi)
        tutti_words_add(&folders, tutti_path_from(mpi, "lib"));
    tutti_map_put(environment, "LD_LIBRARY_PATH", tutti_words_join(folders, ":"));
}

static void read_environment(const struct scope *scope, struct tutti_suite_test *test)
{
    const struct tutti_runner *runner = scope->runner;
    tutti_node_variables(tutti_node_get(runner->root, "env_variables"), &test->environment);
    tutti_node_variables(profile_in(runner, tutti_node_get(runner->root, "system_env_variables")),
                         &test->environment);
    for (int layer = 0; layer < LAYERS; layer++) {
        tutti_node_variables(tutti_node_get(scope->layers[layer], "env_variables"), &test->environment);
        tutti_node_variables(tutti_node_get(scope->layers[layer], "rerun_env_variables"),
                             &test->rerun_environment);
    }
    test->is_never_rerun = test->rerun_environment.count == 0;
    add_library_path(runner, &test->environment);
    if (tutti_map_get(&test->rerun_environment, "LD_LIBRARY_PATH"))
        add_library_path(runner, &test->rerun_environment);
}

/* Returns the Python to use. An environment that has pytest already is left as it is. */
static const char *prepare_venv(const struct scope *scope, struct tutti_suite_test *test, const char *python)
{
    const struct tutti_runner *runner = scope->runner;
    struct tutti_suite *suite = runner->suite;
    const char *venv =
        tutti_path_from(test->folder, tutti_runner_expand(runner, setting(scope, "venv_dir"), "venv"));
    const char *inner = tutti_path_from(venv, "bin/python");
    test->product = venv;
    if (!tutti_path_is_folder(test->folder) || tutti_path_exists(tutti_path_from(venv, "bin/pytest")) ||
        tutti_map_get(&suite->products, venv))
        return inner;
    tutti_map_put(&suite->products, venv, test);

    struct tutti_words create = { 0 }, install = { 0 };
    const struct tutti_node *named = setting(scope, "requirements");
    const char *requirements =
        tutti_path_from(test->folder, tutti_runner_expand(runner, named, "requirements.txt"));
    TUTTI_WORDS_ADD(&create, python, "-m", "venv", venv);
    TUTTI_WORDS_ADD(&install, inner, "-m", "pip", "install", "pytest");
    if (named || tutti_path_exists(requirements))
        TUTTI_WORDS_ADD(&install, "-r", requirements);
    tutti_suite_add_step(&suite->steps, test->place, "create a Python environment", test->folder, create)
        ->product = venv;
    tutti_suite_add_step(&suite->steps, test->place, "install pytest", test->folder, install)->product = venv;
    return inner;
}

static void read_pytest(const struct scope *scope, struct tutti_suite_test *test,
                        const struct tutti_node *filter)
{
    const struct tutti_runner *runner = scope->runner;
    test->rule = TUTTI_RULE_PYTEST;
    test->folder =
        tutti_path_from(runner->workdir, tutti_runner_expand(runner, setting(scope, "test_dir"), "."));
    test->program = tutti_runner_expand(runner, setting(scope, "python_bin"), "python3");
    if (tutti_node_flag(setting(scope, "setup_venv"), false))
        test->program = prepare_venv(scope, test, test->program);
    TUTTI_WORDS_ADD(&test->arguments, "-m", "pytest");
    if (filter && *filter->text == '-')
        tutti_words_extend(&test->arguments, tutti_node_arguments(filter));
    else if (filter)
        TUTTI_WORDS_ADD(&test->arguments, "-k", filter->text);
}

static void read_program(const struct scope *scope, struct tutti_suite_test *test,
                         const struct tutti_node *filter)
{
    const struct tutti_runner *runner = scope->runner;
    const char *built = runner->build_folder ? tutti_path_from(runner->build_folder, "test") : NULL;
    const char *named = tutti_runner_expand(runner, setting(scope, "test_binary_dir"),
                                            path_of(runner, "test_binary_dir", ""));
    tutti_suite_set_program(runner->suite, test,
                            tutti_runner_expand(runner, setting(scope, "binary"), "rccl-UnitTestsMPI"),
                            *named ? tutti_path_from(runner->workdir, named) : built);
    if (built && tutti_path_is_folder(built))
        test->folder = built;
    read_launch(scope, &test->launch);
    if (!tutti_node_flag(setting(scope, "is_gtest"), true))
        return;
    test->rule = TUTTI_RULE_GTEST;
    if (filter)
        tutti_words_add(&test->arguments, tutti_text("--gtest_filter=%s", filter->text));
}

static void read_test(const struct scope *scope, const char *group)
{
    const struct tutti_node *entry = scope->layers[TEST], *filter = setting(scope, "test_filter");
    struct tutti_suite_test *test = tutti_suite_add_test(scope->runner->suite, entry->place, group,
                                                         tutti_node_text(tutti_node_get(entry, "name"), ""));
    test->description = tutti_node_text(tutti_node_get(entry, "description"), "");
    test->timeout = tutti_node_number(setting(scope, "timeout"), 0, 0, TUTTI_SUITE_MOST_SECONDS);
    const char *pattern = tutti_node_text(filter, "");
    if (!*pattern || strcmp(pattern, "*") == 0 || strcmp(pattern, "ALL") == 0)
        filter = NULL;
    if (tutti_node_flag(setting(scope, "is_pytest"), false))
        read_pytest(scope, test, filter);
    else
        read_program(scope, test, filter);
    add_arguments(scope, "command_args", &test->arguments);
    read_environment(scope, test);
}

static void read_suite(struct tutti_runner *runner, const struct tutti_node *entry)
{
    tutti_node_check_keys(entry, SHARED_KEYS "name config enabled");
    const char *name = tutti_node_text(tutti_node_need(entry, "name", "a suite"), NULL);
    struct scope scope = {
        runner, { tutti_runner_configuration(runner, tutti_node_need(entry, "config", "a suite")), entry }
    };
    if (!tutti_node_flag(tutti_node_get(entry, "enabled"), true)) {
        tutti_words_add(&runner->suite->notes, tutti_text("the suite '%s' is not enabled", name));
        return;
    }
    struct tutti_node tests = tutti_node_list(tutti_node_get(scope.layers[CONFIGURATION], "tests"));
    if (!tests.count)
        tutti_place_warn(entry->place, "the suite '%s' has no tests", name);
    for (size_t i = 0; i < tests.count; i++) {
        scope.layers[TEST] = tests.items[i];
        read_test(&scope, name);
    }
}

/* Even those that no suite uses. */
static void check_configurations(struct tutti_runner *runner)
{
    const struct tutti_map *all =
        tutti_node_members(tutti_node_need(runner->root, "test_configurations", "the plan"));
    for (size_t i = 0; i < all->count; i++) {
        const struct tutti_node *own = all->pairs[i].value;
        if (own->kind != TUTTI_NODE_MAP && *own->name == '_')
            continue;
        tutti_node_check_keys(own, SHARED_KEYS "extends args tests");
        struct tutti_node tests = tutti_node_list(tutti_node_get(own, "tests"));
        for (size_t j = 0; j < tests.count; j++) {
            tutti_place_check_memory(own->place);
            if (tests.items[j]->kind == TUTTI_NODE_MAP)
                tutti_node_check_keys(tests.items[j], SHARED_KEYS "name");
        }
        tutti_runner_configuration(
            runner, &(struct tutti_node){ .kind = TUTTI_NODE_TEXT, .place = own->place, .text = own->name });
    }
}

void tutti_suite_read_runner(struct tutti_suite *suite, const struct tutti_node *root)
{
    struct tutti_runner runner = { .suite = suite, .root = root };
    const struct tutti_node *labels = tutti_node_get(root, "system_configurations");
    tutti_node_check_keys(root, "system_configurations paths env_variables system_env_variables mpi_args "
                                "auto_detect_hosts build_configuration rccl_tests_build_configuration "
                                "test_configurations test_suites $schema");
    tutti_node_check_keys(labels, "name description");
    tutti_node_check_keys(tutti_node_get(root, "paths"), "workdir rocm_path mpi_path test_binary_dir");
    if (tutti_node_get(labels, "name"))
        tutti_words_add(&suite->labels, tutti_node_text(tutti_node_get(labels, "name"), NULL));
    const char *system = suite->options->system;
    if (system && !profile_in(&runner, tutti_node_get(root, "system_env_variables")) &&
        !profile_in(&runner, tutti_node_get(root, "mpi_args")))
        tutti_place_warn(root->place, "there is no profile for --system %s", system);

    tutti_runner_read_build(&runner);
    check_configurations(&runner);
    struct tutti_node entries = tutti_node_list(tutti_node_need(root, "test_suites", "the plan"));
    if (!entries.count)
        tutti_place_refuse(entries.place, "test_suites is empty");
    for (size_t i = 0; i < entries.count; i++)
        read_suite(&runner, entries.items[i]);
}
