#include "cli/suite/build_folder.h"

#include "cli/args.h"
#include "cli/suite/files.h"
#include "cli/suite/paths.h"
#include "cli/suite/shown.h"

#define BUILD_MARK ".tutti-suite"

bool tutti_build_folder_is_ours(const char *folder)
{
    return tutti_path_exists(tutti_path_from(folder, BUILD_MARK));
}

void tutti_build_folders_check(struct tutti_words folders)
{
    for (size_t i = 0; i < folders.count; i++)
        if (!tutti_build_folder_is_ours(folders.items[i]) && tutti_path_find(folders.items[i], "").count)
            tutti_die_of_usage(
                "the build step would change %s, which it did not make; move that away, or test it as "
                "it is with --no-build",
                tutti_shown_text(folders.items[i]));
}

void tutti_build_folders_mark(struct tutti_words folders)
{
    for (size_t i = 0; i < folders.count; i++)
        tutti_file_write(folders.items[i], BUILD_MARK,
                         "`tutti suite --build` made this folder, and may change it.\n");
}
