/* stage.h: windows for a case, and running a scene on them: in a kernel, or in host threads. */
#ifndef TESTS_ONE_SIDED_STAGE_H
#define TESTS_ONE_SIDED_STAGE_H

#include <pthread.h>

#include "one_sided/play.h"
#include "support/check.h"

#define BOTH_BACK_ENDS .variants = { "NCCL_GIN_TYPE=4", "NCCL_GIN_TYPE=2" }
#define PROXIED .env = { "NCCL_GIN_TYPE=2" }

/* Zeroed at first. */
struct window {
    struct tutti_kit_buffer buffer;
    ncclWindow_t handle;
};

/* All ranks call these together. */
struct window window_create(const struct tutti_test_rank *rank, enum tutti_kit_memory memory, size_t bytes);
void window_destroy(const struct tutti_test_rank *rank, struct window *window);
/* Fails the case unless all of it is still zero. */
void window_check_untouched(const struct window *window);

struct stage {
    const struct tutti_test_rank *rank;
    struct play play;
    struct window window;
    struct tutti_kit_buffer spare, verdicts;
    struct host_actor {
        const struct play *play;
        int index;
        pthread_t thread;
        char message[512];
    } actors[PLAY_MOST_ACTORS];
};

void stage_create(struct stage *stage, const struct tutti_test_rank *rank, struct play play);
void stage_start(struct stage *stage);
/* Gives the first actor's failure. */
struct verdict stage_await(struct stage *stage);
void stage_destroy(struct stage *stage);

/* All of those, on a GPU in each scope from the play's upwards. Returns in how many some rank failed, which
 * only a play that omits its order may. */
int play_run(const struct tutti_test_rank *rank, struct play play);

#endif
