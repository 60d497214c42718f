/* files.h: paths, the text of files, and messages about a place in one. */
#ifndef TUTTI_CLI_SUITE_FILES_H
#define TUTTI_CLI_SUITE_FILES_H

#include "cli/suite/text.h"

struct tutti_place {
    const char *file;
    int line; /* from 1; 0 for the file as a whole */
};
/* "FILE:LINE: text". */
char *tutti_place_text(struct tutti_place place, const char *text);
/* Ends the program with the status for bad input. */
TUTTI_PRINTF(2) _Noreturn void tutti_place_refuse(struct tutti_place place, const char *format, ...);
TUTTI_PRINTF(2) void tutti_place_warn(struct tutti_place place, const char *format, ...);
/* Refuses once what has been read fills more memory than any real plan. Call it wherever text multiplies. */
void tutti_place_check_memory(struct tutti_place place);

/* A text file, without a byte-order mark and with LF for every line end. Or NULL, and then `problem` says
 * where and why. */
char *tutti_file_read(const char *path, size_t most_bytes, const char **problem);

/* Gives `take` each line of a log that is not empty: without its end, cut to fit TUTTI_LOG_LINE_BYTES,
 * and with ? for each zero byte. A missing file has no lines. */
enum { TUTTI_LOG_LINE_BYTES = 1024 };
void tutti_file_scan(const char *path, void (*take)(void *context, char *line), void *context);

/* `path` as seen from `folder`, which NULL makes the current one. The result is absolute. */
const char *tutti_path_from(const char *folder, const char *path);
const char *tutti_path_folder(const char *path);
bool tutti_path_exists(const char *path);
bool tutti_path_is_folder(const char *path);
bool tutti_path_is_program(const char *path);
/* Whether both name one regular file or folder. */
bool tutti_paths_are_one_file(const char *path, const char *other);
/* The program of this name in PATH, or NULL. */
const char *tutti_path_search(const char *name);
/* Makes a folder and its parents, or dies. */
void tutti_path_create(const char *folder);
/* The regular files in and below a folder whose names end so. */
struct tutti_words tutti_path_find(const char *folder, const char *suffix);

/* The running `tutti`, and the folder that holds its bin folder. */
const char *tutti_path_of_command(void);
const char *tutti_path_of_tree(void);

#endif
