#include "failures/holdings.h"

#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/check.h"
#include "support/system.h"

/* Segments are unmapped by threads of that name, in their own time. */
static bool is_unmapping(void)
{
    char *command = text_format("cat /proc/%d/task/*/comm", getpid());
    struct program names = program_run(WORDS("sh", "-c", command));
    bool has_thread = text_count(names.output, "tutti-unmap");
    free(names.output);
    free(command);
    return has_thread;
}

struct holdings holdings_get(void)
{
    int pauses = 0;
    do
        sleep_us(100000); /* for threads that nobody joins */
    while (is_unmapping() && ++pauses < 50);
    char *maps = file_read("/proc/self/maps");
    int segments = text_count(maps, "/memfd:");
    free(maps);
    malloc_trim(0);
    return (struct holdings){ folder_size("/proc/self/fd"), folder_size("/proc/self/task"), segments,
                              mallinfo2().uordblks, process_bytes("status", "VmRSS:") };
}

void holdings_check_flat(struct holdings before)
{
    struct holdings after = holdings_get();
    TUTTI_ASSERT_EQ(after.descriptors, before.descriptors);
    TUTTI_ASSERT_EQ(after.threads, before.threads);
    TUTTI_ASSERT_EQ(after.segments, before.segments);
    /* A sanitizer keeps freed memory, and looks for leaks itself. */
#ifndef TESTS_ARE_INSTRUMENTED
    TUTTI_ASSERT_MSG(after.heap_bytes < before.heap_bytes + 16 * TUTTI_KIB,
                     "the heap grew from %zu to %zu bytes", before.heap_bytes, after.heap_bytes);
    TUTTI_ASSERT_MSG(after.resident_bytes < before.resident_bytes + 2 * TUTTI_MIB,
                     "resident memory grew from %zu to %zu bytes", before.resident_bytes,
                     after.resident_bytes);
#endif
}
