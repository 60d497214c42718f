/* When a wait keeps a shared core, with two ranks that this thread stands in for. */
#include <stdlib.h>
#include <tutti_test.h>

#include "exec/host/linger.h"
#include "link/presence.h"

static bool never(void *polls)
{
    ++*(int *)polls;
    return false;
}

static bool at_once(void *unused)
{
    (void)unused;
    return true;
}

static const struct tutti_poll SURE = { at_once, NULL };

static void stay_on_this_core(void)
{
    cpu_set_t cpus;
    int core = sched_getcpu();
    CPU_ZERO(&cpus);
    CPU_SET(core, &cpus);
    TUTTI_ASSERT_EQ(sched_setaffinity(0, sizeof cpus, &cpus), 0);
}

TUTTI_TEST(Linger, SeldomTriesWhatKeepsFailing)
{
    struct tutti_bet bet = { 0 };
    int tries = 0;
    for (int turn = 0; turn < 1000; turn++) {
        int polls = 0;
        TUTTI_ASSERT(!tutti_linger(&bet, 2, (struct tutti_poll){ never, &polls }));
        tries += polls != 0;
    }
    TUTTI_ASSERT(tries > 10 && tries < 40);
    while (!tutti_linger(&bet, 2, SURE))
        TUTTI_ASSERT(bet.turns_out < 32);
    TUTTI_ASSERT(tutti_linger(&bet, 2, SURE));
}

TUTTI_TEST_ISOLATED(Linger, OnlyTheLastOnACoreStays)
{
    static struct tutti_core_roll rolls[TUTTI_CORE_ROLLS];
    struct tutti_roll_call first = { .rolls = rolls }, last = { .rolls = rolls };
    struct tutti_team team = { .cores = { .crowded = true, .sharers = 1 } };
    stay_on_this_core();
    for (uint64_t stamp = 1; stamp < 4; stamp++) {
        TUTTI_ASSERT(!tutti_linger_if_last(&first, &team, stamp, SURE));
        TUTTI_ASSERT(!tutti_linger_if_last(&first, &team, stamp, SURE));
        TUTTI_ASSERT(tutti_linger_if_last(&last, &team, stamp, SURE));
    }
}

TUTTI_TEST_ISOLATED(Linger, StaysOnlyForASenderThatCanRun)
{
    static const struct {
        int cores_above;
        bool runs, answers, stays;
    } senders[] = { { 1, true, false, true },
                    { 0, true, true, false },
                    { 1, false, true, true },
                    { 1, false, false, false },
                    { 0, false, true, false } };
    size_t bytes = sizeof(struct tutti_team_control) + sizeof(struct tutti_seat);
    struct tutti_team team = { .control = aligned_alloc(TUTTI_APART_BYTES, bytes),
                               .cores = { .crowded = true, .sharers = 1 } };
    TUTTI_ASSERT(team.control);
    team.seat = team.control->seats;
    stay_on_this_core();
    for (size_t i = 0; i < TUTTI_COUNT_OF(senders); i++) {
        tutti_test_note("sender %zu", i);
        tutti_presence_show(&team, senders[i].runs);
        team.seat->presence += 2 * senders[i].cores_above;
        TUTTI_ASSERT_EQ(
            tutti_linger_for_sender(&(struct tutti_sender_bets){ 0 }, &team, 0, senders[i].answers, SURE),
            senders[i].stays);
    }
    free(team.control);
}
