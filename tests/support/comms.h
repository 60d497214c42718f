/* comms.h: communicators besides the one that a case is given. */
#ifndef TESTS_SUPPORT_COMMS_H
#define TESTS_SUPPORT_COMMS_H

#include <sys/types.h>

#include "support/check.h"

/* Sets the rank, the rank count and the device from the communicator. */
void rank_describe(struct tutti_test_rank *rank);

/* Whether the case's ranks are on several machines. News then takes a moment, and a stopped rank tells
 * nothing. */
bool ranks_are_apart(void);

/* The report on a process's communicators, for free(), once it has `part`, or no longer has it. */
char *report_await(pid_t process, const char *part, bool is_wanted);

/* Each gives an array like `self`, whose ranks have the same streams and another communicator. */

/* The same ranks again. `config` may be NULL. */
struct tutti_test_rank *ranks_join_again(struct tutti_test_rank *self, ncclConfig_t *config);
/* A split, in a group if this thread drives several ranks. A rank with no colour gets a NULL communicator. */
struct split_choice {
    int color, key;
};
struct tutti_test_rank *ranks_split(struct tutti_test_rank *self,
                                    struct split_choice (*choose)(int rank, int ranks));
/* Destroys the communicators, and frees the array. */
void ranks_destroy(struct tutti_test_rank *ranks);

/* For a case that has no communicator: ncclCommInitAll(), and a stream for each GPU rank. */
struct tutti_test_rank *ranks_create_all(int count, const int *devices);
void ranks_destroy_all(struct tutti_test_rank *ranks);

#endif
