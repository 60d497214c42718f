/* words.h: lists of strings, in the pool. */
#ifndef TUTTI_CLI_SUITE_WORDS_H
#define TUTTI_CLI_SUITE_WORDS_H

#include "cli/suite/text.h"

/* Starts zeroed. Once it has an item, a NULL follows the last. */
struct tutti_words {
    const char **items;
    size_t count;
};
void tutti_words_add(struct tutti_words *words, const char *word);
void tutti_words_extend(struct tutti_words *words, struct tutti_words more);
#define TUTTI_WORDS_ADD(words, ...)                                           \
    tutti_words_extend(words,                                                 \
                       (struct tutti_words){ (const char *[]){ __VA_ARGS__ }, \
                                             sizeof((const char *[]){ __VA_ARGS__ }) / sizeof(char *) })
bool tutti_words_have(struct tutti_words words, const char *word);
/* Gives no empty words. */
struct tutti_words tutti_words_split(const char *text, const char *separators);
/* Adds the words of `text`, with a shell's quotes and backslashes but none of its expansions. Returns false
 * if a quote is left open. */
bool tutti_words_unquote(struct tutti_words *words, const char *text);
char *tutti_words_join(struct tutti_words words, const char *separator);
/* The word as a shell must be given it. */
const char *tutti_word_quote(const char *word);

#endif
