#include "exec/host/poster.h"

#include <stdatomic.h>

/* A trial makes one post the slower way. The interval is prime, so that trials fall on all parts of a call.
 */
enum { TRIAL_INTERVAL = 127, DOUBTFUL_INTERVAL = 7, SURE_LEANING = 2 };
/* Streaming has to win by this much, since the readers then fetch from memory. */
static const float MARGIN = 1.25F;

static void judge(struct tutti_poster *poster, float cached_cost, float streamed_cost)
{
    if (cached_cost > MARGIN * streamed_cost)
        poster->leaning += poster->leaning <= SURE_LEANING;
    else
        poster->leaning -= poster->leaning > -SURE_LEANING;
    bool is_sure = poster->leaning > SURE_LEANING || poster->leaning <= -SURE_LEANING;
    poster->posts_before_trial = is_sure ? TRIAL_INTERVAL : DOUBTFUL_INTERVAL;
    poster->trials++;
}

void tutti_poster_post(struct tutti_poster *poster, struct tutti_fold *fold, tutti_fold_fn copy,
                       const struct tutti_packer *packer)
{
    int turn = poster->posts_before_trial--;
    if (TUTTI_LIKELY(turn > 0)) {
        fold->streamed_dests = poster->leaning > 0;
        tutti_fold_run(fold, copy, packer);
        return;
    }
    /* The two ways take turns to be first. The fences make the times those of this post's stores. */
    bool streams = poster->trials % 2 == (turn < 0);
    fold->streamed_dests = streams;
    atomic_thread_fence(memory_order_seq_cst);
    uint64_t started_ns = tutti_now_ns();
    tutti_fold_run(fold, copy, packer);
    atomic_thread_fence(memory_order_seq_cst);
    float cost = (float)(tutti_now_ns() - started_ns) / (float)fold->bytes;
    if (turn == 0)
        poster->first_cost = cost;
    else
        judge(poster, streams ? poster->first_cost : cost, streams ? cost : poster->first_cost);
}
