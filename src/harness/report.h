/* report.h: verdicts on the console and in JSON, both in GoogleTest's forms. */
#ifndef TUTTI_HARNESS_REPORT_H
#define TUTTI_HARNESS_REPORT_H

#include "harness/supervise.h"

struct tutti_outcome {
    const struct tutti_test_case *test;
    struct tutti_verdict verdict;
    double seconds;
    enum tutti_site site;
};

void tutti_report_list(const struct tutti_outcome *outcomes, int count);
void tutti_report_start(const struct tutti_test_case *test);
void tutti_report_outcome(const struct tutti_outcome *outcome);
/* Ends with the line "N passed, N failed, N skipped". */
void tutti_report_summary(const struct tutti_outcome *outcomes, int count);
void tutti_report_json(const struct tutti_outcome *outcomes, int count, const char *path);

int tutti_outcomes_in_state(const struct tutti_outcome *outcomes, int count, enum tutti_state state);

#endif
