#include "harness/supervise.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness/cases.h"
#include "harness/support.h"

enum { MOST_SEATS_SHOWN = 8 };

/* There is a seat for each worker of the run, those of other supervisors included. */
struct watch {
    struct tutti_supervisor *supervisor;
    struct tutti_crew *crew;
    struct tutti_seat *seats, *own_seats;
    int seat_count, own_count;
    bool released, quiet;
    double timeout_s;
    /* As of the latest round. */
    int seats_in[TUTTI_STATE_COUNT];
    bool overdue;
};

static struct watch watch_create(struct tutti_supervisor *supervisor, struct tutti_crew *crew, int workers,
                                 double timeout_s)
{
    struct watch watch = { .supervisor = supervisor, .crew = crew, .timeout_s = timeout_s };
    watch.own_count = workers;
    watch.seat_count = workers * supervisor->world.ranks;
    watch.seats = tutti_harness_allocate((size_t)watch.seat_count, sizeof *watch.seats);
    watch.own_seats = watch.seats + supervisor->world.rank;
    return watch;
}

static void round_play(struct watch *watch, uint64_t deadline_ns)
{
    /* With nothing to hear from its own worker, a supervisor waits in the exchange instead. */
    if (!watch->supervisor->world.comm || watch->own_seats->report.state == TUTTI_RUNNING)
        tutti_crew_listen(watch->crew, watch->own_seats, watch->own_count, watch->released);
    watch->own_seats->overdue = tutti_now_ns() > deadline_ns;
    tutti_world_exchange(&watch->supervisor->world, watch->seats, sizeof *watch->seats);

    memset(watch->seats_in, 0, sizeof watch->seats_in);
    for (int i = 0; i < watch->seat_count; i++) {
        watch->seats_in[watch->seats[i].report.state]++;
        watch->overdue |= watch->seats[i].overdue;
    }
}

static void meeting_close(struct watch *watch)
{
    struct tutti_report answer = { .state = TUTTI_MEETING };
    for (int i = 0; i < watch->seat_count; i++)
        if (watch->seats[i].report.state == TUTTI_MEETING && watch->seats[i].report.bytes)
            answer = watch->seats[i].report;
    for (int i = 0; i < watch->own_count; i++) {
        if (watch->own_seats[i].report.state != TUTTI_MEETING)
            continue;
        watch->own_seats[i].report.state = TUTTI_RUNNING;
        tutti_crew_send(watch->crew, i, &answer, sizeof answer);
    }
}

/* Adds a line for each seat in `state`, with `text` or else the seat's own. */
static void seats_describe(const struct watch *watch, enum tutti_state state, const char *text, char **reason)
{
    int shown = 0;
    for (int i = 0; i < watch->seat_count && shown < MOST_SEATS_SHOWN; i++) {
        const struct tutti_seat *seat = &watch->seats[i];
        if (seat->report.state != state)
            continue;
        tutti_harness_append(reason, "%s", *reason ? "\n" : "");
        if (watch->seat_count > 1)
            tutti_harness_append(reason, "rank %d: ", i);
        tutti_harness_append(reason, "%s", text ? text : seat->report.data);
        if (*seat->note)
            tutti_harness_append(reason, "\n  during: %s", seat->note);
        shown++;
    }
    if (shown < watch->seats_in[state])
        tutti_harness_append(reason, "\nand %d more ranks", watch->seats_in[state] - shown);
}

static struct tutti_verdict skipped(const struct watch *watch, enum tutti_state state)
{
    struct tutti_verdict verdict = { .state = TUTTI_SKIPPED };
    for (int i = 0; i < watch->seat_count && !verdict.reason; i++)
        if (watch->seats[i].report.state == state)
            tutti_harness_append(&verdict.reason, "%s", watch->seats[i].report.data);
    return verdict;
}

/* The state is TUTTI_RUNNING while there is no verdict yet. */
static struct tutti_verdict judge(const struct watch *watch)
{
    const int *seats_in = watch->seats_in;
    bool settled = seats_in[TUTTI_RUNNING] == 0;
    struct tutti_verdict verdict = { .state = TUTTI_FAILED };
    if (seats_in[TUTTI_FAILED]) {
        seats_describe(watch, TUTTI_FAILED, NULL, &verdict.reason);
    } else if (seats_in[TUTTI_SKIPPED]) {
        return skipped(watch, TUTTI_SKIPPED);
    } else if (settled && seats_in[TUTTI_UNFIT]) {
        return skipped(watch, TUTTI_UNFIT);
    } else if (settled && seats_in[TUTTI_MEETING] && seats_in[TUTTI_PASSED]) {
        seats_describe(watch, TUTTI_MEETING, "called more barriers than the other ranks", &verdict.reason);
    } else if (settled && !seats_in[TUTTI_MEETING] && !seats_in[TUTTI_PASSED]) {
        seats_describe(watch, TUTTI_DIED, "died, and no rank was left to pass", &verdict.reason);
    } else if (settled && !seats_in[TUTTI_MEETING]) {
        verdict.state = TUTTI_PASSED;
    } else if (watch->overdue) {
        tutti_harness_append(&verdict.reason, "timed out after %g s", watch->timeout_s);
        seats_describe(watch, TUTTI_RUNNING, "still running", &verdict.reason);
    } else {
        verdict.state = TUTTI_RUNNING;
    }
    return verdict;
}

static void output_log(struct tutti_supervisor *supervisor, int rank, const char *text)
{
    char *path = NULL;
    tutti_harness_append(&path, "%s/rccl_test_rank_%d.log", supervisor->log_directory, rank);
    FILE *log = fopen(path, supervisor->log_started[rank] ? "ae" : "we");
    if (!log || fputs(text, log) == EOF || fclose(log))
        tutti_harness_quit("could not write %s: %s", path, strerror(errno));
    supervisor->log_started[rank] = true;
    free(path);
}

/* The console gets rank 0's output, and after a failure everyone's. */
static void output_show(const struct watch *watch, bool failed)
{
    for (int i = 0; i < watch->own_count; i++) {
        int rank = watch->supervisor->world.rank + i;
        char *text = tutti_crew_output_take(watch->crew, i);
        if (watch->supervisor->log_directory)
            output_log(watch->supervisor, rank, text);
        if (*text && failed && watch->seat_count > 1)
            printf("---- output of rank %d ----\n", rank);
        if (*text && (failed || (rank == 0 && !watch->quiet)))
            printf("%s%s", text, text[strlen(text) - 1] == '\n' ? "" : "\n");
        free(text);
    }
}

static struct tutti_verdict watch_finish(struct watch *watch)
{
    uint64_t deadline_ns = tutti_now_ns() + (uint64_t)(watch->timeout_s * (double)TUTTI_SECOND_NS);
    struct tutti_verdict verdict;
    do {
        round_play(watch, deadline_ns);
        /* Under a launcher, news of a death may be a round behind that of the failures which it causes. */
        if (watch->supervisor->world.comm && watch->seats_in[TUTTI_FAILED])
            round_play(watch, deadline_ns);
        verdict = judge(watch);
        if (verdict.state == TUTTI_RUNNING && watch->seats_in[TUTTI_RUNNING] == 0)
            meeting_close(watch);
    } while (verdict.state == TUTTI_RUNNING);

    for (int i = 0; i < watch->seat_count && verdict.state != TUTTI_SKIPPED; i++)
        if (watch->seats[i].report.site > watch->supervisor->site)
            watch->supervisor->site = watch->seats[i].report.site;
    output_show(watch, verdict.state == TUTTI_FAILED);
    const int *seats_in = watch->seats_in;
    if (watch->released)
        tutti_crew_disband(watch->crew);
    else if (seats_in[TUTTI_PASSED] + seats_in[TUTTI_UNFIT] + seats_in[TUTTI_DIED] < watch->seat_count)
        tutti_crew_dismiss(watch->crew, 0, watch->own_count);
    else
        for (int i = 0; i < watch->own_count; i++)
            if (watch->own_seats[i].report.state == TUTTI_DIED)
                tutti_crew_dismiss(watch->crew, i, i + 1);
    free(watch->seats);
    return verdict;
}

struct tutti_verdict tutti_supervise_run(struct tutti_supervisor *supervisor, struct tutti_crew *crew,
                                         struct tutti_order order, double timeout_s)
{
    const struct tutti_world *world = &supervisor->world;
    int workers = order.layout == TUTTI_TEST_PROCESSES && !world->comm ? order.ranks : 1;
    tutti_crew_hire(crew, workers);
    for (int i = 0; i < workers; i++) {
        order.rank = world->rank + i;
        order.node_rank = world->node_rank + i;
        tutti_crew_send(crew, i, &order, sizeof order);
    }
    struct watch watch = watch_create(supervisor, crew, workers, timeout_s);
    watch.quiet = tutti_case_at(order.case_index)->options.quiet;
    return watch_finish(&watch);
}

struct tutti_verdict tutti_supervise_exit(struct tutti_supervisor *supervisor, struct tutti_crew *crew,
                                          double timeout_s)
{
    if (crew->size == 0)
        return (struct tutti_verdict){ .state = TUTTI_PASSED };
    struct watch watch = watch_create(supervisor, crew, crew->size, timeout_s);
    watch.released = true;
    for (int i = 0; i < crew->size; i++) {
        snprintf(watch.own_seats[i].note, TUTTI_NOTE_BYTES, "the exit of the process");
        if (crew->workers[i].pid)
            tutti_crew_release(crew, i);
        else
            watch.own_seats[i].report.state = TUTTI_PASSED;
    }
    return watch_finish(&watch);
}
