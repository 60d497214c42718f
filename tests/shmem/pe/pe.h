/* pe.h: scenarios, which all PEs of a job play together. A failed check ends the job with status 3. */
#ifndef TUTTI_TESTS_SHMEM_PE_H
#define TUTTI_TESTS_SHMEM_PE_H

#include <shmemx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

extern int own, pes, next, previous;

__attribute__((noreturn)) void fail_check(const char *file, int line, const char *condition);
#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))

/* clang-format off */
#define SCENARIOS(X) \
    X(heap) X(statics) X(forks) X(sharing) X(pointers) X(no_cuda) X(types) X(old_calls) X(waits) X(ordering) X(contention) \
    X(threads) X(teams) X(active_sets) X(many_teams) X(random_calls)
/* clang-format on */
#define DECLARE(name) void play_##name(void);
SCENARIOS(DECLARE)
#undef DECLARE

/* These end the job, in the way that is named. */
void play_ending(const char *name);
void play_kernels(void);
void play_kernel_ending(const char *name);

#ifdef __cplusplus
}
#endif

#endif
