/* markup.h: text that stays text in XML and HTML. */
#ifndef TUTTI_CLI_SUITE_MARKUP_H
#define TUTTI_CLI_SUITE_MARKUP_H

#include <stdio.h>

#include "base/util.h"

/* As fprintf(), but with %s alone. The strings are escaped for an element or an attribute, and bytes that are
 * not UTF-8 become U+FFFD. */
TUTTI_PRINTF(2) void tutti_markup_print(FILE *out, const char *format, ...);

#endif
