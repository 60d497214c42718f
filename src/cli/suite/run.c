#include "cli/suite/run.h"

#include <ctype.h>
#include <string.h>

#include "cli/suite/shown.h"

enum { MOST_NAME_BYTES = 80 };

const char *tutti_run_stem(const struct tutti_run *run, size_t number, const char *name)
{
    char *safe = tutti_text("%.*s", MOST_NAME_BYTES, tutti_shown_text(name));
    for (char *at = safe; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(".-", *at))
            *at = '_';
    return tutti_text("%s/logs/%04zu_%s", run->folder, number, safe);
}

size_t tutti_run_count(const struct tutti_run *run, enum tutti_status status)
{
    size_t count = 0;
    for (size_t i = 0; i < run->count; i++)
        count += run->results[i]->status == status;
    return count;
}

struct tutti_tally tutti_results_tally(struct tutti_result *const *results, size_t count)
{
    struct tutti_tally tally = { 0 };
    for (size_t i = 0; i < count; i++) {
        tally.failed += tutti_status_is_failure(results[i]->status);
        tally.skipped += results[i]->status == TUTTI_STATUS_SKIPPED;
    }
    tally.passed = count - tally.failed - tally.skipped;
    return tally;
}

const char *tutti_status_name(enum tutti_status status)
{
    static const char *const names[TUTTI_STATUS_COUNT] = {
        [TUTTI_STATUS_FAILED] = "failed", [TUTTI_STATUS_TIMEOUT] = "timeout",
        [TUTTI_STATUS_SLOWER] = "slower", [TUTTI_STATUS_INTERRUPTED] = "stopped",
        [TUTTI_STATUS_FLAKY] = "flaky",   [TUTTI_STATUS_SKIPPED] = "skipped",
        [TUTTI_STATUS_PASSED] = "passed",
    };
    return names[status];
}

struct tutti_group tutti_group_at(const struct tutti_run *run, size_t first)
{
    struct tutti_result *const *results = run->results + first;
    struct tutti_group group = { .name = results[0]->test->suite };
    struct tutti_words ranks = { 0 };
    for (; first + group.count < run->count && strcmp(results[group.count]->test->suite, group.name) == 0;
         group.count++) {
        const struct tutti_result *result = results[group.count];
        group.seconds += result->seconds;
        struct tutti_words parts = tutti_words_split(result->ranks, ";");
        for (size_t i = 0; i < parts.count; i++)
            if (!tutti_words_have(ranks, tutti_text_trim(parts.items[i])))
                tutti_words_add(&ranks, tutti_text_trim(parts.items[i]));
    }
    group.ranks = tutti_words_join(ranks, "; ");
    group.tally = tutti_results_tally(results, group.count);
    return group;
}
