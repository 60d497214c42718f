#include "cli/variables.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/args.h"

void tutti_variable_set(const char *name, const char *value, bool overwrite)
{
    if (setenv(name, value, overwrite))
        tutti_die("cannot set %s: %s", name, strerror(errno));
}

void tutti_variable_set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    tutti_variable_set(name, text, true);
}
