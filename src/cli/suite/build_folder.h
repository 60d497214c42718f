/* build_folder.h: a build step may change only a folder that is empty, or that such a step made. */
#ifndef TUTTI_CLI_SUITE_BUILD_FOLDER_H
#define TUTTI_CLI_SUITE_BUILD_FOLDER_H

#include "cli/suite/words.h"

bool tutti_build_folder_is_ours(const char *folder);
/* Refuses any other. */
void tutti_build_folders_check(struct tutti_words folders);
/* Creates them if need be, and makes them ours. */
void tutti_build_folders_mark(struct tutti_words folders);

#endif
