/* poster.h: the faster way to copy into staging that another core reads.
 *
 * Between cores that share a cache, data should stay in it. Between others, a line has to be taken back from
 * its last reader each time, and stores that bypass the cache can be twice as fast. A virtual machine does
 * not know which case it has, and threads move. So now and then a writer times both ways. Readers need not
 * know. */
#ifndef TUTTI_EXEC_HOST_POSTER_H
#define TUTTI_EXEC_HOST_POSTER_H

#include "exec/call.h"
#include "reduce/fold.h"

/* Below this, the fence after streamed stores costs more than they can save. */
#define TUTTI_POSTER_LEAST_BYTES (2 * TUTTI_KIB)

/* For one kind of place with the same readers. It starts as zeros. */
struct tutti_poster {
    int posts_before_trial; /* -1 between a trial's two posts */
    int leaning;            /* above 0 it streams */
    unsigned trials;
    float first_cost; /* in that trial, for each byte */
};

TUTTI_INLINE void tutti_fold_run(const struct tutti_fold *fold, tutti_fold_fn kernel,
                                 const struct tutti_packer *packer)
{
    if (TUTTI_UNLIKELY(packer))
        packer->run(packer, fold);
    else
        kernel(fold);
}

/* A copy of less than a line takes less time than describing it to a kernel. */
TUTTI_INLINE bool tutti_is_tiny(size_t bytes, const struct tutti_packer *packer)
{
    return bytes < TUTTI_LINE_BYTES && !packer;
}

TUTTI_INLINE bool tutti_copy_if_tiny(void *to, const void *from, size_t bytes,
                                     const struct tutti_packer *packer)
{
    bool is_tiny = tutti_is_tiny(bytes, packer);
    if (TUTTI_LIKELY(is_tiny))
        memcpy(to, from, bytes);
    return is_tiny;
}

/* Runs a copy with one destination. */
void tutti_poster_post(struct tutti_poster *poster, struct tutti_fold *fold, tutti_fold_fn copy,
                       const struct tutti_packer *packer);

/* Of any length. */
TUTTI_INLINE void tutti_poster_copy(struct tutti_poster *poster, void *to, const void *from, size_t bytes,
                                    tutti_fold_fn copy, const struct tutti_packer *packer)
{
    if (tutti_copy_if_tiny(to, from, bytes, packer))
        return;
    struct tutti_fold fold = {
        &from, &to, .bytes = bytes, .source_count = 1, .dest_count = 1, .posts = true
    };
    if (TUTTI_LIKELY(bytes < TUTTI_POSTER_LEAST_BYTES))
        tutti_fold_run(&fold, copy, packer);
    else
        tutti_poster_post(poster, &fold, copy, packer);
}

#endif
