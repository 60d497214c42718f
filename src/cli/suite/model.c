#include "cli/suite/model.h"

#include <string.h>

#include "cli/args.h"
#include "cli/suite/files.h"
#include "cli/suite/paths.h"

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

const char *tutti_suite_plan_text(struct tutti_suite *suite, const char *path)
{
    const char *problem, *text = tutti_file_read(path, MOST_PLAN_MIB * TUTTI_MIB, &problem);
    if (!text)
        tutti_die_of_usage("%s", problem);
    tutti_words_add(&suite->files, path);
    return text;
}
