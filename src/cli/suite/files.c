#include "cli/suite/files.h"

#include <errno.h>
#include <string.h>

#include "cli/args.h"
#include "cli/suite/paths.h"
#include "cli/suite/place.h"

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

void tutti_file_write(const char *folder, const char *name, const char *text)
{
    tutti_path_create(folder);
    const char *path = tutti_path_from(folder, name);
    FILE *file = fopen(path, "we");
    if (!file || (fputs(text, file) < 0) | fclose(file))
        tutti_die("cannot write %s: %s", path, strerror(errno));
}
