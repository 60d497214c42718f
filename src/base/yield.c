#include "base/yield.h"

#include <sched.h>
#include <unistd.h>

#include "base/util.h"

/* While all is well, this many yields go untimed after each that is timed. */
enum { TRUSTED_YIELDS = 6 };
/* No slice of Linux's is shorter. */
static const uint64_t SLICE_NS = 700 * TUTTI_US_NS;
static const uint64_t LEAST_BREAK_NS = 8 * TUTTI_MS_NS, MOST_BREAK_NS = 256 * TUTTI_MS_NS;

static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
    int trusted;
    uint64_t break_ns, resumed_ns; /* its latest break from yielding, and the end of that */
} own;

/* One slow yield may be chance. Each that follows closely doubles the break. */
bool tutti_try_yield(uint64_t useful_ns)
{
    if (own.trusted) {
        own.trusted--;
        sched_yield();
        return true;
    }
    uint64_t started_ns = tutti_now_ns();
    if (started_ns < own.resumed_ns)
        return false;
    sched_yield();
    uint64_t lost_ns = tutti_now_ns() - started_ns, calm_ns = started_ns - own.resumed_ns;
    if (lost_ns >= SLICE_NS + useful_ns) {
        own.break_ns =
            calm_ns > lost_ns ? 0 : tutti_min(tutti_max(2 * own.break_ns, LEAST_BREAK_NS), MOST_BREAK_NS);
        own.resumed_ns = started_ns + lost_ns + own.break_ns;
    } else if (calm_ns > LEAST_BREAK_NS) {
        own.trusted = TRUSTED_YIELDS;
    }
    return true;
}

void tutti_yield(void)
{
    if (!tutti_try_yield(0))
        usleep(1);
}

void tutti_back_off(uint64_t waited_ns, uint64_t awake_ns, uint64_t longest_nap_ns)
{
    if (waited_ns < awake_ns)
        tutti_yield();
    else
        usleep((useconds_t)(tutti_min(waited_ns / 16, longest_nap_ns) / TUTTI_US_NS));
}

static const uint64_t YOUNG_NS = 500 * TUTTI_US_NS;

int tutti_poll_descriptors(struct pollfd *descriptors, nfds_t count, uint64_t waited_ns, int most_ms)
{
    int ready = poll(descriptors, count, waited_ns < YOUNG_NS ? 0 : most_ms);
    if (ready == 0 && waited_ns < YOUNG_NS)
        tutti_yield();
    return ready;
}

void tutti_poll_pause(uint64_t waited_ns)
{
    tutti_back_off(waited_ns, YOUNG_NS, 10 * TUTTI_MS_NS);
}
