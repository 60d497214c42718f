#include "exec/host/lag.h"

/* The pace is taken over this many calls. In a slower run, no calls would gather during a lag. */
enum { PLAIN_CALLS = 128, SLOWEST_CALL_NS = TUTTI_LAG_NS / 2, MOST_CREDIT_NS = 4 * TUTTI_LAG_NS };

void tutti_lag_restart(struct tutti_lag *lag, uint64_t place, uint64_t now_ns)
{
    *lag = (struct tutti_lag){ place + PLAIN_CALLS, place, now_ns, 0, TUTTI_LAG_NS / 2 };
}

bool tutti_lag_is_due(struct tutti_lag *lag, uint64_t place, uint64_t now_ns)
{
    int64_t calls = (int64_t)(place - lag->place), elapsed_ns = (int64_t)(now_ns - lag->ns);
    if (!lag->call_ns)
        lag->call_ns = 1 + elapsed_ns / (calls ? calls : 1);
    else
        lag->credit_ns += calls * lag->call_ns - elapsed_ns;
    if (lag->call_ns > SLOWEST_CALL_NS || lag->credit_ns < 0) {
        tutti_lag_restart(lag, place, now_ns);
        return false;
    }
    lag->place = place, lag->ns = now_ns;
    lag->credit_ns = lag->credit_ns < MOST_CREDIT_NS ? lag->credit_ns : MOST_CREDIT_NS;
    return true;
}
