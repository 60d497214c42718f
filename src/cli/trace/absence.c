#include "cli/trace/absence.h"

#include "cli/trace/naming.h"

enum { MOST_NAMED = 4, MOST_ATTEMPTS = 16 };

static const char *const meeting_names[TUTTI_MEETING_COUNT] = { "ncclCommSplit", "ncclCommGrow",
                                                                "ncclCommWindowRegister" };

static bool is_incomplete(const struct tutti_log *log)
{
    return log->input.end == TUTTI_LOG_WAS_STOPPED || log->input.is_cut || log->has_grown;
}

/* One that the rank has come to, and another has not. */
static const char *awaited_meeting(const struct tutti_logged_rank *rank)
{
    const struct tutti_joined_comm *comm = rank->owner;
    for (int number = 0; number < comm->ranks; number++) {
        const struct tutti_logged_rank *other = comm->members[number].rank;
        for (int meeting = 0; other && !is_incomplete(other->log) && meeting < TUTTI_MEETING_COUNT; meeting++)
            if (other->meetings[meeting] < rank->meetings[meeting])
                return meeting_names[meeting];
    }
    const struct tutti_logged_rank *awaited = rank->log->awaited;
    return awaited && !awaited->is_created ? tutti_event_name(awaited->origin) : NULL;
}

static void write_whereabouts(FILE *out, const struct tutti_logged_rank *rank)
{
    const struct tutti_log *log = rank->log;
    const struct tutti_logged_call *call = rank->left_after && rank->oldest ? rank->oldest : log->oldest;
    if (call)
        fprintf(out, "it was itself waiting, in %s on communicator %08" PRIx32,
                tutti_signature_describe(call->signature).text, tutti_short_name(call->rank->name));
    else if (log->groups.count)
        fputs("it had not ended its group", out);
    else if (awaited_meeting(rank))
        fprintf(out, "it was itself waiting, in %s", awaited_meeting(rank));
    else if (log->final_error)
        fputs("it had had an error", out);
    else if (rank->ending)
        fprintf(out, "it called %s", tutti_event_name(rank->ending));
    else if (log->input.end == TUTTI_LOG_IS_CLOSED)
        fputs("its process exited", out);
    else
        fprintf(out, "it %s, after %s",
                log->input.is_live ? "is running" : "was killed, or was busy outside Tutti",
                tutti_event_is_operation(log->last_code) ? tutti_signature_describe(log->last_operation).text
                : log->last_code                         ? tutti_event_name(log->last_code)
                                                         : "its start");
    fputc('\n', out);
}

/* Returns whether any rank is known to be absent. */
static bool write_absent(FILE *out, const struct tutti_joined_comm *comm, bool *is_absent, const char *what)
{
    int named = 0;
    bool is_known = false;
    for (int number = 0; number < comm->ranks; number++)
        is_absent[number] = is_absent[number] && !comm->members[number].rank->log->has_grown;
    for (int number = 0; number < comm->ranks && named < MOST_NAMED; number++) {
        const struct tutti_logged_rank *rank = comm->members[number].rank;
        if (!is_absent[number])
            continue;
        fputs("  => ", out);
        tutti_name_rank(out, rank);
        if (is_incomplete(rank->log)) {
            fprintf(out, " has a log that stops short of %s\n", what);
        } else {
            fprintf(out, " %s at %s: ", rank->log->input.is_live ? "has yet to arrive" : "never arrived",
                    what);
            write_whereabouts(out, rank);
        }
        is_known |= !is_incomplete(rank->log);
        is_absent[number] = false;
        named++;
    }
    if (memchr(is_absent, true, (size_t)comm->ranks)) {
        fputs("     and the same goes for ", out);
        tutti_name_ranks(out, is_absent, comm->ranks);
        fputc('\n', out);
    }
    return is_known;
}

bool tutti_absence_write_stall(FILE *out, const struct tutti_series *series)
{
    const struct tutti_joined_comm *comm = series->comm;
    const struct tutti_part *parts = series->stall.operation->parts, *present = parts;
    bool is_absent[TUTTI_MAX_RANKS] = { false }, is_running[TUTTI_MAX_RANKS] = { false };
    bool is_live = false, may_have_finished = true;
    char what[256];
    while (present->state == TUTTI_PART_ABSENT)
        present++;
    for (int member = 0; member < series->members; member++) {
        int number = tutti_series_rank(series, member);
        const struct tutti_logged_rank *rank = comm->members[number].rank;
        is_absent[number] |= rank && series->made[member] < series->stall.number;
        if (!rank || parts[member].state != TUTTI_PART_RUNNING)
            continue;
        (is_incomplete(rank->log) ? is_absent : is_running)[number] = true;
        if (present->state != TUTTI_PART_RUNNING)
            present = &parts[member];
        is_live |= rank->log->input.is_live;
        /* A GPU's times are collected a moment later. */
        may_have_finished &= rank->device >= 0 && !rank->log->final_error;
    }
    FILE *text = fmemopen(what, sizeof what, "w");
    if (!text)
        return true;
    tutti_name_operation(text, series, series->stall.number);
    fprintf(text, ", %s", tutti_signature_describe(present->signature).text);
    fclose(text);
    if (memchr(is_absent, true, (size_t)comm->ranks))
        return write_absent(out, comm, is_absent, what);
    if (!memchr(is_running, true, (size_t)comm->ranks))
        return false;
    fputs("  => ", out);
    tutti_name_ranks(out, is_running, comm->ranks);
    fprintf(out, " %s %s%s\n", is_live ? "had yet to finish" : "never finished", what,
            comm->logged_ranks < comm->ranks ? ": look for a rank that has no log"
            : may_have_finished && !is_live  ? ", or ended before it was timed"
                                             : "");
    return true;
}

static bool write_missed_meeting(FILE *out, const struct tutti_joined_comm *comm, enum tutti_meeting meeting)
{
    bool is_absent[TUTTI_MAX_RANKS];
    uint64_t most = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        most = tutti_max(most, comm->members[rank].rank ? comm->members[rank].rank->meetings[meeting] : 0);
    for (int rank = 0; rank < comm->ranks; rank++)
        is_absent[rank] = comm->members[rank].rank && comm->members[rank].rank->meetings[meeting] < most;
    return write_absent(out, comm, is_absent, meeting_names[meeting]);
}

/* The log does not say whom a shrink was to leave out. */
static bool write_failed_shrink(FILE *out, const struct tutti_joined_comm *comm)
{
    bool is_absent[TUTTI_MAX_RANKS], has_failed = false;
    for (int number = 0; number < comm->ranks; number++) {
        const struct tutti_logged_rank *rank = comm->members[number].rank;
        is_absent[number] = rank && !rank->shrunk && !is_incomplete(rank->log);
        has_failed |= rank && rank->shrunk && !rank->shrunk->is_created && !is_incomplete(rank->log);
    }
    if (!has_failed)
        return false;
    fputs("  => ncclCommShrink never finished", out);
    if (memchr(is_absent, true, (size_t)comm->ranks)) {
        fputs(": it had to exclude ", out);
        tutti_name_ranks(out, is_absent, comm->ranks);
        fputs(", which did not call it", out);
    }
    fputc('\n', out);
    return true;
}

bool tutti_absence_write_meetings(FILE *out, const struct tutti_joined_comm *comm)
{
    bool has_fault = write_failed_shrink(out, comm);
    for (int meeting = 0; meeting < TUTTI_MEETING_COUNT; meeting++)
        has_fault |= write_missed_meeting(out, comm, meeting);
    return has_fault;
}

/* ---- Inits that never ended ---- */

struct attempt {
    const struct tutti_logged_rank *first;
    bool is_absent[TUTTI_MAX_RANKS];
};

/* A newcomer's init is met by the members' grow, which does not know its name. */
static void find_members(const struct tutti_job *job, struct attempt *attempt)
{
    for (size_t i = 0; i < job->log_count; i++)
        for (const struct tutti_logged_rank *rank = job->logs[i]->first_rank; rank; rank = rank->next)
            if (rank->ranks == attempt->first->ranks && rank->origin == TUTTI_EVENT_GROW && !rank->is_created)
                attempt->is_absent[rank->rank] = false;
}

bool tutti_absence_write_inits(FILE *out, const struct tutti_job *job)
{
    struct attempt attempts[MOST_ATTEMPTS];
    size_t count = 0;
    for (size_t i = 0; i < job->log_count; i++) {
        for (const struct tutti_logged_rank *rank = job->logs[i]->first_rank; rank; rank = rank->next) {
            struct attempt *attempt = attempts;
            if (rank->is_created || rank->origin != TUTTI_EVENT_INIT || is_incomplete(rank->log))
                continue;
            while (attempt < attempts + count && attempt->first->name != rank->name)
                attempt++;
            if (attempt == attempts + TUTTI_COUNT_OF(attempts))
                continue;
            if (attempt == attempts + count) {
                attempts[count++].first = rank;
                memset(attempt->is_absent, true, sizeof attempt->is_absent);
            }
            attempt->is_absent[rank->rank] = false;
        }
    }
    for (struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        find_members(job, attempt);
        int ranks = attempt->first->ranks;
        fprintf(out, "communicator %08" PRIx32 ", of %d ranks, was never made\n",
                tutti_short_name(attempt->first->name), ranks);
        if (memchr(attempt->is_absent, true, (size_t)ranks)) {
            fputs("  => ", out);
            tutti_name_ranks(out, attempt->is_absent, ranks);
            fputs(" never arrived at ncclCommInitRank, as far as these logs show\n", out);
        }
    }
    return count > 0;
}
