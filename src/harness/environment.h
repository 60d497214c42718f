/* environment.h: the variables that a case's workers start with. */
#ifndef TUTTI_HARNESS_ENVIRONMENT_H
#define TUTTI_HARNESS_ENVIRONMENT_H

#include <tutti_test.h>

/* An array for execve(), to be freed, of strings that are not copied. `variant` may be NULL.
 * `ranks` is the most that the process will hold at once. */
const char **tutti_environment_create(const struct tutti_test_options *options, const char *variant,
                                      int ranks);

#endif
