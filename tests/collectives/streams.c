/* One group on several streams. Each call follows its own stream's earlier work, and holds up its later work.
 */
#include <stdlib.h>
#include <string.h>

#include "kit/gpu.h"
#include "support/batch.h"

enum { COUNT = 4096, BYTES = COUNT * sizeof(int) };

/* Each stream has an input, an output and the values that the input is to get. */
enum part { INPUT, OUTPUT, SOURCE, PARTS };

struct lanes {
    struct tutti_kit_buffer buffer;
    struct tutti_kit_stream streams[BATCH_MAX_STREAMS];
};

static char *part_of(const struct lanes *lanes, int stream, enum part part)
{
    return lanes->buffer.data + (size_t)(stream * PARTS + (int)part) * BYTES;
}

static void lanes_create(struct lanes *lanes, const struct tutti_test_rank *rank)
{
    int(*values)[PARTS][COUNT] = memory_allocate(BATCH_MAX_STREAMS, sizeof *values);
    for (int stream = 0; stream < BATCH_MAX_STREAMS; stream++)
        for (int i = 0; i < COUNT; i++)
            values[stream][SOURCE][i] = (rank->rank + 1) * (stream + 1 + i);
    lanes->buffer = rank_buffer_create(rank, values, BATCH_MAX_STREAMS * sizeof *values);
    for (int stream = 0; stream < BATCH_MAX_STREAMS; stream++)
        ASSERT_KIT(tutti_kit_stream_create(&lanes->streams[stream], rank_is_gpu(rank)));
    free(values);
}

static void input_copy(void *input)
{
    memcpy(input, (char *)input + (size_t)SOURCE * BYTES, BYTES);
}

static void inputs_queue(const struct lanes *lanes, int slow)
{
    for (int i = 0; i < BATCH_MAX_STREAMS; i++) {
        struct tutti_kit_stream stream = lanes->streams[i];
        char *input = part_of(lanes, i, INPUT);
        if (i == slow)
            stream_delay(stream);
        ASSERT_KIT(stream.gpu
                       ? TUTTI_KIT_GPU_CALL(copy, input, part_of(lanes, i, SOURCE), BYTES, stream.handle)
                       : tutti_kit_stream_call(stream, input_copy, input));
    }
}

/* Waits for that stream alone. */
static void output_check(const struct lanes *lanes, int stream, int ranks)
{
    int sums[COUNT];
    size_t offset = (size_t)(part_of(lanes, stream, OUTPUT) - lanes->buffer.data);
    ASSERT_KIT(tutti_kit_stream_synchronize(lanes->streams[stream]));
    ASSERT_KIT(tutti_kit_buffer_download(tutti_kit_buffer_slice(lanes->buffer, offset, BYTES), sums));
    for (int i = 0; i < COUNT; i++)
        TUTTI_ASSERT_EQ(sums[i], ranks * (ranks + 1) / 2 * (stream + 1 + i));
}

static void slow_stream_run(struct tutti_test_rank *self, int slow)
{
    tutti_test_note("stream %d is slow", slow);
    struct lanes *all = memory_allocate((size_t)self->driven, sizeof *all);
    FOR_EACH_RANK (rank, self)
        lanes_create(&all[rank - self], rank);
    tutti_test_barrier();
    FOR_EACH_RANK (rank, self) {
        rank_select(rank);
        inputs_queue(&all[rank - self], rank->rank == 0 ? slow : -1);
    }
    tutti_test_barrier();

    TUTTI_ASSERT_OK(ncclGroupStart());
    for (int i = 0; i < self->driven; i++)
        for (int stream = 0; stream < BATCH_MAX_STREAMS; stream++)
            TUTTI_ASSERT_OK(ncclAllReduce(part_of(&all[i], stream, INPUT), part_of(&all[i], stream, OUTPUT),
                                          COUNT, ncclInt, ncclSum, self[i].comm,
                                          all[i].streams[stream].handle));
    TUTTI_ASSERT_OK(ncclGroupEnd());
    tutti_test_barrier();

    FOR_EACH_RANK (rank, self) {
        rank_select(rank);
        for (int i = 1; i <= BATCH_MAX_STREAMS; i++)
            output_check(&all[rank - self], (slow + i) % BATCH_MAX_STREAMS, self->ranks);
    }
    tutti_test_barrier();
    for (int i = 0; i < self->driven; i++) {
        for (int stream = 0; stream < BATCH_MAX_STREAMS; stream++)
            ASSERT_KIT(tutti_kit_stream_destroy(all[i].streams[stream]));
        ASSERT_KIT(tutti_kit_buffer_destroy(&all[i].buffer));
    }
    free(all);
}

TUTTI_TEST_RANKS(GroupCall, Multistream, SPARSE)
{
    for (int slow = 0; slow < BATCH_MAX_STREAMS; slow++)
        slow_stream_run(self, slow);
    for (int streams = 1; streams <= BATCH_MAX_STREAMS; streams++) {
        struct batch batch =
            batch_create(self, (struct batch_options){ .group_size = 2 * streams, .streams = streams });
        for (size_t i = 0; i < 12; i++)
            batch_add(&batch, (struct tutti_kit_call){ TUTTI_KIT_ALL_REDUCE, ncclFloat32, .count = 7 << i });
        batch_run(&batch);
    }
}
