/* coverage.h: coverage of the build that was tested: GCC's through gcovr, and Clang's through llvm-cov. */
#ifndef TUTTI_CLI_SUITE_COVERAGE_H
#define TUTTI_CLI_SUITE_COVERAGE_H

#include "cli/suite/run.h"

/* Before the tests, clears what earlier ones have counted. */
void tutti_coverage_begin(const struct tutti_run *run);
void tutti_coverage_report(struct tutti_run *run);

#endif
