#include "trace/event.h"

#include <inttypes.h>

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

/* ---- JSON ---- */

void tutti_log_header_write_json(FILE *out, enum tutti_log_end end)
{
    fprintf(out, "{\"format\":\"" TUTTI_LOG_JSON_NAME "\",\"version\":%d,\"end\":%d}\n", TUTTI_LOG_FORMAT,
            end);
}

static void write_counts(FILE *out, const char *key, const uint64_t *counts, int ranks)
{
    fprintf(out, ",\"%s\":[", key);
    for (int rank = 0; rank < ranks; rank++)
        fprintf(out, "%s%" PRIu64, rank ? "," : "", counts[rank]);
    fputc(']', out);
}

static void write_operation(FILE *out, const struct tutti_event *event)
{
    enum tutti_kind kind = tutti_event_kind(event);
    int ranks = (event->words - TUTTI_EVENT_CALL_WORDS) / 2;
    fprintf(out, ",\"count\":%" PRIu64 ",\"type\":\"%s\"", event->count, tutti_type_name(event->type));
    if (!tutti_kind_is_collective(kind))
        fprintf(out, ",\"peer\":%d", event->root);
    else if (tutti_shape_has_root(tutti_shape_of(kind)))
        fprintf(out, ",\"root\":%d", event->root);
    if (tutti_kind_is_collective(kind) && tutti_shape_reduces(tutti_shape_of(kind)))
        fprintf(out, ",\"op\":\"%s\"", tutti_op_name(event->op));
    if (ranks) {
        write_counts(out, "sendcounts", event->counts, ranks);
        write_counts(out, "recvcounts", event->counts + ranks, ranks);
    }
    fprintf(out, ",\"stream\":%u", event->stream);
}

static void write_other(FILE *out, const struct tutti_event *event)
{
    const struct tutti_event_form *form = tutti_event_form(event->code);
    for (int i = 0; form->keys[i]; i++)
        fprintf(out, ",\"%s\":%" PRId64, form->keys[i], event->numbers[i]);
    if (form->text_key) {
        fprintf(out, ",\"%s\":", form->text_key);
        tutti_json_string(out, tutti_event_text(event));
    }
}

void tutti_event_write_json(FILE *out, const struct tutti_event *event)
{
    fprintf(out, "{\"event\":\"%s\",\"time\":%" PRIu64 ",\"thread\":%" PRIu32, tutti_event_name(event->code),
            event->time_ns, event->thread);
    if (event->comm)
        fprintf(out, ",\"comm\":%" PRIu32, event->comm);
    if (event->serial)
        fprintf(out, ",\"serial\":%" PRIu32, event->serial);
    (tutti_event_is_operation(event->code) ? write_operation : write_other)(out, event);
    for (int bit = 0; bit < TUTTI_EVENT_FLAG_COUNT; bit++)
        if (event->flags >> bit & 1)
            fprintf(out, ",\"%s\":true", tutti_event_flag_names[bit]);
    fputs("}\n", out);
}
