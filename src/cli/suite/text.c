#include "cli/suite/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "cli/args.h"

/* ---- Strings ---- */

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

size_t tutti_text_printable_bytes(const char *text)
{
    const unsigned char *at = (const unsigned char *)text;
    if (*at < 0x80)
        return !iscntrl(*at);
    bool is_control = at[0] == 0xc2 && at[1] < 0xa0; /* U+009B does the work of ESC [ */
    return is_control ? 0 : (size_t)tutti_utf8_length(at);
}

char *tutti_text_line(const char *text)
{
    char *line = tutti_text_copy(text, strlen(text));
    for (char *at = line; *at;) {
        size_t bytes = tutti_text_printable_bytes(at);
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

const char *tutti_text_variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

/* ---- Lists ---- */

void tutti_words_add(struct tutti_words *words, const char *word)
{
    words->items = tutti_pool_grow(words->items, words->count, sizeof *words->items);
    words->items[words->count++] = word;
}

void tutti_words_extend(struct tutti_words *words, struct tutti_words more)
{
    for (size_t i = 0; i < more.count; i++)
        tutti_words_add(words, more.items[i]);
}

bool tutti_words_have(struct tutti_words words, const char *word)
{
    for (size_t i = 0; i < words.count; i++)
        if (strcmp(words.items[i], word) == 0)
            return true;
    return false;
}

struct tutti_words tutti_words_split(const char *text, const char *separators)
{
    struct tutti_words words = { 0 };
    char *rest = tutti_text_copy(text, strlen(text));
    for (const char *word; (word = strsep(&rest, separators));)
        if (*word)
            tutti_words_add(&words, word);
    return words;
}

bool tutti_words_unquote(struct tutti_words *words, const char *text)
{
    char *out = tutti_pool_take(strlen(text) + 1), quote = '\0';
    while (*(text += strspn(text, TUTTI_BLANKS))) {
        tutti_words_add(words, out);
        for (; *text && (quote || !isspace((unsigned char)*text)); text++) {
            if (*text == quote)
                quote = '\0';
            else if (!quote && (*text == '\'' || *text == '"'))
                quote = *text;
            else if (*text == '\\' && text[1] && (!quote || (quote == '"' && strchr("\"\\$`", text[1]))))
                *out++ = *++text;
            else
                *out++ = *text;
        }
        out++;
    }
    return !quote;
}

char *tutti_words_join(struct tutti_words words, const char *separator)
{
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    for (size_t i = 0; i < words.count; i++)
        fprintf(out, "%s%s", i ? separator : "", words.items[i]);
    return tutti_draft_end(&draft);
}

const char *tutti_word_quote(const char *word)
{
    bool is_plain = *word;
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("_-+=.,:/@%^", *at);
    return is_plain ? word : tutti_text("'%s'", tutti_text_replace(word, "'", "'\\''"));
}

/* ---- Maps ---- */

static uint32_t *slot_of(const struct tutti_map *map, const char *key)
{
    size_t at = tutti_hash_text(0, key) % map->slot_count;
    while (map->slots[at] && strcmp(map->pairs[map->slots[at] - 1].key, key) != 0)
        at = (at + 1) % map->slot_count;
    return &map->slots[at];
}

const void *tutti_map_get(const struct tutti_map *map, const char *key)
{
    uint32_t index = map->count ? *slot_of(map, key) : 0;
    return index ? map->pairs[index - 1].value : NULL;
}

void tutti_map_put(struct tutti_map *map, const char *key, const void *value)
{
    if (2 * map->count >= map->slot_count) {
        map->slot_count = 4 * map->count + 8;
        map->slots = tutti_pool_take(map->slot_count * sizeof *map->slots);
        for (uint32_t i = 0; i < map->count; i++)
            *slot_of(map, map->pairs[i].key) = i + 1;
    }
    uint32_t *slot = slot_of(map, key);
    if (!*slot) {
        map->pairs = tutti_pool_grow(map->pairs, map->count, sizeof *map->pairs);
        *slot = (uint32_t)++map->count;
    }
    map->pairs[*slot - 1] = (struct tutti_pair){ key, value };
}

void tutti_map_update(struct tutti_map *map, const struct tutti_map *stronger)
{
    for (size_t i = 0; i < stronger->count; i++)
        tutti_map_put(map, stronger->pairs[i].key, stronger->pairs[i].value);
}
