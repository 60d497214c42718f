/* Times a step round a ring, as a put and a wait for its signal, beside a send and a receive.
 * usage: tutti run -n RANKS put_signal */
#include <stdio.h>

#include "cli/args.h"
#include "cli/samples.h"
#include "kit/buffer.h"
#include "kit/stream.h"

enum { ROUNDS = 7, MOST_BYTES = 64 << 20 };

static struct {
    ncclComm_t comm;
    int rank, next, previous;
    struct tutti_kit_stream stream;
    struct tutti_kit_buffer sent, received;
    ncclWindow_t window;
} ring;

static void require(ncclResult_t result)
{
    tutti_require(result, "time a ring");
}

static void put(size_t bytes)
{
    require(ncclPutSignal(ring.sent.data, bytes, ncclChar, ring.next, ring.window, 0, 0, 0, 0, ring.comm,
                          ring.stream.handle));
    require(
        ncclWaitSignal(1, &(ncclWaitSignalDesc_t){ 1, ring.previous, 0, 0 }, ring.comm, ring.stream.handle));
}

static void send_and_receive(size_t bytes)
{
    require(ncclGroupStart());
    require(ncclSend(ring.sent.data, bytes, ncclChar, ring.next, ring.comm, ring.stream.handle));
    require(ncclRecv(ring.received.data, bytes, ncclChar, ring.previous, ring.comm, ring.stream.handle));
    require(ncclGroupEnd());
}

static uint64_t settle(void)
{
    require(tutti_barrier(ring.comm, ring.stream.handle));
    require(tutti_kit_stream_synchronize(ring.stream));
    return tutti_now_ns();
}

static double time_us(void (*step)(size_t), size_t bytes)
{
    size_t steps = ring.stream.gpu ? 30 : tutti_max(4, MOST_BYTES / (bytes + 32 * TUTTI_KIB));
    char last;
    require(tutti_kit_buffer_fill(tutti_kit_buffer_slice(ring.received, bytes - 1, 1), -1));
    uint64_t started_ns = settle();
    for (size_t done = 0; done < steps; done++)
        step(bytes);
    uint64_t elapsed_ns = settle() - started_ns;
    require(tutti_kit_buffer_download(tutti_kit_buffer_slice(ring.received, bytes - 1, 1), &last));
    if (last != 1 + ring.previous % 100)
        tutti_die("rank %d did not get its %zu bytes", ring.rank, bytes);
    return (double)elapsed_ns / 1e3 / (double)steps;
}

int main(void)
{
    static const size_t sizes[] = { 8, 1 << 10, 32 << 10, 1 << 20, MOST_BYTES };
    int ranks;
    require(tutti_comm_from_env(&ring.comm));
    require(ncclCommUserRank(ring.comm, &ring.rank));
    require(ncclCommCount(ring.comm, &ranks));
    ring.next = (ring.rank + 1) % ranks, ring.previous = (ring.rank + ranks - 1) % ranks;
    bool is_gpu = tutti_kit_comm_is_gpu(ring.comm);
    if (is_gpu)
        require(tutti_kit_stream_create(&ring.stream, true));
    require(tutti_kit_buffer_create(&ring.sent, TUTTI_KIT_MEM_ALLOC, MOST_BYTES, is_gpu));
    require(tutti_kit_buffer_create(&ring.received, TUTTI_KIT_MEM_ALLOC, MOST_BYTES, is_gpu));
    require(tutti_kit_buffer_fill(ring.sent, 1 + ring.rank % 100));
    require(ncclCommWindowRegister(ring.comm, ring.received.data, MOST_BYTES, &ring.window, 0));

    for (size_t i = 0; i < TUTTI_COUNT_OF(sizes); i++) {
        double puts_us[ROUNDS], sends_us[ROUNDS];
        for (int round = 0; round < ROUNDS; round++)
            puts_us[round] = time_us(put, sizes[i]), sends_us[round] = time_us(send_and_receive, sizes[i]);
        if (ring.rank == 0)
            printf("%zu bytes: put %.3g us, send %.3g us\n", sizes[i], tutti_samples_median(puts_us, ROUNDS),
                   tutti_samples_median(sends_us, ROUNDS));
    }
    return ncclCommDestroy(ring.comm);
}
