/* What the flight recorder costs a call, on one rank, where nothing else hides it.
 * usage: recording [CALLS]. Run it with and without RCCL_REPLAY_FILE. */
#include <stdio.h>
#include <tutti.h>

#include "cli/args.h"
#include "cli/samples.h"
#include "link/team.h"

enum { ROUNDS = 9 };

static ncclComm_t comm;
static struct tutti_seat seat;
static struct tutti_team team = { .seat = &seat };

static void reduce(long calls)
{
    float values[2] = { 1, 2 };
    for (long i = 0; i < calls; i++)
        tutti_require(ncclAllReduce(values, values, 2, ncclFloat, ncclSum, comm, NULL), "reduce");
}

/* The rings cannot be turned off, so these two time the stores into them alone. */
static void announce(long calls)
{
    for (long i = 0; i < calls; i++)
        tutti_team_announce(&team, (struct tutti_signature){ .count = 2, .kind = TUTTI_ALL_REDUCE });
}

static void note_transfer(long calls)
{
    for (long i = 0; i < calls; i++)
        tutti_team_note_transfer(&team, (struct tutti_signature){ .count = 2, .kind = TUTTI_SEND });
}

static void report(const char *name, void (*run)(long), long calls)
{
    double samples[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t started_ns = tutti_now_ns();
        run(calls / ROUNDS);
        samples[round] = (double)(tutti_now_ns() - started_ns) / ((double)calls / ROUNDS);
    }
    printf("%-28s %6.1f ns\n", name, tutti_samples_median(samples, ROUNDS));
}

int main(int argc, char **argv)
{
    long calls = argc > 1 ? tutti_args_integer("CALLS", argv[1], ROUNDS, 1L << 32) : 5000000;
    tutti_require(tutti_rank_kind_set(TUTTI_RANK_HOST), "choose a host rank");
    tutti_require(tutti_comm_from_env(&comm), "create a communicator");
    report(tutti_recording_path() ? "allreduce, recorded" : "allreduce", reduce, calls);
    report("a collective into its ring", announce, calls);
    report("a transfer into its ring", note_transfer, calls);
    return ncclCommDestroy(comm);
}
