#include "harness/runner.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "harness/cases.h"
#include "harness/environment.h"
#include "harness/report.h"
#include "harness/support.h"
#include "harness/sweep.h"

enum { USUAL_TIMEOUT_S = 60 };

struct runner {
    struct tutti_harness_settings settings;
    struct tutti_supervisor supervisor;
    /* Serves all the cases that have no wishes about their processes: a GPU context is slow to create. */
    struct tutti_crew standing;
};

/* The standing crew's exit is reported under this name, if it fails. */
static const struct tutti_test_case standing_exit = { .suite = "Workers", .name = "Exit", .file = __FILE__ };

static double timeout_of(const struct runner *runner, const struct tutti_test_case *test)
{
    if (runner->settings.timeout_s)
        return runner->settings.timeout_s;
    return test->options.timeout_s > 0 ? test->options.timeout_s : USUAL_TIMEOUT_S;
}

static void failure_locate(struct tutti_verdict *verdict, const struct tutti_order *order,
                           const char *variant)
{
    static const char *const layouts[] = { [TUTTI_TEST_PROCESSES] = "as processes",
                                           [TUTTI_TEST_THREADS] = "as threads",
                                           [TUTTI_TEST_ONE_THREAD] = "on one thread" };
    tutti_harness_append(&verdict->reason, "\n  with: ");
    if (tutti_case_at(order->case_index)->has_ranks)
        tutti_harness_append(&verdict->reason, "%d rank%s %s, ", order->ranks, order->ranks == 1 ? "" : "s",
                             layouts[order->layout]);
    if (variant)
        tutti_harness_append(&verdict->reason, "%s, ", variant);
    tutti_harness_append(&verdict->reason, "TUTTI_TEST_SEED=%" PRIu64, order->seed);
}

static struct tutti_crew crew_create(char **arguments, const struct tutti_test_options *options,
                                     const char *variant, int ranks)
{
    return (struct tutti_crew){ .arguments = arguments,
                                .first_environment = tutti_environment_create(options, variant, ranks),
                                .environment = tutti_environment_create(options, variant, 1) };
}

static void crew_destroy(struct tutti_crew *crew)
{
    tutti_crew_disband(crew);
    free((void *)crew->first_environment);
    free((void *)crew->environment);
}

/* Runs every placement, up to the first that does not pass. */
static struct tutti_verdict sweep_run(struct runner *runner, struct tutti_order order,
                                      const struct tutti_sweep *sweep, const char *variant)
{
    const struct tutti_test_case *test = tutti_case_at(order.case_index);
    const struct tutti_test_options *options = &test->options;
    bool isolated = test->isolated || options->isolated;
    struct tutti_crew own =
        crew_create(runner->standing.arguments, options, variant, tutti_sweep_most_in_process(test, sweep));
    bool needs_own = isolated || variant || options->clean_env || options->env[0];

    struct tutti_verdict verdict = { .state = TUTTI_PASSED };
    for (int i = 0; i < sweep->count && verdict.state == TUTTI_PASSED; i++) {
        order.ranks = sweep->placements[i].ranks;
        order.layout = sweep->placements[i].layout;
        verdict = tutti_supervise_run(&runner->supervisor, needs_own ? &own : &runner->standing, order,
                                      timeout_of(runner, test));
        if (verdict.state == TUTTI_PASSED && (isolated || i == sweep->count - 1))
            verdict = tutti_supervise_exit(&runner->supervisor, &own, timeout_of(runner, test));
    }
    if (verdict.state == TUTTI_FAILED)
        failure_locate(&verdict, &order, variant);
    crew_destroy(&own);
    return verdict;
}

static struct tutti_verdict case_run(struct runner *runner, int index)
{
    const struct tutti_test_case *test = tutti_case_at(index);
    struct tutti_sweep sweep = tutti_sweep_plan(test, &runner->settings, &runner->supervisor.world);
    struct tutti_verdict verdict = { .state = sweep.count ? TUTTI_PASSED : TUTTI_SKIPPED };
    if (sweep.count == 0)
        tutti_harness_append(&verdict.reason, "%s", sweep.obstacle);

    const char *const *variants = test->options.variants;
    int variant_count = 1;
    while (variant_count < TUTTI_TEST_MAX_VARIABLES && variants[variant_count])
        variant_count++;
    for (int round = 0; round < runner->settings.repeat && verdict.state == TUTTI_PASSED; round++) {
        struct tutti_order order = { .case_index = index, .seed = runner->settings.seed + (uint64_t)round };
        for (int i = 0; i < variant_count && verdict.state == TUTTI_PASSED; i++)
            verdict = sweep_run(runner, order, &sweep, variants[i]);
    }
    return verdict;
}

/* Returns how many outcomes it has written. There is room for one more than there are cases. */
static int cases_run(struct runner *runner, struct tutti_outcome *outcomes)
{
    bool speaks = runner->supervisor.world.rank == 0, stop = false;
    int count = 0;
    for (int index = 0; index < tutti_case_count() && !stop; index++) {
        const struct tutti_test_case *test = tutti_case_at(index);
        if (!tutti_case_matches(test, runner->settings.filter))
            continue;
        if (speaks)
            tutti_report_start(test);
        uint64_t start_ns = tutti_now_ns();
        runner->supervisor.site = TUTTI_NO_RANKS;
        struct tutti_verdict verdict = case_run(runner, index);
        outcomes[count] = (struct tutti_outcome){ test, verdict, (double)(tutti_now_ns() - start_ns) * 1e-9,
                                                  runner->supervisor.site };
        if (speaks)
            tutti_report_outcome(&outcomes[count]);
        count++;
        stop = runner->settings.fail_fast && verdict.state == TUTTI_FAILED;
    }

    struct tutti_verdict verdict =
        tutti_supervise_exit(&runner->supervisor, &runner->standing, timeout_of(runner, &standing_exit));
    outcomes[count] = (struct tutti_outcome){ .test = &standing_exit, .verdict = verdict };
    if (verdict.state == TUTTI_PASSED)
        return count;
    if (speaks)
        tutti_report_outcome(&outcomes[count]);
    return count + 1;
}

/* Each worker takes two descriptors, and its exit status must be there to collect. */
static void process_prepare(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGCHLD, SIG_DFL);
}

static int most_in_process(const struct runner *runner)
{
    size_t most = 1;
    for (int index = 0; index < tutti_case_count(); index++) {
        const struct tutti_test_case *test = tutti_case_at(index);
        struct tutti_sweep sweep = tutti_sweep_plan(test, &runner->settings, &runner->supervisor.world);
        if (tutti_case_matches(test, runner->settings.filter))
            most = tutti_max(most, (size_t)tutti_sweep_most_in_process(test, &sweep));
    }
    return (int)most;
}

static bool all_pass(struct runner *runner, struct tutti_outcome *outcomes)
{
    struct tutti_world *world = &runner->supervisor.world;
    process_prepare();
    *world = tutti_world_join();
    runner->standing =
        crew_create(runner->standing.arguments, &standing_exit.options, NULL, most_in_process(runner));

    int count = cases_run(runner, outcomes);
    if (world->rank == 0 && runner->settings.json_path)
        tutti_report_json(outcomes, count, runner->settings.json_path);
    /* A launcher ends the job when a rank exits with a failure, so none leaves before all have reported. */
    char reported[TUTTI_MAX_RANKS] = { 0 };
    tutti_world_exchange(world, reported, 1);
    if (world->rank == 0)
        tutti_report_summary(outcomes, count);
    tutti_world_exchange(world, reported, 1);
    tutti_world_leave(world);

    for (int i = 0; i < count; i++)
        free(outcomes[i].verdict.reason);
    crew_destroy(&runner->standing);
    return tutti_outcomes_in_state(outcomes, count, TUTTI_FAILED) == 0;
}

int tutti_runner_main(int argc, char **argv)
{
    struct runner runner = { .settings = tutti_harness_settings_read(argc, argv),
                             .standing.arguments = argv };
    runner.supervisor.log_directory = runner.settings.log_directory;

    struct tutti_outcome *outcomes = tutti_harness_allocate((size_t)tutti_case_count() + 1, sizeof *outcomes);
    int chosen = 0;
    for (int index = 0; index < tutti_case_count(); index++)
        if (tutti_case_matches(tutti_case_at(index), runner.settings.filter))
            outcomes[chosen++].test = tutti_case_at(index);
    if (chosen == 0)
        tutti_harness_quit("the filter \"%s\" matches no case", runner.settings.filter);

    int status = 0;
    if (runner.settings.list)
        tutti_report_list(outcomes, chosen);
    else if (!all_pass(&runner, outcomes))
        status = 1;
    free(outcomes);
    return status;
}
