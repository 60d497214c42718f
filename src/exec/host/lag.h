/* lag.h: when the reader of a long run of short one-way calls should hang back.
 *
 * One that keeps up takes each line away while it is being written, which halves the rate. But if the sender
 * waits for the reader in some other way, hanging back only delays both. So it goes on only while it pays. */
#ifndef TUTTI_EXEC_HOST_LAG_H
#define TUTTI_EXEC_HOST_LAG_H

#include <stdbool.h>
#include <stdint.h>

enum { TUTTI_LAG_NS = 3000 };

/* Places count a rank's collectives. It starts as zeros. */
struct tutti_lag {
    uint64_t first_place; /* at which the reader may ask */
    uint64_t place, ns;   /* of the latest restart or lag */
    int64_t call_ns;      /* the pace without lags, or 0 until the first */
    int64_t credit_ns;    /* how far the run is ahead of that */
};

void tutti_lag_restart(struct tutti_lag *lag, uint64_t place, uint64_t now_ns);
/* For a call from `first_place` on, whose data has yet to come. */
bool tutti_lag_is_due(struct tutti_lag *lag, uint64_t place, uint64_t now_ns);

#endif
