#include "cli/suite/schedule.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/children.h"
#include "cli/cores.h"
#include "cli/suite/console.h"
#include "cli/suite/paths.h"
#include "cli/suite/verdict.h"
#include "cli/variables.h"

struct slot {
    struct tutti_result *result; /* NULL while it is free */
    pid_t keeper;
    struct tutti_ending ending;
};

static struct {
    sigset_t watched;
    int cores;
    struct slot *slots; /* one for each core, shared with the keepers */
} machine;

void tutti_schedule_begin(struct tutti_run *run)
{
    static const int fatal[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE };
    sigemptyset(&machine.watched);
    sigaddset(&machine.watched, SIGCHLD);
    for (size_t i = 0; i < TUTTI_COUNT_OF(fatal); i++) {
        struct sigaction action;
        if (fatal[i] != SIGHUP ||
            (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN)) /* nohup */
            sigaddset(&machine.watched, fatal[i]);
    }
    sigprocmask(SIG_BLOCK, &machine.watched, NULL);
    tutti_children_adopt();

    struct tutti_core_map cores;
    tutti_cores_read(&cores);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        machine.cores += cores.core_of_cpu[cpu] >= 0;
    machine.slots = mmap(NULL, (size_t)machine.cores * sizeof *machine.slots, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (machine.slots == MAP_FAILED)
        tutti_die("cannot map memory: %s", strerror(errno));
    malloc_trim(0); /* or every fork would copy what the parser has freed */
    run->started = time(NULL);
}

/* A benchmark gets the machine to itself. */
static int cores_of(const struct tutti_suite_test *test)
{
    bool takes_all = tutti_text_ends_with(test->program, "_perf") || test->launch.ranks > machine.cores;
    return takes_all ? machine.cores : test->launch.ranks;
}

/* Returns NULL if the test must wait. */
static struct slot *slot_for(const struct tutti_run *run, const struct tutti_suite_test *test)
{
    struct slot *free_slot = NULL;
    int jobs = 0, cores = cores_of(test), most_jobs = run->suite->options->jobs;
    for (struct slot *slot = machine.slots; slot < machine.slots + machine.cores; slot++) {
        if (!slot->result) {
            free_slot = slot;
            continue;
        }
        jobs++;
        cores += cores_of(slot->result->test);
        for (size_t i = 0; i < test->locks.count; i++)
            if (tutti_words_have(slot->result->test->locks, test->locks.items[i]))
                return NULL;
    }
    return cores <= machine.cores && (jobs < most_jobs || most_jobs == 0) ? free_slot : NULL;
}

/* Of a report, however large, only the verdict stays in memory. */
static void judge(const struct tutti_suite_test *test, struct tutti_attempt *attempt, const struct slot *slot)
{
    size_t mark = tutti_pool_bytes();
    attempt->ending = slot->ending;
    tutti_attempt_judge(test, attempt);
    attempt->reason = tutti_pool_rewind_but(mark, attempt->reason);
}

/* Returns false, with the attempt judged, if there is nothing to run. */
static bool start(const struct tutti_run *run, struct slot *slot, struct tutti_result *result)
{
    bool is_rerun = result->attempt_count > 0;
    const char *stem = is_rerun ? tutti_text("%s.rerun", result->stem) : result->stem;
    struct tutti_attempt *attempt = &result->attempts[result->attempt_count++];
    const struct tutti_command *command = &attempt->command;
    attempt->command = tutti_command_make(run->suite, result->test, stem, is_rerun);
    if (run->stopped)
        attempt->command.skip = tutti_text("not run: %s", run->stopped);
    if (command->skip || command->problem) {
        attempt->status = command->skip ? TUTTI_STATUS_SKIPPED : TUTTI_STATUS_FAILED;
        attempt->reason = command->skip ? command->skip : command->problem;
        return false;
    }
    attempt->log = tutti_text("%s.log", stem);
    /* An earlier run's files would be taken for this one's. */
    unlink(attempt->log);
    if (command->case_report)
        unlink(command->case_report);
    slot->keeper = tutti_keeper_start(result->test, command, attempt->log, &slot->ending);
    if (slot->keeper < 0) {
        judge(result->test, attempt, slot);
        return false;
    }
    slot->result = result;
    return true;
}

static void finish(struct tutti_run *run, struct tutti_result *result, struct tutti_progress *progress)
{
    tutti_result_conclude(run, result);
    tutti_progress_finish(progress, result);
    if (result->attempt_count > 1 && tutti_status_is_failure(result->attempts[1].status) &&
        run->suite->options->stops_on_rerun_failure && !run->stopped)
        run->stopped = "a test failed its rerun";
}

static void collect(struct tutti_run *run, struct slot *slot, struct tutti_progress *progress)
{
    struct tutti_result *result = slot->result;
    struct tutti_attempt *attempt = &result->attempts[result->attempt_count - 1];
    slot->result = NULL;
    judge(result->test, attempt, slot);
    bool reruns = run->suite->options->reruns && !result->test->is_never_rerun &&
                  result->attempt_count == 1 && tutti_status_is_failure(attempt->status) && !run->stopped;
    if (!reruns || !start(run, slot, result))
        finish(run, result, progress);
}

static void await_event(struct tutti_run *run, struct tutti_progress *progress, time_t seconds)
{
    int number = sigtimedwait(&machine.watched, NULL, &(struct timespec){ .tv_sec = seconds });
    if (number > 0 && number != SIGCHLD && !run->signal) {
        run->signal = number;
        run->stopped = "the run was interrupted";
        for (int i = 0; i < machine.cores; i++)
            if (machine.slots[i].result)
                kill(machine.slots[i].keeper, SIGTERM);
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (struct slot *slot = machine.slots; slot < machine.slots + machine.cores; slot++) {
            if (!slot->result || slot->keeper != pid)
                continue;
            if (status)
                slot->ending.cause = TUTTI_KEEPER_DIED;
            collect(run, slot, progress);
        }
    }
}

static void run_all(struct tutti_run *run, struct tutti_result **results, size_t count, bool are_steps)
{
    struct tutti_progress progress = tutti_progress_begin(run, results, count, are_steps);
    const char *stop_file = tutti_variable_get("MPITEST_STOPTEST", NULL);
    for (size_t next = 0; progress.done < count;) {
        struct slot *slot = next < count ? slot_for(run, results[next]->test) : NULL;
        if (!slot) {
            struct tutti_words running = { 0 };
            size_t mark = tutti_pool_bytes();
            for (int i = 0; i < machine.cores; i++)
                if (machine.slots[i].result)
                    tutti_words_add(&running, machine.slots[i].result->test->name);
            tutti_progress_show(&progress, running);
            tutti_pool_rewind(mark);
        }
        if (slot && stop_file && !run->stopped && tutti_path_exists(stop_file))
            run->stopped = "the file of MPITEST_STOPTEST exists";
        if (slot && !start(run, slot, results[next++]))
            finish(run, results[next - 1], &progress);
        await_event(run, &progress, slot ? 0 : 1);
    }
    tutti_children_kill(); /* those of a keeper that was killed */
}

static struct tutti_result *result_of(const struct tutti_run *run, const struct tutti_suite_test *test,
                                      size_t number)
{
    struct tutti_result *result = tutti_pool_take(sizeof *result);
    result->test = test;
    result->stem = tutti_run_stem(run, number, test->name);
    return result;
}

static void record(struct tutti_run *run, struct tutti_result *result)
{
    run->results = tutti_pool_grow(run->results, run->count, sizeof *run->results);
    run->results[run->count++] = result;
}

void tutti_schedule_tests(struct tutti_run *run)
{
    size_t first = run->count;
    for (size_t i = 0; i < run->suite->tests.count; i++)
        record(run, result_of(run, run->suite->tests.items[i], i + 1));
    if (run->count > first)
        run_all(run, run->results + first, run->count - first, false);
}

bool tutti_schedule_steps(struct tutti_run *run, struct tutti_suite_tests steps)
{
    for (size_t i = 0; i < steps.count; i++) {
        struct tutti_result *result = result_of(run, steps.items[i], 0);
        run_all(run, &result, 1, true);
        if (result->status != TUTTI_STATUS_PASSED) {
            record(run, result);
            run->stopped =
                run->stopped ? run->stopped : tutti_text("the step '%s' failed", result->test->name);
            return false;
        }
    }
    return true;
}
