/* evidence.h: what a program says of itself, in its log and in its framework's report. */
#ifndef TUTTI_CLI_SUITE_EVIDENCE_H
#define TUTTI_CLI_SUITE_EVIDENCE_H

#include "cli/suite/files.h"
#include "cli/suite/run.h"

/* Starts zeroed. A string is the first of its kind. */
struct tutti_evidence {
    struct tutti_tally cases;
    bool has_cases; /* even if none */
    bool has_disabled_case;
    size_t begun_cases;
    struct tutti_sites sites;
    const char *failure, *skip, *catch2_skip;
    size_t no_errors_lines;
    const char *other_line, *warning_line;
    char last_line[TUTTI_LOG_LINE_BYTES];
};

void tutti_evidence_read_gtest(const struct tutti_attempt *attempt, struct tutti_evidence *evidence);
void tutti_evidence_read_pytest(const struct tutti_attempt *attempt, struct tutti_evidence *evidence);
void tutti_evidence_read_mpich(const struct tutti_attempt *attempt, struct tutti_evidence *evidence);
/* For a program whose framework the plan does not name: GoogleTest, Catch2 under hip-tests, or MPICH's. */
void tutti_evidence_read_any(const struct tutti_attempt *attempt, struct tutti_evidence *evidence);

#endif
