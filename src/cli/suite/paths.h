/* paths.h: paths, and what lies at them. */
#ifndef TUTTI_CLI_SUITE_PATHS_H
#define TUTTI_CLI_SUITE_PATHS_H

#include "cli/suite/words.h"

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
