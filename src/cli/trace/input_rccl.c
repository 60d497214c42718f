/* input_rccl.c: RCCL's binary logs, as the events that Tutti would have recorded. */
#include <stdlib.h>

#include "cli/args.h"
#include "cli/trace/input.h"
#include "cli/trace/table.h"

/* As on x86-64. A call uses only some fields, and those that are no operations give them other meanings. */
struct record {
    int32_t pid, thread, device, depth;
    double time_ms;
    uint64_t graph;
    int32_t captured, code;
    uint64_t operations, send, recv, bias, send_base, recv_base, send_extent, recv_extent, count;
    int32_t type, op, root, ranks;
    uint64_t comm, stream;
    int32_t tasks, rank;
    uint64_t id;
};
_Static_assert(sizeof(struct record) == 160, "RCCL's layout");

enum { BROADCAST = 0, BCAST = 12, INIT_DEVICE = 17, SPLIT = 21, CODES = 32, MOST_COMMS = 1 << 20 };

/* By RCCL's code. 0 is for those that say nothing more than another. */
#define OPERATION(kind) (1 + TUTTI_##kind)
static const uint8_t codes[CODES] = { OPERATION(BROADCAST),
                                      OPERATION(REDUCE),
                                      OPERATION(ALL_GATHER),
                                      OPERATION(REDUCE_SCATTER),
                                      OPERATION(ALL_REDUCE),
                                      OPERATION(ALL_REDUCE_BIAS),
                                      OPERATION(SEND),
                                      OPERATION(RECV),
                                      OPERATION(ALL_TO_ALL),
                                      OPERATION(ALL_TO_ALL_V),
                                      OPERATION(GATHER),
                                      OPERATION(SCATTER),
                                      OPERATION(BROADCAST),
                                      TUTTI_EVENT_GROUP_START,
                                      TUTTI_EVENT_GROUP_END,
                                      TUTTI_EVENT_GROUP_SIMULATE,
                                      TUTTI_EVENT_UNIQUE_ID,
                                      TUTTI_EVENT_CREATED,
                                      [22] = TUTTI_EVENT_FINALIZE,
                                      TUTTI_EVENT_DESTROY,
                                      TUTTI_EVENT_ABORT,
                                      TUTTI_EVENT_REGISTER,
                                      TUTTI_EVENT_DEREGISTER,
                                      TUTTI_EVENT_ALLOCATE,
                                      TUTTI_EVENT_FREE,
                                      TUTTI_EVENT_MAKE_OPERATOR,
                                      TUTTI_EVENT_DROP_OPERATOR };

struct comm {
    uint64_t id, splits;
    uint32_t number; /* 0 until its rank and size are known */
};

struct reader {
    struct record record, previous;
    bool is_held; /* `record` has an event left to give */
    double origin_ms;
    struct tutti_table comms; /* by address */
    uint32_t comm_count, serial;
};

static void free_reader(void *state)
{
    struct reader *reader = state;
    tutti_table_free(&reader->comms, free);
    free(reader);
}

static bool is_plausible(const struct record *record)
{
    return record->pid > 0 && record->time_ms >= 0 && record->time_ms < 8e12 &&
           (unsigned)record->code < CODES && record->captured >= -1 && record->captured <= 1;
}

static struct comm *add_comm(struct tutti_input *input, uint64_t id)
{
    struct reader *reader = input->state;
    if (reader->comms.count == MOST_COMMS)
        return tutti_input_fail(input, "a log can have at most %d communicators", MOST_COMMS), NULL;
    struct comm *comm = tutti_allocate(1, sizeof *comm);
    comm->id = id;
    free(tutti_table_put(&reader->comms, reader->record.comm, comm));
    return comm;
}

/* A split gives its parent in `id` and its colour in `ranks`. The child's rank shows only in its calls. */
static void note_split(struct tutti_input *input)
{
    const struct reader *reader = input->state;
    struct comm *parent = tutti_table_get(&reader->comms, reader->record.id);
    if (!parent)
        return;
    uint64_t id =
        tutti_hash_chain(tutti_hash_chain(parent->id, ++parent->splits), (uint32_t)reader->record.ranks);
    if (reader->record.comm)
        add_comm(input, id);
}

static bool give_creation(struct tutti_input *input, struct comm *comm, int device)
{
    struct reader *reader = input->state;
    const int64_t numbers[] = { (int64_t)(comm->id >> 16), reader->record.rank, reader->record.ranks,
                                device };
    comm->number = ++reader->comm_count;
    tutti_event_make(&input->event, TUTTI_EVENT_CREATED, comm->number, numbers, NULL);
    return true;
}

/* Each list of counts is followed by its displacements. */
static bool take_counts(struct tutti_input *input, int ranks)
{
    uint64_t displacements[TUTTI_MAX_RANKS];
    if (ranks < 1 || ranks > TUTTI_MAX_RANKS)
        return tutti_input_fail(input, "a call has %d ranks, but the limit is %d", ranks, TUTTI_MAX_RANKS);
    size_t bytes = (size_t)ranks * sizeof *displacements;
    input->event.words += 2 * ranks;
    input->event.count = 0;
    return tutti_input_take_all(input, input->event.counts, bytes) &&
           tutti_input_take_all(input, displacements, bytes) &&
           tutti_input_take_all(input, input->event.counts + ranks, bytes) &&
           tutti_input_take_all(input, displacements, bytes);
}

static bool give_operation(struct tutti_input *input, struct comm *comm)
{
    struct reader *reader = input->state;
    const struct record *record = &reader->record;
    struct tutti_event *event = &input->event;
    if (!comm)
        return tutti_input_fail(input, "a call is on a communicator that the log has not made");
    reader->is_held = !comm->number;
    if (reader->is_held)
        return give_creation(input, comm, record->device);
    if ((unsigned)record->type >= ncclNumTypes)
        return tutti_input_fail(input, "there is no type %d", record->type);

    event->code = codes[record->code], event->words = TUTTI_EVENT_CALL_WORDS;
    event->comm = comm->number, event->serial = ++reader->serial;
    event->count = record->count, event->root = record->root, event->type = (uint8_t)record->type;
    event->op = (unsigned)record->op < ncclNumOps ? (uint8_t)record->op : TUTTI_OP_PREMULSUM;
    event->stream = tutti_event_stream(record->stream);
    enum tutti_kind kind = tutti_event_kind(event);
    bool is_in_place =
        tutti_kind_is_collective(kind) && kind != TUTTI_ALL_TO_ALL_V &&
        tutti_blocks_coincide(tutti_shape_of(kind), record->send, record->recv,
                              (uint64_t)record->rank * record->count * tutti_type_bytes(event->type));
    event->flags =
        (record->captured == 1 ? TUTTI_EVENT_CAPTURED : 0) | (is_in_place ? TUTTI_EVENT_IN_PLACE : 0);
    return kind != TUTTI_ALL_TO_ALL_V || take_counts(input, record->ranks);
}

static bool give_other(struct tutti_input *input, const struct comm *comm)
{
    const struct record *record = &((const struct reader *)input->state)->record;
    enum tutti_event_code code = codes[record->code];
    bool is_operator = code == TUTTI_EVENT_MAKE_OPERATOR || code == TUTTI_EVENT_DROP_OPERATOR;
    bool has_comm = is_operator || (code >= TUTTI_EVENT_FINALIZE && code <= TUTTI_EVENT_DEREGISTER);
    const int64_t numbers[] = { is_operator
                                    ? record->op
                                    : (int64_t)(code == TUTTI_EVENT_REGISTER ? record->send : record->recv),
                                is_operator ? record->root : (int64_t)record->count, (int64_t)record->recv };
    tutti_event_make(&input->event, code, has_comm && comm ? comm->number : 0, numbers, NULL);
    return true;
}

/* ncclBcast is logged, and then the ncclBroadcast that it calls. */
static bool repeats(const struct record *record, const struct record *previous)
{
    return record->code == BROADCAST && previous->code == BCAST && record->thread == previous->thread &&
           record->comm == previous->comm && record->recv == previous->recv && record->send == record->recv &&
           record->operations == previous->operations;
}

/* Returns whether the record gives an event. */
static bool translate(struct tutti_input *input)
{
    struct reader *reader = input->state;
    const struct record *record = &reader->record;
    struct comm *comm = tutti_table_get(&reader->comms, record->comm);
    if (record->code == SPLIT)
        note_split(input);
    if (!codes[record->code] || repeats(record, &reader->previous))
        return false;
    if (record->code == INIT_DEVICE)
        return record->comm && (comm = add_comm(input, record->id)) &&
               give_creation(input, comm, record->root);
    return tutti_event_is_operation(codes[record->code]) ? give_operation(input, comm)
                                                         : give_other(input, comm);
}

static bool read_event(struct tutti_input *input)
{
    struct reader *reader = input->state;
    const struct record *record = &reader->record;
    do {
        if (!reader->is_held) {
            reader->previous = *record;
            input->record_offset = input->offset;
            if (input->has_failed || input->is_cut ||
                !tutti_input_take_all(input, &reader->record, sizeof *record))
                return false;
            if (!is_plausible(record))
                return tutti_input_fail(
                    input, "a record is corrupt, or is of a release of RCCL with another layout");
        }
        reader->is_held = false;
    } while (!translate(input));
    input->event.thread = (uint32_t)record->thread;
    input->event.time_ns =
        record->time_ms > reader->origin_ms ? (uint64_t)((record->time_ms - reader->origin_ms) * 1e6) : 0;
    return true;
}

/* Only the file's name has the host: BASE.PID.HOST or BASE.PID.HOST.EXT. */
static bool read_process(struct tutti_input *input)
{
    const struct reader *reader = input->state;
    char pid[16], host[256] = "";
    snprintf(pid, sizeof pid, ".%d.", reader->record.pid);
    const char *found = strstr(basename(input->path), pid);
    if (found)
        snprintf(host, sizeof host, "%.*s", (int)strcspn(found + strlen(pid), "."), found + strlen(pid));
    int64_t ms = (int64_t)reader->origin_ms;
    tutti_event_make(&input->event, TUTTI_EVENT_PROCESS, 0,
                     (int64_t[]){ reader->record.pid, ms / 1000, ms % 1000 * 1000000 }, host);
    input->event.thread = (uint32_t)reader->record.thread;
    input->read = read_event;
    return true;
}

bool tutti_input_open_rccl(struct tutti_input *input)
{
    struct reader *reader = input->state = tutti_allocate(1, sizeof *reader);
    input->free_state = free_reader;
    input->read = read_process;
    if (tutti_input_take(input, &reader->record, sizeof reader->record) < sizeof reader->record ||
        !is_plausible(&reader->record) || reader->record.time_ms < 1)
        return tutti_input_fail(input, "this is no log of Tutti's or RCCL's");
    reader->origin_ms = (double)(int64_t)reader->record.time_ms;
    reader->is_held = input->is_recognised = true;
    return true;
}
