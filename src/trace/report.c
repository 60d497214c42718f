#include "trace/report.h"

#include <inttypes.h>

#include "link/flight.h"
#include "link/history.h"
#include "link/lateness.h"

/* A team with no rank of its own, and whom each rank waited for at one moment. */
struct scene {
    FILE *out;
    struct tutti_team team;
    int awaited[TUTTI_MAX_RANKS];
};

static const struct tutti_seat *seat_of(const struct scene *scene, int rank)
{
    return &scene->team.control->seats[rank];
}

static bool is_here(const struct scene *scene, int rank)
{
    return seat_of(scene, rank)->state != TUTTI_SEAT_EMPTY && !seat_of(scene, rank)->is_remote;
}

static struct tutti_signature_text awaited_call(const struct scene *scene, int rank)
{
    return tutti_signature_describe(tutti_call_read(&seat_of(scene, rank)->waiting_call));
}

/* ---- Ranks ---- */

/* Follows the rank's name. */
static void write_state(const struct scene *scene, int rank)
{
    const char *departure = tutti_team_departure(&scene->team, rank);
    if (departure)
        fputs(departure, scene->out);
    else if (seat_of(scene, rank)->is_remote)
        fputs("is on another machine", scene->out);
    else if (!is_here(scene, rank))
        fputs("has not joined", scene->out);
    else if (scene->awaited[rank] == TUTTI_WAITS_ELSEWHERE)
        fprintf(scene->out, "waits on another communicator, in %s", awaited_call(scene, rank).text);
    else if (scene->awaited[rank] == TUTTI_WAITS_NOWHERE)
        fputs("is not waiting in this communicator", scene->out);
    else
        fprintf(scene->out, "waits for rank %d, in %s", scene->awaited[rank], awaited_call(scene, rank).text);
}

static void write_line(const char *line, void *out)
{
    fprintf(out, "    %s\n", line);
}

static void write_rank(const struct scene *scene, int rank, int calls)
{
    const struct tutti_seat *seat = seat_of(scene, rank);
    fprintf(scene->out, "  rank %d (pid %d, %s) ", rank, seat->member.pid,
            seat->member.device < 0 ? "host" : "GPU");
    write_state(scene, rank);
    fputc('\n', scene->out);
    tutti_flight_tell(&scene->team, rank, calls, write_line, scene->out);
}

/* ---- The verdict ---- */

/* Every rank is compared with the one that has got furthest. */
static bool write_disagreement(const struct scene *scene)
{
    const struct tutti_team *team = &scene->team;
    char text[TUTTI_MESSAGE_BYTES];
    int furthest = -1;
    for (int rank = 0; rank < team->size; rank++)
        if (is_here(scene, rank) &&
            (furthest < 0 || tutti_history_length(team, rank) > tutti_history_length(team, furthest)))
            furthest = rank;
    for (int rank = 0; rank < team->size; rank++) {
        if (rank != furthest && is_here(scene, rank) && tutti_history_differs(team, furthest, rank, text)) {
            fprintf(scene->out, "  => %s\n", text);
            return true;
        }
    }
    return false;
}

/* The rank at the end of its chain of waits, or one of a circle. */
static int chain_end(const struct scene *scene, int rank)
{
    for (int steps = 0; steps < scene->team.size && scene->awaited[rank] >= 0; steps++)
        rank = scene->awaited[rank];
    return rank;
}

static void write_circle(const struct scene *scene, int first, bool *is_told)
{
    fprintf(scene->out, "  => ranks wait for each other: %d", first);
    for (int rank = first; !is_told[rank]; rank = scene->awaited[rank]) {
        is_told[rank] = true;
        fprintf(scene->out, " for %d", scene->awaited[rank]);
    }
    fputc('\n', scene->out);
}

static void write_culprit(const struct scene *scene, int culprit)
{
    int waiters = 0;
    for (int rank = 0; rank < scene->team.size; rank++)
        waiters += rank != culprit && chain_end(scene, rank) == culprit;
    fprintf(scene->out, "  => rank %d holds up %d rank%s: it ", culprit, waiters, waiters == 1 ? "" : "s");
    write_state(scene, culprit);
    fputc('\n', scene->out);
}

static bool write_waits(const struct scene *scene)
{
    bool is_told[TUTTI_MAX_RANKS] = { false }, has_waiter = false;
    for (int rank = 0; rank < scene->team.size; rank++) {
        int end = chain_end(scene, rank);
        if (scene->awaited[rank] < 0 || is_told[end])
            continue;
        if (scene->awaited[end] >= 0)
            write_circle(scene, end, is_told);
        else
            write_culprit(scene, end);
        is_told[end] = has_waiter = true;
    }
    return has_waiter;
}

void tutti_report_write(FILE *out, const struct tutti_segment *segment, int calls)
{
    struct tutti_team_control *control = (struct tutti_team_control *)segment->base;
    if (segment->bytes < sizeof *control || control->layout != TUTTI_TEAM_LAYOUT ||
        control->ranks > TUTTI_MAX_RANKS ||
        segment->bytes < sizeof *control + control->ranks * sizeof *control->seats) {
        fputs("a communicator of another release of Tutti, or one that is just being made\n", out);
        return;
    }
    if (!control->ranks)
        return;
    struct scene scene = { out, .team = { .rank = -1,
                                          .size = (int)control->ranks,
                                          .control = control,
                                          .segment = (struct tutti_segment *)segment } };
    for (int rank = 0; rank < scene.team.size; rank++) {
        int awaited = is_here(&scene, rank) && !tutti_team_departure(&scene.team, rank)
                          ? tutti_lateness_awaited(&scene.team, rank)
                          : TUTTI_WAITS_NOWHERE;
        scene.awaited[rank] = awaited < scene.team.size ? awaited : TUTTI_WAITS_NOWHERE;
    }

    fprintf(out, "communicator %08" PRIx64 ", of %d rank%s\n", control->name >> 32, scene.team.size,
            scene.team.size == 1 ? "" : "s");
    for (int rank = 0; rank < scene.team.size; rank++)
        if (is_here(&scene, rank))
            write_rank(&scene, rank, calls);
    if (control->failure)
        fprintf(out, "  => it has failed: %.*s\n", TUTTI_MESSAGE_BYTES, control->message);
    else if (!write_disagreement(&scene) && !write_waits(&scene))
        fputs("  => no rank is in a long wait for another\n", out);
}
