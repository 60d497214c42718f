#include "cli/suite/shown.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "cli/suite/secrets.h"

enum { MOST_LINE_BYTES = 600 };

const char *tutti_shown_text(const char *text)
{
    text = tutti_secrets_mask(text);
    return tutti_text_line(strlen(text) > MOST_LINE_BYTES ? tutti_text("%.*s...", MOST_LINE_BYTES, text)
                                                          : text);
}

static bool names_secret(const char *name)
{
    return tutti_secret_is_named(name, strlen(name));
}

const char *tutti_shown_value(const struct tutti_pair *variable)
{
    const char *value = variable->value;
    return *value && names_secret(variable->key) ? TUTTI_SECRET_MASK : tutti_secrets_mask(value);
}

struct tutti_words tutti_shown_arguments(const struct tutti_command *command)
{
    struct tutti_words shown = { 0 };
    const char *const *words = command->argv.items;
    for (size_t i = 0; i < command->argv.count; i++) {
        bool follows_name = i > 0 && !strchr(words[i - 1], '=') && names_secret(words[i - 1]) &&
                            (*words[i - 1] == '-' || (i > 1 && tutti_text_ends_with(words[i - 2], "env")));
        tutti_words_add(&shown,
                        follows_name && *words[i] != '-' ? TUTTI_SECRET_MASK : tutti_secrets_mask(words[i]));
    }
    return shown;
}

/* Control characters are spelt as in bash's $'...', so that the word stays exact and on one line. */
static const char *quote(const char *word)
{
    if (strcmp(word, tutti_text_line(word)) == 0)
        return tutti_word_quote(word);
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    for (const unsigned char *at = (const unsigned char *)word; *at; at++)
        fprintf(out, !isprint(*at) || strchr("'\\", *at) ? "\\%03o" : "%c", *at);
    return tutti_text("$'%s'", tutti_draft_end(&draft));
}

const char *tutti_shown_folder(const struct tutti_command *command)
{
    return quote(tutti_secrets_mask(command->folder));
}

const char *tutti_shown_command(const struct tutti_command *command)
{
    struct tutti_words words = tutti_shown_arguments(command);
    for (size_t i = 0; i < words.count; i++)
        words.items[i] = quote(words.items[i]);
    return tutti_words_join(words, " ");
}

const char *tutti_shown_environment(const struct tutti_command *command)
{
    struct tutti_words settings = { 0 };
    for (size_t i = 0; i < command->environment.count; i++) {
        const struct tutti_pair *variable = &command->environment.pairs[i];
        tutti_words_add(&settings,
                        tutti_text("%s=%s", quote(variable->key), quote(tutti_shown_value(variable))));
    }
    return tutti_words_join(settings, " ");
}

/* Drops colours, and any other control characters. */
static char *read_part(int file, off_t offset, size_t bytes)
{
    char *text = tutti_pool_take(bytes + 1), *out = text;
    ssize_t count = pread(file, text, bytes, offset);
    for (ssize_t i = 0; i < count; i++) {
        if (text[i] == '\033' && text[i + 1] == '[')
            i += 2 + (ssize_t)strspn(text + i + 2, "0123456789;?");
        else if (!iscntrl((unsigned char)text[i]) || text[i] == '\n' || text[i] == '\t')
            *out++ = text[i];
    }
    *out = '\0';
    return text;
}

const char *tutti_shown_log(const char *path, size_t most_bytes)
{
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return "";
    size_t bytes = (size_t)lseek(file, 0, SEEK_END), head_bytes = most_bytes / 4,
           tail_bytes = most_bytes - head_bytes;
    char *text = read_part(file, 0, bytes > most_bytes ? head_bytes : bytes);
    if (bytes > most_bytes) {
        /* Half a secret would not be recognised. */
        const char *tail = strchrnul(read_part(file, (off_t)(bytes - tail_bytes), tail_bytes), '\n');
        const char *last = strrchr(text, '\n');
        text = tutti_text("%.*s[... the log has %zu bytes; see %s ...]%s", last ? (int)(last + 1 - text) : 0,
                          text, bytes, basename(path), *tail ? tail : "\n");
    }
    close(file);
    return tutti_secrets_mask(text);
}
