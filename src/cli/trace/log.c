#include "cli/trace/log.h"

#include <stdlib.h>

#include "cli/args.h"
#include "cli/printable.h"

enum { MOST_RANKS = 1 << 20, MOST_RUNNING = 1 << 20, MOST_HELD_WORDS = 1 << 23 };
/* A rank's posted groups are like a stream of their own. No handle has an even digest. */
enum { POSTED_STREAM = 2 };

struct group {
    int depth;
    struct tutti_logged_call *first, **last;
    size_t words;
};

/* Controls, those of Latin-1 too, and bytes that are not UTF-8 become question marks. */
static char *copy_text(const struct tutti_event *event)
{
    const char *text = tutti_event_text(event);
    char *copy = memcpy(tutti_allocate(strlen(text) + 1, 1), text, strlen(text));
    for (char *at = copy; *at; at += tutti_printable_bytes(at))
        if (!tutti_printable_bytes(at))
            *at = '?';
    return copy;
}

/* ---- Blocks ---- */

int tutti_logged_blocks(const struct tutti_logged_call *call, bool is_sent)
{
    struct tutti_signature signature = call->signature;
    if (signature.op == TUTTI_OP_REFUSED)
        return 0;
    if (!tutti_kind_is_collective(signature.kind))
        return is_sent == (signature.kind == TUTTI_SEND);
    return (is_sent ? tutti_send_blocks : tutti_recv_blocks)(
        tutti_shape_of(signature.kind), call->rank->ranks, signature.root, call->rank->rank);
}

uint64_t tutti_logged_block(const struct tutti_logged_call *call, bool is_sent, int block)
{
    if (!call->counts)
        return call->signature.count;
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    enum tutti_side other = is_sent ? shape.dests : shape.sources;
    int peer = other == TUTTI_SIDE_EACH   ? block
               : other == TUTTI_SIDE_ROOT ? call->signature.root
                                          : call->rank->rank;
    return call->counts[(is_sent ? 0 : call->rank->ranks) + peer];
}

uint64_t tutti_logged_bytes(const struct tutti_logged_call *call, bool is_sent)
{
    int blocks = tutti_logged_blocks(call, is_sent);
    uint64_t count = call->counts ? 0 : (uint64_t)blocks * call->signature.count;
    for (int block = 0; call->counts && block < blocks; block++)
        count += tutti_logged_block(call, is_sent, block);
    return count * tutti_type_bytes(call->signature.type);
}

/* ---- Operations ---- */

static uint64_t key_of(uint32_t comm, uint32_t serial)
{
    return (uint64_t)comm << 32 | serial;
}

static void refuse(struct tutti_logged_call *call)
{
    call->signature = tutti_signature_refused(call->signature.kind);
    call->flags = TUTTI_EVENT_REFUSED;
    call->counts = NULL;
}

/* The library refuses a group in which a rank's sends to itself are not what it receives from itself. A
 * stream reaches only what it has let through. */
static bool has_unpaired_transfer(const struct tutti_logged_call *first)
{
    uint64_t balance = 0;
    for (const struct tutti_logged_call *call = first; call; call = call->next) {
        struct tutti_signature signature = call->signature;
        if (tutti_kind_is_collective(signature.kind) || signature.root != call->rank->rank ||
            call->flags & (TUTTI_EVENT_REFUSED | TUTTI_EVENT_REACHED))
            continue;
        uint64_t digest = tutti_hash_chain(tutti_hash_chain(key_of(call->rank->number, signature.type), 0),
                                           signature.count);
        balance += signature.kind == TUTTI_SEND ? digest : -digest;
    }
    return balance;
}

static void issue(struct tutti_log *log, const struct tutti_log_listener *listener,
                  struct tutti_logged_call *first, bool is_group)
{
    double bytes = 0;
    bool is_refused = has_unpaired_transfer(first);
    for (struct tutti_logged_call *call = first; call; call = call->next) {
        if (is_refused)
            refuse(call);
        call->flags &= log->running.count < MOST_RUNNING ? ~0 : ~TUTTI_EVENT_TIMED;
        bytes += (double)tutti_logged_bytes(call, true) + (double)tutti_logged_bytes(call, false);
    }
    log->largest_group_bytes = bytes > log->largest_group_bytes ? bytes : log->largest_group_bytes;
    if (first)
        listener->issued(listener->context, first, is_group);
    for (struct tutti_logged_call *call = first, *next; call; call = next) {
        next = call->next;
        call->counts = NULL, call->next = NULL;
        free(call->flags & TUTTI_EVENT_TIMED
                 ? tutti_table_put(&log->running, key_of(call->rank->number, call->serial), call)
                 : call);
    }
}

static struct tutti_logged_call *make_call(const struct tutti_log *log, struct tutti_logged_rank *rank)
{
    const struct tutti_event *event = &log->input.event;
    size_t counts = event->words - TUTTI_EVENT_CALL_WORDS;
    struct tutti_logged_call *call = tutti_allocate(1, sizeof *call + counts * sizeof *call->counts);
    *call = (struct tutti_logged_call){
        rank,          { event->count, event->root, tutti_event_kind(event), event->type, event->op },
        event->flags,  event->stream,
        event->serial, .issued_ns = event->time_ns + log->shift_ns
    };
    if (counts)
        call->counts = memcpy(call + 1, event->counts, counts * sizeof *call->counts);
    struct tutti_shape shape = tutti_shape_of(call->signature.kind);
    if (counts && shape.form == TUTTI_FORM_LISTED) {
        uint64_t digest = 0;
        for (int peer = 0; peer < rank->ranks; peer++)
            digest =
                tutti_listed_digest(digest, tutti_logged_block(call, shape.dests == TUTTI_SIDE_EACH, peer) *
                                                tutti_type_bytes(event->type));
        call->signature.root = (int32_t)(digest >> 32);
    }
    if (event->flags & TUTTI_EVENT_REFUSED)
        refuse(call);
    return call;
}

static bool check_operation(struct tutti_input *input, const struct tutti_logged_rank *rank)
{
    const struct tutti_event *event = &input->event;
    int counts = event->words - TUTTI_EVENT_CALL_WORDS;
    if (!rank || !rank->is_created)
        return tutti_input_fail(input, "a call is on communicator %" PRIu32 ", which the log has not made",
                                event->comm);
    if (event->root < 0 || event->root >= rank->ranks || (counts && counts != 2 * rank->ranks))
        return tutti_input_fail(input, "the root, peer or counts of %s do not fit %d ranks",
                                tutti_event_name(event->code), rank->ranks);
    return true;
}

static void take_operation(struct tutti_log *log, const struct tutti_log_listener *listener,
                           struct tutti_logged_rank *rank)
{
    const struct tutti_event *event = &log->input.event;
    if (!check_operation(&log->input, rank) ||
        (event->flags & (TUTTI_EVENT_CAPTURED | TUTTI_EVENT_QUEUED) && !(event->flags & TUTTI_EVENT_REACHED)))
        return;
    struct tutti_logged_call *call = make_call(log, rank);
    struct group *group = tutti_table_get(&log->groups, event->thread);
    log->last_operation = call->signature;
    log->operations++;
    free(log->final_error);
    log->final_error = NULL, log->awaited = NULL;
    if (!group) {
        issue(log, listener, call, false);
        return;
    }
    *group->last = call;
    group->last = &call->next;
    group->words += event->words;
    log->held += event->words;
}

/* ---- Groups ---- */

static void free_group(void *value)
{
    struct group *group = value;
    for (struct tutti_logged_call *call = group->first, *next; call; call = next) {
        next = call->next;
        free(call);
    }
    free(group);
}

static void start_group(struct tutti_log *log)
{
    struct group *group = tutti_table_get(&log->groups, log->input.event.thread);
    if (!group) {
        group = tutti_allocate(1, sizeof *group);
        group->last = &group->first;
        tutti_table_put(&log->groups, log->input.event.thread, group);
    }
    group->depth++;
    group->words += log->input.event.words;
    log->held += log->input.event.words;
}

static void end_group(struct tutti_log *log, const struct tutti_log_listener *listener)
{
    const struct tutti_event *event = &log->input.event;
    struct group *group = tutti_table_get(&log->groups, event->thread);
    if (!group || --group->depth)
        return;
    tutti_table_take(&log->groups, event->thread);
    log->held -= group->words;
    for (struct tutti_logged_call *call = group->first; call; call = call->next) {
        call->issued_ns = event->time_ns + log->shift_ns;
        if (event->flags & TUTTI_EVENT_REFUSED)
            refuse(call);
        if (event->flags & TUTTI_EVENT_QUEUED && !call->stream)
            call->stream = POSTED_STREAM;
    }
    if (event->code == TUTTI_EVENT_GROUP_END) {
        issue(log, listener, group->first, true);
        group->first = NULL;
    }
    free_group(group);
}

/* ---- Communicators ---- */

static struct tutti_logged_rank *add_rank(struct tutti_log *log)
{
    const struct tutti_event *event = &log->input.event;
    struct tutti_logged_rank *rank = tutti_table_get(&log->ranks, event->comm);
    if (!event->comm || (rank && (rank->is_created || event->code != TUTTI_EVENT_CREATED)))
        return tutti_input_fail(&log->input, "number %" PRIu32 " is not free for a new communicator",
                                event->comm),
               NULL;
    if (rank)
        return rank;
    if (log->ranks.count == MOST_RANKS)
        return tutti_input_fail(&log->input, "a log can have at most %d communicators", MOST_RANKS), NULL;
    rank = *log->last_rank = tutti_allocate(1, sizeof *rank);
    *rank = (struct tutti_logged_rank){ log, event->comm, .origin = event->code };
    log->last_rank = &rank->next;
    tutti_table_put(&log->ranks, event->comm, rank);
    return rank;
}

static void leave(struct tutti_logged_rank *rank)
{
    rank->left_after = rank->left_after ? rank->left_after : rank->log->operations + 1;
}

static void take_derivation(struct tutti_logged_rank *rank, const struct tutti_event *event)
{
    struct tutti_logged_rank *parent = tutti_table_get(&rank->log->ranks, (uint64_t)event->numbers[0]);
    if (!parent || !parent->is_created)
        return;
    if (event->code == TUTTI_EVENT_SHRINK) {
        parent->shrunk = rank;
        leave(parent);
    } else if (event->code == TUTTI_EVENT_SPLIT) {
        parent->meetings[TUTTI_MEETING_SPLIT]++;
    } else {
        parent->meetings[TUTTI_MEETING_GROW]++;
        rank->rank = parent->rank, rank->ranks = (int)tutti_min((uint64_t)event->numbers[1], TUTTI_MAX_RANKS);
    }
}

static struct tutti_logged_rank *take_creation(struct tutti_log *log)
{
    const struct tutti_event *event = &log->input.event;
    const int64_t *numbers = event->numbers;
    struct tutti_logged_rank *rank = add_rank(log);
    if (!rank)
        return NULL;
    if (event->code != TUTTI_EVENT_CREATED && *tutti_event_text(event))
        rank->label = copy_text(event);
    if (event->code != TUTTI_EVENT_CREATED &&
        (event->code != TUTTI_EVENT_SPLIT || numbers[1] != NCCL_SPLIT_NOCOLOR))
        log->awaited = rank;
    if (event->code != TUTTI_EVENT_CREATED && event->code != TUTTI_EVENT_INIT)
        return take_derivation(rank, event), rank;
    if (numbers[2] > TUTTI_MAX_RANKS || numbers[1] < 0 || numbers[1] >= numbers[2])
        return tutti_input_fail(&log->input,
                                "there is no rank %" PRId64 " of %" PRId64 ", with a limit of %d ranks",
                                numbers[1], numbers[2], TUTTI_MAX_RANKS),
               NULL;
    rank->name = (uint64_t)numbers[0] & ((UINT64_C(1) << 48) - 1);
    rank->rank = (int)numbers[1], rank->ranks = (int)numbers[2];
    rank->is_created = event->code == TUTTI_EVENT_CREATED;
    rank->device = rank->is_created && numbers[3] >= 0 ? (int)(numbers[3] & INT32_MAX) : -1;
    return rank;
}

/* ---- Events ---- */

static void take_other(struct tutti_log *log, const struct tutti_log_listener *listener,
                       struct tutti_logged_rank *rank)
{
    const struct tutti_event *event = &log->input.event;
    if (event->code == TUTTI_EVENT_PROGRAM && !log->program)
        log->program = copy_text(event);
    if (event->code == TUTTI_EVENT_ERROR && !log->error)
        log->error = copy_text(event);
    if (event->code == TUTTI_EVENT_ERROR && !log->final_error)
        log->final_error = copy_text(event);
    /* The MPI layer once gave its communicators no number, and recorded none of their calls. */
    if (event->code == TUTTI_EVENT_CREATED && !event->comm)
        return;
    if (event->code == TUTTI_EVENT_CREATED ||
        (event->code >= TUTTI_EVENT_INIT && event->code <= TUTTI_EVENT_GROW))
        rank = take_creation(log);
    if (rank && !rank->ending && event->code >= TUTTI_EVENT_DESTROY && event->code <= TUTTI_EVENT_REVOKE) {
        rank->ending = event->code;
        leave(rank);
    }
    if (rank && event->code == TUTTI_EVENT_OPEN_WINDOW)
        rank->meetings[TUTTI_MEETING_WINDOW]++;
    if (!log->input.has_failed)
        listener->noted(listener->context, log, event, rank);
}

void tutti_log_take(struct tutti_log *log, const struct tutti_log_listener *listener)
{
    const struct tutti_event *event = &log->input.event;
    if (event->code == TUTTI_EVENT_RAN) {
        struct tutti_logged_call *call = tutti_table_take(&log->running, key_of(event->comm, event->serial));
        uint64_t ns = (uint64_t)event->numbers[0];
        if (call)
            listener->ran(listener->context, call, event->time_ns + log->shift_ns - ns, ns);
        free(call);
        return;
    }
    if (event->code == TUTTI_EVENT_GROUP_START)
        start_group(log);
    else if (event->code == TUTTI_EVENT_GROUP_END || event->code == TUTTI_EVENT_GROUP_SIMULATE)
        end_group(log, listener);
    else
        (tutti_event_is_operation(event->code) ? take_operation : take_other)(
            log, listener, tutti_table_get(&log->ranks, event->comm));
    if (tutti_event_is_operation(event->code) || event->code > TUTTI_EVENT_GROUP_SIMULATE)
        log->last_code = event->code;
    if (log->held > MOST_HELD_WORDS)
        tutti_input_fail(&log->input, "open groups hold more than the limit of %d MiB of records",
                         MOST_HELD_WORDS >> 17);
}

bool tutti_log_open(struct tutti_log *log, const char *path, FILE *file)
{
    *log = (struct tutti_log){ .last_rank = &log->first_rank };
    const struct tutti_event *event = &log->input.event;
    if (!tutti_input_open(&log->input, path, file))
        return false;
    if (!tutti_input_next(&log->input))
        return tutti_input_fail(&log->input, "the file ends before its first whole record");
    log->pid = event->numbers[0];
    log->began_ns = (uint64_t)event->numbers[1] * TUTTI_SECOND_NS + (uint64_t)event->numbers[2];
    log->host = copy_text(event);
    return true;
}

static void keep_older(const struct tutti_logged_call **oldest, const struct tutti_logged_call *call)
{
    if (!*oldest || call->issued_ns < (*oldest)->issued_ns ||
        (call->issued_ns == (*oldest)->issued_ns && call->serial < (*oldest)->serial))
        *oldest = call;
}

void tutti_log_conclude(struct tutti_log *log)
{
    log->is_read = true;
    log->has_grown = tutti_input_has_grown(&log->input);
    tutti_input_close(&log->input);
    for (size_t at = 0; at < log->running.capacity; at++) {
        const struct tutti_logged_call *call = log->running.entries[at].value;
        if (!call)
            continue;
        keep_older(&call->rank->oldest, call);
        if (!call->rank->left_after || call->rank->left_after > log->operations)
            keep_older(&log->oldest, call);
    }
}

static void free_rank(void *value)
{
    free(((struct tutti_logged_rank *)value)->label);
    free(value);
}

void tutti_log_close(struct tutti_log *log)
{
    tutti_input_close(&log->input);
    tutti_table_free(&log->running, free);
    tutti_table_free(&log->groups, free_group);
    tutti_table_free(&log->ranks, free_rank);
    free(log->host);
    free(log->program);
    free(log->error);
    free(log->final_error);
}
