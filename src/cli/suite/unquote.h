/* unquote.h: the text of a quoted value in YAML or JSON.
 *
 * libfyaml 0.7 finds and checks these values well, but misreads some: runs of '' and a backslash near the end
 * of a line. */
#ifndef TUTTI_CLI_SUITE_UNQUOTE_H
#define TUTTI_CLI_SUITE_UNQUOTE_H

#include <stddef.h>

/* `inside` is what stands between two of `quote`, in a value that a parser has accepted. The result is in
 * the pool. */
const char *tutti_unquote(char quote, const char *inside, size_t bytes);

#endif
