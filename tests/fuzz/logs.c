/* libFuzzer's entry point for the readers of recorded logs, and all that `tutti trace` makes of them. */
#include "cli/trace/verdict.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* A second magic number starts a second log, so that ranks can meet. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static struct tutti_job job;
    static FILE *out;
    struct tutti_timeline timeline;
    if (bytes == 0)
        return 0;
    out = out ? out : fopen("/dev/null", "we");
    const uint8_t *second = memmem(data + 1, bytes - 1, TUTTI_LOG_MAGIC, strlen(TUTTI_LOG_MAGIC));
    size_t first_bytes = second ? (size_t)(second - data) : bytes;

    job = (struct tutti_job){ out, .timeline = &timeline };
    tutti_timeline_begin(&timeline, out);
    tutti_job_add(&job, "log.100.host", fmemopen((void *)data, first_bytes, "r"));
    if (second)
        tutti_job_add(&job, "second", fmemopen((void *)second, bytes - first_bytes, "r"));
    if (tutti_job_read(&job, out)) {
        tutti_verdicts_write(out, &job, true);
        tutti_timings_write(out, &job.timings);
    }
    tutti_timeline_end(&timeline);
    tutti_job_free(&job);
    return 0;
}
