#include "cli/trace/timeline.h"

#include <stdlib.h>

#include "base/json.h"
#include "cli/args.h"

/* Viewers drop slices that overlap, so calls that run at once spill into lanes below their rank's. */
enum { MOST_LANES = 64 };

struct track {
    int process, lanes;
    struct lane {
        int id;
        uint64_t end_ns;
    } lane[MOST_LANES];
};

void tutti_timeline_begin(struct tutti_timeline *timeline, FILE *out)
{
    *timeline = (struct tutti_timeline){ .out = out };
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
}

static void open_event(struct tutti_timeline *timeline, const char *phase, const char *name, int process,
                       int thread)
{
    fprintf(timeline->out, "%s\n{\"ph\":\"%s\",\"name\":\"%s\",\"pid\":%d,\"tid\":%d",
            timeline->has_event ? "," : "", phase, name, process, thread);
    timeline->has_event = true;
}

static void write_time(FILE *out, const char *key, uint64_t ns)
{
    fprintf(out, ",\"%s\":%" PRIu64 ".%03" PRIu64, key, ns / 1000, ns % 1000);
}

static void close_event(struct tutti_timeline *timeline, const char *key, const char *text)
{
    fprintf(timeline->out, ",\"args\":{\"%s\":", key);
    tutti_json_string(timeline->out, text);
    fputs("}}", timeline->out);
}

static int process_of(struct tutti_timeline *timeline, const struct tutti_log *log)
{
    int id = (int)(intptr_t)tutti_table_get(&timeline->processes, (uintptr_t)log);
    if (id)
        return id;
    char name[512];
    id = ++timeline->ids;
    tutti_table_put(&timeline->processes, (uintptr_t)log, (void *)(intptr_t)id);
    snprintf(name, sizeof name, "%.200s (pid %" PRId64 " on %.200s)", log->program ? log->program : "process",
             log->pid, log->host);
    open_event(timeline, "M", "process_name", id, id);
    close_event(timeline, "name", name);
    return id;
}

static void add_lane(struct tutti_timeline *timeline, struct track *track,
                     const struct tutti_logged_rank *rank)
{
    char name[512];
    snprintf(name, sizeof name, "rank %d of %08" PRIx32 "%s%.200s%s", rank->rank,
             tutti_short_name(rank->name), rank->label ? " " : "", rank->label ? rank->label : "",
             track->lanes ? ", meanwhile" : "");
    track->lane[track->lanes++].id = ++timeline->ids;
    open_event(timeline, "M", "thread_name", track->process, timeline->ids);
    close_event(timeline, "name", name);
}

static struct track *track_of(struct tutti_timeline *timeline, const struct tutti_logged_rank *rank)
{
    struct track *track = tutti_table_get(&timeline->tracks, (uintptr_t)rank);
    if (!track) {
        tutti_table_put(&timeline->tracks, (uintptr_t)rank, track = tutti_allocate(1, sizeof *track));
        track->process = process_of(timeline, rank->log);
        add_lane(timeline, track, rank);
    }
    return track;
}

void tutti_timeline_call(struct tutti_timeline *timeline, const struct tutti_logged_call *call,
                         uint64_t start_ns, uint64_t ns, enum tutti_part_state state)
{
    struct track *track = track_of(timeline, call->rank);
    int lane = 0;
    if (state != TUTTI_PART_ISSUED) {
        while (lane < MOST_LANES - 1 && track->lane[lane].end_ns > start_ns)
            lane++;
        if (lane == track->lanes)
            add_lane(timeline, track, call->rank);
        track->lane[lane].end_ns = start_ns + ns;
    }
    char text[256];
    snprintf(text, sizeof text, "%s%s", tutti_signature_describe(call->signature).text,
             state == TUTTI_PART_RUNNING ? ", which never finished" : "");
    open_event(timeline, state == TUTTI_PART_ISSUED ? "i" : "X", tutti_kind_name(call->signature.kind),
               track->process, track->lane[lane].id);
    write_time(timeline->out, "ts", start_ns);
    if (state != TUTTI_PART_ISSUED)
        write_time(timeline->out, "dur", ns);
    close_event(timeline, "call", text);
}

void tutti_timeline_note(struct tutti_timeline *timeline, const struct tutti_log *log,
                         const struct tutti_event *event, const struct tutti_logged_rank *rank)
{
    const struct tutti_event_form *form = tutti_event_form(event->code);
    if (event->code == TUTTI_EVENT_PROGRAM ||
        (event->code != TUTTI_EVENT_ERROR && !(rank && rank->is_created)))
        return;
    const struct track *track = rank && rank->is_created ? track_of(timeline, rank) : NULL;
    int process = process_of(timeline, log);
    open_event(timeline, "i", form->name, process, track ? track->lane[0].id : process);
    write_time(timeline->out, "ts", event->time_ns + log->shift_ns);
    if (form->text_key)
        close_event(timeline, form->text_key, tutti_event_text(event));
    else
        fputc('}', timeline->out);
}

void tutti_timeline_unfinished(struct tutti_timeline *timeline, const struct tutti_log *log, uint64_t end_ns)
{
    for (size_t at = 0; at < log->running.capacity; at++) {
        const struct tutti_logged_call *call = log->running.entries[at].value;
        if (call)
            tutti_timeline_call(timeline, call, call->issued_ns, end_ns - call->issued_ns,
                                TUTTI_PART_RUNNING);
    }
}

void tutti_timeline_end(struct tutti_timeline *timeline)
{
    fputs("\n]}\n", timeline->out);
    tutti_table_free(&timeline->processes, NULL);
    tutti_table_free(&timeline->tracks, free);
}
