/* secrets.h: keeps what look like passwords and tokens out of reports. */
#ifndef TUTTI_CLI_SUITE_SECRETS_H
#define TUTTI_CLI_SUITE_SECRETS_H

#include "cli/suite/model.h"

#define TUTTI_SECRET_MASK "***"

/* Notes the secrets in this process's environment, and in the tests' variables and arguments. */
void tutti_secrets_learn(const struct tutti_suite *suite);

/* Whether a variable or an option of this name holds one. */
bool tutti_secret_is_named(const char *name, size_t bytes);

/* Masks those that were noted, the value in any NAME=value or JSON member whose name tells, the password in a
 * URL or an HTTP header, and tokens with a well-known prefix. */
const char *tutti_secrets_mask(const char *text);

#endif
