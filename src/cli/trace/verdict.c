#include "cli/trace/verdict.h"

#include <stdlib.h>

#include "cli/args.h"
#include "cli/trace/absence.h"
#include "cli/trace/naming.h"

enum { MOST_ERRORS = 4, MOST_QUIET_COMMS = 16 };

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
    tutti_name_operation(out, series, series->dispute.number);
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
            tutti_name_ranks(out, is_alike, series->comm->ranks);
            fprintf(out, " called %s", tutti_signature_describe(parts[member].signature).text);
            for (int rank = 0; series->sender < 0 && rank < series->members; rank++)
                is_told[rank] |= is_alike[rank];
        }
    }
    fputc('\n', out);
}

/* ---- Communicators ---- */

static void write_late(FILE *out, const struct tutti_joined_comm *comm)
{
    bool is_late[TUTTI_MAX_RANKS];
    tutti_timings_find_late(comm, is_late);
    for (int rank = 0; rank < comm->ranks; rank++) {
        const struct tutti_joined_member *member = &comm->members[rank];
        if (!is_late[rank])
            continue;
        fputs("  => ", out);
        tutti_name_rank(out, member->rank);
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
        tutti_name_ranks(out, is_missing, comm->ranks);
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
            has_fault |= tutti_absence_write_stall(out, series);
    if (findings > MOST_FINDINGS)
        fprintf(out, "     and %d more pairs of ranks\n", findings - MOST_FINDINGS);
    if (!has_dispute)
        has_fault |= tutti_absence_write_meetings(out, comm);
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

/* ---- The job ---- */

static void write_errors(FILE *out, const struct tutti_job *job)
{
    const char *told[2 * MOST_ERRORS];
    int count = 0;
    for (int is_final = 0; is_final < 2; is_final++) {
        for (size_t i = 0; i < job->log_count && count < (is_final + 1) * MOST_ERRORS; i++) {
            const struct tutti_log *log = job->logs[i];
            const char *error = is_final ? log->final_error : log->error;
            int known = 0;
            while (error && known < count && strcmp(told[known], error) != 0)
                known++;
            if (error && known == count)
                fprintf(out, "%s error of pid %" PRId64 ": %s\n", is_final ? "later" : "first", log->pid,
                        told[count++] = error);
        }
    }
}

static bool was_killed_whole(const struct tutti_job *job)
{
    for (size_t i = 0; i < job->log_count; i++)
        if (job->logs[i]->input.end != TUTTI_LOG_IS_OPEN || job->logs[i]->final_error)
            return false;
    return true;
}

bool tutti_verdicts_write(FILE *out, const struct tutti_job *job, bool names_late_ranks)
{
    bool has_finding = false;
    fprintf(out, "%zu log%s, with %" PRIu64 " call%s in %.3f s\n", job->log_count,
            job->log_count == 1 ? "" : "s", job->calls, job->calls == 1 ? "" : "s",
            (double)job->end_ns / 1e9);
    size_t live = tutti_job_live_logs(job);
    if (live)
        fprintf(out, "the job is running, and still writes %zu of them\n", live);
    bool has_fault = write_comms(out, job, names_late_ranks, &has_finding);
    has_fault |= tutti_absence_write_inits(out, job);
    write_errors(out, job);
    if (has_fault && !live && was_killed_whole(job))
        fputs("no process exited or had an error: if the job was killed while it ran well, this is only "
              "where it stood\n",
              out);
    if (job->other_transfers)
        fprintf(out, "%" PRIu64 " one-sided or tagged calls are not matched\n", job->other_transfers);
    if (job->unmatched)
        fprintf(out, "%" PRIu64 " calls were not compared, since ranks were too far apart\n", job->unmatched);
    else if (!has_fault && !has_finding)
        fprintf(out, "=> ranks agree on every %scall%s\n", job->other_transfers ? "other " : "",
                live               ? " so far"
                : names_late_ranks ? ", and none is missing or habitually late"
                                   : "");
    return has_fault;
}
