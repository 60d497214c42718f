/* input_json.c: logs in JSON Lines. */
#include "cli/trace/input.h"

#ifndef TUTTI_HAVE_FYAML

bool tutti_input_open_json(struct tutti_input *input)
{
    return tutti_input_fail(
        input, "this is no binary log of Tutti's or RCCL's, and JSON needs a build with libfyaml");
}

#else

#include <errno.h>
#include <libfyaml.h>
#include <stdlib.h>

#include "cli/args.h"

enum { MOST_FIELDS = 32, MOST_VALUES = 2 * (TUTTI_MAX_RANKS + MOST_FIELDS) };

/* A line's object is flat: each key has one value, or a list of them. */
struct reader {
    struct fy_diag *silence;
    struct fy_parser *parser;
    char line[TUTTI_LOG_MOST_LINE_BYTES + 1], texts[2 * TUTTI_LOG_MOST_LINE_BYTES];
    const char *values[MOST_VALUES];
    struct field {
        size_t key, count; /* its values follow the key's */
    } fields[MOST_FIELDS];
    size_t text_bytes, value_count, field_count;
};

static void free_reader(void *state)
{
    struct reader *reader = state;
    fy_parser_destroy(reader->parser);
    fy_diag_destroy(reader->silence);
    free(reader);
}

/* ---- Lines ---- */

/* The next that is not blank, or NULL. */
static const char *read_line(struct tutti_input *input, bool *is_whole)
{
    struct reader *reader = input->state;
    for (;;) {
        input->record_offset = input->offset;
        input->line++;
        size_t length = tutti_input_take_line(input, reader->line, TUTTI_LOG_MOST_LINE_BYTES);
        *is_whole = length && reader->line[length - 1] == '\n';
        reader->line[length] = '\0';
        if (strlen(reader->line) < length || (length == TUTTI_LOG_MOST_LINE_BYTES && !*is_whole))
            return tutti_input_fail(input, input->line == 1 ? "this is no log of Tutti's or RCCL's"
                                                            : "this is no line of text of at most 64 KiB"),
                   NULL;
        const char *text =
            reader->line + (input->line == 1 && strncmp(reader->line, "\xef\xbb\xbf", 3) == 0 ? 3 : 0);
        if (text[strspn(text, " \t\r\n")])
            return text;
        if (!*is_whole)
            return NULL;
    }
}

static bool add_scalar(struct reader *reader, struct fy_token *token, bool is_key)
{
    size_t length;
    const char *text = fy_token_get_text(token, &length);
    if (!text || reader->value_count == MOST_VALUES || (is_key && reader->field_count == MOST_FIELDS) ||
        length >= sizeof reader->texts - reader->text_bytes)
        return false;
    if (is_key)
        reader->fields[reader->field_count++] = (struct field){ reader->value_count, 0 };
    else
        reader->fields[reader->field_count - 1].count++;
    char *copy = memcpy(reader->texts + reader->text_bytes, text, length);
    copy[length] = '\0';
    reader->text_bytes += length + 1;
    reader->values[reader->value_count++] = copy;
    return true;
}

static bool parse_line(struct reader *reader, const char *text)
{
    enum { OUTSIDE, KEY, VALUE, LIST, DONE, WRONG } state = OUTSIDE;
    struct fy_parser *parser = reader->parser;
    reader->text_bytes = reader->value_count = reader->field_count = 0;
    if (fy_parser_reset(parser) != 0 || fy_parser_set_string(parser, text, strlen(text)) != 0)
        state = WRONG;
    for (struct fy_event *event; state != WRONG && (event = fy_parser_parse(parser));
         fy_parser_event_free(parser, event)) {
        if (event->type == FYET_MAPPING_START)
            state = state == OUTSIDE ? KEY : WRONG;
        else if (event->type == FYET_MAPPING_END)
            state = DONE;
        else if (event->type == FYET_SEQUENCE_START)
            state = state == VALUE ? LIST : WRONG;
        else if (event->type == FYET_SEQUENCE_END)
            state = KEY;
        else if (event->type == FYET_SCALAR)
            state =
                state == OUTSIDE || state == DONE || !add_scalar(reader, event->scalar.value, state == KEY)
                    ? WRONG
                : state == KEY   ? VALUE
                : state == VALUE ? KEY
                                 : LIST;
    }
    return state == DONE && !fy_parser_get_stream_error(parser);
}

/* ---- Fields. One that is absent is empty, or 0 ---- */

/* Most of those that it is given differ in their first letter. */
static bool is_same(const char *one, const char *other)
{
    return *one == *other && strcmp(one, other) == 0;
}

static const char *const *list_of(const struct tutti_input *input, const char *key, size_t *count)
{
    const struct reader *reader = input->state;
    for (const struct field *field = reader->fields; field < reader->fields + reader->field_count; field++)
        if (is_same(reader->values[field->key], key))
            return *count = field->count, &reader->values[field->key + 1];
    return *count = 0, NULL;
}

static const char *text_of(const struct tutti_input *input, const char *key)
{
    size_t count;
    const char *const *values = list_of(input, key, &count);
    return count ? *values : "";
}

static int64_t to_number(struct tutti_input *input, const char *key, const char *text, int64_t least,
                         int64_t most)
{
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (*end || errno || number < least || number > most)
        return tutti_input_fail(input, "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, key,
                                least, most);
    return number;
}

static int64_t number_of(struct tutti_input *input, const char *key, int64_t least, int64_t most)
{
    return to_number(input, key, text_of(input, key), least, most);
}

static const char *type_name(unsigned type)
{
    return tutti_type_facts(type).bytes ? tutti_type_name(type) : NULL;
}

static const char *op_name(unsigned op)
{
    return tutti_op_name(op);
}

static uint8_t choice_of(struct tutti_input *input, const char *key, const char *(*name_of)(unsigned),
                         unsigned limit)
{
    const char *text = text_of(input, key);
    for (unsigned value = 0; value < limit; value++) {
        const char *name = name_of(value);
        if (name && is_same(name, text))
            return (uint8_t)value;
    }
    return tutti_input_fail(input, "\"%s\" is missing, or has an unknown value", key);
}

/* ---- Events ---- */

static void read_operation(struct tutti_input *input)
{
    static const char *const keys[] = { "sendcounts", "recvcounts" };
    struct tutti_event *event = &input->event;
    enum tutti_kind kind = tutti_event_kind(event);
    bool is_collective = tutti_kind_is_collective(kind);
    event->count = (uint64_t)number_of(input, "count", 0, INT64_MAX);
    event->root = (int32_t)number_of(input, is_collective ? "root" : "peer", INT32_MIN, INT32_MAX);
    event->type = choice_of(input, "type", type_name, TUTTI_TYPE_LIMIT);
    if (is_collective && tutti_shape_reduces(tutti_shape_of(kind)))
        event->op = choice_of(input, "op", op_name, TUTTI_OP_COUNT);
    event->stream = (uint16_t)number_of(input, "stream", 0, UINT16_MAX);
    size_t counts[2];
    const char *const *lists[] = { list_of(input, keys[0], &counts[0]), list_of(input, keys[1], &counts[1]) };
    if (counts[0] != counts[1] || counts[0] > TUTTI_MAX_RANKS)
        counts[0] =
            tutti_input_fail(input, "the lists of counts must be of one length, up to %d", TUTTI_MAX_RANKS);
    for (size_t side = 0; side < 2; side++)
        for (size_t i = 0; i < counts[0]; i++)
            event->counts[side * counts[0] + i] =
                (uint64_t)to_number(input, keys[side], lists[side][i], 0, INT64_MAX);
    event->words = (uint16_t)(TUTTI_EVENT_CALL_WORDS + 2 * counts[0]);
}

static void read_other(struct tutti_input *input, const struct tutti_event_form *form)
{
    int64_t numbers[TUTTI_EVENT_MOST_NUMBERS];
    for (int i = 0; form->keys[i]; i++)
        numbers[i] = number_of(input, form->keys[i], INT64_MIN, INT64_MAX);
    tutti_event_make(&input->event, input->event.code, 0, numbers,
                     form->text_key ? text_of(input, form->text_key) : NULL);
}

static bool read_event(struct tutti_input *input)
{
    struct tutti_event *event = &input->event;
    bool is_whole;
    const char *text = read_line(input, &is_whole);
    if (!text)
        return false;
    if (!parse_line(input->state, text))
        return is_whole ? tutti_input_fail(input, "this is not a JSON object of one event")
                        : tutti_input_cut(input);
    event->code = choice_of(input, "event", tutti_event_name, TUTTI_EVENT_LIMIT);
    if (tutti_event_is_operation(event->code))
        read_operation(input);
    else if (event->code)
        read_other(input, tutti_event_form(event->code));
    event->time_ns = (uint64_t)number_of(input, "time", 0, INT64_MAX);
    event->thread = (uint32_t)number_of(input, "thread", 0, UINT32_MAX);
    event->comm = (uint32_t)number_of(input, "comm", 0, UINT32_MAX);
    event->serial = (uint32_t)number_of(input, "serial", 0, UINT32_MAX);
    event->flags = 0;
    for (int bit = 0; bit < TUTTI_EVENT_FLAG_COUNT; bit++)
        event->flags |= (strcmp(text_of(input, tutti_event_flag_names[bit]), "true") == 0) << bit;
    return !input->has_failed;
}

bool tutti_input_open_json(struct tutti_input *input)
{
    struct reader *reader = input->state = tutti_allocate(1, sizeof *reader);
    struct fy_diag_cfg silent;
    fy_diag_cfg_default(&silent);
    silent.fp = NULL;
    reader->silence = fy_diag_create(&silent);
    reader->parser = fy_parser_create(
        &(struct fy_parse_cfg){ .flags = FYPCF_QUIET | FYPCF_JSON_FORCE, .diag = reader->silence });
    if (!reader->silence || !reader->parser)
        tutti_die("out of memory");
    input->free_state = free_reader;
    input->read = read_event;

    bool is_whole;
    const char *text = read_line(input, &is_whole);
    if (text && text[0] == '{' && !text[1 + strspn(text + 1, "\r\n")])
        return tutti_input_fail(
            input, "this is not JSON Lines. If it is RCCL's text form, record to a name without .json");
    if (!text || !parse_line(reader, text) || strcmp(text_of(input, "format"), TUTTI_LOG_JSON_NAME) != 0)
        return tutti_input_fail(input, "this is no log of Tutti's or RCCL's");
    return tutti_input_take_header(input, number_of(input, "version", 0, INT64_MAX),
                                   number_of(input, "end", 0, INT64_MAX)) &&
           !input->has_failed;
}

#endif
