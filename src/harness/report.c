#include "harness/report.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "harness/support.h"

static const char *const labels[TUTTI_STATE_COUNT] = {
    [TUTTI_RUNNING] = "[ RUN      ]",
    [TUTTI_PASSED] = "[       OK ]",
    [TUTTI_SKIPPED] = "[  SKIPPED ]",
    [TUTTI_FAILED] = "[  FAILED  ]",
};

int tutti_outcomes_in_state(const struct tutti_outcome *outcomes, int count, enum tutti_state state)
{
    int found = 0;
    for (int i = 0; i < count; i++)
        found += outcomes[i].verdict.state == state;
    return found;
}

/* How many outcomes belong to the suite of the first. */
static int suite_length(const struct tutti_outcome *outcomes, int count)
{
    int length = 1;
    while (length < count && strcmp(outcomes[length].test->suite, outcomes->test->suite) == 0)
        length++;
    return length;
}

void tutti_report_list(const struct tutti_outcome *outcomes, int count)
{
    for (int first = 0; first < count;) {
        int end = first + suite_length(outcomes + first, count - first);
        printf("%s.\n", outcomes[first].test->suite);
        for (; first < end; first++)
            printf("  %s\n", outcomes[first].test->name);
    }
}

void tutti_report_start(const struct tutti_test_case *test)
{
    printf("%s %s.%s\n", labels[TUTTI_RUNNING], test->suite, test->name);
}

void tutti_report_outcome(const struct tutti_outcome *outcome)
{
    if (outcome->verdict.reason)
        puts(outcome->verdict.reason);
    printf("%s %s.%s (%.0f ms)\n", labels[outcome->verdict.state], outcome->test->suite, outcome->test->name,
           outcome->seconds * 1000);
}

void tutti_report_summary(const struct tutti_outcome *outcomes, int count)
{
    putchar('\n');
    for (int i = 0; i < count; i++)
        if (outcomes[i].verdict.state == TUTTI_FAILED)
            printf("%s %s.%s\n", labels[TUTTI_FAILED], outcomes[i].test->suite, outcomes[i].test->name);
    printf("%d passed, %d failed, %d skipped\n", tutti_outcomes_in_state(outcomes, count, TUTTI_PASSED),
           tutti_outcomes_in_state(outcomes, count, TUTTI_FAILED),
           tutti_outcomes_in_state(outcomes, count, TUTTI_SKIPPED));
}

static void json_field(FILE *out, const char *before, const char *name, const char *value)
{
    fprintf(out, "%s\"%s\": ", before, name);
    tutti_json_string(out, value);
}

static void json_totals(FILE *out, const char *name, const struct tutti_outcome *outcomes, int count)
{
    double seconds = 0;
    for (int i = 0; i < count; i++)
        seconds += outcomes[i].seconds;
    json_field(out, "{", "name", name);
    fprintf(out, ", \"tests\": %d, \"failures\": %d, \"disabled\": 0, \"errors\": 0, \"time\": \"%.3fs\"",
            count, tutti_outcomes_in_state(outcomes, count, TUTTI_FAILED), seconds);
}

static void json_case(FILE *out, const struct tutti_outcome *outcome)
{
    static const char *const sites[] = { [TUTTI_NO_RANKS] = "none",
                                         [TUTTI_ON_HOST] = "host",
                                         [TUTTI_ON_OWN_GPU] = "own GPU",
                                         [TUTTI_ON_SHARED_GPU] = "shared GPU" };
    enum tutti_state state = outcome->verdict.state;
    json_field(out, "{", "name", outcome->test->name);
    json_field(out, ", ", "classname", outcome->test->suite);
    json_field(out, ", ", "file", outcome->test->file);
    fprintf(out, ", \"line\": %d, \"status\": \"RUN\", \"time\": \"%.3fs\"", outcome->test->line,
            outcome->seconds);
    json_field(out, ", ", "tutti_ranks", sites[outcome->site]);
    json_field(out, ", ", "result", state == TUTTI_SKIPPED ? "SKIPPED" : "COMPLETED");
    if (state == TUTTI_FAILED)
        json_field(out, ", \"failures\": [{\"type\": \"\", ", "failure", outcome->verdict.reason);
    if (state == TUTTI_SKIPPED)
        json_field(out, ", \"skipped\": [{", "message", outcome->verdict.reason);
    fputs(state == TUTTI_PASSED ? "}" : "}]}", out);
}

static void json_suite(FILE *out, const struct tutti_outcome *outcomes, int count)
{
    json_totals(out, outcomes->test->suite, outcomes, count);
    fputs(", \"testsuite\": [", out);
    for (int i = 0; i < count; i++) {
        fputs(i ? ",\n    " : "\n    ", out);
        json_case(out, &outcomes[i]);
    }
    fputs("\n  ]}", out);
}

void tutti_report_json(const struct tutti_outcome *outcomes, int count, const char *path)
{
    FILE *out = fopen(path, "we");
    if (!out)
        tutti_harness_quit("could not create %s: %s", path, strerror(errno));
    json_totals(out, "AllTests", outcomes, count);
    fputs(", \"testsuites\": [", out);
    for (int first = 0; first < count;) {
        int length = suite_length(outcomes + first, count - first);
        fputs(first ? ",\n  " : "\n  ", out);
        json_suite(out, outcomes + first, length);
        first += length;
    }
    fputs("\n]}\n", out);
    if (ferror(out) || fclose(out))
        tutti_harness_quit("could not write %s: %s", path, strerror(errno));
}
