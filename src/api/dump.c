/* dump.c: reports on running communicators. */
#include <errno.h>
#include <stdlib.h>

#include "api/check.h"
#include "trace/log_file.h"
#include "trace/report.h"

struct dump {
    FILE *out;
    int calls;
};

static void dump_segment(const struct tutti_segment *segment, void *context)
{
    const struct dump *dump = context;
    tutti_report_write(dump->out, segment, dump->calls);
}

ncclResult_t tutti_process_report(int pid, int calls, char **text)
{
    size_t bytes;
    TUTTI_TRY(tutti_check_pointer(__func__, "text", text));
    *text = NULL;
    TUTTI_TRY(tutti_check_range(__func__, "calls", calls, 0, TUTTI_MOST_REPORTED_CALLS));
    struct dump dump = { open_memstream(text, &bytes), calls };
    if (!dump.out)
        return TUTTI_FAIL_ERRNO(errno, "write a report");
    ncclResult_t result = tutti_segments_survey(pid, dump_segment, &dump);
    if (fclose(dump.out) != 0 && result == ncclSuccess)
        result = TUTTI_FAIL_ERRNO(errno, "write a report");
    if (result != ncclSuccess) {
        free(*text);
        *text = NULL;
    }
    return result;
}

/* In one piece, since all ranks may be at it. */
static ncclResult_t dump_comm(ncclComm_t comm)
{
    enum { CALLS = 4 };
    char *text;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return TUTTI_FAIL_ERRNO(errno, "write a report");
    tutti_report_write(out, comm->team.segment, CALLS);
    ncclResult_t result = fclose(out) == 0 && text ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "write a report");
    if (result == ncclSuccess)
        fwrite(text, 1, bytes, stderr);
    free(text);
    return result;
}

ncclResult_t ncclCommDump(ncclComm_t comm)
{
    TUTTI_RETURN_VISITING(comm, dump_comm(comm));
}

TUTTI_DEFINE_TWIN(CommDump)

const char *tutti_recording_path(void)
{
    return tutti_recorder_is_on() ? tutti_log_file_path() : NULL;
}
