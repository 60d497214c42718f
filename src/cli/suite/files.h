/* files.h: the text of files. */
#ifndef TUTTI_CLI_SUITE_FILES_H
#define TUTTI_CLI_SUITE_FILES_H

#include <stddef.h>

/* A text file, without a byte-order mark and with LF for every line end. Or NULL, and then `problem` says
 * where and why. */
char *tutti_file_read(const char *path, size_t most_bytes, const char **problem);

/* Gives `take` each line of a log that is not empty: without its end, cut to fit TUTTI_LOG_LINE_BYTES,
 * and with ? for each zero byte. A missing file has no lines. */
enum { TUTTI_LOG_LINE_BYTES = 1024 };
void tutti_file_scan(const char *path, void (*take)(void *context, char *line), void *context);

/* Also makes the folder. Dies if it cannot. */
void tutti_file_write(const char *folder, const char *name, const char *text);

#endif
