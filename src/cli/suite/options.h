/* options.h: the command line of `tutti suite`. */
#ifndef TUTTI_CLI_SUITE_OPTIONS_H
#define TUTTI_CLI_SUITE_OPTIONS_H

#include "cli/suite/words.h"

enum { TUTTI_SUITE_MOST_RANKS = 1 << 20, TUTTI_SUITE_MOST_LEVEL = 99, TUTTI_SUITE_MOST_SECONDS = 100000000 };

enum tutti_suite_format {
    TUTTI_SUITE_JSON,
    TUTTI_SUITE_JUNIT,
    TUTTI_SUITE_TAP,
    TUTTI_SUITE_HTML,
    TUTTI_SUITE_FORMAT_COUNT
};

/* A string is NULL, and a number -1, where the option was not given and has no default. */
struct tutti_suite_options {
    struct tutti_words files;

    const char *test_names, *suite_names, *tags, *platforms, *levels_file, *system, *gpu_kinds;
    int level;
    bool skips_launched, is_strict, runs_xfail;

    struct tutti_words bin_folders, launcher, launcher_flags;
    bool is_mpich;
    int jobs, gpus, default_ranks, most_ranks;
    double timeout;
    size_t most_log_bytes;
    bool reruns, stops_on_rerun_failure, fails_on_flaky, fails_on_skip;

    bool builds, never_builds, skips_tests, reports_coverage;
    const char *build_folder, *build_type;

    bool is_dry_run, lists, is_verbose;
    const char *output_folder, *output_suffix, *report_paths[TUTTI_SUITE_FORMAT_COUNT], *baseline_file;
    double tolerance_percent;
};

/* Returns false if it has printed the help instead. */
bool tutti_suite_options_parse(struct tutti_suite_options *options, int argc, char **argv);

#endif
