/* observer.h: one rank's operations on their way to the recorder and the latency profiler.
 *
 * The API reports each when it is issued, and its executor when it has run. */
#ifndef TUTTI_EXEC_OBSERVER_H
#define TUTTI_EXEC_OBSERVER_H

#include "exec/call.h"
#include "trace/profiler.h"
#include "trace/recorder.h"

struct tutti_observer {
    bool is_on, times_gpus;
    uint32_t comm; /* its number in the log, or 0 */
    uint32_t serial;
    uint64_t issued_ns; /* of its latest call */
    struct tutti_profiler *profiler;
};

/* Beside enum tutti_event_flag: the call starts as it is issued, and is done before the next one. */
enum { TUTTI_CALL_BLOCKS = 1 << 8 };

/* `area` is as for tutti_profiler_create(). The team's ranks meet before they make a call. */
ncclResult_t tutti_observer_start(struct tutti_observer *observer, const struct tutti_team *team,
                                  const struct tutti_settings *settings, void *area);
void tutti_observer_stop(struct tutti_observer *observer);

/* Fills in the call's `observed`. `flags` may have TUTTI_EVENT_CAPTURED or TUTTI_CALL_BLOCKS. */
void tutti_observer_issue(struct tutti_observer *observer, struct tutti_call *call, unsigned flags);
void tutti_observer_refuse(struct tutti_observer *observer, enum tutti_kind kind);
/* The event of a call that was issued, but for its thread and its time. */
void tutti_observer_describe(const struct tutti_call *call, struct tutti_event *event);

static inline uint64_t tutti_observer_start_ns(const struct tutti_observed *observed)
{
    return observed->flags & TUTTI_CALL_BLOCKS ? observed->observer->issued_ns : tutti_now_ns();
}

/* For a call with TUTTI_EVENT_TIMED. A rank's collectives come in order, from one thread at a time. */
void tutti_observer_ran(const struct tutti_observed *observed, struct tutti_signature signature,
                        uint64_t start_ns, uint64_t end_ns);

#endif
