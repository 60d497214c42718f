#include "cli/suite/evidence.h"

#include <string.h>
#include <strings.h>

enum { MOST_REPORT_MIB = 256 };

static void keep_first(const char **first, const char *text)
{
    if (!*first)
        *first = tutti_text_line(tutti_text_trim(text));
}

/* ---- Logs ---- */

static bool is_phrase(const char *line, const char *phrase)
{
    line += strspn(line, TUTTI_BLANKS);
    return strncasecmp(line, phrase, strlen(phrase)) == 0 &&
           line[strlen(phrase) + strspn(line + strlen(phrase), TUTTI_BLANKS)] == '\0';
}

static void note_mpich_line(void *context, char *line)
{
    struct tutti_evidence *evidence = context;
    if (is_phrase(line, "No Errors"))
        evidence->no_errors_lines++;
    else if (is_phrase(line, "Test Skipped"))
        keep_first(&evidence->skip, "the program printed 'Test Skipped'");
    else if (tutti_text_after(line, "MPICH: ") || tutti_text_after(line, "WARNING: ") ||
             strstr(line, "application called MPI_Abort"))
        keep_first(&evidence->warning_line, line);
    else if (!is_phrase(line, ""))
        keep_first(&evidence->other_line, line);
}

/* The lines that close a case have its time, unlike those of GoogleTest's summary. */
static void note_gtest_line(void *context, char *line)
{
    struct tutti_evidence *evidence = context;
    if (tutti_text_ends_with(evidence->last_line, ": Skipped") && *line != '[')
        keep_first(&evidence->skip, line);
    if (!is_phrase(line, ""))
        snprintf(evidence->last_line, sizeof evidence->last_line, "%s", line);
    evidence->begun_cases += strstr(line, "[ RUN      ]") != NULL;
    bool closes_case = strstr(line, " ms)");
    evidence->cases.passed += closes_case && strstr(line, "[       OK ]");
    evidence->cases.skipped += closes_case && strstr(line, "[  SKIPPED ]");
    evidence->cases.failed += closes_case && strstr(line, "[  FAILED  ]");
}

static void note_any_line(void *context, char *line)
{
    struct tutti_evidence *evidence = context;
    const char *hip_reason = tutti_text_after(evidence->last_line, "Skipping test. Reason: ");
    if (tutti_text_after(line, "HIP_SKIP_THIS_TEST"))
        keep_first(&evidence->skip, hip_reason ? hip_reason : line);
    else if (tutti_text_ends_with(line, ": SKIPPED:"))
        keep_first(&evidence->catch2_skip, line);
    else if (tutti_text_ends_with(line, ": FAILED:"))
        keep_first(&evidence->failure, line);
    evidence->has_cases |= tutti_text_after(line, "No test cases matched ") ||
                           tutti_text_after(line, "[==========] Running 0 tests ");
    note_gtest_line(evidence, line);
    note_mpich_line(evidence, line);
}

void tutti_evidence_read_mpich(const struct tutti_attempt *attempt, struct tutti_evidence *evidence)
{
    tutti_file_scan(attempt->log, note_mpich_line, evidence);
}

void tutti_evidence_read_any(const struct tutti_attempt *attempt, struct tutti_evidence *evidence)
{
    tutti_file_scan(attempt->log, note_any_line, evidence);
}

/* ---- Reports. A program wrote them, so nothing in them is fatal. ---- */

static const char *member_text(const struct tutti_node *map, const char *key)
{
    const struct tutti_node *node = tutti_node_get(map, key);
    return node && node->text ? node->text : "";
}

static void note_gtest_case(struct tutti_evidence *evidence, const char *group, const struct tutti_node *test)
{
    struct tutti_node failures = tutti_node_list(tutti_node_get(test, "failures"));
    struct tutti_node skips = tutti_node_list(tutti_node_get(test, "skipped"));
    tutti_sites_add(&evidence->sites, member_text(test, "tutti_ranks"));
    if (failures.count) {
        evidence->cases.failed++;
        keep_first(&evidence->failure, tutti_text("%s.%s: %s", group, member_text(test, "name"),
                                                  member_text(failures.items[0], "failure")));
    } else if (strcmp(member_text(test, "status"), "NOTRUN") == 0) {
        evidence->cases.skipped++;
        evidence->has_disabled_case = true;
    } else if (strcmp(member_text(test, "result"), "SKIPPED") == 0) {
        evidence->cases.skipped++;
        if (skips.count)
            keep_first(&evidence->skip, member_text(skips.items[0], "message"));
    } else {
        evidence->cases.passed++;
    }
}

/* The log has to do if ranks that all wrote the report have spoilt it, and for the reason of a skip, which
 * GoogleTest 1.12 leaves out. */
void tutti_evidence_read_gtest(const struct tutti_attempt *attempt, struct tutti_evidence *evidence)
{
    const char *problem;
    const struct tutti_node *report = tutti_node_load(attempt->command.case_report, &problem);
    struct tutti_node groups = tutti_node_list(tutti_node_get(report, "testsuites"));
    for (size_t i = 0; i < groups.count; i++) {
        struct tutti_node tests = tutti_node_list(tutti_node_get(groups.items[i], "testsuite"));
        for (size_t j = 0; j < tests.count; j++)
            note_gtest_case(evidence, member_text(groups.items[i], "name"), tests.items[j]);
    }
    struct tutti_tally reported = evidence->cases;
    if (!report || (reported.skipped && !evidence->skip))
        tutti_file_scan(attempt->log, note_gtest_line, evidence);
    if (report) {
        evidence->cases = reported;
        evidence->begun_cases = 0;
    }
    if (evidence->has_disabled_case)
        keep_first(&evidence->skip, "the case is disabled");
    evidence->has_cases = report || evidence->cases.passed + evidence->cases.failed + evidence->cases.skipped;
}

/* pytest escapes every < of its text, so each one here opens an element. */
static size_t count_elements(const char *xml, const char *opening, const char **first_message)
{
    static const char *const entities[][2] = {
        { "&#10;", " " }, { "&quot;", "\"" }, { "&lt;", "<" }, { "&gt;", ">" }, { "&amp;", "&" }
    };
    size_t count = 0;
    for (; (xml = strstr(xml, opening)); xml++, count++) {
        const char *message = first_message && !*first_message ? strstr(xml, " message=\"") : NULL;
        if (!message)
            continue;
        message = strchr(message, '"') + 1;
        message = tutti_text_copy(message, strcspn(message, "\""));
        for (size_t i = 0; i < TUTTI_COUNT_OF(entities); i++)
            message = tutti_text_replace(message, entities[i][0], entities[i][1]);
        keep_first(first_message, message);
    }
    return count;
}

void tutti_evidence_read_pytest(const struct tutti_attempt *attempt, struct tutti_evidence *evidence)
{
    const char *problem,
        *xml = tutti_file_read(attempt->command.case_report, MOST_REPORT_MIB * TUTTI_MIB, &problem);
    if (!xml)
        return;
    struct tutti_tally *cases = &evidence->cases;
    evidence->has_cases = true;
    cases->failed = count_elements(xml, "<failure ", &evidence->failure) +
                    count_elements(xml, "<error ", &evidence->failure);
    cases->skipped = count_elements(xml, "<skipped ", &evidence->skip);
    size_t all = count_elements(xml, "<testcase ", NULL);
    cases->passed = all - tutti_min(all, cases->failed + cases->skipped);
}
