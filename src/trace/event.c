#include "trace/event.h"

#include "base/json.h"

const char *const tutti_event_flag_names[] = {
    "in_place", "refused", "timed", "captured", "queued", "reached"
};

const struct tutti_event_form *tutti_event_form(unsigned code)
{
#define KEYS(...)   \
    {               \
        __VA_ARGS__ \
    }
#define FORM(id, number, name, keys, text_key) [(number)-TUTTI_EVENT_PROCESS] = { name, KEYS keys, text_key },
    static const struct tutti_event_form forms[] = { TUTTI_EVENTS(FORM) };
#undef FORM
#undef KEYS
    return code - TUTTI_EVENT_PROCESS < TUTTI_COUNT_OF(forms) ? &forms[code - TUTTI_EVENT_PROCESS] : NULL;
}

const char *tutti_event_name(unsigned code)
{
    const struct tutti_event_form *form = tutti_event_form(code);
    return tutti_event_is_operation(code) ? tutti_kind_name(code - 1) : form ? form->name : NULL;
}

int tutti_event_number_count(const struct tutti_event_form *form)
{
    int count = 0;
    while (form->keys[count])
        count++;
    return count;
}

void tutti_event_make(struct tutti_event *event, enum tutti_event_code code, uint32_t comm,
                      const int64_t *numbers, const char *text)
{
    const struct tutti_event_form *form = tutti_event_form(code);
    size_t words = (size_t)tutti_event_number_count(form);
    for (size_t i = 0; i < words; i++)
        event->numbers[i] = numbers[i];
    if (form->text_key) {
        size_t length = text ? strnlen(text, TUTTI_EVENT_MOST_TEXT_BYTES - 1) : 0;
        event->numbers[words + length / 8] = 0;
        memcpy(&event->numbers[words], text ? text : "", length);
        words += length / 8 + 1;
    }
    event->code = (uint8_t)code, event->flags = 0;
    event->words = (uint16_t)(TUTTI_EVENT_HEAD_WORDS + words);
    event->comm = comm, event->serial = 0;
}

const char *tutti_event_text(const struct tutti_event *event)
{
    return (const char *)&event->numbers[tutti_event_number_count(tutti_event_form(event->code))];
}

/* ---- JSON. Each function writes at `at`, and returns its end. printf() is too slow ---- */

static char *put_unsigned(char *at, uint64_t number)
{
    char digits[20], *end = digits + sizeof digits, *first = end;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return mempcpy(at, first, (size_t)(end - first));
}

static char *put_signed(char *at, int64_t number)
{
    return number < 0 ? put_unsigned(stpcpy(at, "-"), -(uint64_t)number) : put_unsigned(at, (uint64_t)number);
}

static char *put_key(char *at, const char *key)
{
    return stpcpy(stpcpy(stpcpy(at, ",\""), key), "\":");
}

/* One of ours, which needs no escapes. */
static char *put_name(char *at, const char *name)
{
    return stpcpy(stpcpy(stpcpy(at, "\""), name), "\"");
}

/* Without memory for a stream, the event is kept and its text lost. */
static char *put_text(char *at, const char *text)
{
    FILE *out = fmemopen(at, sizeof "\\ufffd" * TUTTI_EVENT_MOST_TEXT_BYTES, "w");
    if (!out)
        return put_name(at, "");
    tutti_json_string(out, text);
    fclose(out);
    return strchr(at, '\0');
}

static char *put_counts(char *at, const uint64_t *counts, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        *at++ = rank ? ',' : '[';
        at = put_unsigned(at, counts[rank]);
    }
    return stpcpy(at, "]");
}

static char *put_operation(char *at, const struct tutti_event *event)
{
    enum tutti_kind kind = tutti_event_kind(event);
    int ranks = (event->words - TUTTI_EVENT_CALL_WORDS) / 2;
    at = put_unsigned(put_key(at, "count"), event->count);
    at = put_name(put_key(at, "type"), tutti_type_name(event->type));
    if (!tutti_kind_is_collective(kind))
        at = put_signed(put_key(at, "peer"), event->root);
    else if (tutti_shape_has_root(tutti_shape_of(kind)))
        at = put_signed(put_key(at, "root"), event->root);
    if (tutti_kind_is_collective(kind) && tutti_shape_reduces(tutti_shape_of(kind)))
        at = put_name(put_key(at, "op"), tutti_op_name(event->op));
    if (ranks) {
        at = put_counts(put_key(at, "sendcounts"), event->counts, ranks);
        at = put_counts(put_key(at, "recvcounts"), event->counts + ranks, ranks);
    }
    return put_unsigned(put_key(at, "stream"), event->stream);
}

static char *put_other(char *at, const struct tutti_event *event)
{
    const struct tutti_event_form *form = tutti_event_form(event->code);
    for (int i = 0; form->keys[i]; i++)
        at = put_signed(put_key(at, form->keys[i]), event->numbers[i]);
    return form->text_key ? put_text(put_key(at, form->text_key), tutti_event_text(event)) : at;
}

size_t tutti_log_header_to_json(enum tutti_log_end end, char line[TUTTI_LOG_MOST_LINE_BYTES])
{
    char *at = put_name(stpcpy(line, "{\"format\":"), TUTTI_LOG_JSON_NAME);
    at = put_unsigned(put_key(at, "version"), TUTTI_LOG_FORMAT);
    at = put_unsigned(put_key(at, "end"), end);
    return (size_t)(stpcpy(at, "}\n") - line);
}

size_t tutti_event_to_json(const struct tutti_event *event, char line[TUTTI_LOG_MOST_LINE_BYTES])
{
    _Static_assert(TUTTI_EVENT_MOST_WORDS * sizeof "18446744073709551615" + TUTTI_KIB <
                       TUTTI_LOG_MOST_LINE_BYTES,
                   "the longest lists of counts fit, with the keys");
    char *at = put_name(stpcpy(line, "{\"event\":"), tutti_event_name(event->code));
    at = put_unsigned(put_key(at, "time"), event->time_ns);
    at = put_unsigned(put_key(at, "thread"), event->thread);
    if (event->comm)
        at = put_unsigned(put_key(at, "comm"), event->comm);
    if (event->serial)
        at = put_unsigned(put_key(at, "serial"), event->serial);
    at = (tutti_event_is_operation(event->code) ? put_operation : put_other)(at, event);
    for (int bit = 0; bit < TUTTI_EVENT_FLAG_COUNT; bit++)
        if (event->flags >> bit & 1)
            at = stpcpy(put_key(at, tutti_event_flag_names[bit]), "true");
    return (size_t)(stpcpy(at, "}\n") - line);
}
