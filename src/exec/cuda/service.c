#include "exec/cuda/service.h"

#include <inttypes.h>

#include "exec/cuda/relay.h"
#include "link/flight.h"
#include "link/idle.h"

static const uint64_t TICK_NS = 20 * TUTTI_MS_NS, PRUNE_NS = 200 * TUTTI_MS_NS;
/* How long a failed operation holds its stream for a program that does not react. */
static const uint64_t HOLD_NS = 10 * TUTTI_SECOND_NS;
/* Examining a wait takes a system call for each rank, so large teams do it less often, and for a few peers.
 */
static const uint64_t EXAMINE_NS = 60 * TUTTI_MS_NS, EXAMINE_NS_PER_RANK = TUTTI_MS_NS / 2;
enum { PEERS_AT_ONCE = 8 };

/* A word on the board that a stream waits on, as last seen. Graphs replay without telling the host, so the
 * board is the only witness. */
struct wait {
    const tutti_word *word;
    uint64_t value;
    const tutti_word *progress; /* changes when the same wait is a new one */
    uint64_t progress_value;
    struct tutti_stopwatch waited;
};

struct service {
    struct tutti_cuda *cuda;
    const struct tutti_board *board;
    struct wait mapping, collective, transfer;
    int next_peer;
    struct tutti_flight *flights[TUTTI_FLIGHTS];
    int flight_count; /* in this examination */
    uint64_t pruned_ns, examined_ns, failed_ns;
    bool has_given_up;
};

static bool has_ended(void *context)
{
    const struct wait *wait = context;
    return *wait->word != wait->value || *wait->progress != wait->progress_value;
}

/* Returns how long `word` has had this value. */
static uint64_t observe(struct wait *wait, const tutti_word *word, uint64_t value, const tutti_word *progress)
{
    if (wait->word != word || wait->value != value || has_ended(wait))
        *wait = (struct wait){ word, value, progress, *progress, { 0 } };
    return tutti_stopwatch_tick(&wait->waited);
}

static void examine(const struct service *service, struct wait *wait, int peer, struct tutti_signature call,
                    uint64_t waited_ns)
{
    struct tutti_awaited awaited = { service->cuda->team, peer, call };
    tutti_team_examine(&awaited, waited_ns, has_ended, wait);
}

/* A kernel does a call in one step, once every side has posted it. */
static void show_flight(struct service *service, struct tutti_signature call, uint64_t number, int peer)
{
    if (service->flight_count < TUTTI_FLIGHTS)
        tutti_flight_post(service->cuda->team, &service->flights[service->flight_count++],
                          (struct tutti_flight_state){ call, number, peer, .posted = 1 });
}

static void watch_mappings(struct service *service)
{
    struct tutti_team *team = service->cuda->team;
    int number;
    struct tutti_export export;
    CUresult error;
    if (!tutti_mappings_find_awaited(&service->cuda->mappings, &number, &export, &error)) {
        service->mapping.word = NULL;
    } else if (error) {
        tutti_team_fail(team, ncclUnhandledCudaError, "rank %d could not map a buffer of rank %d for %s: %s",
                        export.importer, team->rank, tutti_signature_describe(export.awaited_by).text,
                        tutti_driver_describe(error));
    } else {
        const tutti_word *mapped = tutti_board_mapped(service->board, team->rank, number);
        examine(service, &service->mapping, export.importer, export.awaited_by,
                observe(&service->mapping, mapped, 0, mapped));
    }
}

static void watch_collective(struct service *service)
{
    const struct tutti_board *board = service->board;
    int rank = service->cuda->team->rank;
    uint64_t flag = board->mailboxes[rank].flag;
    uint64_t waited_ns =
        observe(&service->collective, &board->mailboxes[rank].flag, flag, &board->progress->launches);
    if (!(flag & (TUTTI_FLAG_READY | TUTTI_FLAG_SERVED)) || waited_ns == 0)
        return;

    struct tutti_descriptor descriptor = *tutti_board_slot(board, rank, tutti_flag_tag(flag));
    if (has_ended(&service->collective)) /* and its line may hold anything by now */
        return;
    struct tutti_signature call = descriptor.signature;
    int needed = 0;
    while (needed < board->ranks && tutti_flag_is_ready(board->mailboxes[needed].flag))
        needed++;
    show_flight(service, call, descriptor.sequence - service->cuda->team->control->call_origin,
                needed < board->ranks ? needed : TUTTI_LEADER);
    if (flag & TUTTI_FLAG_SERVED) {
        examine(service, &service->collective, TUTTI_LEADER, call, waited_ns);
        return;
    }
    int absent = 0;
    for (int turn = 0; turn < board->ranks && absent < PEERS_AT_ONCE; turn++) {
        int peer = service->next_peer = (service->next_peer + 1) % board->ranks;
        if (!tutti_flag_is_ready(board->mailboxes[peer].flag & ~TUTTI_FLAG_WORKER_GAVE_UP)) {
            examine(service, &service->collective, peer, call, waited_ns);
            absent++;
        }
    }
    /* A worker may have died after it posted. It is late only if nobody is absent. */
    for (int worker = service->cuda->crew->workers - 1; worker >= TUTTI_LEADER; worker--)
        if (worker == TUTTI_LEADER || !(board->mailboxes[worker].served & TUTTI_FLAG_DONE))
            examine(service, &service->collective, worker, call, absent ? 0 : waited_ns);
}

static void watch_transfers(struct service *service)
{
    uint64_t waited_ns = 0;
    for (int index = 0, peer = -1; index < service->cuda->postings_used; index++) {
        const struct tutti_posting *posting =
            tutti_board_posting(service->board, service->cuda->team->rank, index);
        uint64_t flag = posting->flag;
        if (!(flag & TUTTI_FLAG_READY) || posting->signature.root == peer)
            continue;
        /* A group's transfers were all posted at once, so the first that is left dates them all. */
        if (peer < 0 && (waited_ns = observe(&service->transfer, &posting->flag, flag, &posting->flag)) == 0)
            return;
        peer = posting->signature.root;
        show_flight(service, posting->signature, 0, peer);
        struct wait wait = { &posting->flag, flag, &posting->flag, flag, { 0 } };
        examine(service, &wait, peer, posting->signature, waited_ns);
    }
}

static void report_refusal(struct tutti_team *team, const struct tutti_refusal *refusal)
{
    const struct tutti_signature *calls = refusal->signatures;
    const int32_t *ranks = refusal->ranks;
    struct tutti_signature_text texts[] = { tutti_signature_describe(calls[0]),
                                            tutti_signature_describe(calls[1]) };
    int sender = calls[1].kind == TUTTI_SEND;
    if (!tutti_kind_is_collective(calls[0].kind))
        tutti_team_fail_transfer(team, calls[sender], calls[!sender]);
    else if (tutti_shape_of(calls[0].kind).form == TUTTI_FORM_RAGGED && calls[1].kind == calls[0].kind &&
             calls[0].count != calls[1].count)
        tutti_team_fail_uneven(team, calls[0], (int[]){ ranks[0], ranks[1] },
                               (size_t[]){ calls[0].count, calls[1].count });
    else if (tutti_team_compare_calls(team) == ncclSuccess)
        /* The calls were made alike, but graphs ran them in different orders, or long ago. */
        tutti_team_fail(team, ncclInvalidUsage,
                        "ranks disagree: rank %d ran %s, its collective %" PRIu64
                        ", but rank %d ran %s, its collective %" PRIu64,
                        ranks[0], texts[0].text, refusal->sequences[0] - team->control->call_origin, ranks[1],
                        texts[1].text, refusal->sequences[1] - team->control->call_origin);
}

/* A failed operation holds its stream, so that later kernels don't consume garbage, but not for ever. */
static void outlast_failure(struct service *service, uint64_t now_ns)
{
    struct tutti_cuda *cuda = service->cuda;
    service->failed_ns = service->failed_ns ? service->failed_ns : now_ns;
    if (now_ns - service->failed_ns < HOLD_NS)
        return;
    if (!service->has_given_up && !tutti_cuda_is_idle(cuda)) {
        tutti_warn("rank %d releases its stream, and the results of its pending calls are undefined: %s",
                   cuda->team->rank, cuda->team->control->message);
        if (!cuda->relay) /* which has seen to that */
            tutti_cuda_spoil_outputs(cuda);
    }
    /* Its threads are not in the stream's order, and must not write once that has gone on. */
    if (cuda->relay && !service->has_given_up)
        tutti_relay_abandon(cuda->relay);
    service->has_given_up = true;
    tutti_cuda_give_up(cuda);
}

static void tick(struct service *service)
{
    struct tutti_cuda *cuda = service->cuda;
    struct tutti_team *team = cuda->team;
    uint64_t now_ns = tutti_now_ns();
    if (now_ns - service->pruned_ns >= PRUNE_NS) {
        service->pruned_ns = now_ns;
        tutti_mappings_prune(&cuda->mappings);
    }

    if (team->aborted) {
        if (cuda->is_cancelled)
            tutti_cuda_give_up(cuda);
    } else if (team->control->failure) {
        outlast_failure(service, now_ns);
    } else if (tutti_cuda_mailbox(cuda)->refused) {
        report_refusal(team, &tutti_cuda_mailbox(cuda)->refusal);
    } else if (!cuda->relay &&
               now_ns - service->examined_ns >= EXAMINE_NS + EXAMINE_NS_PER_RANK * (uint64_t)team->size) {
        service->examined_ns = now_ns;
        service->flight_count = 0;
        watch_mappings(service);
        watch_collective(service);
        watch_transfers(service);
        for (int i = service->flight_count; i < TUTTI_FLIGHTS; i++)
            tutti_flight_end(&service->flights[i]);
    }
}

void *tutti_service_run(void *cuda)
{
    struct service service = { .cuda = cuda };
    struct tutti_team *team = service.cuda->team;
    struct tutti_area *area = &service.cuda->crew->area;
    struct tutti_desk *desk = &area->desks[team->rank];
    service.board = &area->board;

    struct tutti_visit visit;
    ncclResult_t result = tutti_device_enter(service.cuda->device, &visit);
    if (result != ncclSuccess) {
        tutti_team_fail_for_last_error(team, result);
        return NULL;
    }
    for (uint32_t answered = 0, heard; heard = desk->bell, !service.cuda->is_closing;) {
        if (heard != answered && tutti_mappings_answer(&service.cuda->mappings))
            answered = heard;
        tick(&service);
        tutti_bell_sleep(desk, heard, TICK_NS);
    }
    tutti_device_leave(visit);
    return NULL;
}
