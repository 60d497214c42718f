#include "cli/suite/options.h"

#include <limits.h>
#include <string.h>

#include "cli/args.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

enum kind { HEADING, FLAG, TEXT, PATH, PATHS, WORDS, INTEGER, NUMBER, SIZE };

#define AT(field) offsetof(struct tutti_suite_options, field)

static const struct row {
    enum kind kind;
    char letter;
    const char *name, *value;
    size_t offset;
    const char *help;
} rows[] = {
    { HEADING, .help = "Which tests" },
    { PATHS, 'c', "config", "FILE", AT(files), "another way to give a FILE" },
    { TEXT, 0, "test-name", "GLOBS", AT(test_names), "the tests to keep, as in 'All*:Gather.*:-*Graph'" },
    { TEXT, 0, "suite-name", "GLOBS", AT(suite_names), "the suites to keep" },
    { FLAG, 0, "skip-mpi-check", NULL, AT(skips_launched), "leave out tests with more than one rank" },
    { INTEGER, 0, "level", "N", AT(level), "the level to run and take parameters from (HIP_TEST_LEVEL)" },
    { TEXT, 0, "levels", "FILE", AT(levels_file), "the levels' definitions; alone, runs Tutti's own tests" },
    { TEXT, 0, "with-tag", "GLOBS", AT(tags), "the tags of level YAML to keep" },
    { TEXT, 0, "platform", "NAMES", AT(platforms), "what `disabled` is compared with (nvidia_linux)" },
    { FLAG, 0, "strict", NULL, AT(is_strict), "skip a testlist's strict=false lines" },
    { FLAG, 0, "runxfail", NULL, AT(runs_xfail), "run its xfail= lines" },
    { TEXT, 0, "hasgpu", "NAMES", AT(gpu_kinds), "run its lines with these hasgpu= values" },

    { HEADING, .help = "How they run" },
    { PATHS, 0, "bin-dir", "DIR", AT(bin_folders), "where the programs are; may be repeated" },
    { WORDS, 0, "launcher", "COMMAND", AT(launcher), "tutti, mpirun, mpiexec, srun, or the path of one" },
    { FLAG, 0, "mpich", NULL, AT(is_mpich), "use MPICH's launcher and its flags" },
    { WORDS, 0, "mpi-args", "FLAGS", AT(launcher_flags), "more flags for the launcher" },
    { TEXT, 0, "system", "NAME", AT(system), "the profile in system_env_variables and mpi_args" },
    { INTEGER, 'j', "jobs", "N", AT(jobs), "tests at once, as far as their ranks have cores; 0 is all (1)" },
    { NUMBER, 0, "timeout", "SECONDS", AT(timeout), "every test's limit, in place of the plan's; 0 is none" },
    { SIZE, 0, "max-log", "SIZE", AT(most_log_bytes), "fail a test that prints more; 0 is no limit (1G)" },
    { INTEGER, 0, "gpus", "N", AT(gpus), "this machine's GPUs, in place of those that CUDA counts" },
    { INTEGER, 0, "np", "N", AT(default_ranks),
      "ranks for a matrix (NP, or 8) or a testlist's bare line (2)" },
    { INTEGER, 0, "maxnp", "N", AT(most_ranks), "the most ranks for a line of a testlist" },
    { FLAG, 0, "rerun-failed", NULL, AT(reruns), "run a failed test again; it is flaky if it then passes" },
    { FLAG, 0, "stop-on-rerun-failure", NULL, AT(stops_on_rerun_failure),
      "start no more tests if it fails again" },
    { FLAG, 0, "fail-on-flaky", NULL, AT(fails_on_flaky), "end with status 1 if a test was flaky" },
    { FLAG, 0, "fail-on-skip", NULL, AT(fails_on_skip), "end with status 1 if a test or a case was skipped" },

    { HEADING, .help = "Building" },
    { FLAG, 0, "build", NULL, AT(builds), "run the plan's build step first, in a folder of its own" },
    { FLAG, 0, "coverage-report", NULL, AT(reports_coverage),
      "build, run, then report with gcovr or llvm-cov" },
    { FLAG, 0, "no-build", NULL, AT(never_builds), "never build" },
    { PATH, 0, "build-dir", "DIR", AT(build_folder), "the build to test; with --build, a new one to make" },
    { TEXT, 0, "rccl-build-type", "TYPE", AT(build_type), "debug or release, in place of the plan's" },
    { FLAG, 0, "skip-tests", NULL, AT(skips_tests), "only build, or only report coverage" },

    { HEADING, .help = "Output" },
    { FLAG, 0, "list", NULL, AT(lists), "print a line for each test, and run nothing" },
    { FLAG, 'n', "dry-run", NULL, AT(is_dry_run),
      "print each test's environment and command, and run nothing" },
    { FLAG, 'v', "verbose", NULL, AT(is_verbose), "print every test's command and log" },
    { PATH, 'o', "output", "DIR", AT(output_folder), "for logs and reports (suite-results/DATE_TIME)" },
    { TEXT, 0, "report-suffix", "TEXT", AT(output_suffix), "added to that folder's default name" },
    { PATH, 0, "json", "FILE", AT(report_paths[TUTTI_SUITE_JSON]), "in place of DIR/results.json" },
    { PATH, 0, "junit", "FILE", AT(report_paths[TUTTI_SUITE_JUNIT]), "in place of DIR/junit.xml" },
    { PATH, 0, "tap", "FILE", AT(report_paths[TUTTI_SUITE_TAP]), "in place of DIR/results.tap" },
    { PATH, 0, "html", "FILE", AT(report_paths[TUTTI_SUITE_HTML]), "in place of DIR/report.html" },
    { TEXT, 0, "baseline", "FILE", AT(baseline_file), "an earlier results.json; a slower benchmark fails" },
    { NUMBER, 0, "tolerance", "PERCENT", AT(tolerance_percent), "how much slower it may be (10)" },
};

static void print_usage(void)
{
    puts("usage: tutti suite [OPTIONS] FILE...\n"
         "Runs test plans: RCCL's runner JSON, GIN matrices, MPICH's testlists and hip-tests' level YAML.\n"
         "The exit status is 1 if a test failed or timed out, and 2 for a bad plan or option.");
    for (const struct row *row = rows; row < rows + TUTTI_COUNT_OF(rows); row++) {
        if (row->kind == HEADING)
            printf("\n%s\n", row->help);
        else
            printf("  %3s --%-22s %s\n", row->letter ? tutti_text("-%c,", row->letter) : "",
                   tutti_text("%s %s", row->name, row->value ? row->value : ""), row->help);
    }
}

static void store(struct tutti_suite_options *options, const struct row *row, const char *flag)
{
    void *field = (char *)options + row->offset;
    if ((row->kind == PATH || row->kind == PATHS) && !*optarg)
        tutti_die_of_usage("%s needs a value", flag);
    switch (row->kind) {
    case TEXT:
        *(const char **)field = optarg;
        break;
    case PATH:
        *(const char **)field = tutti_path_from(NULL, optarg);
        break;
    case PATHS:
        tutti_words_add(field, optarg);
        break;
    case WORDS:
        if (!tutti_words_unquote(field, optarg))
            tutti_die_of_usage("%s has a quote that is not closed", flag);
        break;
    case INTEGER:
        if (field == &options->level && tutti_text_after(optarg, "level_"))
            optarg += strlen("level_");
        *(int *)field = (int)tutti_args_integer(flag, optarg, 0, TUTTI_SUITE_MOST_RANKS);
        break;
    case NUMBER:
        *(double *)field = tutti_args_number(flag, optarg, 0, TUTTI_SUITE_MOST_SECONDS);
        break;
    case SIZE:
        *(size_t *)field = tutti_args_bytes(flag, optarg);
        break;
    default:
        *(bool *)field = true;
    }
}

static void complete(struct tutti_suite_options *options)
{
    const char *level = tutti_variable_get("HIP_TEST_LEVEL", NULL);
    if (options->level < 0 && level) {
        const char *digits = tutti_text_after(level, "level_");
        options->level =
            (int)tutti_args_integer("HIP_TEST_LEVEL", digits ? digits : level, 0, TUTTI_SUITE_MOST_LEVEL);
    }
    if (!options->files.count && !options->levels_file && options->level < 0)
        tutti_die_of_usage("suite needs a test plan, as in `tutti suite plan.json`; --help says more");
    if (options->stops_on_rerun_failure && !options->reruns)
        tutti_die_of_usage("--stop-on-rerun-failure needs --rerun-failed");
    if (options->builds && options->never_builds)
        tutti_die_of_usage("--build and --no-build contradict each other");
    if (options->build_type)
        tutti_args_choice("--rccl-build-type", options->build_type, (const char *[]){ "debug", "release" },
                          2);

    /* A variable that names a build is no request to change it. */
    if (!options->build_folder && !options->builds) {
        const char *named = tutti_variable_get("RCCL_LIB_PATH", tutti_variable_get("RCCL_BUILD_DIR", NULL));
        options->build_folder = named ? tutti_path_from(NULL, named) : NULL;
    }
    options->builds |= options->reports_coverage && !options->never_builds && !options->build_folder;
}

bool tutti_suite_options_parse(struct tutti_suite_options *options, int argc, char **argv)
{
    *options = (struct tutti_suite_options){
        .platforms = "nvidia_linux",
        .level = -1,
        .jobs = 1,
        .gpus = -1,
        .default_ranks = -1,
        .most_ranks = -1,
        .timeout = -1,
        .most_log_bytes = 1024 * TUTTI_MIB,
        .tolerance_percent = 10,
    };
    struct option known[TUTTI_COUNT_OF(rows) + 2] = { { "help", no_argument, NULL, 'h' } }, *next = known + 1;
    int values[TUTTI_COUNT_OF(rows)];
    for (size_t i = 0; i < TUTTI_COUNT_OF(rows); i++) {
        values[i] = rows[i].letter ? rows[i].letter : CHAR_MAX + 1 + (int)i;
        if (rows[i].kind != HEADING)
            *next++ = (struct option){ rows[i].name, rows[i].value != NULL, NULL, values[i] };
    }

    for (int found = 0; found != -1;) {
        char flag[TUTTI_FLAG_BYTES], **files = argv + optind;
        int count = 0;
        found = tutti_args_next_among(argc, argv, known, flag, files, &count);
        tutti_words_extend(&options->files, (struct tutti_words){ (const char **)files, (size_t)count });
        if (found == 'h') {
            print_usage();
            return false;
        }
        for (size_t i = 0; i < TUTTI_COUNT_OF(rows); i++)
            if (values[i] == found)
                store(options, &rows[i], flag);
    }
    complete(options);
    return true;
}
