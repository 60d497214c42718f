#include "cli/trace/job.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cli/args.h"

/* Of operations that wait for a rank's part, and of communicators and pairs of ranks. */
#define MOST_WINDOW_BYTES (64 * TUTTI_MIB)
#define SPARE_WINDOW_BYTES (16 * TUTTI_MIB) /* for the last log that can go on */
#define MOST_TABLE_BYTES (1024 * TUTTI_MIB)

/* ---- Communicators ---- */

static struct tutti_series *add_series(struct tutti_job *job, struct tutti_joined_comm *comm, int members,
                                       int sender, int receiver)
{
    struct tutti_series *series = *comm->last_series = tutti_series_create(comm, members, sender, receiver);
    comm->last_series = &series->next;
    job->table_bytes +=
        sizeof *series + (size_t)members * sizeof *comm->members + tutti_series_operation_bytes(series);
    return series;
}

static struct tutti_joined_comm *add_comm(struct tutti_job *job, const struct tutti_logged_rank *rank)
{
    struct tutti_joined_comm *comm =
        tutti_allocate(1, sizeof *comm + (size_t)rank->ranks * sizeof *comm->members);
    *comm = (struct tutti_joined_comm){ job->comm_count++, rank->name, rank->ranks,
                                        .last_series = &comm->collectives };
    add_series(job, comm, comm->ranks, -1, -1);
    *job->last_comm = comm;
    job->last_comm = &comm->next;
    return comm;
}

/* An id may be used again, so a rank joins the first of that name which lacks it. */
static void join(struct tutti_job *job, struct tutti_logged_rank *rank)
{
    uint64_t key = rank->name << 16 | (uint64_t)rank->ranks;
    struct tutti_joined_comm *first = tutti_table_get(&job->names, key);
    if (!first)
        tutti_table_put(&job->names, key, first = add_comm(job, rank));
    struct tutti_joined_comm *latest = first->members[rank->rank].latest;
    if (latest && !latest->namesake)
        latest->namesake = add_comm(job, rank);
    struct tutti_joined_comm *comm = first->members[rank->rank].latest = latest ? latest->namesake : first;

    for (int other = 0; other < comm->ranks; other++) {
        if (comm->members[other].rank) {
            comm->has_several_clocks |= strcmp(comm->members[other].rank->log->host, rank->log->host) != 0;
            break;
        }
    }
    comm->members[rank->rank].rank = rank;
    comm->logged_ranks++;
    comm->has_gpus |= rank->device >= 0;
    comm->label = comm->label ? comm->label : rank->label;
    rank->owner = comm;
}

static void on_noted(void *context, struct tutti_log *log, const struct tutti_event *event,
                     struct tutti_logged_rank *rank)
{
    struct tutti_job *job = context;
    if (event->code == TUTTI_EVENT_CREATED)
        join(job, rank);
    job->other_transfers += event->code >= TUTTI_EVENT_PUT_SIGNAL;
    if (job->timeline)
        tutti_timeline_note(job->timeline, log, event, rank);
}

/* ---- Operations ---- */

/* Whether a rank that has a log has left its part undone. With `may_recover`, only ranks whose logs have more
 * to read count. */
static bool has_stalled(const struct tutti_series *series, bool may_recover)
{
    const struct tutti_operation *operation = tutti_series_front(series);
    for (int member = 0; member < series->members && operation->settled < series->members; member++) {
        const struct tutti_logged_rank *rank = series->comm->members[tutti_series_rank(series, member)].rank;
        enum tutti_part_state state = operation->parts[member].state;
        if (rank && (state == TUTTI_PART_RUNNING || state == TUTTI_PART_ABSENT) &&
            !(may_recover && rank->log->is_read))
            return true;
    }
    return false;
}

static void retire_front(struct tutti_job *job, struct tutti_series *series)
{
    bool is_stalled = has_stalled(series, false);
    tutti_series_examine_front(series, is_stalled && !has_stalled(series, true));
    if (!is_stalled && !series->dispute.number)
        tutti_timings_add(&job->timings, series, tutti_series_front(series), job->listing);
    tutti_series_drop_front(series);
    job->window_bytes -= tutti_series_operation_bytes(series);
}

/* Those that lack only ranks which have no log, or whose logs have ended. */
static void retire_hopeless(struct tutti_job *job)
{
    for (struct tutti_joined_comm *comm = job->comms; comm; comm = comm->next)
        for (struct tutti_series *series = comm->collectives; series; series = series->next)
            while (series->count && !has_stalled(series, true))
                retire_front(job, series);
}

static void retire_settled(struct tutti_job *job, struct tutti_series *series)
{
    while (series->count && tutti_series_front(series)->settled == series->members)
        retire_front(job, series);
}

static struct tutti_series *series_of(struct tutti_job *job, const struct tutti_logged_call *call)
{
    struct tutti_joined_comm *comm = call->rank->owner;
    if (tutti_kind_is_collective(call->signature.kind))
        return comm->collectives;
    bool sends = call->signature.kind == TUTTI_SEND;
    int sender = sends ? call->rank->rank : call->signature.root,
        receiver = sends ? call->signature.root : call->rank->rank;
    uint64_t key = (uint64_t)sender * TUTTI_MAX_RANKS + (uint64_t)receiver;
    struct tutti_series *series = tutti_table_get(&comm->pairs, key);
    if (!series)
        tutti_table_put(&comm->pairs, key, series = add_series(job, comm, 2, sender, receiver));
    return series;
}

static void on_issued(void *context, struct tutti_logged_call *first, bool is_group)
{
    struct tutti_job *job = context;
    (void)is_group;
    for (struct tutti_logged_call *call = first; call; call = call->next) {
        job->calls++;
        if (job->timeline && !(call->flags & TUTTI_EVENT_TIMED))
            tutti_timeline_call(job->timeline, call, call->issued_ns, 0, TUTTI_PART_ISSUED);
        if (call->flags & TUTTI_EVENT_REFUSED && !tutti_kind_is_collective(call->signature.kind))
            continue;
        struct tutti_series *series = call->owner = series_of(job, call);
        if (tutti_series_issue(series, call)) {
            job->window_bytes += tutti_series_operation_bytes(series);
            job->grown = series;
        }
        job->unmatched += call->number <= series->retired;
        retire_settled(job, series);
    }
}

static void on_ran(void *context, const struct tutti_logged_call *call, uint64_t start_ns, uint64_t ns)
{
    struct tutti_job *job = context;
    if (job->timeline)
        tutti_timeline_call(job->timeline, call, start_ns, ns, TUTTI_PART_DONE);
    tutti_series_ran(call->owner, call, start_ns, ns);
    retire_settled(job, call->owner);
}

/* ---- Merging ---- */

/* The logs that have an event left. The first `active` are a heap; the rest wait for those to catch up. */
struct merge {
    struct tutti_log **logs;
    size_t active, count;
    bool has_swept; /* since they were last woken */
};

static uint64_t time_of(const struct tutti_log *log)
{
    return log->input.event.time_ns + log->shift_ns;
}

static void swap(struct merge *merge, size_t one, size_t other)
{
    struct tutti_log *log = merge->logs[one];
    merge->logs[one] = merge->logs[other];
    merge->logs[other] = log;
}

static void sink(struct merge *merge, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < merge->active; at = child) {
        child += child + 1 < merge->active && time_of(merge->logs[child + 1]) < time_of(merge->logs[child]);
        if (time_of(merge->logs[at]) <= time_of(merge->logs[child]))
            return;
        swap(merge, at, child);
    }
}

static void wake_all(struct merge *merge)
{
    merge->active = merge->count;
    merge->has_swept = false;
    for (size_t at = merge->count / 2; at-- > 0;)
        sink(merge, at);
}

/* A rank may be far ahead of the others, or its machine's clock behind theirs. Only when no other log can
 * help are its oldest operations given up on. */
static bool must_wait(struct tutti_job *job, struct merge *merge)
{
    struct tutti_series *series = job->grown;
    job->grown = NULL;
    if (!series || job->window_bytes <= MOST_WINDOW_BYTES + (merge->active == 1 ? SPARE_WINDOW_BYTES : 0))
        return false;
    if (merge->active > 1)
        return true;
    if (!merge->has_swept) {
        merge->has_swept = true;
        retire_hopeless(job);
        if (job->window_bytes <= MOST_WINDOW_BYTES)
            return true; /* which wakes all */
    }
    while (series->count && job->window_bytes > MOST_WINDOW_BYTES + SPARE_WINDOW_BYTES)
        retire_front(job, series);
    return false;
}

static bool take_event(struct tutti_job *job, struct merge *merge, const struct tutti_log_listener *listener)
{
    struct tutti_log *log = merge->logs[0];
    job->end_ns = tutti_max(job->end_ns, time_of(log));
    tutti_log_take(log, listener);
    if (job->table_bytes > MOST_TABLE_BYTES)
        tutti_input_fail(&log->input,
                         "the job's communicators and pairs of ranks take more than the limit of 1 GiB");
    bool waits = must_wait(job, merge), is_over = !tutti_input_next(&log->input);
    if (waits || is_over)
        swap(merge, 0, --merge->active);
    if (is_over) {
        swap(merge, merge->active, --merge->count);
        log->is_read = true;
    }
    if (merge->active < merge->count && (!merge->active || job->window_bytes < MOST_WINDOW_BYTES / 2))
        wake_all(merge);
    sink(merge, 0);
    return !log->input.has_failed;
}

/* A rank of a running job is held up only if its log stays as it is for a while. */
static void conclude_logs(struct tutti_job *job)
{
    enum { WATCH_US = 250000 };
    if (tutti_job_live_logs(job))
        usleep(WATCH_US);
    for (size_t i = 0; i < job->log_count; i++) {
        tutti_log_conclude(job->logs[i]);
        if (job->timeline)
            tutti_timeline_unfinished(job->timeline, job->logs[i], job->end_ns);
    }
}

static void merge_logs(struct tutti_job *job)
{
    const struct tutti_log_listener listener = { on_issued, on_ran, on_noted, job };
    struct merge merge = { .logs = tutti_allocate(job->log_count, sizeof *merge.logs) };
    uint64_t began_ns = UINT64_MAX;
    for (size_t i = 0; i < job->log_count; i++)
        began_ns = tutti_min(began_ns, job->logs[i]->began_ns);
    for (size_t i = 0; i < job->log_count; i++) {
        job->logs[i]->shift_ns = job->logs[i]->began_ns - began_ns;
        job->logs[i]->is_read = !tutti_input_next(&job->logs[i]->input);
        if (!job->logs[i]->is_read)
            merge.logs[merge.count++] = job->logs[i];
    }
    wake_all(&merge);
    while (merge.count && take_event(job, &merge, &listener))
        continue;
    free((void *)merge.logs);
    conclude_logs(job);
    retire_hopeless(job);
}

/* ---- The job ---- */

void tutti_job_add(struct tutti_job *job, const char *path, FILE *file)
{
    int error = errno;
    struct tutti_log *log = tutti_allocate(1, sizeof *log);
    errno = error;
    bool is_open = tutti_log_open(log, path, file);
    for (size_t i = 0; is_open && i < job->log_count; i++) {
        const struct tutti_log *known = job->logs[i];
        if (known->host && known->pid == log->pid && known->began_ns == log->began_ns &&
            strcmp(known->host, log->host) == 0) {
            tutti_log_close(log);
            free(log);
            return;
        }
    }
    job->logs = reallocarray((void *)job->logs, job->log_count + 1, sizeof *job->logs);
    if (!job->logs)
        tutti_die("out of memory");
    job->logs[job->log_count++] = log;
}

size_t tutti_job_live_logs(const struct tutti_job *job)
{
    size_t count = 0;
    for (size_t i = 0; i < job->log_count; i++)
        count += job->logs[i]->input.is_live;
    return count;
}

static bool has_failed(const struct tutti_job *job)
{
    for (size_t i = 0; i < job->log_count; i++)
        if (job->logs[i]->input.has_failed)
            return true;
    return false;
}

bool tutti_job_read(struct tutti_job *job, FILE *problems)
{
    job->last_comm = &job->comms;
    if (!has_failed(job))
        merge_logs(job);
    for (size_t i = 0; i < job->log_count; i++)
        tutti_input_complain(&job->logs[i]->input, problems);
    return !has_failed(job);
}

void tutti_job_add_files(struct tutti_job *job, char **paths, int count)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) /* all are open at once */
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
    for (int i = 0; i < count; i++)
        tutti_job_add(job, paths[i], fopen(paths[i], "re"));
    if (has_failed(job) && !tutti_job_read(job, stderr))
        exit(EXIT_FAILURE);
}

void tutti_job_free(struct tutti_job *job)
{
    for (struct tutti_joined_comm *comm = job->comms, *next; comm; comm = next) {
        next = comm->next;
        for (struct tutti_series *series = comm->collectives, *later; series; series = later) {
            later = series->next;
            tutti_series_free(series);
        }
        tutti_table_free(&comm->pairs, NULL);
        free(comm);
    }
    for (size_t i = 0; i < job->log_count; i++) {
        tutti_log_close(job->logs[i]);
        free(job->logs[i]);
    }
    free((void *)job->logs);
    tutti_table_free(&job->names, NULL);
}
