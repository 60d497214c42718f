#include "cli/suite/files.h"

#include <errno.h>
#include <fts.h>
#include <libgen.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/args.h"

enum { MESSAGE_BYTES = 1024, MOST_WARNINGS = 100, MOST_POOL_MIB = 512 };

char *tutti_place_text(struct tutti_place place, const char *text)
{
    const char *line = place.line ? tutti_text(":%d", place.line) : "";
    return tutti_text_line(tutti_text("%s%s: %s", place.file, line, text));
}

static const char *message_at(struct tutti_place place, const char *format, va_list arguments)
{
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    return tutti_place_text(place, message);
}

void tutti_place_refuse(struct tutti_place place, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = message_at(place, format, arguments);
    va_end(arguments);
    tutti_die_of_usage("%s", message);
}

void tutti_place_warn(struct tutti_place place, const char *format, ...)
{
    static size_t warnings;
    if (warnings++ == MOST_WARNINGS)
        fputs("tutti: warning: further warnings are left out\n", stderr);
    if (warnings > MOST_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "tutti: warning: %s\n", message_at(place, format, arguments));
    va_end(arguments);
}

void tutti_place_check_memory(struct tutti_place place)
{
    if (tutti_pool_bytes() > MOST_POOL_MIB * TUTTI_MIB)
        tutti_place_refuse(place, "the plan expands to more than the limit of %d MiB", MOST_POOL_MIB);
}

/* Returns the line of the first NUL, or 0. */
static int clean(char *text, size_t bytes)
{
    const char *end = text + bytes, *body = tutti_text_after(text, "\xef\xbb\xbf");
    int line = 1;
    for (const char *at = body ? body : text; at < end; at++) {
        if (*at == '\0')
            return line;
        if (*at == '\r' && at[1] == '\n')
            continue;
        *text = *at == '\r' ? '\n' : *at;
        line += *text++ == '\n';
    }
    *text = '\0';
    return 0;
}

char *tutti_file_read(const char *path, size_t most_bytes, const char **problem)
{
    struct tutti_place place = { path, 0 };
    FILE *file = fopen(path, "re");
    if (!file) {
        *problem = tutti_place_text(place, strerror(errno));
        return NULL;
    }
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    char piece[BUFSIZ];
    size_t bytes = 0;
    while (bytes <= most_bytes && !feof(file) && !ferror(file))
        bytes += fwrite(piece, 1, fread(piece, 1, sizeof piece, file), out);
    const char *cause = ferror(file) ? strerror(errno) : NULL;
    fclose(file);

    char *text = tutti_draft_end(&draft);
    if (bytes > most_bytes)
        cause = tutti_text("the file is larger than the limit of %zu MiB", most_bytes / TUTTI_MIB);
    if (!cause && (place.line = clean(text, bytes)))
        cause = "this is not UTF-8 text: it holds a zero byte";
    *problem = cause ? tutti_place_text(place, cause) : NULL;
    return cause ? NULL : text;
}

void tutti_file_scan(const char *path, void (*take)(void *context, char *line), void *context)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    for (int byte = 0; byte != EOF;) {
        char line[TUTTI_LOG_LINE_BYTES];
        size_t bytes = 0;
        while ((byte = getc_unlocked(file)) != EOF && byte != '\n')
            if (bytes < sizeof line - 1)
                line[bytes++] = (char)(byte ? byte : '?');
        line[bytes] = '\0';
        if (bytes)
            take(context, line);
    }
    fclose(file);
}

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
    struct tutti_words folders = tutti_words_split(tutti_text_variable("PATH", "/usr/bin:/bin"), ":");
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
