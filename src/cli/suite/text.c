#include "cli/suite/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"
#include "cli/printable.h"

FILE *tutti_draft_begin(struct tutti_draft *draft)
{
    draft->out = open_memstream(&draft->text, &draft->bytes);
    if (!draft->out)
        tutti_die("out of memory");
    return draft->out;
}

char *tutti_draft_end(struct tutti_draft *draft)
{
    if (fclose(draft->out))
        tutti_die("out of memory");
    char *text = tutti_text_copy(draft->text, draft->bytes);
    free(draft->text);
    return text;
}

char *tutti_text(const char *format, ...)
{
    struct tutti_draft draft;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(tutti_draft_begin(&draft), format, arguments);
    va_end(arguments);
    return tutti_draft_end(&draft);
}

char *tutti_text_copy(const char *start, size_t bytes)
{
    return memcpy(tutti_pool_take(bytes + 1), start, bytes);
}

char *tutti_text_trim(const char *text)
{
    text += strspn(text, TUTTI_BLANKS);
    size_t bytes = strlen(text);
    while (bytes && isspace((unsigned char)text[bytes - 1]))
        bytes--;
    return tutti_text_copy(text, bytes);
}

char *tutti_text_replace(const char *text, const char *old, const char *new)
{
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        fprintf(out, "%.*s%s", (int)(found - text), text, new);
    fputs(text, out);
    return tutti_draft_end(&draft);
}

const char *tutti_text_after(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

bool tutti_text_ends_with(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

char *tutti_text_line(const char *text)
{
    char *line = tutti_text_copy(text, strlen(text));
    for (char *at = line; *at;) {
        size_t bytes = tutti_printable_bytes(at);
        if (!bytes)
            *at = iscntrl((unsigned char)*at) ? ' ' : '?';
        at += bytes;
    }
    return line;
}

char *tutti_text_count(size_t count, const char *noun)
{
    return tutti_text("%zu %s%s", count, noun, count == 1 ? "" : "s");
}

char *tutti_text_duration(double seconds)
{
    long whole = (long)(seconds + 0.5);
    if (whole >= 3600)
        return tutti_text("%ld h %ld min", whole / 3600, whole / 60 % 60);
    if (whole >= 60)
        return tutti_text("%ld min %ld s", whole / 60, whole % 60);
    return tutti_text("%.*f s", seconds == (double)whole ? 0 : 2, seconds);
}
