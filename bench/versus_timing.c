/* Times one cell. The cost of moving a cache line between cores drifts, most of all in a virtual
 * machine, so the libraries take turns of about a millisecond and are compared round by round.
 * All ranks see the same times, and so take the same decisions. */
#include "versus.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/args.h"
#include "cli/samples.h"
#include "link/cores.h"

enum { MOST_ROUNDS = 2048, FEW_ROUNDS = 5, STALL_RATIO = 20 };
#define TURN_NS TUTTI_MS_NS
#define LATE_NS (20 * TUTTI_US_NS)
#define STALL_NS (2 * TUTTI_MS_NS)
/* From here on a barrier is cheap next to a call, and calls are timed one by one. */
#define LARGE_BYTES (256 * TUTTI_KIB)
/* From here on one call fills a turn. */
#define HUGE_BYTES (16 * TUTTI_MIB)

struct contestant {
    versus_function *function;
    const struct versus_call *call;
    bool large, fits_cache;
    long calls;                                      /* in a turn */
    bool too_slow;                                   /* for its turn to grow any further */
    double net_ns[MOST_ROUNDS], raw_ns[MOST_ROUNDS]; /* for a call, without and with the rewriting */
};

/* Ordinary stores, as from a program that computes its input: they take the lines back from whoever
 * read them last. memset() may bypass the cache. */
TUTTI_INLINE void rewrite(char *send, size_t bytes, long serial)
{
    float value = (float)(serial % 1024 + 1);
    for (size_t i = 0; i < bytes / sizeof value; i++)
        memcpy(send + i * sizeof value, &value, sizeof value);
    if (bytes % sizeof value)
        send[bytes - 1] = (char)(serial % 8);
}

/* ---- Manners other than the plain one ---- */

static versus_function *inner;

static int call_in_manner(const struct versus_call *call)
{
    static int turn;
    if (call->manner == VERSUS_STAGGERED) {
        for (uint64_t end_ns = turn++ % call->ranks == call->rank ? tutti_now_ns() + LATE_NS : 0;
             end_ns && tutti_now_ns() < end_ns;)
            continue;
        return inner(call);
    }
    if (call->manner == VERSUS_VARIED) {
        enum { COUNTS = 32 };
        struct versus_call varied = *call;
        varied.count = varied.typed_count = call->count - turn++ % COUNTS % call->count;
        return inner(&varied);
    }
    bool groups = call->manner == VERSUS_GROUPED && call->comm;
    int failed = groups && ncclGroupStart();
    for (int i = 0; i < VERSUS_BATCH; i++)
        failed |= inner(call);
    return failed || (groups && ncclGroupEnd()) || (call->stream && tutti_stream_synchronize(call->stream));
}

static versus_function *function_of(const struct contestant *who)
{
    inner = who->function;
    return who->call->manner == VERSUS_PLAIN ? who->function : call_in_manner;
}

/* ---- Turns ---- */

static int call_nothing(const struct versus_call *call)
{
    (void)call;
    return 0;
}

static void require_success(int failed)
{
    if (failed)
        tutti_die("a timed call failed: %s", ncclGetLastError(NULL));
}

/* There is one copy, so that with call_nothing() it measures exactly its own overhead. */
__attribute__((noinline)) static double time_batch(versus_function *volatile opaque,
                                                   const struct versus_call *call, long calls)
{
    versus_function *function = opaque;
    char *send = call->send;
    size_t bytes = call->send_bytes;
    int failed = 0;

    versus_clock_start();
    for (long i = 0; i < calls; i++) {
        rewrite(send, bytes, i);
        failed |= function(call);
    }
    require_success(failed);
    return (double)versus_clock_stop();
}

struct turn {
    double total_ns, rewriting_ns;
};

static struct turn time_one_by_one(const struct contestant *who, long calls)
{
    struct turn turn = { 0, 0 };
    for (long i = 0; i < calls; i++) {
        versus_clock_start();
        rewrite(who->call->send, who->call->send_bytes, i);
        turn.rewriting_ns += (double)versus_clock_stop();

        versus_clock_start();
        require_success(function_of(who)(who->call));
        turn.total_ns += (double)versus_clock_stop();
    }
    turn.total_ns += turn.rewriting_ns;
    return turn;
}

static struct turn time_calls(const struct contestant *who, long calls)
{
    if (who->large)
        return time_one_by_one(who, calls);
    struct turn turn = { time_batch(function_of(who), who->call, calls), INFINITY };
    /* Rewriting that takes longer alone than with the calls was interrupted. */
    for (int attempt = 0; attempt < 3 && turn.rewriting_ns >= turn.total_ns; attempt++)
        turn.rewriting_ns = time_batch(call_nothing, who->call, calls);
    if (turn.rewriting_ns >= turn.total_ns)
        turn.rewriting_ns = 0;
    return turn;
}

static void take_turn(struct contestant *who, int round)
{
    /* Wins the caches back from the other library, whose peers may hold lines of this rank's buffers. */
    if (who->fits_cache)
        time_calls(who, 1 + who->calls / 16);

    struct turn turn = time_calls(who, who->calls);
    who->raw_ns[round] = turn.total_ns / (double)who->calls;
    who->net_ns[round] = (turn.total_ns - turn.rewriting_ns) / (double)who->calls;
}

/* Gives everyone the number of calls that fills the fastest one's turn, except that no turn grows
 * beyond `longest_ns`. */
static void size_turns(struct contestant *field, int count, double longest_ns)
{
    for (bool filled = false; !filled;) {
        double fastest_ns = INFINITY;
        for (struct contestant *who = field; who < field + count; who++) {
            if (who->too_slow)
                continue;
            who->calls = who->calls ? 2 * who->calls : 1;
            double ns = time_calls(who, who->calls).total_ns;
            /* An interruption must not pass for slowness. */
            if (ns > TURN_NS / 2.0 && ns < longest_ns)
                ns = fmin(ns, time_calls(who, who->calls).total_ns);
            who->too_slow = ns > longest_ns / 2;
            fastest_ns = fmin(fastest_ns, ns);
        }
        filled = fastest_ns > TURN_NS / 2.0;
    }
}

/* The median of values[i] / divisors[i], or of the values if there are no divisors. */
static double median(const double *values, const double *divisors, int count)
{
    double samples[MOST_ROUNDS];
    for (int i = 0; i < count; i++)
        samples[i] = divisors ? values[i] / divisors[i] : values[i];
    return tutti_samples_median(samples, count);
}

/* An MPI that spins on a shared core waits out whole time slices, in every round. */
static bool mpi_stalls(const struct contestant *field, int count, int rounds)
{
    double least_ns = fmax(STALL_NS, STALL_RATIO * median(field[0].raw_ns, NULL, rounds));
    for (int i = 1; i < count; i++)
        for (int round = 0; round < rounds; round++)
            if (field[i].net_ns[round] < least_ns)
                return false;
    return true;
}

/* Slow calls may overrun the budget several times over to get a few rounds. One stalled round may have been
 * interrupted, and two say enough. */
static int alternate(struct contestant *field, int count, uint64_t budget_ns)
{
    uint64_t start_ns = versus_clock_now();
    int rounds = 0;
    for (;;) {
        for (int i = 0; i < count; i++)
            take_turn(&field[(rounds + i) % count], rounds);
        rounds++;
        uint64_t limit_ns = rounds < FEW_ROUNDS ? 4 * budget_ns : budget_ns;
        bool is_spent = rounds == MOST_ROUNDS || versus_clock_now() - start_ns >= limit_ns;
        if (rounds <= 2 && mpi_stalls(field, count, rounds) ? rounds == 2 : is_spent)
            return rounds;
    }
}

/* A ping-pong counts as its two ways. */
static double calls_in_one(const struct versus_call *call)
{
    bool is_batched = call->manner == VERSUS_GROUPED || call->manner == VERSUS_STREAMED;
    return (call->operation->origin == VERSUS_PARTNER ? 2 : 1) * (is_batched ? VERSUS_BATCH : 1);
}

double versus_floor_us(const struct versus_call *call, size_t bytes)
{
    struct contestant *who = tutti_allocate(1, sizeof *who);
    *who =
        (struct contestant){ versus_floor, call, .large = bytes >= LARGE_BYTES, bytes < TUTTI_CACHE_BYTES };
    size_turns(who, 1, TURN_NS);
    for (int round = 0; round < FEW_ROUNDS; round++)
        take_turn(who, round);
    double ns = median(who->net_ns, NULL, FEW_ROUNDS);
    free(who);
    return ns / 1000 / calls_in_one(call);
}

struct versus_result versus_measure(const struct versus_operation *operation, const struct versus_call *tutti,
                                    const struct versus_call *mpi, size_t bytes, uint64_t budget_ns)
{
    struct contestant *field = tutti_allocate(1 + VERSUS_MPI_FORMS, sizeof *field);
    int count = 0;
    for (versus_function *function = operation->tutti; function;) {
        struct contestant *who = &field[count];
        who->function = function;
        who->call = count == 0 ? tutti : mpi;
        who->large = bytes >= LARGE_BYTES;
        who->fits_cache = bytes < TUTTI_CACHE_BYTES;
        who->too_slow = bytes >= HUGE_BYTES;
        who->calls = who->too_slow ? 1 : 0;
        size_t wrong = versus_call_check(who->call, operation, function);
        if (wrong)
            tutti_die("%s's %s of %zu bytes left %zu wrong values on rank %d", count == 0 ? "Tutti" : "MPI",
                      operation->name, bytes, wrong, tutti->rank);
        versus_clock_now(); /* no rank enters one library while another is still in the other */
        function = count < VERSUS_MPI_FORMS ? operation->mpi[count] : NULL;
        count++;
    }

    size_turns(field, count, fmax((double)budget_ns / 8, 8 * TURN_NS));
    struct versus_result result = { .ratio = INFINITY, .rounds = alternate(field, count, budget_ns) };

    result.mpi_stalls = mpi_stalls(field, count, result.rounds);

    double ns_per_us = 1000 * calls_in_one(tutti);
    result.tutti_us = median(field[0].net_ns, NULL, result.rounds) / ns_per_us;
    for (const struct contestant *form = field + 1; form < field + count; form++) {
        double ratio = median(form->net_ns, field[0].net_ns, result.rounds);
        if (ratio < result.ratio) {
            result.ratio = ratio;
            result.raw_ratio = median(form->raw_ns, field[0].raw_ns, result.rounds);
            result.mpi_us = median(form->net_ns, NULL, result.rounds) / ns_per_us;
        }
    }
    free(field);
    return result;
}
