/* A poster, on a copy kernel whose speeds the test chooses. */
#include <tutti_test.h>

#include "exec/host/poster.h"

enum { POSTS = 1500, FAST_NS = 1000, SLOW_NS = 50000 };

static bool streaming_is_fast;
static int slow_posts;

static void pretend_to_copy(const struct tutti_fold *fold)
{
    bool is_slow = (fold->streamed_dests != 0) != streaming_is_fast;
    slow_posts += is_slow;
    for (uint64_t end_ns = tutti_now_ns() + (is_slow ? SLOW_NS : FAST_NS); tutti_now_ns() < end_ns;)
        continue;
}

static int slow_posts_of(struct tutti_poster *poster, int posts)
{
    slow_posts = 0;
    while (posts-- > 0)
        tutti_poster_post(poster, &(struct tutti_fold){ .bytes = TUTTI_POSTER_LEAST_BYTES }, pretend_to_copy,
                          NULL);
    return slow_posts;
}

TUTTI_TEST(Poster, FollowsTheFasterWayAsThatChanges)
{
    struct tutti_poster poster = { 0 };
    for (int change = 0; change < 4; change++) {
        tutti_test_note("after %d changes", change);
        streaming_is_fast = change % 2 == 0;
        slow_posts_of(&poster, 300);
        int slow = slow_posts_of(&poster, POSTS);
        TUTTI_ASSERT(slow > 0 && slow < POSTS / 50);
    }
}
