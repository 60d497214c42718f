#include "cli/suite/words.h"

#include <ctype.h>
#include <string.h>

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
