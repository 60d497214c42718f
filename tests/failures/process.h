/* process.h: forked children, deaths, and waiting until another process has got somewhere. */
#ifndef TESTS_FAILURES_PROCESS_H
#define TESTS_FAILURES_PROCESS_H

#include <sys/types.h>
#include <tutti_test.h>

/* Kills this process later, wherever it then is. The verdict is not told, so it suits a forked child. */
void death_schedule(unsigned microseconds);
/* Forks, and runs `body` in the child, whose assertions count. */
pid_t child_start(void (*body)(struct tutti_test_rank *rank), struct tutti_test_rank *rank);
/* Its exit status, or 128 plus its signal. */
int child_wait(pid_t child);

/* Forks a child that outlives this process. It is running, and so past its fork handlers, on return. */
void orphan_start(void);

/* All ranks call this together. */
pid_t pid_of(int rank);
/* Whether the kernel gives a process or a thread this state, such as "sleeping". */
bool task_is(pid_t task, const char *state);
/* A task that is only waiting for a core is not asleep. */
void task_await_sleep(pid_t task);
/* For a fork soon after a thread has started, as one does for an id. AddressSanitizer does not guard its
 * allocator, so the child would find that locked for good if the thread had been in there. It gives up after
 * a second. */
void other_threads_await_sleep(void);
void process_await_stop(pid_t process);
/* Returns once its last thread has gone, and with that its descriptors. */
void process_await_end(pid_t process);

uint64_t clock_read_ns(clockid_t clock);

#endif
