#include "harness/ranks.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "harness/support.h"
#include "harness/worker.h"
#include "kit/stream.h"

#define REQUIRE(call) TUTTI_ASSERT_MSG((call) == ncclSuccess, "%s failed: %s", #call, tutti_kit_error())

static struct {
    const struct tutti_test_case *test;
    int gpu_count;
    enum tutti_site site;
    pthread_barrier_t barrier;
    const void *offered;
} run;

static void threads_share(void *data, size_t bytes, bool gives)
{
    if (gives && bytes)
        run.offered = data;
    pthread_barrier_wait(&run.barrier);
    if (bytes == 0)
        return;
    if (!gives)
        memcpy(data, run.offered, bytes);
    pthread_barrier_wait(&run.barrier);
}

void tutti_test_share(void *data, size_t bytes, int root)
{
    const struct tutti_order *order = tutti_worker_order();
    TUTTI_ASSERT(bytes <= TUTTI_TEST_SHARE_BYTES && root >= 0 && root < order->ranks);
    bool gives = tutti_worker_rank() == root;
    if (order->layout == TUTTI_TEST_THREADS)
        threads_share(data, bytes, gives);
    else if (order->layout == TUTTI_TEST_PROCESSES && run.test->has_ranks)
        tutti_worker_meet(data, bytes, gives);
}

void tutti_test_barrier(void)
{
    tutti_test_share(NULL, 0, 0);
}

static struct tutti_kit_stream stream_of(const struct tutti_test_rank *rank)
{
    return (struct tutti_kit_stream){ rank->stream, rank->device >= 0 };
}

static void device_select(const struct tutti_test_rank *rank)
{
    if (rank->device >= 0)
        REQUIRE(tutti_kit_gpu_select(rank->device));
}

static void comms_create(struct tutti_test_rank *self)
{
    ncclUniqueId id = { { 0 } };
    if (self->rank == 0)
        TUTTI_ASSERT_OK(ncclGetUniqueId(&id));
    tutti_test_share(&id, sizeof id, 0);

    bool grouped = tutti_worker_order()->layout == TUTTI_TEST_ONE_THREAD;
    if (grouped)
        TUTTI_ASSERT_OK(ncclGroupStart());
    for (struct tutti_test_rank *rank = self; rank < self + self->driven; rank++) {
        device_select(rank);
        struct tutti_kit_stream stream = { 0 };
        if (rank->device >= 0)
            REQUIRE(tutti_kit_stream_create(&stream, true));
        rank->stream = stream.handle;
        TUTTI_ASSERT_OK(ncclCommInitRank(&rank->comm, rank->ranks, id, rank->rank));
    }
    if (grouped)
        TUTTI_ASSERT_OK(ncclGroupEnd());
    device_select(self);
    tutti_test_barrier();
}

static void comms_destroy(struct tutti_test_rank *self)
{
    tutti_test_note("the end of the run, after the body");
    for (struct tutti_test_rank *rank = self; rank < self + self->driven; rank++)
        REQUIRE(tutti_kit_stream_synchronize(stream_of(rank)));
    tutti_test_barrier();
    for (struct tutti_test_rank *rank = self; rank < self + self->driven; rank++) {
        ncclResult_t async_error = ncclSuccess;
        if (rank->comm)
            TUTTI_ASSERT_OK(ncclCommGetAsyncError(rank->comm, &async_error));
        TUTTI_ASSERT_OK(async_error);
        TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
        REQUIRE(tutti_kit_stream_destroy(stream_of(rank)));
    }
}

static void *thread_run(void *argument)
{
    struct tutti_test_rank *self = argument;
    tutti_worker_rank_set(self->rank);
    /* A build without CUDA may load a library that has it, so the kind is never left to chance. */
    TUTTI_ASSERT_OK(tutti_rank_kind_set(run.gpu_count ? TUTTI_RANK_GPU : TUTTI_RANK_HOST));
    comms_create(self);
    run.test->body(self);
    comms_destroy(self);
    return NULL;
}

static void threads_run(struct tutti_test_rank *ranks, int count)
{
    pthread_t *threads = tutti_harness_allocate((size_t)count, sizeof *threads);
    TUTTI_ASSERT_EQ(pthread_barrier_init(&run.barrier, NULL, (unsigned)count), 0);
    for (int i = 1; i < count; i++)
        TUTTI_ASSERT_EQ(pthread_create(&threads[i], NULL, thread_run, &ranks[i]), 0);
    thread_run(ranks);
    for (int i = 1; i < count; i++)
        pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&run.barrier);
    free(threads);
}

void tutti_ranks_run(const struct tutti_test_case *test)
{
    const struct tutti_order *order = tutti_worker_order();
    run.test = test;
    run.site = TUTTI_NO_RANKS;
    if (!test->has_ranks) {
        struct tutti_test_rank alone = { .ranks = 1, .driven = 1, .device = -1 };
        TUTTI_ASSERT_OK(tutti_rank_kind_set(test->options.kind));
        test->body(&alone);
        return;
    }

    run.gpu_count = test->options.kind == TUTTI_RANK_HOST ? 0 : tutti_kit_gpu_count();
    int count = order->layout == TUTTI_TEST_PROCESSES ? 1 : order->ranks;
    bool shares = order->node_rank + count > run.gpu_count;
    run.site = !run.gpu_count ? TUTTI_ON_HOST : shares ? TUTTI_ON_SHARED_GPU : TUTTI_ON_OWN_GPU;
    struct tutti_test_rank *ranks = tutti_harness_allocate((size_t)count, sizeof *ranks);
    for (int i = 0; i < count; i++)
        ranks[i] = (struct tutti_test_rank){
            .rank = order->rank + i,
            .ranks = order->ranks,
            .driven = order->layout == TUTTI_TEST_ONE_THREAD ? count - i : 1,
            .device = run.gpu_count ? (order->node_rank + i) % run.gpu_count : -1,
        };
    threads_run(ranks, order->layout == TUTTI_TEST_THREADS ? count : 1);
    free(ranks);
}

enum tutti_site tutti_ranks_site(void)
{
    return run.site;
}
