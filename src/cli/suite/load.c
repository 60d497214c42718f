#include "cli/suite/load.h"

#include <string.h>

#include "cli/args.h"
#include "cli/suite/paths.h"

/* ---- Telling the formats apart ---- */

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
