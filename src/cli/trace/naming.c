#include "cli/trace/naming.h"

void tutti_name_ranks(FILE *out, const bool *is_listed, int ranks)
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
}

void tutti_name_rank(FILE *out, const struct tutti_logged_rank *rank)
{
    fprintf(out, "rank %d (pid %" PRId64 "%s%s)", rank->rank, rank->log->pid, *rank->log->host ? " on " : "",
            rank->log->host);
}

void tutti_name_operation(FILE *out, const struct tutti_series *series, uint64_t number)
{
    if (series->sender < 0)
        fprintf(out, "collective %" PRIu64, number);
    else
        fprintf(out, "transfer %" PRIu64 " from rank %d to rank %d", number, series->sender,
                series->receiver);
}
