#include "cli/suite/model.h"

#include <string.h>

#include "cli/args.h"

enum { MOST_PLAN_MIB = 8, MOST_TESTS = 100000, KILL_AFTER_SECONDS = 3 };

static struct tutti_suite_test *append(struct tutti_suite_tests *tests, struct tutti_place place,
                                       const char *group, const char *name)
{
    if (tests->count == MOST_TESTS)
        tutti_place_refuse(place, "there are more than the limit of %d tests", MOST_TESTS);
    tutti_place_check_memory(place);
    struct tutti_suite_test *test = tutti_pool_take(sizeof *test);
    *test = (struct tutti_suite_test){
        .suite = group,
        .name = name,
        .description = "",
        .place = place,
        .level = -1,
        .launch = { .ranks = 1, .nodes = 1 },
        .kill_after = KILL_AFTER_SECONDS,
    };
    tests->items = tutti_pool_grow(tests->items, tests->count, sizeof *tests->items);
    tests->items[tests->count++] = test;
    return test;
}

struct tutti_suite_test *tutti_suite_add_test(struct tutti_suite *suite, struct tutti_place place,
                                              const char *group, const char *name)
{
    const char *key = tutti_text("%s\n%s", group, name);
    const int *earlier = tutti_map_get(&suite->names, key);
    int *uses = tutti_pool_take(sizeof *uses);
    *uses = earlier ? *earlier + 1 : 1;
    tutti_map_put(&suite->names, key, uses);
    return append(&suite->tests, place, group, earlier ? tutti_text("%s (%d)", name, *uses) : name);
}

struct tutti_suite_test *tutti_suite_add_step(struct tutti_suite_tests *steps, struct tutti_place place,
                                              const char *name, const char *folder,
                                              struct tutti_words command)
{
    struct tutti_suite_test *step = append(steps, place, "step", name);
    step->program = command.items[0];
    tutti_words_extend(&step->arguments, (struct tutti_words){ command.items + 1, command.count - 1 });
    step->folder = folder;
    step->is_never_rerun = true;
    return step;
}

void tutti_suite_set_program(const struct tutti_suite *suite, struct tutti_suite_test *test,
                             const char *program, const char *folder)
{
    const struct tutti_suite_options *options = suite->options;
    const char *own =
        tutti_path_from(options->build_folder ? options->build_folder : tutti_path_of_tree(), "test");
    folder = folder ? folder : own;
    struct tutti_words folders =
        options->bin_folders.count ? options->bin_folders : (struct tutti_words){ &folder, 1 };
    bool is_mpich =
        options->is_mpich || (options->launcher.count && strstr(options->launcher.items[0], "mpich"));
    test->program = program;
    for (size_t i = 0; i < folders.count; i++) {
        /* Tutti's MPI programs are built once for each MPI. */
        if (is_mpich && tutti_path_is_program(tutti_text("%s/mpich/%s", folders.items[i], program)))
            tutti_words_add(&test->program_folders, tutti_path_from(folders.items[i], "mpich"));
        tutti_words_add(&test->program_folders, folders.items[i]);
    }
}

/* ---- Telling the formats apart ---- */

const char *tutti_suite_plan_text(struct tutti_suite *suite, const char *path)
{
    const char *problem, *text = tutti_file_read(path, MOST_PLAN_MIB * TUTTI_MIB, &problem);
    if (!text)
        tutti_die_of_usage("%s", problem);
    tutti_words_add(&suite->files, path);
    return text;
}

static bool is_json(const char *path, const char *text)
{
    text += strspn(text, TUTTI_BLANKS);
    return tutti_text_ends_with(path, ".json") ||
           (*text == '{' && text[1 + strspn(text + 1, TUTTI_BLANKS)] == '"');
}

static bool is_yaml(const char *path, const char *text)
{
    while (*(text += strspn(text, TUTTI_BLANKS)) == '#')
        text += strcspn(text, "\n");
    const char *word = tutti_text_copy(text, strcspn(text, TUTTI_BLANKS));
    return tutti_text_ends_with(path, ".yaml") || tutti_text_ends_with(path, ".yml") ||
           strcmp(word, "---") == 0 || tutti_text_ends_with(word, ":");
}

void tutti_suite_read(struct tutti_suite *suite, const char *path, const char *text)
{
    bool json = is_json(path, text);
    if (!json && !is_yaml(path, text)) {
        tutti_suite_read_testlist(suite, path, text);
        return;
    }
    if (!suite->anchors.count)
        tutti_suite_define_levels(suite);
    const char *problem;
    const struct tutti_node *root = tutti_node_parse(path, text, json ? NULL : &suite->anchors, &problem);
    if (!root)
        tutti_die_of_usage("%s", problem);

    const struct tutti_node *tests = tutti_node_get(root, "tests");
    if (tutti_node_get(root, "test_configurations") || tutti_node_get(root, "test_suites"))
        tutti_suite_read_runner(suite, root);
    else if ((tests && tests->kind == TUTTI_NODE_LIST) || tutti_node_get(root, "suites"))
        tutti_suite_read_matrix(suite, root);
    else if (!json || tutti_node_get(root, "cmd_options"))
        tutti_suite_read_levels(suite, root);
    else
        tutti_place_refuse(root->place, "this is no test plan: it has none of test_suites, tests and suites");
}

/* ---- Loading ---- */

static void apply_options(const struct tutti_suite *suite, struct tutti_suite_test *test)
{
    const struct tutti_suite_options *options = suite->options;
    test->most_log_bytes = options->most_log_bytes;
    if (options->timeout >= 0)
        test->timeout = options->timeout;
    if (options->level >= 0)
        test->level = options->level;
    if (test->level < 0)
        return;
    const char *number = tutti_text("%d", test->level);
    const struct tutti_map *parameters = tutti_map_get(&suite->levels, number);
    tutti_map_put(&test->environment, "TUTTI_LEVEL", number);
    tutti_map_put(&test->environment, "HIP_TEST_LEVEL", tutti_text("level_%s", number));
    if (parameters)
        tutti_map_update(&test->environment, parameters);
}

static void read_file(struct tutti_suite *suite, const char *path)
{
    tutti_suite_read(suite, path, tutti_suite_plan_text(suite, path));
}

static const char *own_plan(const char *name)
{
    return tutti_text("%s/share/tutti/plans/%s", tutti_path_of_tree(), name);
}

void tutti_suite_load(struct tutti_suite *suite)
{
    const struct tutti_suite_options *options = suite->options;
    const char *last = options->levels_file;
    if (!last && !options->files.count)
        last = own_plan("definitions.yaml");
    if (last) {
        read_file(suite, last);
        if (!suite->levels.count)
            tutti_place_refuse((struct tutti_place){ last, 0 }, "--levels needs a file with cmd_options");
    }
    for (size_t i = 0; i < options->files.count; i++)
        read_file(suite, last = options->files.items[i]);
    if (suite->levels.count && !suite->has_groups && !suite->tests.count)
        read_file(suite, last = own_plan("levels.yaml"));

    if (options->level >= 0 && !tutti_map_get(&suite->levels, tutti_text("%d", options->level))) {
        if (suite->levels.count)
            tutti_die_of_usage("cmd_options has no level_%d", options->level);
        tutti_words_add(&suite->notes,
                        tutti_text("level %d has no parameters without --levels", options->level));
    }
    if (!suite->tests.count && !options->skips_tests) {
        const char *where =
            suite->has_groups && options->level >= 0 ? tutti_text(" at level %d", options->level) : "";
        tutti_place_refuse((struct tutti_place){ last, 0 }, "there is no test to run%s", where);
    }
    tutti_suite_select(suite);
    for (size_t i = 0; i < suite->tests.count; i++)
        apply_options(suite, suite->tests.items[i]);
}
