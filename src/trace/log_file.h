/* log_file.h: this process's recorded log on disk. What is appended survives SIGKILL. */
#ifndef TUTTI_TRACE_LOG_FILE_H
#define TUTTI_TRACE_LOG_FILE_H

#include "trace/event.h"

/* The first two need TUTTI_LOCK_RECORDER. */

/* Creates a new file, named after `pattern`, this process and `host`. Warns if it cannot. */
bool tutti_log_file_open(const char *pattern, const char *host);
/* At exit. Other threads may go on appending, to no effect. */
void tutti_log_file_close(void);
/* In a forked child, which leaves its parent's file alone. */
void tutti_log_file_forget(void);

const char *tutti_log_file_path(void);
/* From any thread. The first that finds no room warns, and ends the log. */
void tutti_log_file_append(const struct tutti_event *event);

#endif
