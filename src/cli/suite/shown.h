/* shown.h: a plan's or a program's text as any report may show it: with secrets masked, and inert. */
#ifndef TUTTI_CLI_SUITE_SHOWN_H
#define TUTTI_CLI_SUITE_SHOWN_H

#include "cli/suite/command.h"

/* One line, of a length that a table has room for. */
const char *tutti_shown_text(const char *text);
const char *tutti_shown_value(const struct tutti_pair *variable);
struct tutti_words tutti_shown_arguments(const struct tutti_command *command);
/* These three are quoted for a shell. */
const char *tutti_shown_folder(const struct tutti_command *command);
const char *tutti_shown_command(const struct tutti_command *command);
const char *tutti_shown_environment(const struct tutti_command *command);
/* The whole log, or whole lines from its start and its end. It has no control character but LF and tab. */
const char *tutti_shown_log(const char *path, size_t most_bytes);

#endif
