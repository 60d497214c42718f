/* Reads hip-tests' level YAML: the levels' parameters, and groups of tagged tests. */
#include <limits.h>
#include <string.h>

#include "cli/args.h"
#include "cli/suite/load.h"

enum { DEFAULT_LEVEL = 2, MOST_BLOCK_THREADS = 1 << 16 };

void tutti_suite_define_levels(struct tutti_suite *suite)
{
    const char *problem;
    tutti_node_parse("the stock levels",
                     "[&level_0 {level: 0}, &level_1 {level: 1}, &level_2 {level: 2}, &level_3 {level: 3},"
                     " &level_4 {level: 4}, &level_default {level: 2}]",
                     &suite->anchors, &problem);
}

static const char *spell_size(const struct tutti_node *node)
{
    return tutti_text("%zu", tutti_node_bytes(node));
}

static const char *spell_threads(const struct tutti_node *node)
{
    return tutti_text("%ld", tutti_node_integer(node, 1, 1, MOST_BLOCK_THREADS));
}

static const char *spell_count(const struct tutti_node *node)
{
    return tutti_text("%ld", tutti_node_integer(node, 0, 0, INT_MAX));
}

static const char *spell_percent(const struct tutti_node *node)
{
    double percent = tutti_node_number(node, 100, 1e-9, 100);
    return percent < 1e-4 ? tutti_text("%.12f", percent) : tutti_text("%.12g", percent);
}

static const struct parameter {
    const char *key, *variable;
    const char *(*spell)(const struct tutti_node *node);
    bool is_list;
} parameters[] = {
    { "memory_sizes", "TUTTI_LEVEL_MEMORY_SIZES", spell_size, true },
    { "block_sizes", "TUTTI_LEVEL_BLOCK_SIZES", spell_threads, true },
    { "iterations", "TUTTI_LEVEL_ITERATIONS", spell_count, false },
    { "warmups", "TUTTI_LEVEL_WARMUPS", spell_count, false },
    { "max_memory", "TUTTI_LEVEL_MAX_MEMORY", spell_size, false },
    { "reduction_factor", "TUTTI_LEVEL_PERCENT", spell_percent, false },
};

/* The first definition of a level counts, so that --levels beats any other file. */
static void read_parameters(struct tutti_suite *suite, const struct tutti_node *level)
{
    const char *digits = tutti_text_after(level->name, "level_");
    if (!digits) {
        tutti_place_warn(level->place, "'%s' is not named as in level_0, and is ignored", level->name);
        return;
    }
    const char *label = tutti_place_text(level->place, "level_");
    const char *number =
        tutti_text("%ld", tutti_args_integer(label, tutti_text_line(digits), 0, TUTTI_SUITE_MOST_LEVEL));
    tutti_node_check_keys(level, "memory_sizes block_sizes iterations warmups max_memory reduction_factor");

    struct tutti_map *variables = tutti_pool_take(sizeof *variables);
    for (const struct parameter *each = parameters; each < parameters + TUTTI_COUNT_OF(parameters); each++) {
        const struct tutti_node *value = tutti_node_get(level, each->key);
        struct tutti_node list = tutti_node_list(value);
        struct tutti_words spellings = { 0 };
        for (size_t i = 0; i < list.count; i++) {
            tutti_words_add(&spellings, each->spell(each->is_list ? list.items[i] : value));
            tutti_place_check_memory(level->place);
        }
        if (spellings.count)
            tutti_map_put(variables, each->variable, tutti_words_join(spellings, ","));
    }
    if (!tutti_map_get(&suite->levels, number))
        tutti_map_put(&suite->levels, number, variables);
}

/* GoogleTest's names have a dot in them. Catch2 takes a test's name as an argument. */
static void choose_case(struct tutti_suite_test *test, const struct tutti_node *entry)
{
    const struct tutti_node *arguments = tutti_node_get(entry, "args");
    const char *filter = tutti_node_text(tutti_node_get(entry, "filter"), NULL);
    if (!filter && strpbrk(entry->name, ".*?"))
        filter = entry->name;
    if (filter) {
        test->rule = TUTTI_RULE_GTEST;
        tutti_words_add(&test->arguments, tutti_text("--gtest_filter=%s", filter));
    } else if (!arguments) {
        tutti_words_add(&test->arguments, entry->name);
    }
    tutti_words_extend(&test->arguments, tutti_node_arguments(arguments));
}

static void read_test(struct tutti_suite *suite, const char *group, const struct tutti_node *entry)
{
    const struct tutti_suite_options *options = suite->options;
    tutti_place_check_memory(entry->place);
    tutti_node_check_keys(entry, "level tags disabled program filter args ranks env timeout");
    struct tutti_words tags = tutti_node_texts(tutti_node_get(entry, "tags"));
    struct tutti_node levels = tutti_node_list(tutti_node_get(entry, "level"));
    int level = DEFAULT_LEVEL;
    for (size_t i = tutti_max(levels.count, 1); i-- > 0;) {
        level =
            (int)tutti_node_integer(levels.count ? levels.items[i] : NULL, level, 0, TUTTI_SUITE_MOST_LEVEL);
        tutti_words_add(&tags, tutti_text("level_%d", level));
    }
    tutti_words_add(&tags, group);
    if (options->level >= 0 && !tutti_words_have(tags, tutti_text("level_%d", options->level)))
        return;

    struct tutti_suite_test *test = tutti_suite_add_test(suite, entry->place, group, entry->name);
    test->tags = tags;
    test->level = level;
    test->timeout = tutti_node_number(tutti_node_get(entry, "timeout"), 0, 0, TUTTI_SUITE_MOST_SECONDS);
    test->launch.ranks =
        (int)tutti_node_integer(tutti_node_get(entry, "ranks"), 1, 1, TUTTI_SUITE_MOST_RANKS);
    test->launch.launcher = test->launch.ranks > 1 ? "tutti" : NULL;
    tutti_suite_set_program(suite, test, tutti_node_text(tutti_node_get(entry, "program"), group), NULL);
    tutti_node_variables(tutti_node_get(entry, "env"), &test->environment);
    choose_case(test, entry);

    struct tutti_words disabled = tutti_node_texts(tutti_node_get(entry, "disabled"));
    struct tutti_words platforms = tutti_words_split(options->platforms, ",");
    for (size_t i = 0; i < platforms.count; i++)
        if (tutti_words_have(disabled, platforms.items[i]))
            test->skip = tutti_text("disabled on %s", platforms.items[i]);
}

void tutti_suite_read_levels(struct tutti_suite *suite, const struct tutti_node *root)
{
    const struct tutti_map *sections = tutti_node_members(root);
    for (size_t i = 0; i < sections->count; i++) {
        const struct tutti_node *section = sections->pairs[i].value;
        if (strcmp(section->name, "definitions") == 0 || *section->name == '_')
            continue;
        if (section->kind == TUTTI_NODE_TEXT || section->kind == TUTTI_NODE_LIST) {
            tutti_place_warn(section->place, "'%s' is no group of tests, and is ignored", section->name);
            continue;
        }
        bool is_group = strcmp(section->name, "cmd_options") != 0;
        suite->has_groups |= is_group;
        for (size_t j = 0; j < section->members.count; j++) {
            if (is_group)
                read_test(suite, section->name, section->members.pairs[j].value);
            else
                read_parameters(suite, section->members.pairs[j].value);
        }
    }
}
