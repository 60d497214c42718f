/* variables.h: this process's environment. */
#ifndef TUTTI_CLI_VARIABLES_H
#define TUTTI_CLI_VARIABLES_H

#include <stdbool.h>
#include <stdlib.h>

/* `otherwise` if it is unset or empty. */
static inline const char *tutti_variable_get(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* These die if they cannot. */
void tutti_variable_set(const char *name, const char *value, bool overwrite);
void tutti_variable_set_number(const char *name, int value);

#endif
