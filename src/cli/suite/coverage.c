#include "cli/suite/coverage.h"

#include <string.h>
#include <unistd.h>

#include "cli/suite/build_folder.h"
#include "cli/suite/paths.h"
#include "cli/suite/program.h"
#include "cli/suite/schedule.h"
#include "cli/variables.h"

#define LEFT_OUT "(tests?|bench|examples|build|third[-_]party)/"

static const char *build_folder_of(const struct tutti_suite *suite)
{
    const char *folder = suite->build_folder ? suite->build_folder : suite->options->build_folder;
    return folder ? folder : tutti_path_of_tree();
}

static const char *profile_folder_of(const struct tutti_run *run)
{
    return tutti_path_from(run->folder, "logs/rawfiles");
}

static void remove_all(struct tutti_words paths)
{
    for (size_t i = 0; i < paths.count; i++)
        unlink(paths.items[i]);
}

void tutti_coverage_begin(const struct tutti_run *run)
{
    /* With %m and no %p, the thousands of ranks merge their counts into a few files. */
    tutti_variable_set("LLVM_PROFILE_FILE", tutti_path_from(profile_folder_of(run), "tests_%4m.profraw"),
                       true);
    remove_all(tutti_path_find(profile_folder_of(run), ".profraw"));
    if (tutti_build_folder_is_ours(build_folder_of(run->suite)))
        remove_all(tutti_path_find(build_folder_of(run->suite), ".gcda"));
}

static const char *pattern_of(const char *text)
{
    static const char special[] = "\\.^$*+?()[]{}|";
    for (const char *at = special; *at; at++)
        text = tutti_text_replace(text, tutti_text("%c", *at), tutti_text("\\%c", *at));
    return text;
}

static void add_llvm_steps(struct tutti_suite_tests *steps, struct tutti_place place, const char *source,
                           const char *pages, struct tutti_words profiles)
{
    const char *merged = tutti_path_from(pages, "merged.profdata");
    struct tutti_words merge = { 0 }, show = { 0 }, files = tutti_path_find(place.file, "");
    TUTTI_WORDS_ADD(&merge, "llvm-profdata", "merge", "-sparse", "-failure-mode=all", "-o", merged);
    tutti_words_extend(&merge, profiles);
    tutti_suite_add_step(steps, place, "merge profiles", pages, merge);

    TUTTI_WORDS_ADD(&show, "llvm-cov", "show", "-format=html", tutti_text("-output-dir=%s", pages),
                    tutti_text("-instr-profile=%s", merged),
                    tutti_text("-ignore-filename-regex=^/usr/|^%s/" LEFT_OUT, pattern_of(source)));
    size_t objects = 0;
    for (size_t i = 0; i < files.count; i++) {
        const char *file = files.items[i];
        if (strstr(file, "/CMakeFiles/") ||
            (!tutti_path_is_program(file) && !strstr(basename(file), ".so")) ||
            !tutti_program_inspect(file).is_elf)
            continue;
        tutti_words_add(&show, objects++ ? tutti_text("-object=%s", file) : file);
    }
    tutti_suite_add_step(steps, place, "report coverage", pages, show);
}

void tutti_coverage_report(struct tutti_run *run)
{
    const struct tutti_suite *suite = run->suite;
    const char *build = build_folder_of(suite), *pages = tutti_path_from(run->folder, "coverage");
    const char *source = suite->source_folder ? suite->source_folder : tutti_path_from(NULL, ".");
    const char *page = tutti_path_from(pages, "index.html");
    struct tutti_place place = { build, 0 };
    struct tutti_suite_tests steps = { 0 };
    struct tutti_words profiles = tutti_path_find(profile_folder_of(run), ".profraw"), command = { 0 };
    tutti_path_create(pages);
    if (profiles.count) {
        add_llvm_steps(&steps, place, source, pages, profiles);
    } else {
        TUTTI_WORDS_ADD(&command, "gcovr", "--root", source, "--exclude", LEFT_OUT,
                        "--gcov-ignore-parse-errors", "--html-details", page, "--txt",
                        tutti_path_from(pages, "summary.txt"), build);
        struct tutti_suite_test *step =
            tutti_suite_add_step(&steps, place, "report coverage", source, command);
        if (!tutti_path_find(build, ".gcda").count)
            step->problem =
                tutti_text("no test left coverage data of %s; build it with ENABLE_CODE_COVERAGE", build);
    }
    if (tutti_schedule_steps(run, steps))
        run->coverage_page = page;
}
