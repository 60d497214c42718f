#include "exec/observer.h"

/* A graph's launch is seen only when its stream gets to it. From the first capture on, so are all other calls
 * of GPU ranks, or the log would have the two out of order. */
static atomic_bool has_graphs;

ncclResult_t tutti_observer_start(struct tutti_observer *observer, const struct tutti_team *team,
                                  const struct tutti_settings *settings, void *area)
{
    uint64_t profiling = settings->values[TUTTI_SETTING_PROFILER];
    if (profiling == TUTTI_PROFILER_PRINTS)
        TUTTI_TRY(tutti_profiler_create(team, area, settings->values[TUTTI_SETTING_PROFILER_BATCH],
                                        &observer->profiler));
    observer->times_gpus = profiling != TUTTI_PROFILER_OFF;
    observer->is_on = observer->comm || observer->profiler;
    if (observer->is_on)
        tutti_log_divert_calls();
    return ncclSuccess;
}

void tutti_observer_stop(struct tutti_observer *observer)
{
    if (observer->profiler)
        tutti_profiler_destroy(observer->profiler);
    observer->profiler = NULL;
}

static bool is_in_place(const struct tutti_call *call)
{
    if (!call->send || !call->recv)
        return false;
    size_t rank = (size_t)call->team->rank;
    uintptr_t send = (uintptr_t)call->send, recv = (uintptr_t)call->recv;
    return call->extents ? send + call->extents[rank].offset_bytes ==
                               recv + call->extents[(size_t)call->team->size + rank].offset_bytes
                         : tutti_blocks_coincide(tutti_shape_of(call->signature.kind), send, recv,
                                                 rank * tutti_signature_block_bytes(call->signature));
}

void tutti_observer_describe(const struct tutti_call *call, struct tutti_event *event)
{
    struct tutti_signature signature = call->signature;
    bool is_collective = tutti_kind_is_collective(signature.kind);
    size_t counts = call->extents ? 2 * (size_t)call->team->size : 0;
    event->code = (uint8_t)(signature.kind + 1);
    event->flags = (uint8_t)(call->observed.flags | (is_in_place(call) ? TUTTI_EVENT_IN_PLACE : 0));
    event->words = (uint16_t)(TUTTI_EVENT_CALL_WORDS + counts);
    event->comm = call->observed.observer->comm;
    event->serial = call->observed.serial;
    event->count = signature.count;
    event->root = counts && tutti_shape_of(signature.kind).form == TUTTI_FORM_LISTED ? 0 : signature.root;
    event->type = signature.type;
    event->op = is_collective ? (uint8_t)signature.op : 0;
    event->stream = tutti_event_stream((uintptr_t)call->stream);
    for (size_t i = 0; i < counts; i++)
        event->counts[i] = call->extents[i].bytes / tutti_type_bytes(signature.type);
}

void tutti_observer_issue(struct tutti_observer *observer, struct tutti_call *call, unsigned flags)
{
    if (flags & TUTTI_EVENT_CAPTURED)
        has_graphs = true;
    else if (call->cuda && has_graphs)
        flags |= TUTTI_EVENT_QUEUED;
    if (call->host || (observer->times_gpus && !(flags & TUTTI_EVENT_CAPTURED)))
        flags |= TUTTI_EVENT_TIMED;
    call->observed = (struct tutti_observed){ observer, ++observer->serial, flags };
    observer->issued_ns = tutti_now_ns();
    if (observer->comm) {
        struct tutti_event event;
        tutti_observer_describe(call, &event);
        tutti_recorder_write(&event, observer->issued_ns);
    }
}

void tutti_observer_refuse(struct tutti_observer *observer, enum tutti_kind kind)
{
    if (!observer->comm)
        return;
    struct tutti_event event;
    tutti_observer_describe(
        &(struct tutti_call){ .signature.kind = (uint8_t)kind,
                              .observed = { observer, ++observer->serial, TUTTI_EVENT_REFUSED } },
        &event);
    tutti_recorder_write(&event, tutti_now_ns());
}

void tutti_observer_ran(const struct tutti_observed *observed, struct tutti_signature signature,
                        uint64_t start_ns, uint64_t end_ns)
{
    const struct tutti_observer *observer = observed->observer;
    if (observer->comm) {
        struct tutti_event event;
        event.code = TUTTI_EVENT_RAN, event.flags = 0, event.words = TUTTI_EVENT_HEAD_WORDS + 1;
        event.comm = observer->comm, event.serial = observed->serial;
        event.numbers[0] = (int64_t)(end_ns - start_ns);
        tutti_recorder_write(&event, end_ns);
    }
    if (observer->profiler && tutti_kind_is_collective(signature.kind))
        tutti_profiler_post(observer->profiler, signature, end_ns - start_ns, end_ns);
}
