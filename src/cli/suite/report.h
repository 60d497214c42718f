/* report.h: a finished run, as files. */
#ifndef TUTTI_CLI_SUITE_REPORT_H
#define TUTTI_CLI_SUITE_REPORT_H

#include "cli/suite/run.h"
#include "cli/suite/shown.h"

/* How much of an attempt's log a report holds. */
static inline size_t tutti_report_log_bytes(const struct tutti_attempt *attempt)
{
    return tutti_status_is_failure(attempt->status) ? 256 * TUTTI_KIB : 16 * TUTTI_KIB;
}

const char *tutti_report_path(const struct tutti_run *run, enum tutti_suite_format format);
/* In UTC, as ISO 8601. */
const char *tutti_report_time(const struct tutti_run *run);
const char *tutti_report_host(void);

/* Before any test runs: refuses a path that cannot be written or that holds the run's own input, and empties
 * an earlier run's reports, so that they cannot be taken for those of a run that is killed. */
void tutti_reports_prepare(const struct tutti_run *run);
/* Writes every format. Returns false, having said why, if one could not be written. */
bool tutti_reports_write(const struct tutti_run *run);

/* ---- The formats ---- */

void tutti_results_json_write(FILE *out, const struct tutti_run *run);
void tutti_junit_write(FILE *out, const struct tutti_run *run);
void tutti_tap_write(FILE *out, const struct tutti_run *run);
void tutti_html_write(FILE *out, const struct tutti_run *run);
/* Bus bandwidth and time against size, as inline SVG. */
void tutti_plots_write(FILE *out, const struct tutti_curves *curves);

#endif
