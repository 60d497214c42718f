/* text.h: strings, in the pool. */
#ifndef TUTTI_CLI_SUITE_TEXT_H
#define TUTTI_CLI_SUITE_TEXT_H

#include <stdio.h>

#include "cli/suite/pool.h"

#define TUTTI_BLANKS " \t\n\r\v\f"

TUTTI_PRINTF(1) char *tutti_text(const char *format, ...);
char *tutti_text_copy(const char *start, size_t bytes);
char *tutti_text_trim(const char *text);
char *tutti_text_replace(const char *text, const char *old, const char *new);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *tutti_text_after(const char *text, const char *prefix);
bool tutti_text_ends_with(const char *text, const char *suffix);
/* With a space for each control character and ? for each stray byte, so that it can neither steer a terminal
 * nor start a line. */
char *tutti_text_line(const char *text);
/* "1 test", "2 tests". */
char *tutti_text_count(size_t count, const char *noun);
/* "0.25 s", "3 min 20 s". */
char *tutti_text_duration(double seconds);

/* A string that is written piece by piece. */
struct tutti_draft {
    FILE *out;
    char *text;
    size_t bytes;
};
FILE *tutti_draft_begin(struct tutti_draft *draft);
char *tutti_draft_end(struct tutti_draft *draft);

#endif
