#include "cli/trace/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_COUNT (UINT64_C(1) << 48)
#define LONGEST_NS (UINT64_C(1) << 60)
#define LATEST_SECOND (INT64_C(1) << 33)

static void explain(struct tutti_input *input, const char *cause)
{
    char line[32] = "";
    if (input->line)
        snprintf(line, sizeof line, "line %" PRIu64 ", ", input->line);
    snprintf(input->problem, sizeof input->problem, "%sbyte %" PRIu64 ": %s", line, input->record_offset,
             cause);
}

bool tutti_input_fail(struct tutti_input *input, const char *format, ...)
{
    char cause[384];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!input->has_failed)
        explain(input, cause);
    input->has_failed = true;
    return false;
}

bool tutti_input_cut(struct tutti_input *input)
{
    if (input->is_live)
        return false;
    if (!input->has_failed)
        explain(input, "the file ends in the middle of a record");
    input->is_cut = true;
    return false;
}

void tutti_input_complain(const struct tutti_input *input, FILE *out)
{
    if (input->has_failed || input->is_cut)
        fprintf(out, "%s: %s: %s%s\n", program_invocation_short_name, input->path, input->problem,
                input->has_failed ? "" : "; what comes before it is used");
}

size_t tutti_input_take(struct tutti_input *input, void *to, size_t bytes)
{
    size_t got = 0;
    if (TUTTI_UNLIKELY(input->offset < input->start_bytes)) {
        got = tutti_min(bytes, input->start_bytes - input->offset);
        memcpy(to, input->start + input->offset, got);
    }
    got += fread_unlocked((char *)to + got, 1, bytes - got, input->file);
    if (got < bytes && ferror(input->file))
        tutti_input_fail(input, "%s", strerror(errno));
    input->offset += got;
    return got;
}

size_t tutti_input_take_line(struct tutti_input *input, char *to, size_t bytes)
{
    size_t got = 0;
    for (int byte = 0; got < bytes && byte != '\n'; to[got++] = (char)byte) {
        uint64_t offset = input->offset + got;
        byte = offset < input->start_bytes ? (unsigned char)input->start[offset] : getc_unlocked(input->file);
        if (byte == EOF)
            break;
    }
    if (ferror_unlocked(input->file))
        tutti_input_fail(input, "%s", strerror(errno));
    input->offset += got;
    return got;
}

bool tutti_input_take_all(struct tutti_input *input, void *to, size_t bytes)
{
    return tutti_input_take(input, to, bytes) == bytes ||
           (input->offset > input->record_offset && tutti_input_cut(input));
}

bool tutti_input_take_header(struct tutti_input *input, int64_t version, int64_t end)
{
    input->is_recognised = true;
    if (version > TUTTI_LOG_FORMAT)
        return tutti_input_fail(input,
                                "this log has version %" PRId64 ", and needs a newer Tutti than this one, "
                                "which reads up to %d",
                                version, TUTTI_LOG_FORMAT);
    if (version < 1 || end < 0 || end > TUTTI_LOG_WAS_STOPPED)
        return tutti_input_fail(input, "the header is corrupt");
    input->end = (enum tutti_log_end)end;
    input->is_live &= end == TUTTI_LOG_IS_OPEN;
    return true;
}

/* ---- Tutti's binary ---- */

/* A process that is killed leaves zeros, and perhaps records that have only their length. In a live log these
 * are yet to be filled in, and so are its end. */
static bool read_binary(struct tutti_input *input)
{
    struct tutti_event *event = &input->event;
    for (;;) {
        input->record_offset = input->offset;
        if (!tutti_input_take_all(input, event, 8))
            return false;
        if (!event->code && input->is_live)
            return false;
        if (!event->code && (event->flags || event->thread))
            return tutti_input_fail(input, "a record has no code");
        if (!event->code && !event->words)
            continue;
        if (event->words < TUTTI_EVENT_HEAD_WORDS || event->words > TUTTI_EVENT_MOST_WORDS)
            return tutti_input_fail(input, "a record claims %d bytes, but must have from %d to %d",
                                    8 * event->words, 8 * TUTTI_EVENT_HEAD_WORDS, 8 * TUTTI_EVENT_MOST_WORDS);
        if (!tutti_input_take_all(input, (char *)event + 8, 8 * (size_t)(event->words - 1)))
            return false;
        if (event->code)
            return true;
    }
}

static bool open_binary(struct tutti_input *input)
{
    struct tutti_log_header header;
    input->read = read_binary;
    if (tutti_input_take(input, &header, sizeof header) < sizeof header)
        return tutti_input_fail(input, "the file ends in its header");
    return tutti_input_take_header(input, header.version, header.end);
}

/* ---- What holds in every format ---- */

static bool check_operation(struct tutti_input *input)
{
    struct tutti_event *event = &input->event;
    enum tutti_kind kind = tutti_event_kind(event);
    struct tutti_shape shape = tutti_shape_of(kind);
    bool is_collective = tutti_kind_is_collective(kind), is_refused = event->flags & TUTTI_EVENT_REFUSED;
    int counts = event->words - TUTTI_EVENT_CALL_WORDS;
    if (is_collective && tutti_shape_is_uneven(shape) && !is_refused ? counts < 2 || counts % 2 : counts != 0)
        return tutti_input_fail(input, "%s has the wrong number of counts", tutti_kind_name(kind));
    if (event->type >= TUTTI_TYPE_LIMIT || !tutti_type_facts(event->type).bytes)
        return tutti_input_fail(input, "there is no type %d", event->type);
    if (!is_collective || !tutti_shape_reduces(shape))
        event->op = 0;
    else if (event->op >= TUTTI_OP_COUNT || !tutti_type_takes(event->type, event->op))
        return tutti_input_fail(input, "type %s has no operator %d", tutti_type_name(event->type), event->op);
    if (is_collective && !tutti_shape_has_root(shape))
        event->root = 0;
    uint64_t largest = event->count;
    for (int i = 0; i < counts; i++)
        largest = tutti_max(largest, event->counts[i]);
    return largest <= LARGEST_COUNT ||
           tutti_input_fail(input, "a count of %" PRIu64 " is above the limit of 2^48", largest);
}

static bool check_other(struct tutti_input *input)
{
    const struct tutti_event *event = &input->event;
    const struct tutti_event_form *form = tutti_event_form(event->code);
    if (!form)
        return tutti_input_fail(input, "there is no record of code %d", event->code);
    int text_bytes = 8 * (event->words - TUTTI_EVENT_HEAD_WORDS - tutti_event_number_count(form));
    if (form->text_key ? text_bytes <= 0 || text_bytes > TUTTI_EVENT_MOST_TEXT_BYTES ||
                             tutti_event_text(event)[text_bytes - 1]
                       : text_bytes != 0)
        return tutti_input_fail(input, "a record of %s has the wrong length", form->name);
    if (event->code == TUTTI_EVENT_PROCESS &&
        ((uint64_t)event->numbers[1] > LATEST_SECOND || (uint64_t)event->numbers[2] >= TUTTI_SECOND_NS))
        return tutti_input_fail(input, "the log's start is no date");
    return event->code != TUTTI_EVENT_RAN || (uint64_t)event->numbers[0] <= event->time_ns ||
           tutti_input_fail(input, "a call ran for longer than the log has lasted");
}

bool tutti_input_next(struct tutti_input *input)
{
    const struct tutti_event *event = &input->event;
    bool is_first = !event->code;
    if (input->offset >= input->limit) {
        input->record_offset = input->offset;
        return false;
    }
    if (input->has_failed || input->is_cut || !input->read(input))
        return false;
    if (event->flags >> TUTTI_EVENT_FLAG_COUNT || event->time_ns > LONGEST_NS)
        return tutti_input_fail(input, "a record's flags or time are corrupt");
    if (is_first != (event->code == TUTTI_EVENT_PROCESS))
        return tutti_input_fail(input, "a log has one process, in its first record");
    return tutti_event_is_operation(event->code) ? check_operation(input) : check_other(input);
}

/* A live log is read no further than it has come by now, since its writer may be the faster. */
static void look_for_writer(struct tutti_input *input)
{
    struct flock lock = { .l_type = F_WRLCK, .l_start = TUTTI_LOG_LARGEST_BYTES, .l_len = 1 };
    struct stat status;
    int fd = fileno(input->file);
    input->is_live = fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_RDLCK &&
                     lock.l_start == TUTTI_LOG_LARGEST_BYTES && fstat(fd, &status) == 0;
    if (input->is_live)
        input->limit = (uint64_t)status.st_size;
}

bool tutti_input_has_grown(const struct tutti_input *input)
{
    char first = 0;
    return input->is_live && pread(fileno(input->file), &first, 1, (off_t)input->record_offset) == 1 && first;
}

bool tutti_input_open(struct tutti_input *input, const char *path, FILE *file)
{
    *input = (struct tutti_input){ path, .file = file, .limit = UINT64_MAX };
    if (file) {
        look_for_writer(input);
        input->start_bytes = fread(input->start, 1, sizeof input->start, file);
    }
    if (!file || ferror(file) || !input->start_bytes) {
        snprintf(input->problem, sizeof input->problem, "%s",
                 !file || ferror(file) ? strerror(errno) : "it is empty");
        input->has_failed = true;
        return false;
    }
    if (memcmp(input->start, TUTTI_LOG_MAGIC, tutti_min(input->start_bytes, strlen(TUTTI_LOG_MAGIC))) == 0)
        return open_binary(input);
    /* RCCL's begins with a process id, whose last byte is 0. */
    return input->start_bytes > 3 && input->start[3] == 0 ? tutti_input_open_rccl(input)
                                                          : tutti_input_open_json(input);
}

void tutti_input_close(struct tutti_input *input)
{
    if (input->file)
        fclose(input->file);
    if (input->state)
        input->free_state(input->state);
    input->file = NULL, input->state = NULL;
}
