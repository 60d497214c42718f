/* Windows, and the one-sided calls that go on a stream. */
#include <stdlib.h>
#include <string.h>

#include "kit/data.h"
#include "one_sided/stage.h"
#include "support/batch.h"
#include "support/comms.h"

#define PAIR EXACTLY(2), .sparse = true
#define FEW_RANKS .max_ranks = 4, .sparse = true

static int next_of(const struct tutti_test_rank *rank)
{
    return (rank->rank + 1) % rank->ranks;
}

static int previous_of(const struct tutti_test_rank *rank)
{
    return (rank->rank + rank->ranks - 1) % rank->ranks;
}

static ncclResult_t wait_for(const struct tutti_test_rank *rank, int peer, int index, int count)
{
    return ncclWaitSignal(1, &(ncclWaitSignalDesc_t){ count, peer, index, 0 }, rank->comm, rank->stream);
}

static void contents_draw(char *contents, size_t bytes, int rank, int round)
{
    for (size_t i = 0; i < bytes; i++)
        contents[i] = (char)(tutti_kit_random((uint64_t)rank * 1000 + (uint64_t)round, i / 61) + i);
}

/* ---- A ring: each rank puts to the next, and checks what the previous one has put ---- */

enum { RING_BYTES = 300000 };

struct ring {
    const struct tutti_test_rank *rank;
    struct window window;
    struct tutti_kit_buffer source;
    char contents[RING_BYTES], expected[RING_BYTES];
    size_t offset, bytes;
};

static struct ring *ring_create(const struct tutti_test_rank *rank, enum tutti_kit_memory window,
                                enum tutti_kit_memory source)
{
    struct ring *ring = memory_allocate(1, sizeof *ring);
    ring->rank = rank, ring->bytes = RING_BYTES;
    ASSERT_KIT(tutti_kit_buffer_create(&ring->source, source, RING_BYTES, rank_is_gpu(rank)));
    ring->window = window_create(rank, window, RING_BYTES);
    return ring;
}

static void ring_write(struct ring *ring, int round)
{
    contents_draw(ring->contents, ring->bytes, ring->rank->rank, round);
    contents_draw(ring->expected + ring->offset, ring->bytes, previous_of(ring->rank), round);
    ASSERT_KIT(tutti_kit_buffer_upload(ring->source, ring->contents));
    tutti_test_barrier();
}

static ncclResult_t ring_put(const struct ring *ring, int index)
{
    return ncclPutSignal(ring->source.data, ring->bytes, ncclInt8, next_of(ring->rank), ring->window.handle,
                         ring->offset, index, 0, 0, ring->rank->comm, ring->rank->stream);
}

static void ring_check(struct ring *ring)
{
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(ring->rank)));
    tutti_test_barrier();
    ASSERT_KIT(tutti_kit_buffer_download(ring->window.buffer, ring->contents));
    TUTTI_ASSERT_BYTES_EQ(ring->contents, ring->expected, RING_BYTES);
}

static void ring_turn(struct ring *ring, int round)
{
    ring_write(ring, round);
    TUTTI_ASSERT_OK(ring_put(ring, round % 8));
    TUTTI_ASSERT_OK(wait_for(ring->rank, previous_of(ring->rank), round % 8, 1));
    ring_check(ring);
}

static void ring_destroy(struct ring *ring)
{
    window_destroy(ring->rank, &ring->window);
    ASSERT_KIT(tutti_kit_buffer_destroy(&ring->source));
    free(ring);
}

TUTTI_TEST_RANKS(Windows, PutsOfAnyLengthToAnyOffset, FEW_RANKS,
                 .variants = { "NCCL_GIN_TYPE=4", "NCCL_GIN_TYPE=2", "ROCSHMEM_SDMA_ENABLED=1" })
{
    struct ring *ring = ring_create(self, TUTTI_KIT_MEM_ALLOC, rank_memory(self));
    for (int round = 0; round < 12; round++) {
        uint64_t random = tutti_kit_random(tutti_test_seed(), (uint64_t)round);
        ring_turn(ring, round);
        ring->bytes = round ? random % RING_BYTES >> (random >> 60) : 0;
        ring->offset = (random >> 24) % (RING_BYTES - ring->bytes + 1);
    }
    ring_destroy(ring);
}

/* Other processes cannot map some of them, and reach those through the proxy. */
TUTTI_TEST_RANKS(Windows, InEachKindOfMemory, EXACTLY(2))
{
    int kinds = rank_is_gpu(self) ? TUTTI_KIT_MEMORY_COUNT : TUTTI_KIT_DEVICE;
    for (int kind = rank_is_gpu(self); kind < kinds; kind++) {
        tutti_test_note("memory %d", kind);
        struct ring *ring =
            ring_create(self, (enum tutti_kit_memory)kind, (enum tutti_kit_memory)(kinds - 1 - kind));
        ring_turn(ring, kind);
        ring_destroy(ring);
    }
}

TUTTI_TEST_RANKS(Windows, AGroupPutsBeforeItWaits, FEW_RANKS)
{
    struct ring *ring = ring_create(self, TUTTI_KIT_MEM_ALLOC, rank_memory(self));
    ring_write(ring, 0);
    TUTTI_ASSERT_OK(ncclGroupStart());
    TUTTI_ASSERT_OK(wait_for(self, previous_of(self), 0, 1));
    TUTTI_ASSERT_OK(tutti_barrier(self->comm, self->stream));
    TUTTI_ASSERT_OK(ring_put(ring, 0));
    TUTTI_ASSERT_OK(ncclGroupEnd());
    ring_check(ring);
    ring_destroy(ring);
}

TUTTI_TEST_RANKS(Windows, AWaitHoldsItsStreamUntilEnoughSignalsOfItsOwn, EXACTLY(2), BOTH_BACK_ENDS)
{
    struct window window = window_create(self, TUTTI_KIT_MEM_ALLOC, 8);
    struct tutti_test_rank rank = *self;
    struct tutti_kit_stream stream;
    ASSERT_KIT(tutti_kit_stream_create(&stream, rank_is_gpu(self)));
    rank.stream = stream.handle;
    for (int round = 0; round < 2; round++) {
        if (self->rank == 0) {
            TUTTI_ASSERT_OK(ncclSignal(0, 3, 0, 0, self->comm, stream.handle));
            TUTTI_ASSERT_OK(wait_for(&rank, 1, 3, 2));
        }
        tutti_test_barrier();
        for (int index = 2; index <= 3 && self->rank == 1; index++)
            TUTTI_ASSERT_OK(ncclSignal(0, index, 0, 0, self->comm, stream.handle));
        sleep_us(20000);
        if (self->rank == 1)
            ASSERT_KIT(tutti_kit_stream_synchronize(stream));
        TUTTI_ASSERT_RESULT(tutti_kit_stream_query(stream), self->rank ? ncclSuccess : ncclInProgress);
        tutti_test_barrier();
        if (self->rank == 1)
            TUTTI_ASSERT_OK(ncclSignal(0, 3, 0, 0, self->comm, stream.handle));
        ASSERT_KIT(tutti_kit_stream_synchronize(stream));
    }
    ASSERT_KIT(tutti_kit_stream_destroy(stream));
    window_destroy(self, &window);
}

TUTTI_TEST_RANKS(Windows, AGraphTakesNewSignalsEachTime, EXACTLY(2), GPU, BOTH_BACK_ENDS)
{
    struct ring *ring = ring_create(self, TUTTI_KIT_MEM_ALLOC, TUTTI_KIT_DEVICE);
    struct tutti_kit_graph *graph;
    ASSERT_KIT(tutti_kit_capture_begin(rank_stream(self)));
    TUTTI_ASSERT_OK(ring_put(ring, 0));
    TUTTI_ASSERT_OK(wait_for(self, previous_of(self), 0, 1));
    ASSERT_KIT(tutti_kit_capture_end(rank_stream(self), &graph));
    for (int round = 0; round < 4; round++) {
        ring_write(ring, round);
        if (round % 2 == self->rank)
            sleep_us(20000);
        ASSERT_KIT(tutti_kit_graph_launch(graph, rank_stream(self)));
        ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
        ASSERT_KIT(tutti_kit_buffer_download(ring->window.buffer, ring->contents));
        TUTTI_ASSERT_BYTES_EQ(ring->contents, ring->expected, RING_BYTES);
        tutti_test_barrier();
    }
    ring_turn(ring, 8);
    ASSERT_KIT(tutti_kit_graph_destroy(graph));
    ring_destroy(ring);
}

TUTTI_TEST_RANKS(Windows, RegisterBesideAnInitThatDoesNotBlock, EXACTLY(2), .layouts = TUTTI_TEST_PROCESSES)
{
    struct window window = { .handle = NULL };
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id;
    ncclComm_t other;
    config.blocking = 0;
    ASSERT_KIT(tutti_kit_buffer_create(&window.buffer, rank_memory(self), 16, rank_is_gpu(self)));
    TUTTI_ASSERT_OK(ncclGetUniqueId(&id));
    TUTTI_ASSERT_OK(ncclGroupStart());
    ncclCommInitRankConfig(&other, 1, id, 0, &config);
    TUTTI_ASSERT_OK(ncclCommWindowRegister(self->comm, window.buffer.data, 16, &window.handle, 0));
    TUTTI_ASSERT_EQ(ncclGroupEnd(), ncclInProgress);
    TUTTI_ASSERT(window.handle);
    TUTTI_ASSERT_OK(ncclCommAbort(other));
    window_destroy(self, &window);
}

TUTTI_TEST_RANKS(Windows, OneThreadRegistersAndPutsForAllRanks, EXACTLY(3), .layouts = TUTTI_TEST_ONE_THREAD)
{
    struct window windows[3];
    for (int i = 0; i < 3; i++) {
        rank_select(&self[i]);
        ASSERT_KIT(tutti_kit_buffer_create(&windows[i].buffer, rank_memory(self), 16, rank_is_gpu(self)));
        ASSERT_KIT(tutti_kit_buffer_fill(windows[i].buffer, 'a' + i));
    }
    TUTTI_ASSERT_OK(ncclGroupStart());
    for (int i = 0; i < 3; i++)
        TUTTI_ASSERT_OK(
            ncclCommWindowRegister(self[i].comm, windows[i].buffer.data, 16, &windows[i].handle, 0));
    TUTTI_ASSERT_OK(ncclGroupEnd());
    TUTTI_ASSERT_OK(ncclGroupStart());
    for (int i = 0; i < 3; i++) {
        TUTTI_ASSERT_OK(ncclPutSignal(windows[i].buffer.data, 2, ncclFloat, next_of(&self[i]),
                                      windows[i].handle, 8, 0, 0, 0, self[i].comm, self[i].stream));
        TUTTI_ASSERT_OK(wait_for(&self[i], previous_of(&self[i]), 0, 1));
    }
    TUTTI_ASSERT_OK(ncclGroupEnd());
    FOR_EACH_RANK (rank, self)
        ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(rank)));
    for (int i = 0; i < 3; i++) {
        char contents[16];
        ASSERT_KIT(tutti_kit_buffer_download(windows[i].buffer, contents));
        TUTTI_ASSERT(contents[7] == 'a' + i && contents[15] == 'a' + previous_of(&self[i]));
        TUTTI_ASSERT_OK(ncclCommWindowDeregister(self[i].comm, windows[i].handle));
        ASSERT_KIT(tutti_kit_buffer_destroy(&windows[i].buffer));
    }
}

TUTTI_TEST_RANKS(Windows, EachRequestOnAStream, QUIET, FEW_RANKS, BOTH_BACK_ENDS)
{
    enum { BYTES = 100000, COUNT = BYTES, FLAG = BYTES + 8 };
    struct window window = window_create(self, TUTTI_KIT_MEM_ALLOC, FLAG + 8);
    struct tutti_dev_comm comm;
    TUTTI_ASSERT_OK(tutti_dev_comm_create(self->comm, &(struct tutti_dev_needs){ .barriers = 1 }, &comm));
    char *sent = memory_allocate(2, BYTES), *returned = sent + BYTES;
    uint64_t old = 0;
    contents_draw(sent, BYTES, self->rank, 0);
    int peer = next_of(self);
    const struct tutti_gin_request requests[] = {
        { TUTTI_REQUEST_PUT, peer, window.handle, 0, sent, BYTES,
          .signal = tutti_signal_at(window.handle, FLAG, TUTTI_GIN_SET, 7) },
        { TUTTI_REQUEST_WAIT, previous_of(self), window.handle, FLAG, .comparison = TUTTI_EQUAL, .value = 7 },
        { TUTTI_REQUEST_ATOMIC, 0, window.handle, COUNT, NULL, 8, .op = TUTTI_GIN_ADD, .value = 3 },
        { .kind = TUTTI_REQUEST_QUIET },
        { .kind = TUTTI_REQUEST_BARRIER },
        { TUTTI_REQUEST_GET, peer, window.handle, 0, returned, .bytes = BYTES },
        { TUTTI_REQUEST_ATOMIC, 0, window.handle, COUNT, &old, 8, .op = TUTTI_GIN_FETCH },
        { .kind = TUTTI_REQUEST_BARRIER },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(requests); i++)
        TUTTI_ASSERT_OK(tutti_gin_enqueue(&comm, &requests[i], self->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    TUTTI_ASSERT_BYTES_EQ(returned, sent, BYTES);
    TUTTI_ASSERT_EQ(old, 3 * self->ranks);
    if (rank_is_gpu(self))
        ASSERT_REFUSED(tutti_gin_barrier(tutti_gin_open(&comm, 0, TUTTI_THREAD), 0), ncclInvalidArgument,
                       "kernels");
    free(sent);
    window_destroy(self, &window);
    TUTTI_ASSERT_OK(tutti_dev_comm_destroy(&comm));
}

/* ---- Refusals. None breaks the communicator ---- */

TUTTI_TEST_RANKS(Windows, BadPutsAreRefusedAndWriteNothing, QUIET, PAIR, BOTH_BACK_ENDS)
{
    ASSERT_REFUSED(ncclSignal(0, 0, 0, 0, self->comm, self->stream), ncclInvalidUsage, "window");
    struct window window = window_create(self, TUTTI_KIT_MEM_ALLOC, self->rank ? 64 : 4096);
    struct window gone = window_create(self, TUTTI_KIT_MEM_ALLOC, 64);
    window_destroy(self, &gone);
    struct window in_its_slot = window_create(self, TUTTI_KIT_MEM_ALLOC, 64);
    char ones[128];
    memset(ones, 1, sizeof ones);
#define PUT(count, peer, handle, offset, index) \
    ncclPutSignal(ones, count, ncclInt8, peer, handle, offset, index, 0, 0, self->comm, self->stream)
    ASSERT_REFUSED(PUT(65, 1, window.handle, 0, 0), ncclInvalidArgument, "64 bytes on rank 1");
    ASSERT_REFUSED(PUT(1, 1, window.handle, 64, 0), ncclInvalidArgument, "offset 64");
    ASSERT_REFUSED(PUT(16, 1, window.handle, SIZE_MAX - 7, 0), ncclInvalidArgument, "offset");
    ASSERT_REFUSED(PUT(1, 2, window.handle, 0, 0), ncclInvalidArgument, "peer");
    ASSERT_REFUSED(PUT(1, -1, window.handle, 0, 0), ncclInvalidArgument, "peer");
    ASSERT_REFUSED(PUT(1, 1, gone.handle, 0, 0), ncclInvalidArgument, "not registered");
    ASSERT_REFUSED(PUT(1, 1, NULL, 0, 0), ncclInvalidArgument, "not registered");
    ASSERT_REFUSED(PUT(1, 1, window.handle, 0, 8), ncclInvalidArgument, "sigIdx");
    ASSERT_REFUSED(wait_for(self, 2, 0, 1), ncclInvalidArgument, "peer");
    ASSERT_REFUSED(wait_for(self, 0, 0, -1), ncclInvalidArgument, "opCnt");
    ASSERT_REFUSED(ncclCommWindowDeregister(self->comm, gone.handle), ncclInvalidArgument, "not registered");
    comm_exercise(self);
    window_check_untouched(&window);
    window_check_untouched(&in_its_slot);

    void *pointer;
    TUTTI_ASSERT_OK(ncclWinGetUserPtr(self->comm, window.handle, &pointer));
    TUTTI_ASSERT(pointer == window.buffer.data);
    window_destroy(self, &window);
    window_destroy(self, &in_its_slot);
}

TUTTI_TEST_RANKS(Windows, OneRanksBadRegistrationFailsOnAll, QUIET, PAIR)
{
    struct window window = window_create(self, TUTTI_KIT_MEM_ALLOC, 64);
    ncclWindow_t handle;
    struct tutti_dev_comm comm;
    ASSERT_REFUSED(ncclCommWindowRegister(self->comm, window.buffer.data + self->rank, 8, &handle, 0),
                   ncclInvalidArgument, self->rank ? "aligned" : "rank 1");
    TUTTI_ASSERT(!handle);
    ASSERT_REFUSED(
        ncclCommWindowRegister(self->comm, self->rank ? window.buffer.data : (char *)4096, 8, &handle, 0),
        ncclInvalidArgument, self->rank ? "rank 0" : "address");
    ASSERT_REFUSED(
        tutti_dev_comm_create(self->comm, &(struct tutti_dev_needs){ .signals = self->rank }, &comm),
        ncclInvalidUsage, "differ");
    comm_exercise(self);
    window_destroy(self, &window);
}

TUTTI_TEST_RANKS(Windows, TheirNumberHasALimit, QUIET, EXACTLY(1), HOST, .sparse = true)
{
    uint64_t word;
    ncclWindow_t handle, last = NULL;
    for (int i = 0; i < 1023; i++)
        TUTTI_ASSERT_OK(ncclCommWindowRegister(self->comm, &word, 8, &last, 0));
    ASSERT_REFUSED(ncclCommWindowRegister(self->comm, &word, 8, &handle, 0), ncclInvalidUsage, "1023");
    TUTTI_ASSERT_OK(ncclCommWindowDeregister(self->comm, last));
    TUTTI_ASSERT_OK(ncclCommWindowRegister(self->comm, &word, 8, &handle, 0));
}

TUTTI_TEST_RANKS(Windows, APutOutlivesItsSendersCommunicator, EXACTLY(2), BOTH_BACK_ENDS)
{
    struct ring *ring = ring_create(self, TUTTI_KIT_MEM_ALLOC, rank_memory(self));
    ring_write(ring, 0);
    if (self->rank == 0) {
        TUTTI_ASSERT_OK(ring_put(ring, 0));
        TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
        self->comm = NULL;
        memset(ring->expected, 0, RING_BYTES);
    }
    tutti_test_barrier();
    if (self->rank == 1)
        TUTTI_ASSERT_OK(wait_for(self, 0, 0, 1));
    ring_check(ring);
    ring_destroy(ring);
}
