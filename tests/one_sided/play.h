/* play.h: all that a scene is given. A kernel takes it by value. */
#ifndef TESTS_ONE_SIDED_PLAY_H
#define TESTS_ONE_SIDED_PLAY_H

#include <tutti_device.h>

/* clang-format off */
#define EACH_SCENE(X) \
    X(PUTS, puts) X(GETS, gets) X(VALUES, values) X(POINTERS, pointers) \
    X(EACH_ATOMIC, each_atomic) X(TICKETS, tickets) X(WRAPPING, wrapping) \
    X(SIGNAL_ORDER, signal_order) X(FENCE_ORDER, fence_order) X(QUIET_ORDER, quiet_order) \
    X(ENDLESS_WAIT, endless_wait) X(BARRIER, barrier) X(GIVEN_PUT, given_put)
/* clang-format on */
#define SCENE_NAME(NAME, name) SCENE_##NAME,
enum scene { SCENE_NONE, EACH_SCENE(SCENE_NAME) };

enum { PLAY_MOST_ACTORS = 4, PLAY_SLACK_BYTES = 256 };

struct verdict {
    int line;
    ncclResult_t result;
};

struct play {
    enum scene scene;
    int rounds, actors;
    size_t bytes;
    enum tutti_scope scope;
    int block_threads;        /* in the scope of a block; 0 for the usual number */
    bool omits_order;         /* to show that the scene then fails */
    int sender, peer, signal; /* of a given put */
    size_t offset;

    /* The stage fills these in. */
    struct tutti_dev_comm comm;
    ncclWindow_t window;
    char *data, *spare;
    size_t part_bytes;
    uint64_t seed;
    struct verdict *verdicts;
};

/* Returns whether the kernel was launched. */
#ifdef __cplusplus
extern "C"
#endif
    bool
    play_launch(const struct play *play, cudaStream_t stream);

#endif
