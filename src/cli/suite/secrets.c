#include "cli/suite/secrets.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* A shorter value is masked only beside its name. It would otherwise be found in every log. */
enum { LEAST_SECRET_BYTES = 6, LEAST_TOKEN_BYTES = 20, MOST_NAME_BYTES = 128 };

#define VALUE_ENDS TUTTI_BLANKS "\"'&"

static struct tutti_map known;
static bool starts_known[UCHAR_MAX + 1];

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_' || byte == '-';
}

static size_t name_bytes(const char *text)
{
    size_t bytes = 0;
    while (is_name_byte(text[bytes]))
        bytes++;
    return bytes;
}

bool tutti_secret_is_named(const char *name, size_t bytes)
{
    static const char *const endings[] = { "secret", "secrets",      "token",      "password",
                                           "passwd", "passphrase",   "credential", "credentials",
                                           "apikey", "authorization" };
    static const char *const words[] = { "key", "pass", "auth", "cookie", "pat" };
    for (size_t start = 0, end; start < bytes && bytes <= MOST_NAME_BYTES; start = end + 1) {
        for (end = start; end < bytes && isalpha((unsigned char)name[end]);)
            end++;
        for (size_t i = 0; i < TUTTI_COUNT_OF(endings); i++) {
            size_t length = strlen(endings[i]);
            if (end - start >= length && strncasecmp(name + end - length, endings[i], length) == 0)
                return true;
        }
        /* As in API_KEY, but neither in SSH_AUTH_SOCK nor in a log's "key=3". */
        for (size_t i = 0; start > 0 && end == bytes && i < TUTTI_COUNT_OF(words); i++)
            if (end - start == strlen(words[i]) && strncasecmp(name + start, words[i], end - start) == 0)
                return true;
    }
    return false;
}

/* Each line of a value counts by itself, since a reason quotes one line of a log. */
static void learn(const char *name, size_t bytes, const char *value)
{
    if (!value || !tutti_secret_is_named(name, bytes))
        return;
    struct tutti_words lines = tutti_words_split(value, "\r\n\t");
    for (size_t i = 0; i < lines.count; i++) {
        const char *secret = tutti_text_trim(lines.items[i]);
        if (strlen(secret) >= LEAST_SECRET_BYTES) {
            tutti_map_put(&known, secret, secret);
            starts_known[(unsigned char)*secret] = true;
        }
    }
}

/* Takes NAME=value, --name=value and --name value. */
static void learn_words(const char *const *words)
{
    for (; words && *words; words++) {
        size_t bytes = strcspn(*words, "=");
        if ((*words)[bytes])
            learn(*words, bytes, *words + bytes + 1);
        else if (**words == '-')
            learn(*words, bytes, words[1]);
    }
}

static void learn_variables(const struct tutti_map *variables)
{
    for (size_t i = 0; i < variables->count; i++)
        learn(variables->pairs[i].key, strlen(variables->pairs[i].key), variables->pairs[i].value);
}

static void learn_tests(struct tutti_suite_tests tests)
{
    for (size_t i = 0; i < tests.count; i++) {
        learn_variables(&tests.items[i]->environment);
        learn_variables(&tests.items[i]->rerun_environment);
        learn_words(tests.items[i]->wrapper.items);
        learn_words(tests.items[i]->arguments.items);
        learn_words(tests.items[i]->launch.flags.items);
    }
}

void tutti_secrets_learn(const struct tutti_suite *suite)
{
    learn_words((const char *const *)environ);
    learn_words(suite->options->launcher.items);
    learn_words(suite->options->launcher_flags.items);
    learn_tests(suite->steps);
    learn_tests(suite->tests);
}

static size_t known_bytes_at(const char *text)
{
    size_t longest = 0;
    for (size_t i = 0; starts_known[(unsigned char)*text] && i < known.count; i++)
        if (tutti_text_after(text, known.pairs[i].key))
            longest = tutti_max(longest, strlen(known.pairs[i].key));
    return longest;
}

/* For a name that starts at `text`: how long a secret is that it announces, `*offset` bytes on. */
static size_t announced_bytes_at(const char *text, size_t *offset)
{
    static const char *const prefixes[] = { "ghp_", "gho_", "ghs_",  "github_pat_", "glpat-",
                                            "hf_",  "sk-",  "xoxb-", "xoxp-",       "AKIA" };
    size_t bytes = name_bytes(text);
    *offset = 0;
    for (size_t i = 0; bytes >= LEAST_TOKEN_BYTES && i < TUTTI_COUNT_OF(prefixes); i++)
        if (tutti_text_after(text, prefixes[i]))
            return bytes;

    const char *user = tutti_text_after(text + bytes, "://");
    if (user) {
        const char *colon = user + strcspn(user, ":/@" TUTTI_BLANKS);
        size_t length = *colon == ':' ? strcspn(colon + 1, "/@" TUTTI_BLANKS) : 0;
        *offset = (size_t)(colon + 1 - text);
        return length && colon[1 + length] == '@' ? length : 0;
    }
    /* NAME=value, or "name": "value" as in JSON. */
    const char *sign = text + bytes + (text[bytes] == '"' || text[bytes] == '\'');
    bool is_member = sign > text + bytes && *sign == ':';
    const char *value = tutti_text_after(text, "Bearer ");
    value = value ? value : tutti_text_after(text, "Authorization: Basic ");
    if (!value && (is_member || text[bytes] == '=') && tutti_secret_is_named(text, bytes))
        value = sign + 1 + (is_member ? strspn(sign + 1, " ") : 0);
    if (!value)
        return 0;
    char quote = *value;
    bool is_quoted = quote == '"' || quote == '\'';
    *offset = (size_t)(value - text) + is_quoted;
    return strcspn(text + *offset, is_quoted ? (char[]){ quote, '\n', '\0' } : VALUE_ENDS);
}

const char *tutti_secrets_mask(const char *text)
{
    struct tutti_draft draft;
    FILE *out = tutti_draft_begin(&draft);
    const char *secret = text, *secret_end = text;
    for (const char *at = text; *at; at++) {
        size_t offset = 0, bytes = known_bytes_at(at);
        if (!bytes && at >= secret_end && is_name_byte(*at) && (at == text || !is_name_byte(at[-1])))
            bytes = announced_bytes_at(at, &offset);
        if (bytes && at + offset + bytes > secret_end) {
            secret = at >= secret_end || at < secret ? at + offset : secret;
            secret_end = at + offset + bytes;
        }
        if (at == secret && at < secret_end)
            fputs(TUTTI_SECRET_MASK, out);
        else if (at < secret || at >= secret_end)
            putc_unlocked(*at, out);
    }
    return tutti_draft_end(&draft);
}
