/* When a reader hangs back, in a model of its sender's timing. */
#include <tutti_test.h>

#include "exec/host/lag.h"

enum { CALLS = 100000, PLAIN_CALL_NS = 500 };

/* After a lag the reader finds `gathered` calls, and takes `call_ns` for each. Without one it waits once in
 * that many. */
static uint64_t time_of_run(uint64_t gathered, uint64_t call_ns)
{
    struct tutti_lag lag = { 0 };
    uint64_t now_ns = UINT64_C(1) << 40;
    for (uint64_t place = 0; place < CALLS; place += gathered)
        now_ns += place >= lag.first_place && tutti_lag_is_due(&lag, place, now_ns)
                      ? TUTTI_LAG_NS + gathered * call_ns
                      : gathered * PLAIN_CALL_NS;
    return now_ns - (UINT64_C(1) << 40);
}

TUTTI_TEST(Lag, GoesOnWhileItPays)
{
    TUTTI_ASSERT(time_of_run(20, 100) < (uint64_t)CALLS * PLAIN_CALL_NS * 51 / 100);
}

TUTTI_TEST(Lag, CostsLittleIfTheSenderWaitsForTheReader)
{
    for (uint64_t window = 1; window <= 64; window++) {
        tutti_test_note("a window of %d calls", (int)window);
        TUTTI_ASSERT(time_of_run(window, PLAIN_CALL_NS) < (uint64_t)CALLS * PLAIN_CALL_NS * 105 / 100);
    }
}
