#include "one_sided/stage.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "one_sided/scenes.h"

#ifndef TESTS_HAVE_KERNELS
#define play_launch(play, stream) false
#endif

struct window window_create(const struct tutti_test_rank *rank, enum tutti_kit_memory memory, size_t bytes)
{
    struct window window;
    ASSERT_KIT(tutti_kit_buffer_create(&window.buffer, memory, bytes, rank_is_gpu(rank)));
    ASSERT_KIT(tutti_kit_buffer_fill(window.buffer, 0));
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommWindowRegister(rank->comm, window.buffer.data, bytes, &window.handle,
                                           NCCL_WIN_COLL_SYMMETRIC));
    return window;
}

void window_destroy(const struct tutti_test_rank *rank, struct window *window)
{
    tutti_test_barrier();
    if (rank->comm)
        TUTTI_ASSERT_OK(ncclCommWindowDeregister(rank->comm, window->handle));
    ASSERT_KIT(tutti_kit_buffer_destroy(&window->buffer));
    tutti_test_barrier();
}

void window_check_untouched(const struct window *window)
{
    char *contents = memory_allocate(2, window->buffer.bytes);
    ASSERT_KIT(tutti_kit_buffer_download(window->buffer, contents));
    TUTTI_ASSERT_BYTES_EQ(contents, contents + window->buffer.bytes, window->buffer.bytes);
    free(contents);
}

void stage_create(struct stage *stage, const struct tutti_test_rank *rank, struct play play)
{
    bool is_gpu = rank_is_gpu(rank);
    play.actors = play.actors ? play.actors : is_gpu ? PLAY_MOST_ACTORS : 2;
    play.part_bytes = tutti_round_up((size_t)rank->ranks * (play.bytes + PLAY_SLACK_BYTES), PLAY_SLACK_BYTES);
    size_t bytes = (size_t)play.actors * play.part_bytes;
    stage->rank = rank;
    ASSERT_KIT(tutti_kit_buffer_create(&stage->spare, rank_memory(rank), bytes, is_gpu));
    ASSERT_KIT(tutti_kit_buffer_create(&stage->verdicts, is_gpu ? TUTTI_KIT_PINNED : TUTTI_KIT_MALLOC,
                                       PLAY_MOST_ACTORS * sizeof *play.verdicts, is_gpu));
    ASSERT_KIT(tutti_kit_buffer_fill(stage->verdicts, 0));
    stage->window = window_create(rank, TUTTI_KIT_MEM_ALLOC, bytes);
    TUTTI_ASSERT_OK(tutti_dev_comm_create(
        rank->comm, (&(struct tutti_dev_needs){ play.actors, 2, 2, play.actors }), &play.comm));
    play.window = stage->window.handle, play.data = stage->window.buffer.data, play.spare = stage->spare.data;
    play.verdicts = (struct verdict *)stage->verdicts.data, play.seed = tutti_test_seed();
    stage->play = play;

    /* CUDA's first launch of a kernel waits for those that are running. */
    play.scene = SCENE_NONE;
    TUTTI_ASSERT(!is_gpu || play_launch(&play, rank->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(rank)));
    tutti_test_barrier();
}

static void *host_actor_run(void *argument)
{
    struct host_actor *actor = argument;
    actor_run(actor->play, actor->index);
    snprintf(actor->message, sizeof actor->message, "%s", ncclGetLastError(NULL));
    return NULL;
}

void stage_start(struct stage *stage)
{
    bool is_gpu = rank_is_gpu(stage->rank);
    TUTTI_ASSERT(!is_gpu || play_launch(&stage->play, stage->rank->stream));
    for (int i = 0; i < stage->play.actors && !is_gpu; i++) {
        stage->actors[i] = (struct host_actor){ .play = &stage->play, .index = i };
        TUTTI_ASSERT_EQ(pthread_create(&stage->actors[i].thread, NULL, host_actor_run, &stage->actors[i]), 0);
    }
}

struct verdict stage_await(struct stage *stage)
{
    bool is_gpu = rank_is_gpu(stage->rank);
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(stage->rank)));
    for (int i = 0; i < stage->play.actors && !is_gpu; i++)
        pthread_join(stage->actors[i].thread, NULL);
    for (int i = 0; i < stage->play.actors; i++)
        if (stage->play.verdicts[i].line)
            return stage->play.verdicts[i];
    return (struct verdict){ 0 };
}

void stage_destroy(struct stage *stage)
{
    window_destroy(stage->rank, &stage->window);
    TUTTI_ASSERT_OK(tutti_dev_comm_destroy(&stage->play.comm));
    ASSERT_KIT(tutti_kit_buffer_destroy(&stage->spare));
    ASSERT_KIT(tutti_kit_buffer_destroy(&stage->verdicts));
}

int play_run(const struct tutti_test_rank *rank, struct play play)
{
    int failures = 0;
    for (play.scope = rank_is_gpu(rank) ? play.scope : TUTTI_BLOCK; play.scope <= TUTTI_BLOCK; play.scope++) {
        struct stage stage;
        tutti_test_note("scope %d", play.scope);
        stage_create(&stage, rank, play);
        stage_start(&stage);
        struct verdict verdict = stage_await(&stage);
        TUTTI_ASSERT_MSG(!verdict.line || (play.omits_order && !verdict.result),
                         "scenes.h:%d failed, with result %d. %s", verdict.line, verdict.result,
                         rank_is_gpu(rank) ? "" : stage.actors[0].message);
        bool has_failed = false;
        for (int root = 0; root < rank->ranks; root++) {
            int line = verdict.line;
            tutti_test_share(&line, sizeof line, root);
            has_failed |= line != 0;
        }
        failures += has_failed;
        stage_destroy(&stage);
    }
    return failures;
}
