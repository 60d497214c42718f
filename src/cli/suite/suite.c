/* tutti suite */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/drop_in.h"
#include "cli/suite/build_folder.h"
#include "cli/suite/console.h"
#include "cli/suite/coverage.h"
#include "cli/suite/files.h"
#include "cli/suite/load.h"
#include "cli/suite/paths.h"
#include "cli/suite/report.h"
#include "cli/suite/schedule.h"
#include "cli/suite/secrets.h"

#define RESULTS_FOLDER "suite-results"

static int gpu_count = -1;

/* It starts the driver, so it waits until someone asks. */
static int count_gpus(void)
{
    if (gpu_count < 0)
        gpu_count = tutti_drop_in_count_gpus();
    return gpu_count;
}

static const char *default_folder(const struct tutti_suite_options *options)
{
    char stamp[32];
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%F_%H%M%S", localtime(&now));
    const char *suffix = options->output_suffix;
    return tutti_path_from(RESULTS_FOLDER,
                           suffix ? tutti_text("%s_%s", stamp, tutti_text_replace(suffix, "/", "_")) : stamp);
}

/* Before any test runs, so that a bad path costs no results. */
static void create_folders(struct tutti_run *run)
{
    if (!run->suite->options->output_folder) {
        if (!tutti_path_exists(RESULTS_FOLDER))
            tutti_file_write(RESULTS_FOLDER, ".gitignore", "*\n");
        const char *stem = run->folder;
        for (int number = 2; mkdir(run->folder, ACCESSPERMS) && errno == EEXIST; number++)
            run->folder = tutti_text("%s_%d", stem, number);
    }
    tutti_path_create(tutti_path_from(run->folder, "logs"));
    for (size_t i = 0; i < run->suite->tests.count; i++)
        if (run->suite->tests.items[i]->needed_folder)
            tutti_path_create(run->suite->tests.items[i]->needed_folder);
}

static void warn_if_nothing_compared(const struct tutti_run *run)
{
    for (size_t i = 0; i < run->count; i++) {
        const struct tutti_curves *curves = &run->results[i]->curves;
        for (size_t j = 0; j < curves->count; j++)
            for (size_t k = 0; k < curves->items[j].count; k++)
                if (curves->items[j].points[k].baseline_us > 0)
                    return;
    }
    tutti_place_warn((struct tutti_place){ run->suite->options->baseline_file, 0 },
                     "it has no benchmark in common with this run, so nothing was compared");
}

static bool has_passed(const struct tutti_run *run)
{
    const struct tutti_suite_options *options = run->suite->options;
    for (size_t i = 0; i < run->count; i++) {
        const struct tutti_result *result = run->results[i];
        bool has_skip = result->status == TUTTI_STATUS_SKIPPED ||
                        result->attempts[result->attempt_count - 1].cases.skipped;
        if (tutti_status_is_failure(result->status) || (options->fails_on_skip && has_skip) ||
            (options->fails_on_flaky && result->status == TUTTI_STATUS_FLAKY))
            return false;
    }
    return !run->stopped;
}

static int run_suite(struct tutti_run *run)
{
    const struct tutti_suite *suite = run->suite;
    const struct tutti_suite_options *options = suite->options;
    uint64_t start_ns = tutti_now_ns();
    tutti_build_folders_check(suite->claimed_folders);
    create_folders(run);
    if (!options->skips_tests)
        tutti_reports_prepare(run);
    tutti_schedule_begin(run);

    tutti_build_folders_mark(suite->claimed_folders);
    tutti_schedule_steps(run, suite->steps);
    tutti_build_folders_mark(suite->claimed_folders); /* a script may have started afresh */
    if (options->reports_coverage && !options->skips_tests)
        tutti_coverage_begin(run);
    if (!options->skips_tests)
        tutti_schedule_tests(run);
    if (options->reports_coverage && !run->stopped)
        tutti_coverage_report(run);
    run->seconds = (double)(tutti_now_ns() - start_ns) / TUTTI_SECOND_NS;

    if (run->baseline)
        warn_if_nothing_compared(run);
    /* Without tests, the reports of the run whose coverage this is are kept. */
    bool is_written = options->skips_tests || tutti_reports_write(run);
    tutti_console_summary(run);
    return is_written && has_passed(run) ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* A shell stops its script only if the command itself died of the interrupt. */
static void die_of(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    fflush(stdout);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
}

int tutti_suite_main(int argc, char **argv)
{
    struct tutti_suite_options options;
    if (!tutti_suite_options_parse(&options, argc, argv))
        return EXIT_SUCCESS;
    gpu_count = options.gpus;
    struct tutti_suite suite = { .options = &options, .count_gpus = count_gpus };
    tutti_suite_load(&suite);
    tutti_secrets_learn(&suite);
    if (options.lists) {
        tutti_console_list(&suite);
        return EXIT_SUCCESS;
    }

    struct tutti_run run = { .suite = &suite,
                             .folder =
                                 options.output_folder ? options.output_folder : default_folder(&options) };
    if (options.baseline_file)
        run.baseline = tutti_baseline_load(options.baseline_file, options.tolerance_percent);
    for (size_t i = 0; i < suite.notes.count; i++)
        fprintf(stderr, "tutti: note: %s\n", tutti_shown_text(suite.notes.items[i]));
    if (options.is_dry_run) {
        tutti_console_dry_run(&run);
        return EXIT_SUCCESS;
    }
    int status = run_suite(&run);
    if (run.signal)
        die_of(run.signal);
    return status;
}
