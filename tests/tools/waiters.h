/* waiters.h: lets the culprit of a job with a fault wait until the other ranks are stuck.
 *
 * A failed communicator refuses calls, so a rank that came after the fault would leave no trace. */
#ifndef TUTTI_TESTS_TOOLS_WAITERS_H
#define TUTTI_TESTS_TOOLS_WAITERS_H

/* Returns once this many ranks wait in a call whose description starts with `call`, or after 20 s. */
void waiters_await(int count, const char *call);

#endif
