#include "cli/suite/paths.h"

#include <errno.h>
#include <fts.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/variables.h"

const char *tutti_path_from(const char *folder, const char *path)
{
    char current[PATH_MAX];
    if (*path == '/')
        return path;
    if (!folder && !getcwd(current, sizeof current))
        tutti_die("cannot name the current folder: %s", strerror(errno));
    const char *base = folder ? tutti_path_from(NULL, folder) : tutti_text("%s", current);
    while (tutti_text_after(path, "./"))
        path += 1 + strspn(path + 1, "/");
    if (!*path || strcmp(path, ".") == 0)
        return base;
    return tutti_text("%s%s%s", base, tutti_text_ends_with(base, "/") ? "" : "/", path);
}

const char *tutti_path_folder(const char *path)
{
    return dirname(tutti_text("%s", path));
}

static mode_t mode_of(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode : 0;
}

bool tutti_path_exists(const char *path)
{
    return mode_of(path) != 0;
}

bool tutti_path_is_folder(const char *path)
{
    return S_ISDIR(mode_of(path));
}

bool tutti_path_is_program(const char *path)
{
    return S_ISREG(mode_of(path)) && access(path, X_OK) == 0;
}

bool tutti_paths_are_one_file(const char *path, const char *other)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && (S_ISREG(a.st_mode) || S_ISDIR(a.st_mode)) &&
           a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

const char *tutti_path_search(const char *name)
{
    if (strchr(name, '/'))
        return tutti_path_is_program(name) ? tutti_path_from(NULL, name) : NULL;
    struct tutti_words folders = tutti_words_split(tutti_variable_get("PATH", "/usr/bin:/bin"), ":");
    for (size_t i = 0; i < folders.count; i++) {
        const char *path = tutti_path_from(folders.items[i], name);
        if (tutti_path_is_program(path))
            return path;
    }
    return NULL;
}

void tutti_path_create(const char *folder)
{
    if (tutti_path_is_folder(folder))
        return;
    if (strcmp(tutti_path_folder(folder), folder) != 0)
        tutti_path_create(tutti_path_folder(folder));
    int error = mkdir(folder, ACCESSPERMS) ? errno : 0;
    if (!tutti_path_is_folder(folder))
        tutti_die("cannot create the folder %s: %s", tutti_text_line(folder), strerror(error));
}

struct tutti_words tutti_path_find(const char *folder, const char *suffix)
{
    struct tutti_words paths = { 0 };
    FTS *walk =
        fts_open((char *[]){ (char *)folder, NULL }, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    if (!walk)
        return paths;
    for (const FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info == FTS_F && tutti_text_ends_with(entry->fts_name, suffix))
            tutti_words_add(&paths, tutti_text("%s", entry->fts_path));
    fts_close(walk);
    return paths;
}

const char *tutti_path_of_command(void)
{
    static char path[PATH_MAX];
    if (!*path && !realpath("/proc/self/exe", path))
        tutti_die("cannot find this program: %s", strerror(errno));
    return path;
}

const char *tutti_path_of_tree(void)
{
    return tutti_path_folder(tutti_path_folder(tutti_path_of_command()));
}
