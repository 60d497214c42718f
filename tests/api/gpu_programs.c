/* What real GPU programs do around their calls. */
#include "support/batch.h"
#include "support/comms.h"

#define TWO_PROCESSES EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES, GPU
#define PER_THREAD_STREAM ((cudaStream_t)2)

static struct batch small_batch(struct tutti_test_rank *rank)
{
    struct batch batch = batch_create(rank, (struct batch_options){ 0 });
    batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclFloat, .count = 100 });
    batch_prepare(&batch);
    return batch;
}

TUTTI_TEST_RANKS(GpuPrograms, TenThousandReplaysAndAGraphThatOutlivesItsCommunicator, TWO_PROCESSES)
{
    struct batch batch = small_batch(self);
    batch_capture(&batch);
    for (int replay = 0; replay < 10000; replay++)
        batch_issue(&batch);
    batch_check(&batch);
    comm_exercise(self);
    batch_rewrite(&batch);
    batch_issue(&batch);
    batch_check(&batch);
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    batch_destroy(&batch);
    self->comm = NULL;
}

TUTTI_TEST_RANKS(GpuPrograms, DefaultStreams, TWO_PROCESSES)
{
    struct tutti_test_rank rank = *self;
    for (int turn = 0; turn < 2; turn++) {
        rank.stream = turn == self->rank ? NULL : PER_THREAD_STREAM;
        comm_exercise(&rank);
    }
}

/* Each rank in turn frees while its call waits for the other, whose buffer is not mapped yet. */
static void freeing_run(struct tutti_test_rank *self)
{
    for (int early = 0; early < self->ranks; early++) {
        struct tutti_kit_buffer spare;
        ASSERT_KIT(tutti_kit_buffer_create(&spare, TUTTI_KIT_DEVICE, 4 * TUTTI_MIB, true));
        struct batch batch = small_batch(self);
        if (self->rank != early)
            sleep_us(50000);
        batch_issue(&batch);
        ASSERT_KIT(tutti_kit_buffer_destroy(&spare));
        batch_check(&batch);
        batch_destroy(&batch);
    }
}

TUTTI_TEST_RANKS(GpuPrograms, FreeingWhileACallIsPending, TWO_PROCESSES)
{
    freeing_run(self);
}

TUTTI_TEST_RANKS(GpuPrograms, OneHardwareQueueAndFewChannels, TWO_PROCESSES,
                 .env = { "CUDA_DEVICE_MAX_CONNECTIONS=1", "NCCL_MAX_NCHANNELS=1", "NCCL_MIN_NCHANNELS=2" })
{
    freeing_run(self);
    struct batch batch =
        batch_create(self, (struct batch_options){ .memories = ALL_MEMORIES, .group_size = 3, .streams = 2 });
    batch_add_each_collective(&batch, ncclFloat, 300000);
    batch_run(&batch);
}

/* On a shared GPU a waiting call ends with a copy, which must hold up none of the program's. */
TUTTI_TEST_RANKS(GpuPrograms, DownloadingWhileAReceiveIsPending, TWO_PROCESSES,
                 .variants = { "CUDA_DEVICE_MAX_CONNECTIONS=1", "CUDA_DEVICE_MAX_CONNECTIONS=2",
                               "CUDA_DEVICE_MAX_COPY_CONNECTIONS=1" })
{
    int sent = 7, received = 0;
    struct tutti_kit_buffer message, other;
    ASSERT_KIT(tutti_kit_buffer_create(&message, TUTTI_KIT_DEVICE, sizeof sent, true));
    ASSERT_KIT(tutti_kit_buffer_create(&other, TUTTI_KIT_DEVICE, sizeof sent, true));
    ASSERT_KIT(tutti_kit_buffer_upload(self->rank ? message : other, &sent));
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ncclRecv(message.data, 1, ncclInt, 1, self->comm, self->stream));
        ASSERT_KIT(tutti_kit_buffer_download(other, &received));
        TUTTI_ASSERT_EQ(received, sent);
    }
    tutti_test_barrier();
    if (self->rank == 1)
        TUTTI_ASSERT_OK(ncclSend(message.data, 1, ncclInt, 0, self->comm, self->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize((struct tutti_kit_stream){ self->stream, true }));
    received = 0;
    ASSERT_KIT(tutti_kit_buffer_download(message, &received));
    TUTTI_ASSERT_EQ(received, sent);
    ASSERT_KIT(tutti_kit_buffer_destroy(&message));
    ASSERT_KIT(tutti_kit_buffer_destroy(&other));
}

TUTTI_TEST_RANKS(GpuPrograms, OneLineSaysThatRanksShareTheGpu, TWO_PROCESSES)
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "INIT");
    ranks_destroy(ranks_join_again(self, NULL));
    TUTTI_ASSERT_EQ(text_has_word(tutti_test_log_text(log), "share"), self->rank == 0);
    tutti_test_log_end(log);
}
