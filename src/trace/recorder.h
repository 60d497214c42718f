/* recorder.h: recording this process's calls, from any thread, if RCCL_REPLAY_FILE asks for that. */
#ifndef TUTTI_TRACE_RECORDER_H
#define TUTTI_TRACE_RECORDER_H

#include <stdatomic.h>

#include "trace/event.h"

enum tutti_recorder_state { TUTTI_RECORDER_UNREAD, TUTTI_RECORDER_OFF, TUTTI_RECORDER_ON };
extern __attribute__((visibility("hidden"))) atomic_int tutti_recorder_state;

/* Reads the variable and opens the log, unless this process has. Returns whether it records. */
bool tutti_recorder_start(void);

static inline bool tutti_recorder_is_on(void)
{
    int state = atomic_load_explicit(&tutti_recorder_state, memory_order_acquire);
    return TUTTI_UNLIKELY(state != TUTTI_RECORDER_OFF) &&
           (state == TUTTI_RECORDER_ON || tutti_recorder_start());
}

/* A number for a new communicator, or 0 if nothing is recorded. */
uint32_t tutti_recorder_number_comm(void);

/* The rest need the recorder on. `now_ns` is as from tutti_now_ns(). */
void tutti_recorder_write(struct tutti_event *event, uint64_t now_ns);
void tutti_recorder_note(enum tutti_event_code code, unsigned flags, uint32_t comm, const int64_t *numbers,
                         const char *text);

/* Records a call that is no operation. Its numbers follow, and are evaluated only if it is recorded. */
#define TUTTI_RECORD(code, comm, ...)                                                          \
    (tutti_recorder_is_on()                                                                    \
         ? tutti_recorder_note(TUTTI_EVENT_##code, 0, comm,                                    \
                               (const int64_t[TUTTI_EVENT_MOST_NUMBERS]){ __VA_ARGS__ }, NULL) \
         : (void)0)

/* A communicator's name in a log, from its team's. It has 48 bits, which every reader of JSON keeps whole. */
static inline int64_t tutti_recorder_name(uint64_t team_name)
{
    return (int64_t)(team_name >> 16);
}

#endif
