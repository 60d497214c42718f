#include "cli/trace/verdict.h"

#include <stdlib.h>

#include "cli/args.h"

enum { MOST_NAMED = 4, MOST_QUIET_COMMS = 16 };

/* As in "rank 2" or "ranks 0-3, 7". Returns how many. */
static int write_ranks(FILE *out, const bool *is_listed, int ranks)
{
    int count = 0, written = 0;
    for (int rank = 0; rank < ranks; rank++)
        count += is_listed[rank];
    fputs(count == 1 ? "rank" : "ranks", out);
    for (int rank = 0, last; rank < ranks; rank = last + 1) {
        for (last = rank; is_listed[rank] && last + 1 < ranks && is_listed[last + 1];)
            last++;
        if (is_listed[rank])
            fprintf(out, last > rank ? "%s %d-%d" : "%s %d", written++ ? "," : "", rank, last);
    }
    return count;
}

static void write_rank(FILE *out, const struct tutti_logged_rank *rank)
{
    fprintf(out, "rank %d (pid %" PRId64 "%s%s)", rank->rank, rank->log->pid, *rank->log->host ? " on " : "",
            rank->log->host);
}

static void write_operation(FILE *out, const struct tutti_series *series, uint64_t number)
{
    if (series->sender < 0)
        fprintf(out, "collective %" PRIu64, number);
    else
        fprintf(out, "transfer %" PRIu64 " from rank %d to rank %d", number, series->sender,
                series->receiver);
}

/* ---- Disagreement ---- */

static int count_alike(const struct tutti_series *series, const struct tutti_part *parts, int member,
                       bool *is_alike)
{
    int count = 0;
    memset(is_alike, 0, TUTTI_MAX_RANKS * sizeof *is_alike);
    for (int other = 0; other < series->members; other++) {
        bool agrees =
            parts[other].state != TUTTI_PART_ABSENT && tutti_parts_agree(&parts[member], &parts[other]);
        is_alike[tutti_series_rank(series, other)] |= agrees;
        count += agrees;
    }
    return count;
}

static void write_ragged_dispute(FILE *out, const struct tutti_series *series)
{
    const struct tutti_operation *operation = series->dispute.operation;
    int sender, receiver;
    fprintf(out, "in %s, ", tutti_signature_describe(operation->parts->signature).text);
    if (tutti_operation_find_pair(operation, series->members, &sender, &receiver))
        fprintf(out, "rank %d sends rank %d a block that is %" PRIu64 " %s than that one expects", sender,
                receiver, tutti_min(operation->balance, -operation->balance),
                (int64_t)operation->balance > 0 ? "longer" : "shorter");
    else
        fputs("several blocks have one length at the sender and another at the receiver", out);
}

/* The smallest camp comes first, since it is the likely culprit. */
static void write_dispute(FILE *out, const struct tutti_series *series)
{
    const struct tutti_part *parts = series->dispute.operation->parts;
    bool is_alike[TUTTI_MAX_RANKS], is_told[TUTTI_MAX_RANKS] = { false };
    int sizes[TUTTI_MAX_RANKS] = { 0 };
    fputs("  => ranks disagree on ", out);
    write_operation(out, series, series->dispute.number);
    fputs(": ", out);
    for (int member = 0; member < series->members; member++)
        sizes[member] =
            parts[member].state == TUTTI_PART_ABSENT ? 0 : count_alike(series, parts, member, is_alike);
    if (sizes[0] == series->members)
        write_ragged_dispute(out, series);
    for (int size = 1, camps = 0; size < series->members; size++) {
        for (int member = 0; member < series->members; member++) {
            if (sizes[member] != size || is_told[member])
                continue;
            count_alike(series, parts, member, is_alike);
            fputs(camps++ ? camps == 2 ? ", but " : ", and " : "", out);
            write_ranks(out, is_alike, series->comm->ranks);
            fprintf(out, " called %s", tutti_signature_describe(parts[member].signature).text);
            for (int rank = 0; series->sender < 0 && rank < series->members; rank++)
                is_told[rank] |= is_alike[rank];
        }
    }
    fputc('\n', out);
}

/* ---- Absence ---- */

static const struct tutti_logged_call *oldest_running(const struct tutti_log *log)
{
    const struct tutti_logged_call *oldest = NULL;
    for (size_t at = 0; at < log->running.capacity; at++) {
        const struct tutti_logged_call *call = log->running.entries[at].value;
        if (call && (!oldest || call->issued_ns < oldest->issued_ns ||
                     (call->issued_ns == oldest->issued_ns && call->serial < oldest->serial)))
            oldest = call;
    }
    return oldest;
}

static bool is_incomplete(const struct tutti_log *log)
{
    return log->input.end == TUTTI_LOG_WAS_STOPPED || log->input.is_cut;
}

static void write_whereabouts(FILE *out, const struct tutti_logged_rank *rank)
{
    const struct tutti_log *log = rank->log;
    const struct tutti_logged_call *call = oldest_running(log);
    if (call)
        fprintf(out, "it was itself waiting, in %s on communicator %08" PRIx32,
                tutti_signature_describe(call->signature).text, tutti_short_name(call->rank->name));
    else if (log->error)
        fputs("it had had an error", out);
    else if (rank->ending)
        fprintf(out, "it called %s", tutti_event_name(rank->ending));
    else if (log->input.end == TUTTI_LOG_IS_CLOSED)
        fputs("its process exited", out);
    else
        fprintf(out, "it was killed, or was busy outside Tutti, after %s",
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
    for (int number = 0; number < comm->ranks && named < MOST_NAMED; number++) {
        const struct tutti_logged_rank *rank = comm->members[number].rank;
        if (!is_absent[number])
            continue;
        fputs("  => ", out);
        write_rank(out, rank);
        if (is_incomplete(rank->log)) {
            fprintf(out, " has a log that stops short of %s\n", what);
        } else {
            fprintf(out, " never arrived at %s: ", what);
            write_whereabouts(out, rank);
        }
        is_known |= !is_incomplete(rank->log);
        is_absent[number] = false;
        named++;
    }
    if (memchr(is_absent, true, (size_t)comm->ranks)) {
        fputs("     and the same goes for ", out);
        write_ranks(out, is_absent, comm->ranks);
        fputc('\n', out);
    }
    return is_known;
}

static bool write_stall(FILE *out, const struct tutti_series *series)
{
    const struct tutti_joined_comm *comm = series->comm;
    const struct tutti_part *parts = series->stall.operation->parts, *present = parts;
    bool is_absent[TUTTI_MAX_RANKS] = { false }, is_running[TUTTI_MAX_RANKS] = { false };
    char what[256];
    while (present->state == TUTTI_PART_ABSENT)
        present++;
    for (int member = 0; member < series->members; member++) {
        int number = tutti_series_rank(series, member);
        const struct tutti_logged_rank *rank = comm->members[number].rank;
        is_absent[number] |= rank && series->made[member] < series->stall.number;
        is_running[number] |= parts[member].state == TUTTI_PART_RUNNING && oldest_running(rank->log) &&
                              !is_incomplete(rank->log);
    }
    FILE *text = fmemopen(what, sizeof what, "w");
    if (!text)
        return true;
    write_operation(text, series, series->stall.number);
    fprintf(text, ", %s", tutti_signature_describe(present->signature).text);
    fclose(text);
    if (memchr(is_absent, true, (size_t)comm->ranks))
        return write_absent(out, comm, is_absent, what);
    if (!memchr(is_running, true, (size_t)comm->ranks))
        return false;
    fputs("  => ", out);
    write_ranks(out, is_running, comm->ranks);
    fprintf(out, " never finished %s%s\n", what,
            comm->logged_ranks < comm->ranks ? ": look for a rank that has no log" : "");
    return true;
}

static bool write_missed_split(FILE *out, const struct tutti_joined_comm *comm)
{
    bool is_absent[TUTTI_MAX_RANKS];
    uint64_t most = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        most = tutti_max(most, comm->members[rank].rank ? comm->members[rank].rank->splits : 0);
    for (int rank = 0; rank < comm->ranks; rank++)
        is_absent[rank] = comm->members[rank].rank && comm->members[rank].rank->splits < most;
    return write_absent(out, comm, is_absent, "ncclCommSplit");
}

/* ---- Communicators ---- */

static void write_late(FILE *out, const struct tutti_joined_comm *comm)
{
    bool is_late[TUTTI_MAX_RANKS];
    tutti_timings_find_late(comm, is_late);
    for (int rank = 0; rank < comm->ranks; rank++) {
        const struct tutti_member_trace *member = &comm->members[rank];
        if (!is_late[rank])
            continue;
        fputs("  => ", out);
        write_rank(out, member->rank);
        fprintf(out,
                " is habitually late: for %" PRIu64 " of %" PRIu64 " collectives, by %.3f ms on average\n",
                member->lateness.occasions, comm->arrivals.compared,
                member->lateness.total_ns / (double)member->lateness.occasions / 1e6);
    }
}

static bool write_findings(FILE *out, const struct tutti_joined_comm *comm, bool names_late_ranks)
{
    enum { MOST_FINDINGS = 16 };
    bool is_missing[TUTTI_MAX_RANKS], has_dispute = false, has_fault = false;
    int findings = 0;
    for (int rank = 0; rank < comm->ranks; rank++)
        is_missing[rank] = !comm->members[rank].rank;
    if (comm->logged_ranks < comm->ranks) {
        fputs("  => no log has ", out);
        write_ranks(out, is_missing, comm->ranks);
        fputc('\n', out);
    }
    for (const struct tutti_series *series = comm->collectives; series; series = series->next) {
        if (series->dispute.number && findings++ < MOST_FINDINGS)
            write_dispute(out, series);
        has_dispute |= series->dispute.number > 0;
    }
    /* A disagreement fails the communicator, and so explains whatever else is left undone. */
    for (const struct tutti_series *series = comm->collectives; series && !has_dispute; series = series->next)
        if (series->stall.number && findings++ < MOST_FINDINGS)
            has_fault |= write_stall(out, series);
    if (findings > MOST_FINDINGS)
        fprintf(out, "     and %d more pairs of ranks\n", findings - MOST_FINDINGS);
    if (!findings)
        has_fault = write_missed_split(out, comm);
    if (names_late_ranks)
        write_late(out, comm);
    return has_dispute || has_fault;
}

static void write_heading(FILE *out, const struct tutti_joined_comm *comm)
{
    uint64_t transfers = 0, collectives = comm->collectives->retired;
    for (const struct tutti_series *series = comm->collectives->next; series; series = series->next)
        transfers += series->retired;
    fprintf(out, "communicator %08" PRIx32, tutti_short_name(comm->name));
    if (comm->label)
        fprintf(out, " (%s)", comm->label);
    fprintf(out, ", of %d rank%s: %" PRIu64 " collective%s, %" PRIu64 " transfer%s\n", comm->ranks,
            comm->ranks == 1 ? "" : "s", collectives, collectives == 1 ? "" : "s", transfers,
            transfers == 1 ? "" : "s");
}

static bool write_comms(FILE *out, const struct tutti_job *job, bool names_late_ranks, bool *has_finding)
{
    bool has_fault = false;
    size_t quiet = 0;
    for (const struct tutti_joined_comm *comm = job->comms; comm; comm = comm->next) {
        char *text = NULL;
        size_t bytes = 0;
        FILE *findings = open_memstream(&text, &bytes);
        if (!findings)
            tutti_die("out of memory");
        has_fault |= write_findings(findings, comm, names_late_ranks);
        fclose(findings);
        *has_finding |= bytes > 0;
        if (bytes || quiet++ < MOST_QUIET_COMMS)
            write_heading(out, comm);
        fwrite(text, 1, bytes, out);
        free(text);
    }
    if (quiet > MOST_QUIET_COMMS)
        fprintf(out, "and %zu more communicators, with nothing amiss\n", quiet - MOST_QUIET_COMMS);
    return has_fault;
}

/* ---- Inits that never ended, and errors ---- */

struct attempt {
    const struct tutti_logged_rank *first;
    bool is_absent[TUTTI_MAX_RANKS];
};

static bool write_attempts(FILE *out, const struct tutti_job *job)
{
    struct attempt attempts[MOST_QUIET_COMMS];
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
    for (const struct attempt *attempt = attempts; attempt < attempts + count; attempt++) {
        int ranks = attempt->first->ranks;
        fprintf(out, "communicator %08" PRIx32 ", of %d ranks, was never made\n",
                tutti_short_name(attempt->first->name), ranks);
        if (memchr(attempt->is_absent, true, (size_t)ranks)) {
            fputs("  => ", out);
            write_ranks(out, attempt->is_absent, ranks);
            fputs(" never arrived at ncclCommInitRank, as far as these logs show\n", out);
        }
    }
    return count > 0;
}

static void write_errors(FILE *out, const struct tutti_job *job)
{
    const char *told[MOST_NAMED];
    int count = 0;
    for (size_t i = 0; i < job->log_count && count < MOST_NAMED; i++) {
        const struct tutti_log *log = job->logs[i];
        int known = 0;
        while (log->error && known < count && strcmp(told[known], log->error) != 0)
            known++;
        if (log->error && known == count)
            fprintf(out, "first error of pid %" PRId64 ": %s\n", log->pid, told[count++] = log->error);
    }
}

bool tutti_verdicts_write(FILE *out, const struct tutti_job *job, bool names_late_ranks)
{
    bool has_finding = false;
    fprintf(out, "%zu log%s, with %" PRIu64 " calls in %.3f s\n", job->log_count,
            job->log_count == 1 ? "" : "s", job->calls, (double)job->end_ns / 1e9);
    bool has_fault = write_comms(out, job, names_late_ranks, &has_finding);
    has_fault |= write_attempts(out, job);
    write_errors(out, job);
    if (job->unmatched)
        fprintf(out, "%" PRIu64 " operations were not compared in full, since ranks were too far apart\n",
                job->unmatched);
    else if (!has_fault && !has_finding)
        fprintf(out, "=> ranks agree on every call%s\n",
                names_late_ranks ? ", and none is missing or habitually late" : "");
    return has_fault;
}
