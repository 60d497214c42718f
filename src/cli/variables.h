/* variables.h: this process's environment. */
#ifndef TUTTI_CLI_VARIABLES_H
#define TUTTI_CLI_VARIABLES_H

#include "base/util.h"

/* These die if they cannot. */
void tutti_variable_set(const char *name, const char *value, bool overwrite);
void tutti_variable_set_number(const char *name, int value);

#endif
