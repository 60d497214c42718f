#include "base/settings.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

struct row;
/* Returns NULL, or what it expected instead. */
typedef const char *parser(const struct row *row, const char *text, uint64_t *value);

struct row {
    struct tutti_setting setting;
    parser *parse;
    const char *choices;
    size_t name_length;
};

static const char *parse_text(const struct row *row, const char *text, uint64_t *value)
{
    (void)row, (void)text;
    *value = 0;
    return NULL;
}

static bool find_choice(const char *choices, const char *text, size_t text_length, uint64_t *position)
{
    for (*position = 0; *choices; ++*position) {
        size_t length = strcspn(choices, "|");
        if (text_length == length && strncasecmp(text, choices, length) == 0)
            return true;
        choices += length + (choices[length] == '|');
    }
    return false;
}

static const char *parse_choice(const struct row *row, const char *text, uint64_t *value)
{
    return find_choice(row->choices, text, strlen(text), value) ? NULL : row->choices;
}

bool tutti_setting_read_list(const char *text, const char *choices, uint64_t *listed, bool *is_inverted)
{
    bool knew_all = true;
    *listed = 0;
    *is_inverted = *text == '^';
    for (text += *is_inverted; *(text += strspn(text, ", ")) && *text != ';';) {
        size_t length = strcspn(text, ", ;");
        uint64_t position;
        bool is_known = find_choice(choices, text, length, &position);
        *listed |= (uint64_t)is_known << position;
        knew_all &= is_known;
        text += length;
    }
    return knew_all;
}

/* NCCL's lists for single collectives, as in "LL;allreduce:^LL", are accepted and change nothing. */
static const char *parse_protocols(const struct row *row, const char *text, uint64_t *value)
{
    (void)row;
    bool is_inverted;
    if (text[strcspn(text, ":;")] == ':')
        text = "^";
    bool knew_all = tutti_setting_read_list(text, "LL|LL128|Simple", value, &is_inverted);
    *value ^= is_inverted ? TUTTI_PROTOCOL_ANY : 0;
    return knew_all && *value ? NULL : "a list that leaves at least one of LL, LL128 and Simple";
}

static const char *parse_number(const struct row *row, const char *text, uint64_t *value)
{
    (void)row;
    char *end;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && *value <= INT_MAX ? NULL : "a whole number";
}

static const char *parse_duration(const struct row *row, const char *text, uint64_t *value)
{
    static const struct {
        const char *suffix;
        uint64_t ns;
    } units[] = { { "ms", TUTTI_MS_NS },
                  { "s", TUTTI_SECOND_NS },
                  { "m", 60 * TUTTI_SECOND_NS },
                  { "h", 3600 * TUTTI_SECOND_NS } };
    (void)row;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    for (size_t i = 0; i < TUTTI_COUNT_OF(units) && isdigit((unsigned char)*text); i++) {
        bool unit_fits = strcasecmp(end, units[i].suffix) == 0 || (number == 0 && !*end);
        if (unit_fits && !__builtin_mul_overflow(number, units[i].ns, value))
            return NULL;
    }
    return "a whole number with a unit (ms, s, m or h), or 0";
}

#define ROW(id, variable, parser, initial, choices, help)                   \
    { { variable, initial, help, TUTTI_SETTING_##id == TUTTI_SETTING_JOB }, \
      parse_##parser,                                                       \
      choices,                                                              \
      sizeof(variable) - 1 },
static const struct row rows[] = { TUTTI_SETTINGS(ROW) };
#undef ROW

const struct tutti_setting *tutti_setting_get(int index)
{
    return index >= 0 && index < TUTTI_SETTING_COUNT ? &rows[index].setting : NULL;
}

const char *tutti_setting_chosen(enum tutti_setting_id id)
{
    return tutti_variable_get(rows[id].setting.name, NULL);
}

const char *tutti_setting_text(enum tutti_setting_id id)
{
    return tutti_variable_get(rows[id].setting.name, rows[id].setting.initial);
}

enum { LONGEST_NAME = 63 };

/* The insertions, deletions and substitutions between `typed` and a setting's name, ignoring case. */
static size_t edit_distance(const char *typed, size_t typed_length, const char *name)
{
    size_t length = strnlen(name, LONGEST_NAME);
    size_t costs[LONGEST_NAME + 1];
    for (size_t j = 0; j <= length; j++)
        costs[j] = j;
    for (size_t i = 0; i < typed_length; i++) {
        size_t diagonal = costs[0]++;
        for (size_t j = 0; j < length; j++) {
            size_t substituted = diagonal + (toupper((unsigned char)typed[i]) != name[j]);
            diagonal = costs[j + 1];
            costs[j + 1] = tutti_min(substituted, tutti_min(costs[j], diagonal) + 1);
        }
    }
    return costs[length];
}

/* Or -1. */
static int find_row(const char *name, size_t length)
{
    int id = TUTTI_SETTING_COUNT - 1;
    while (id >= 0 && (rows[id].name_length != length || memcmp(rows[id].setting.name, name, length) != 0))
        id--;
    return id;
}

static void warn_if_unknown(const char *typed, size_t length)
{
    if (find_row(typed, length) >= 0)
        return;
    const char *nearest = NULL;
    size_t least = 4; /* any further and a hint would mislead */
    for (size_t i = 0; i < TUTTI_COUNT_OF(rows); i++) {
        const char *name = rows[i].setting.name;
        size_t distance = edit_distance(typed, length, name);
        if (distance < least)
            least = distance, nearest = name;
    }
    if (nearest)
        tutti_warn("%.*s is not a setting; did you mean %s?", (int)length, typed, nearest);
    else
        tutti_warn("%.*s is not a setting; `tutti info` lists them", (int)length, typed);
}

static void warn_of_unknown_names(void)
{
    static const char prefix[] = "TUTTI_", harness_prefix[] = "TUTTI_TEST_", level_prefix[] = "TUTTI_LEVEL";
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&warned))
        return;
    for (char **entry = environ; entry && *entry; entry++)
        if (strncasecmp(*entry, prefix, strlen(prefix)) == 0 &&
            strncmp(*entry, harness_prefix, strlen(harness_prefix)) != 0 &&
            strncmp(*entry, level_prefix, strlen(level_prefix)) != 0)
            warn_if_unknown(*entry, strcspn(*entry, "="));
}

static struct tutti_settings defaults;
static uint32_t second_letters[UCHAR_MAX + 1]; /* of the names, by their first: a bit each */

static uint32_t bit_of(char letter)
{
    return UINT32_C(1) << (unsigned char)letter % 32;
}

static void study_rows(void)
{
    for (int id = 0; id < TUTTI_SETTING_COUNT; id++) {
        rows[id].parse(&rows[id], rows[id].setting.initial, &defaults.values[id]);
        second_letters[(unsigned char)*rows[id].setting.name] |= bit_of(rows[id].setting.name[1]);
    }
}

/* In one pass, since a getenv() for each would be a fifth of a split's time. */
static void find_texts(const char *texts[TUTTI_SETTING_COUNT])
{
    for (char **entry = environ; entry && *entry; entry++) {
        uint32_t letters = second_letters[(unsigned char)**entry];
        const char *end = letters && letters & bit_of((*entry)[1]) ? strchr(*entry, '=') : NULL;
        int id = end ? find_row(*entry, (size_t)(end - *entry)) : -1;
        if (id >= 0 && !texts[id])
            texts[id] = end + 1;
    }
}

ncclResult_t tutti_settings_read(struct tutti_settings *settings)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, study_rows);
    warn_of_unknown_names();
    const char *texts[TUTTI_SETTING_COUNT] = { NULL };
    find_texts(texts);
    *settings = defaults;
    ncclResult_t result = ncclSuccess;
    for (int id = 0; id < TUTTI_SETTING_COUNT; id++) {
        const struct row *row = &rows[id];
        const char *expected =
            texts[id] && *texts[id] ? row->parse(row, texts[id], &settings->values[id]) : NULL;
        if (!expected)
            continue;
        result = TUTTI_FAIL(ncclInvalidArgument, "%s is \"%.64s\", but must be %s", row->setting.name,
                            texts[id], expected);
        settings->values[id] = defaults.values[id];
    }
    return result;
}
