/* Reads MPICH's testlists. As an extension, a line with {one|another} in it stands for a line with each. */
#include <string.h>
#include <strings.h>

#include "cli/args.h"
#include "cli/suite/load.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

enum { DEFAULT_RANKS = 2, MOST_FOLDER_DEPTH = 32, MOST_LISTS = 10000, MOST_CHOICES = 1000 };

struct list {
    struct tutti_suite *suite;
    const char *name;   /* of the list that the user gave */
    const char *prefix; /* from that list's folder to this one's, with a final slash */
    const char *folder;
    struct tutti_place place;
    const struct list *parent;
};

static double number_variable(const char *name, const char *otherwise)
{
    return tutti_args_number(name, tutti_variable_get(name, otherwise), 0, 1e6);
}

static struct tutti_words words_variable(const char *name)
{
    return tutti_words_split(tutti_variable_get(name, ""), TUTTI_BLANKS);
}

static enum tutti_suite_rule rule_named(const char *label, const char *name)
{
    static const char *const names[] = { "TestAllowWarnings", "TestStatus", "TestErrFatal",
                                         "TestStatusNoErrors", "TestBench" };
    static const enum tutti_suite_rule rules[] = { TUTTI_RULE_NO_ERRORS_BUT_WARNINGS, TUTTI_RULE_FAILURE,
                                                   TUTTI_RULE_FAILURE, TUTTI_RULE_NO_ERRORS_AND_FAILURE,
                                                   TUTTI_RULE_STATUS };
    return rules[tutti_args_choice(label, name, names, TUTTI_COUNT_OF(names))];
}

static void read_key(const struct list *list, struct tutti_suite_test *test, const char *key,
                     const char *value, struct tutti_words *gpu_kinds)
{
    const struct tutti_suite_options *options = list->suite->options;
    const char *label = tutti_place_text(list->place, key), *word = tutti_text_line(value);
    if (strcmp(key, "arg") == 0) {
        tutti_words_add(&test->arguments, value);
    } else if (strcmp(key, "env") == 0) {
        tutti_setting_add(list->place, value, &test->environment);
    } else if (strcmp(key, "mpiexecarg") == 0) {
        tutti_words_add(&test->launch.flags, value);
    } else if (strcmp(key, "timeLimit") == 0) {
        test->timeout = tutti_args_number(label, word, 0, TUTTI_SUITE_MOST_SECONDS);
    } else if (strcmp(key, "resultTest") == 0) {
        test->rule = rule_named(label, word);
    } else if (strcmp(key, "xfail") == 0) {
        if (!options->runs_xfail)
            test->skip = tutti_text("xfail=%s; --runxfail runs it", value);
    } else if (strcmp(key, "strict") == 0) {
        if (options->is_strict && strcasecmp(value, "false") == 0)
            test->skip = "strict=false, under --strict";
    } else if (strcmp(key, "mem") == 0) {
        double total = number_variable("MPITEST_MEMORY_TOTAL", "4");
        if (tutti_args_number(label, word, 0, 1e6) > total)
            test->skip = tutti_text("needs %s GB, and MPITEST_MEMORY_TOTAL is %g", value, total);
        tutti_words_add(&test->locks, "mem");
    } else if (strcmp(key, "lock") == 0) {
        if (strcmp(value, "shared") != 0)
            tutti_words_add(&test->locks, value);
    } else if (strcmp(key, "hasgpu") == 0) {
        tutti_words_add(gpu_kinds, value);
    } else {
        tutti_place_warn(list->place, "the key '%s' is %s, and is ignored", key,
                         strcmp(key, "init") == 0 ? "obsolete" : "not known here");
    }
}

static bool has_gpu_kind(const struct tutti_suite_options *options, struct tutti_words wanted)
{
    const char *given = options->gpu_kinds ? options->gpu_kinds : tutti_variable_get("MPITEST_HASGPU", "");
    struct tutti_words kinds = tutti_words_split(given, ",");
    tutti_words_add(&kinds, "any");
    for (size_t i = 0; i < wanted.count; i++)
        if (tutti_words_have(kinds, wanted.items[i]))
            return true;
    return wanted.count == 0;
}

/* A program whose source lies beside the list is that tree's, built or not. Any other may be Tutti's own. */
static void set_program(const struct list *list, struct tutti_suite_test *test, const char *program)
{
    struct tutti_suite *suite = list->suite;
    const char *beside = tutti_path_from(list->folder, program);
    if (suite->options->bin_folders.count) {
        tutti_suite_set_program(suite, test,
                                *program == '/' ? program : tutti_text("%s%s", list->prefix, program), NULL);
        return;
    }
    bool has_source = tutti_path_exists(tutti_text("%s.c", beside));
    if (!has_source && !tutti_path_exists(beside) && !*list->prefix)
        tutti_suite_set_program(suite, test, program, NULL);
    if (!test->program || !tutti_path_exists(tutti_path_from(test->program_folders.items[0], program))) {
        test->program_folders.count = 0;
        tutti_suite_set_program(suite, test, program, list->folder);
    }
    const char *folder = tutti_path_folder(beside);
    test->product = beside;
    if (suite->options->builds && tutti_path_exists(tutti_path_from(folder, "Makefile")) &&
        !tutti_map_get(&suite->products, beside)) {
        tutti_map_put(&suite->products, beside, test);
        tutti_suite_add_step(&suite->steps, list->place, tutti_text("make %s", program), folder,
                             (struct tutti_words){ (const char *[]){ "make", "--", basename(beside) }, 3 })
            ->product = beside;
    }
}

static void read_test(const struct list *list, struct tutti_words fields)
{
    const struct tutti_suite_options *options = list->suite->options;
    const char *name = tutti_text("%s%s", list->prefix, tutti_words_join(fields, " "));
    struct tutti_suite_test *test = tutti_suite_add_test(list->suite, list->place, list->name, name);
    test->rule = tutti_variable_get("MPITEST_IGNORE_OUTPUT", NULL) ? TUTTI_RULE_STATUS : TUTTI_RULE_NO_ERRORS;
    test->timeout = number_variable("MPITEST_TIMEOUT", "180");
    test->wrapper = words_variable("MPITEST_PROGRAM_WRAPPER");
    set_program(list, test, fields.items[0]);

    struct tutti_suite_launch *launch = &test->launch;
    launch->launcher = "mpiexec";
    launch->ranks = options->default_ranks > 0 ? options->default_ranks : DEFAULT_RANKS;
    if (fields.count > 1)
        launch->ranks =
            (int)tutti_args_integer(tutti_place_text(list->place, "the rank count after the program"),
                                    tutti_text_line(fields.items[1]), 1, TUTTI_SUITE_MOST_RANKS);
    if (options->most_ranks > 0 && launch->ranks > options->most_ranks)
        launch->ranks = options->most_ranks;

    struct tutti_words gpu_kinds = { 0 };
    for (size_t i = 2; i < fields.count; i++) {
        const char *field = fields.items[i], *equals = strchr(field, '=');
        if (equals)
            read_key(list, test, tutti_text_copy(field, (size_t)(equals - field)), equals + 1, &gpu_kinds);
        else
            tutti_place_warn(list->place, "'%s' is not key=value, and is ignored", field);
        tutti_place_check_memory(list->place);
    }
    test->timeout *= number_variable("MPITEST_TIMEOUT_MULTIPLIER", "1");
    if (!launch->flags.count)
        launch->flags = words_variable("MPITEST_MPIEXECARG");
    if (!has_gpu_kind(options, gpu_kinds))
        test->skip = tutti_text("needs --hasgpu %s", tutti_words_join(gpu_kinds, " or "));
}

static void read_lines(struct list *list, const char *text);

static void read_folder(const struct list *list, const char *name)
{
    struct list inner = { .suite = list->suite,
                          .name = list->name,
                          .parent = list,
                          .prefix = tutti_text("%s%s%s", list->prefix, name,
                                               tutti_text_ends_with(name, "/") ? "" : "/"),
                          .folder = tutti_path_from(list->folder, name) };
    int depth = 0;
    for (const struct list *outer = list; outer; outer = outer->parent, depth++)
        if (tutti_paths_are_one_file(inner.folder, outer->folder))
            tutti_place_refuse(list->place, "the folder '%s' leads back to a list that is being read", name);
    if (depth > MOST_FOLDER_DEPTH)
        tutti_place_refuse(list->place, "folders are nested beyond the limit of %d levels",
                           MOST_FOLDER_DEPTH);
    if (list->suite->files.count >= MOST_LISTS)
        tutti_place_refuse(list->place, "the folders lead to more than the limit of %d lists", MOST_LISTS);

    /* A tree need not have every list in every folder. */
    inner.place.file = tutti_path_from(inner.folder, list->name);
    if (tutti_path_exists(inner.place.file))
        read_lines(&inner, tutti_suite_plan_text(list->suite, inner.place.file));
    else
        tutti_place_warn(list->place, "the folder '%s' has no %s", name, list->name);
}

static void read_make(const struct list *list, const char *field)
{
    const char *colon = strchr(field, ':');
    if (!colon || !colon[1])
        tutti_place_refuse(list->place, "a line that starts with ! reads !folder:target, not '!%s'", field);
    const char *folder = tutti_path_from(list->folder, tutti_text_copy(field, (size_t)(colon - field)));
    if (!list->suite->options->never_builds)
        tutti_suite_add_step(&list->suite->steps, list->place, tutti_text("make %s", colon + 1), folder,
                             (struct tutti_words){ (const char *[]){ "make", "--", colon + 1 }, 3 });
}

static void read_line(const struct list *list, const char *line)
{
    struct tutti_words fields = tutti_words_split(line, TUTTI_BLANKS);
    if (!fields.count)
        return;
    const char *first = fields.items[0];
    if (*first == '@' && strchr(first + 1, '@'))
        tutti_place_warn(list->place, "the line is left out, since only configure can fill in '%s'", first);
    else if (*first == '!')
        read_make(list, first + 1);
    else if (tutti_path_is_folder(tutti_path_from(list->folder, first)))
        read_folder(list, first);
    else
        read_test(list, fields);
}

/* `choices` is how many lines the braces before have made. */
static void read_choices(const struct list *list, const char *line, size_t choices)
{
    tutti_place_check_memory(list->place);
    const char *open = line;
    size_t bytes = 0;
    for (; (open = strchr(open, '{')); open++) {
        bytes = strcspn(open + 1, "{}");
        if (open[1 + bytes] == '}' && memchr(open, '|', bytes + 1))
            break;
    }
    if (!open) {
        read_line(list, line);
        return;
    }
    char *rest = tutti_text_copy(open + 1, bytes);
    size_t ways = 1;
    for (const char *at = rest; *at; at++)
        ways += *at == '|';
    if (choices * ways > MOST_CHOICES)
        tutti_place_refuse(list->place, "the line stands for more than the limit of %d lines", MOST_CHOICES);
    for (const char *choice; (choice = strsep(&rest, "|"));)
        read_choices(list, tutti_text("%.*s%s%s", (int)(open - line), line, choice, open + bytes + 2),
                     choices * ways);
}

static void read_lines(struct list *list, const char *text)
{
    char *rest = tutti_text("%s", text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        list->place.line++;
        *strchrnul(line, '#') = '\0';
        if (*line)
            read_choices(list, line, 1);
    }
}

void tutti_suite_read_testlist(struct tutti_suite *suite, const char *path, const char *text)
{
    struct list list = { .suite = suite,
                         .name = basename(path),
                         .prefix = "",
                         .place = { path, 0 },
                         .folder = tutti_path_from(NULL, tutti_path_folder(path)) };
    size_t earlier = suite->tests.count;
    read_lines(&list, text);
    if (suite->tests.count == earlier && !suite->options->skips_tests)
        tutti_place_refuse((struct tutti_place){ path, 0 }, "there is no test to run");
}
