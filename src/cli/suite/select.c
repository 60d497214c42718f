/* Keeps the tests that the filters name, and the steps that those need. */
#include <fnmatch.h>

#include "cli/args.h"
#include "cli/suite/load.h"

/* Only * and ? are special. */
static bool glob_matches_any(const char *glob, struct tutti_words names)
{
    glob = tutti_text_replace(tutti_text_replace(glob, "\\", "\\\\"), "[", "\\[");
    for (size_t i = 0; i < names.count; i++)
        if (fnmatch(glob, names.items[i], 0) == 0)
            return true;
    return false;
}

static bool filter_keeps(const char *filter, struct tutti_words names)
{
    if (!filter)
        return true;
    struct tutti_words globs = tutti_words_split(filter, ":");
    bool has_wishes = false, is_wanted = false;
    for (size_t i = 0; i < globs.count; i++) {
        const char *unwanted = tutti_text_after(globs.items[i], "-");
        if (unwanted && glob_matches_any(unwanted, names))
            return false;
        has_wishes |= !unwanted;
        is_wanted |= !unwanted && glob_matches_any(globs.items[i], names);
    }
    /* A name may have a colon in it. */
    return is_wanted || !has_wishes || glob_matches_any(filter, names);
}

/* A slip in one of several globs would otherwise leave its tests out unnoticed. */
static void check_globs(const char *flag, const char *filter, struct tutti_words names)
{
    struct tutti_words globs = tutti_words_split(filter ? filter : "", ":");
    for (size_t i = 0; i < globs.count && !glob_matches_any(filter, names); i++)
        if (*globs.items[i] != '-' && !glob_matches_any(globs.items[i], names))
            tutti_die("'%s' in %s matches nothing; --list shows the tests", tutti_text_line(globs.items[i]),
                      flag);
}

static void check_filters(const struct tutti_suite *suite)
{
    struct tutti_words names = { 0 }, suites = { 0 };
    for (size_t i = 0; i < suite->tests.count; i++) {
        tutti_words_add(&names, suite->tests.items[i]->name);
        tutti_words_add(&suites, suite->tests.items[i]->suite);
    }
    check_globs("--test-name", suite->options->test_names, names);
    check_globs("--suite-name", suite->options->suite_names, suites);
}

/* Leaves out the steps that only serve tests which do not run. */
static void select_steps(struct tutti_suite *suite)
{
    struct tutti_map needed = { 0 };
    for (size_t i = 0; i < suite->tests.count; i++)
        if (suite->tests.items[i]->product && !suite->tests.items[i]->skip)
            tutti_map_put(&needed, suite->tests.items[i]->product, suite);
    size_t kept = 0;
    for (size_t i = 0; i < suite->steps.count; i++)
        if (!suite->steps.items[i]->product || tutti_map_get(&needed, suite->steps.items[i]->product))
            suite->steps.items[kept++] = suite->steps.items[i];
    suite->steps.count = kept;
}

void tutti_suite_select(struct tutti_suite *suite)
{
    const struct tutti_suite_options *options = suite->options;
    struct tutti_suite_tests kept = { .items = tutti_pool_take(suite->tests.count * sizeof *kept.items) };
    for (size_t i = 0; i < suite->tests.count; i++) {
        struct tutti_suite_test *test = suite->tests.items[i];
        if (filter_keeps(options->test_names, (struct tutti_words){ &test->name, 1 }) &&
            filter_keeps(options->suite_names, (struct tutti_words){ &test->suite, 1 }) &&
            filter_keeps(options->tags, test->tags) && !(options->skips_launched && test->launch.ranks > 1))
            kept.items[kept.count++] = test;
    }
    if (!kept.count && !options->skips_tests)
        tutti_die("the filters select none of the %s; --list shows them",
                  tutti_text_count(suite->tests.count, "test"));
    check_filters(suite);
    suite->tests = kept;
    select_steps(suite);
}
