/* console.h: what `tutti suite` prints. */
#ifndef TUTTI_CLI_SUITE_CONSOLE_H
#define TUTTI_CLI_SUITE_CONSOLE_H

#include "cli/suite/run.h"
#include "cli/suite/shown.h"

void tutti_console_list(const struct tutti_suite *suite);
void tutti_console_dry_run(const struct tutti_run *run);
/* Ends with the line `N passed, N failed, N skipped`. */
void tutti_console_summary(const struct tutti_run *run);

struct tutti_progress {
    const struct tutti_run *run;
    bool are_steps, is_terminal;
    size_t done, count;
    /* Work is in the baseline's seconds, or else in tests. */
    double work_done, work_left;
    uint64_t start_ns, last_finish_ns;
};

struct tutti_progress tutti_progress_begin(const struct tutti_run *run, struct tutti_result *const *results,
                                           size_t count, bool are_steps);
/* On a terminal, redraws the last line. */
void tutti_progress_show(const struct tutti_progress *progress, struct tutti_words running);
void tutti_progress_finish(struct tutti_progress *progress, const struct tutti_result *result);

#endif
