/* event.h: the records of a recorded log, which the library writes and `tutti trace` reads.
 *
 * This is a stored format, described in docs/log-format.md. Numbers in it never change their meaning. */
#ifndef TUTTI_TRACE_EVENT_H
#define TUTTI_TRACE_EVENT_H

#include <stdio.h>

#include "plan/signature.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "a record is stored as it lies in memory");

#define TUTTI_LOG_MAGIC "TUTTILOG"
#define TUTTI_LOG_JSON_NAME "tutti-log"
enum { TUTTI_LOG_FORMAT = 1 };
/* Its writer holds a shared lock on this byte, which lies past any log's end. */
#define TUTTI_LOG_LARGEST_BYTES ((size_t)64 << 30)

enum tutti_log_end {
    TUTTI_LOG_IS_OPEN,    /* its process is running, or was killed */
    TUTTI_LOG_IS_CLOSED,  /* its process has exited */
    TUTTI_LOG_WAS_STOPPED /* its process went on without it */
};

struct tutti_log_header {
    char magic[8];
    uint32_t version, end;
};

/* X(id, code, name, keys of its numbers, key of its text).
 * Lower codes are operations: 1 + enum tutti_kind. */
/* clang-format off */
#define TUTTI_EVENTS(X)                                                            \
    X(PROCESS, 64, "process", ("pid", "seconds", "nanoseconds"), "host")           \
    X(PROGRAM, 65, "program", (), "program")                                       \
    X(RAN, 66, "ran", ("ns"), NULL)                                                \
    X(ERROR, 67, "error", (), "message")                                           \
    X(CREATED, 68, "created", ("name", "rank", "ranks", "device"), NULL)           \
    X(GROUP_START, 69, "ncclGroupStart", (), NULL)                                 \
    X(GROUP_END, 70, "ncclGroupEnd", (), NULL)                                     \
    X(GROUP_SIMULATE, 71, "ncclGroupSimulateEnd", (), NULL)                        \
    X(UNIQUE_ID, 72, "ncclGetUniqueId", (), NULL)                                  \
    X(INIT, 73, "ncclCommInitRank", ("name", "rank", "ranks"), "label")            \
    X(SPLIT, 74, "ncclCommSplit", ("parent", "color", "key"), "label")             \
    X(SHRINK, 75, "ncclCommShrink", ("parent"), "label")                           \
    X(GROW, 76, "ncclCommGrow", ("parent", "ranks"), "label")                      \
    X(FINALIZE, 77, "ncclCommFinalize", (), NULL)                                  \
    X(DESTROY, 78, "ncclCommDestroy", (), NULL)                                    \
    X(ABORT, 79, "ncclCommAbort", (), NULL)                                        \
    X(REVOKE, 80, "ncclCommRevoke", (), NULL)                                      \
    X(SUSPEND, 81, "ncclCommSuspend", (), NULL)                                    \
    X(RESUME, 82, "ncclCommResume", (), NULL)                                      \
    X(REGISTER, 83, "ncclCommRegister", ("address", "bytes", "handle"), NULL)      \
    X(DEREGISTER, 84, "ncclCommDeregister", ("handle"), NULL)                      \
    X(ALLOCATE, 85, "ncclMemAlloc", ("address", "bytes"), NULL)                    \
    X(FREE, 86, "ncclMemFree", ("address"), NULL)                                  \
    X(MAKE_OPERATOR, 87, "ncclRedOpCreatePreMulSum", ("handle", "residence"), NULL) \
    X(DROP_OPERATOR, 88, "ncclRedOpDestroy", ("handle"), NULL)                     \
    X(OPEN_WINDOW, 89, "ncclCommWindowRegister", ("address", "bytes"), NULL)       \
    X(CLOSE_WINDOW, 90, "ncclCommWindowDeregister", ("handle"), NULL)              \
    X(PUT_SIGNAL, 91, "ncclPutSignal", ("peer", "signal", "bytes", "offset"), NULL) \
    X(WAIT_SIGNAL, 92, "ncclWaitSignal", ("peer", "signal", "count"), NULL)        \
    X(ENQUEUE, 93, "tutti_gin_enqueue", ("kind", "peer", "bytes"), NULL)           \
    X(TAGGED_SEND, 94, "tutti_tagged_send", ("peer", "tag", "bytes"), NULL)        \
    X(TAGGED_RECV, 95, "tutti_tagged_recv", ("peer", "tag", "bytes"), NULL)
/* clang-format on */

#define TUTTI_EVENT_CODE(id, code, ...) TUTTI_EVENT_##id = (code),
enum tutti_event_code { TUTTI_EVENTS(TUTTI_EVENT_CODE) TUTTI_EVENT_LIMIT };
#undef TUTTI_EVENT_CODE

_Static_assert(TUTTI_ALL_TO_ALL_V == 16 && TUTTI_RECV == 18 && TUTTI_OP_MINLOC == 13,
               "logs store these numbers: a new kind or operator needs one of its own");

enum tutti_event_flag {
    TUTTI_EVENT_IN_PLACE = 1 << 0,
    TUTTI_EVENT_REFUSED = 1 << 1,  /* for an invalid argument. At a group's end: so are all its calls */
    TUTTI_EVENT_TIMED = 1 << 2,    /* a `ran` with its serial follows once it is done */
    TUTTI_EVENT_CAPTURED = 1 << 3, /* into a graph */
    TUTTI_EVENT_QUEUED = 1 << 4,   /* on a stream, in a process with graphs. At a group's end: posted */
    TUTTI_EVENT_REACHED = 1 << 5,  /* by its stream. A captured or queued call counts only with this */
    TUTTI_EVENT_FLAG_COUNT = 6
};
extern const char *const tutti_event_flag_names[TUTTI_EVENT_FLAG_COUNT];

enum { TUTTI_EVENT_MOST_NUMBERS = 4, TUTTI_EVENT_MOST_TEXT_BYTES = 1024 };

/* Only its first `words` are stored, and need to exist. */
struct tutti_event {
    uint8_t code, flags;
    uint16_t words; /* of 8 bytes */
    uint32_t thread;
    uint64_t time_ns; /* since the log began */
    uint32_t comm;    /* numbered from 1 in each log */
    uint32_t serial;  /* of an operation on that communicator */
    union {
        struct {
            uint64_t count;
            int32_t root;
            uint8_t type, op;
            uint16_t stream; /* a digest, which is 0 only for NULL */
            /* Of an uneven call: the elements that it sends to each rank, and then receives from each. */
            uint64_t counts[2 * TUTTI_MAX_RANKS];
        };
        /* Its numbers, and then any text, with at least one 0 after it. */
        int64_t numbers[2 + 2 * TUTTI_MAX_RANKS];
    };
};

enum {
    TUTTI_EVENT_HEAD_WORDS = offsetof(struct tutti_event, numbers) / 8,
    TUTTI_EVENT_CALL_WORDS = offsetof(struct tutti_event, counts) / 8,
    TUTTI_EVENT_MOST_WORDS = sizeof(struct tutti_event) / 8
};

static inline bool tutti_event_is_operation(unsigned code)
{
    return code - 1 <= TUTTI_RECV;
}

static inline enum tutti_kind tutti_event_kind(const struct tutti_event *operation)
{
    return (enum tutti_kind)(operation->code - 1);
}

static inline uint16_t tutti_event_stream(uint64_t address)
{
    return address ? (uint16_t)(tutti_hash_chain(0, address) >> 48 | 1) : 0;
}

/* What a code that is not an operation's has in it. */
struct tutti_event_form {
    const char *name;
    const char *keys[TUTTI_EVENT_MOST_NUMBERS + 1];
    const char *text_key;
};

/* These two give NULL for a code that they do not know. */
const struct tutti_event_form *tutti_event_form(unsigned code);
const char *tutti_event_name(unsigned code);
int tutti_event_number_count(const struct tutti_event_form *form);

/* Makes an event that is no operation, but for its thread and time. `text` may be NULL, or be cut short. */
void tutti_event_make(struct tutti_event *event, enum tutti_event_code code, uint32_t comm,
                      const int64_t *numbers, const char *text);
const char *tutti_event_text(const struct tutti_event *event);

/* Each makes one line of JSON, and returns its length. The header's ends in one digit for `end`, a brace and
 * the newline. */
enum { TUTTI_LOG_MOST_LINE_BYTES = 1 << 16 };
size_t tutti_log_header_to_json(enum tutti_log_end end, char line[TUTTI_LOG_MOST_LINE_BYTES]);
size_t tutti_event_to_json(const struct tutti_event *event, char line[TUTTI_LOG_MOST_LINE_BYTES]);

#endif
