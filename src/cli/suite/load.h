/* load.h: from the files on the command line to the tests that are to run. */
#ifndef TUTTI_CLI_SUITE_LOAD_H
#define TUTTI_CLI_SUITE_LOAD_H

#include "cli/suite/model.h"

/* Reads the options' files, and keeps the tests that they select. Refuses bad input, and an empty result. */
void tutti_suite_load(struct tutti_suite *suite);
/* Adds a file with this text, in whichever format it is. */
void tutti_suite_read(struct tutti_suite *suite, const char *path, const char *text);

/* ---- Its parts ---- */

void tutti_suite_read_runner(struct tutti_suite *suite, const struct tutti_node *root);
void tutti_suite_read_matrix(struct tutti_suite *suite, const struct tutti_node *root);
void tutti_suite_read_testlist(struct tutti_suite *suite, const char *path, const char *text);
void tutti_suite_read_levels(struct tutti_suite *suite, const struct tutti_node *root);
/* Defines the anchors that every group file uses. */
void tutti_suite_define_levels(struct tutti_suite *suite);
/* Applies the filters, and ends the program if one names nothing. */
void tutti_suite_select(struct tutti_suite *suite);

#endif
