/* Reads RCCL's GIN matrix, which has `tests`, and its sibling, which has `suites`. */
#include <string.h>

#include "cli/args.h"
#include "cli/suite/load.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

struct matrix {
    struct tutti_suite *suite;
    const struct tutti_node *root;
    const char *name;
    int ranks;
    const char *volume; /* what {E} stands for */
};

/* As timeout(1) takes it. */
static double duration_variable(const char *name, const char *otherwise)
{
    static const char units[] = "smhd";
    static const double unit_seconds[] = { 1, 60, 3600, 86400 };
    const char *text = tutti_variable_get(name, otherwise), *unit = strchr(units, text[strlen(text) - 1]);
    const char *digits = unit ? tutti_text_copy(text, strlen(text) - 1) : text;
    double scale = unit ? unit_seconds[unit - units] : 1;
    return scale * tutti_args_number(name, digits, 0, TUTTI_SUITE_MOST_SECONDS / scale);
}

static void add_words(const struct matrix *matrix, struct tutti_words *words, const struct tutti_node *node)
{
    struct tutti_words texts = tutti_node_texts(node);
    for (size_t i = 0; i < texts.count; i++) {
        const char *text = tutti_text_replace(texts.items[i], "{E}", matrix->volume);
        tutti_words_extend(words, tutti_words_split(text, TUTTI_BLANKS));
        tutti_place_check_memory(node->place);
    }
}

static void add_debug_variables(const struct matrix *matrix, struct tutti_suite_test *test)
{
    struct tutti_map debug = { 0 };
    tutti_node_variables(tutti_node_get(matrix->root, "debug_env"), &debug);
    if (!tutti_variable_get("RCCL_CI_DEBUG", NULL))
        return;
    const char *usual = tutti_path_from(tutti_variable_get("SLURM_SUBMIT_DIR", NULL), "nccl-debug");
    test->needed_folder = tutti_path_from(NULL, tutti_variable_get("RCCL_CI_DEBUG_DIR", usual));
    for (size_t i = 0; i < debug.count; i++)
        tutti_map_put(&test->environment, debug.pairs[i].key,
                      tutti_text_replace(debug.pairs[i].value, "{LOGDIR}", test->needed_folder));
}

static const char *rocshmem_folder(void)
{
    const char *installed = tutti_variable_get("ROCSHMEM_INSTALL_DIR", NULL);
    return tutti_variable_get("ROCSHMEM_TESTS_BIN_DIR", installed ? tutti_path_from(installed, "bin") : NULL);
}

static void set_kind(const struct matrix *matrix, struct tutti_suite_test *test, const char *kind,
                     const char *program)
{
    const char *folder = NULL;
    bool is_launched = true;
    if (strcmp(kind, "pytest") == 0) {
        const char *tests = tutti_path_from(tutti_variable_get("RCCL_TESTS_DIR", NULL), "test");
        test->program = "python3";
        test->rule = TUTTI_RULE_PYTEST;
        test->timeout = duration_variable("GIN_PYTEST_TIMEOUT", "1800");
        TUTTI_WORDS_ADD(&test->arguments, "-m", "pytest", tutti_path_from(tests, program));
        return;
    }
    if (strcmp(kind, "rocshmem") == 0) {
        folder = rocshmem_folder();
    } else if (strcmp(kind, "rccl-tests") == 0) {
        folder = tutti_variable_get("RCCL_TESTS_BIN_DIR", NULL);
    } else if (strcmp(kind, "fixtures") == 0) {
        folder = tutti_variable_get("RCCL_FIXTURES_BIN_DIR", NULL);
        is_launched = false;
    } else {
        test->problem = tutti_place_text(
            test->place,
            tutti_text("the kind '%s' is none of rocshmem, rccl-tests, fixtures and pytest", kind));
    }
    tutti_suite_set_program(matrix->suite, test, program, folder);
    if (is_launched) {
        test->launch.launcher = "mpirun";
        test->launch.ranks = matrix->ranks;
        add_words(matrix, &test->launch.flags, tutti_node_get(matrix->root, "mca"));
    }
}

static void add_test(const struct matrix *matrix, const struct tutti_node *entry, const char *name,
                     const char *kind, const char *program)
{
    struct tutti_suite_test *test = tutti_suite_add_test(matrix->suite, entry->place, matrix->name, name);
    test->description = tutti_node_text(tutti_node_get(entry, "description"), "");
    test->folder = tutti_path_from(NULL, ".");
    test->timeout = duration_variable("BENCH_TIMEOUT", "600s");
    test->kill_after = duration_variable("BENCH_KILL_AFTER", "30s");
    set_kind(matrix, test, kind, program);
    add_words(matrix, &test->arguments, tutti_node_get(matrix->root, "bench_args"));
    add_words(matrix, &test->arguments, tutti_node_get(entry, "args"));
    tutti_node_variables(tutti_node_get(matrix->root, "base_env"), &test->environment);
    tutti_node_variables(tutti_node_get(entry, "env"), &test->environment);
    add_debug_variables(matrix, test);

    /* Otherwise a filter that selects no case would pass. */
    for (size_t i = 0; i < test->arguments.count; i++)
        if (test->rule == TUTTI_RULE_STATUS && tutti_text_after(test->arguments.items[i], "--gtest_filter"))
            test->rule = TUTTI_RULE_GTEST;
}

void tutti_suite_read_matrix(struct tutti_suite *suite, const struct tutti_node *root)
{
    struct matrix matrix = { suite, root, basename(root->place.file), suite->options->default_ranks, NULL };
    if (matrix.ranks < 1)
        matrix.ranks =
            (int)tutti_args_integer("NP", tutti_variable_get("NP", "8"), 1, TUTTI_SUITE_MOST_RANKS);
    size_t message_bytes = tutti_args_bytes("MSG_SIZE", tutti_variable_get("MSG_SIZE", "32M"));
    matrix.volume = tutti_text("%.0Lf", (long double)message_bytes * matrix.ranks);
    tutti_node_check_keys(root, "mca debug_env tests bench_args base_env suites");

    struct tutti_node tests = tutti_node_list(tutti_node_get(root, "tests"));
    struct tutti_node modes = tutti_node_list(tutti_node_get(root, "suites"));
    if (!tests.count && !modes.count)
        tutti_place_refuse(root->place, "the matrix has no tests");
    for (size_t i = 0; i < tests.count; i++) {
        const struct tutti_node *entry = tests.items[i];
        tutti_node_check_keys(entry, "name description kind bin env args");
        const char *program = tutti_node_text(tutti_node_need(entry, "bin", "a test"), NULL);
        const char *name = tutti_node_text(tutti_node_get(entry, "name"), "");
        add_test(&matrix, entry, *name ? name : program, tutti_node_text(tutti_node_get(entry, "kind"), ""),
                 program);
    }
    for (size_t i = 0; i < modes.count; i++) {
        const struct tutti_node *entry = modes.items[i];
        tutti_node_check_keys(entry, "name description bins env args");
        const char *name = tutti_node_text(tutti_node_need(entry, "name", "a suite"), NULL);
        struct tutti_words programs = tutti_node_texts(tutti_node_need(entry, "bins", "a suite"));
        if (!programs.count)
            tutti_place_warn(entry->place, "the suite '%s' has no bins", name);
        for (size_t j = 0; j < programs.count; j++)
            add_test(&matrix, entry,
                     programs.count == 1 ? name : tutti_text("%s/%s", name, programs.items[j]), "rccl-tests",
                     programs.items[j]);
    }
}
