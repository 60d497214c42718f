/* text.h: strings, lists and maps. All lie in the pool. */
#ifndef TUTTI_CLI_SUITE_TEXT_H
#define TUTTI_CLI_SUITE_TEXT_H

#include <stdio.h>

#include "cli/suite/pool.h"

#define TUTTI_BLANKS " \t\n\r\v\f"

TUTTI_PRINTF(1) char *tutti_text(const char *format, ...);
char *tutti_text_copy(const char *start, size_t bytes);
char *tutti_text_trim(const char *text);
char *tutti_text_replace(const char *text, const char *old, const char *new);
/* What follows `prefix` in `text`, or NULL if it does not start so. */
const char *tutti_text_after(const char *text, const char *prefix);
bool tutti_text_ends_with(const char *text, const char *suffix);
/* The length of the printable UTF-8 character that `text` starts with, or 0. */
size_t tutti_text_printable_bytes(const char *text);
/* With a space for each control character and ? for each stray byte, so that it can neither steer a terminal
 * nor start a line. */
char *tutti_text_line(const char *text);
/* "1 test", "2 tests". */
char *tutti_text_count(size_t count, const char *noun);
/* "0.25 s", "3 min 20 s". */
char *tutti_text_duration(double seconds);
/* The value of one of this process's variables, or `otherwise` if it is unset or empty. */
const char *tutti_text_variable(const char *name, const char *otherwise);

/* A string that is written piece by piece. */
struct tutti_draft {
    FILE *out;
    char *text;
    size_t bytes;
};
FILE *tutti_draft_begin(struct tutti_draft *draft);
char *tutti_draft_end(struct tutti_draft *draft);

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

/* Starts zeroed, and keeps its keys in the order in which they first came. */
struct tutti_map {
    struct tutti_pair {
        const char *key;
        const void *value;
    } * pairs;
    size_t count;
    uint32_t *slots; /* a hash table of indices into `pairs`, from 1 */
    size_t slot_count;
};
const void *tutti_map_get(const struct tutti_map *map, const char *key);
__attribute__((nonnull)) void tutti_map_put(struct tutti_map *map, const char *key, const void *value);
void tutti_map_update(struct tutti_map *map, const struct tutti_map *stronger);

#endif
