/* Jobs for recording.c and replay.c to record. usage: recorded HOW [CULPRIT] */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kit/data.h"
#include "kit/stream.h"
#include "waiters.h"

enum { MOST_RANKS = 8, MOST_COUNT = 3000 };

struct rank {
    ncclComm_t comm;
    int rank, ranks;
    struct tutti_kit_stream stream;
    char *send, *recv; /* never freed */
};

static int culprit;

static void require(ncclResult_t result)
{
    if (result != ncclSuccess)
        exit(EXIT_FAILURE);
}

static struct rank equip(ncclComm_t comm)
{
    struct rank self = { .comm = comm };
    struct tutti_kit_buffer buffer;
    bool gpu = tutti_kit_comm_is_gpu(comm);
    require(ncclCommUserRank(comm, &self.rank));
    require(ncclCommCount(comm, &self.ranks));
    if (gpu)
        require(tutti_kit_stream_create(&self.stream, true));
    require(
        tutti_kit_buffer_create(&buffer, TUTTI_KIT_MEM_ALLOC, (size_t)2 * MOST_RANKS * MOST_COUNT * 16, gpu));
    require(tutti_kit_buffer_fill(buffer, 0));
    self.send = buffer.data, self.recv = buffer.data + buffer.bytes / 2;
    return self;
}

static void await(const struct rank *self)
{
    ncclResult_t state;
    while (tutti_kit_stream_query(self->stream) == ncclInProgress) {
        require(ncclCommGetAsyncError(self->comm, &state));
        require(state);
        usleep(100);
    }
}

static void finish(const struct rank *self)
{
    await(self);
    require(ncclCommDestroy(self->comm));
}

static ncclResult_t sum(const struct rank *self, size_t count)
{
    return ncclAllReduce(self->send, self->recv, count, ncclFloat, ncclSum, self->comm, self->stream.handle);
}

static void pass_round(const struct rank *self, size_t count)
{
    ncclGroupStart();
    ncclSend(self->send, count, ncclInt, (self->rank + 1) % self->ranks, self->comm, self->stream.handle);
    ncclRecv(self->recv, count, ncclInt, (self->rank + self->ranks - 1) % self->ranks, self->comm,
             self->stream.handle);
    require(ncclGroupEnd());
}

/* ---- Jobs that end well ---- */

static ncclResult_t call_of_the_kit(const struct rank *self, uint64_t seed)
{
    struct tutti_kit_call call = { tutti_kit_random(seed, 0) % TUTTI_KIT_COLLECTIVE_COUNT,
                                   tutti_kit_random(seed, 1) % ncclNumTypes,
                                   tutti_kit_random(seed, 2) % TUTTI_NCCL_OP_COUNT,
                                   tutti_kit_random(seed, 3) % (seed % 3 ? 9 : MOST_COUNT),
                                   self->ranks,
                                   .root = (int)(tutti_kit_random(seed, 4) % (uint64_t)self->ranks) };
    call.in_place = tutti_kit_random(seed, 5) % 2 && tutti_kit_collective_runs_in_place(call.collective);
    struct tutti_kit_operands space = { .send.data = self->send,
                                        .recv.data = self->recv,
                                        .bias.data = self->send };
    struct tutti_kit_operands operands = tutti_kit_call_operands(&call, self->rank, &space);
    return tutti_kit_call_issue(&call, self->rank, &operands, self->comm, self->stream.handle);
}

static ncclResult_t call_of_tutti(const struct rank *self, uint64_t seed)
{
    size_t counts[MOST_RANKS] = { 0 }, starts[MOST_RANKS] = { 0 };
    for (size_t rank = 0, end = 0; (int)rank < self->ranks; end += counts[rank++])
        counts[rank] = tutti_kit_random(seed, 9 + rank) % 5, starts[rank] = end;
    size_t own = counts[self->rank];
    int root = (int)(seed >> 8 & 0xff) % self->ranks;
    char *send = self->send, *recv = self->recv;
    cudaStream_t stream = self->stream.handle;
    switch (tutti_kit_random(seed, 0) % 10) {
    case 0:
        return tutti_barrier(self->comm, stream);
    case 1:
        return tutti_scan(send, recv, 70, ncclHalf, ncclSum, self->comm, stream);
    case 2:
        return tutti_exscan(recv, recv, 70, ncclInt, ncclProd, self->comm, stream);
    case 3:
        return tutti_gather_v(send, own, recv, counts, starts, TUTTI_INT16, root, self->comm, stream);
    case 4:
        return tutti_scatter_v(send, counts, starts, recv, own, TUTTI_COMPLEX128, root, self->comm, stream);
    case 5:
        return tutti_all_gather_v(recv + 4 * starts[self->rank], recv, counts, starts, ncclInt, self->comm,
                                  stream);
    case 6:
        return tutti_reduce_scatter_v(send, recv, counts, ncclDouble, ncclAvg, self->comm, stream);
    case 7:
        return tutti_all_gather_v(send, recv, counts, starts, ncclInt8, self->comm, stream);
    case 8:
        return tutti_gather_v(recv + 8 * starts[self->rank], own, recv, counts, starts, ncclInt64, root,
                              self->comm, stream);
    default:
        return ncclAllReduce(send, recv, 5, ncclInt, TUTTI_BITWISE_XOR, self->comm, stream);
    }
}

static void random_calls(const struct rank *self, uint64_t seed)
{
    for (uint64_t i = 0; i < 60; i++) {
        uint64_t choice = tutti_kit_random(seed, i), grouped = choice % 5 ? 0 : choice / 5 % 3 + 1;
        if (grouped)
            ncclGroupStart();
        for (uint64_t k = 0; k < tutti_max(grouped, 1); k++)
            require((choice >> 20 & 3 ? call_of_the_kit : call_of_tutti)(self, tutti_kit_random(choice, k)));
        if (grouped)
            require(ncclGroupEnd());
    }
    await(self);
}

/* The culprit's number is the seed. */
static void everything(struct rank *self)
{
    ncclComm_t half;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.commName = culprit % 2 ? "a \"half\"\\\n\033[31m\xc3\xa9" : "no UTF-8: \xff";
    random_calls(self, (uint64_t)culprit);
    require(ncclCommSplit(self->comm, self->rank % 2, -self->rank, &half, &config));
    struct rank other = equip(half);
    random_calls(&other, (uint64_t)culprit + 1);
    /* Neither of these two runs. */
    ncclSimInfo_t estimate = NCCL_SIM_INFO_INITIALIZER;
    ncclGroupStart();
    sum(self, 1 + (size_t)self->rank);
    require(ncclGroupSimulateEnd(&estimate));
    require(ncclAllReduce(NULL, NULL, 1, ncclInt, ncclSum, self->comm, self->stream.handle)
                ? ncclSuccess
                : ncclInternalError);
    require(sum(self, 7));
    finish(&other);
}

/* All post their receive before their send, and only their streams keep that from being a deadlock. */
static void streams(struct rank *self)
{
    struct tutti_kit_stream receiving;
    require(tutti_kit_stream_create(&receiving, false));
    require(ncclRecv(self->recv + 64, 4, ncclInt, !self->rank, self->comm, receiving.handle));
    require(sum(self, 2));
    require(ncclSend(self->send, 4, ncclInt, !self->rank, self->comm, NULL));
    require(tutti_kit_stream_destroy(receiving));
}

/* The ranks' hosts are differently far ahead of their GPU. */
static void graphs(struct rank *self)
{
    struct tutti_kit_graph *graph;
    require(sum(self, 1));
    require(tutti_kit_capture_begin(self->stream));
    require(sum(self, 2));
    pass_round(self, 3);
    require(tutti_kit_capture_end(self->stream, &graph));
    for (int i = 0; i < 5; i++) {
        require(tutti_kit_graph_launch(graph, self->stream));
        if (self->rank == 0)
            await(self);
        require(sum(self, 4));
    }
    await(self);
    require(tutti_kit_graph_destroy(graph));
}

static void many(struct rank *self)
{
    for (int i = 0; i < culprit; i++)
        require(sum(self, 1));
}

/* The culprit's files may grow less than the others', and none as far as the job needs. */
static void cramped(struct rank *self)
{
    rlim_t bytes = self->rank == culprit ? 100001 : 300001;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ bytes, bytes });
    for (int i = 0; i < 10000; i++)
        require(sum(self, 1));
}

static void forks(struct rank *self)
{
    ncclUniqueId id;
    require(sum(self, 1));
    if (fork() == 0)
        exit(ncclGetUniqueId(&id));
    wait(NULL);
    require(sum(self, 2));
}

/* As `streams`, with a posted group for the other stream. */
static void posted(struct rank *self)
{
    tutti_ticket_t ticket;
    ncclGroupStart();
    ncclRecv(self->recv + 64, 4, ncclInt, !self->rank, self->comm, NULL);
    require(tutti_group_post(0, &ticket));
    require(sum(self, 2));
    require(ncclSend(self->send, 4, ncclInt, !self->rank, self->comm, NULL));
    require(tutti_ticket_wait(ticket, -1));
    tutti_ticket_free(ticket);
}

static void prints(struct rank *self)
{
    for (int i = 0; i < 1000; i++)
        printf("step %d\n", i);
    fflush(stdout);
    require(sum(self, 1));
}

/* A log that has reached its limit warns of it while it holds its lock, and the warning raises SIGPIPE. */
static void exits_in_handler(struct rank *self)
{
    int ends[2];
    if (pipe(ends) != 0 || dup2(ends[1], STDERR_FILENO) < 0 || close(ends[0]) != 0)
        return;
    signal(SIGPIPE, exit); /* NOLINT(bugprone-signal-handler): programs do */
    cramped(self);
}

static void *play_thread(void *self)
{
    random_calls(self, 5);
    finish(self);
    return NULL;
}

static int in_one_process(bool has_threads)
{
    enum { RANKS = 3 };
    ncclComm_t comms[RANKS];
    struct rank ranks[RANKS];
    pthread_t threads[RANKS];
    require(ncclCommInitAll(comms, RANKS, NULL));
    for (int i = 0; i < RANKS; i++) {
        ranks[i] = equip(comms[i]);
        if (!has_threads && !ranks[i].stream.handle)
            require(tutti_kit_stream_create(&ranks[i].stream, false));
    }
    for (int i = 0; i < RANKS && has_threads; i++)
        pthread_create(&threads[i], NULL, play_thread, &ranks[i]);
    for (int i = 0; i < RANKS && has_threads; i++)
        pthread_join(threads[i], NULL);
    if (has_threads)
        return EXIT_SUCCESS;
    for (int i = 0; i < 4 * RANKS; i++) /* rank after rank, each four calls ahead of the next */
        require(sum(&ranks[i / 4], 1 + (size_t)i % 4));
    ncclGroupStart();
    for (int i = 0; i < RANKS; i++)
        pass_round(&ranks[i], 9);
    require(ncclGroupEnd());
    for (int i = 0; i < RANKS; i++)
        finish(&ranks[i]);
    return EXIT_SUCCESS;
}

/* ---- Jobs with a fault ---- */

static void slow(struct rank *self)
{
    for (int step = 0; step < 8; step++) {
        usleep(self->rank == culprit ? 50000 : 0);
        for (int i = 0; i < 4; i++)
            require(sum(self, 100));
        await(self);
    }
}

/* After a call that goes well, the culprit lets `waiters` ranks get to `call`. */
static void lag(const struct rank *self, int waiters, const char *call)
{
    require(sum(self, 1));
    await(self);
    if (self->rank == culprit)
        waiters_await(waiters, call);
}

static void missing(struct rank *self)
{
    lag(self, self->ranks - 1, "ncclAllReduce(count 2,");
    if (self->rank == culprit)
        raise(SIGKILL);
    require(sum(self, 2));
}

/* The culprit forgets a message that its neighbour waits for, and the others wait for that one. */
static void chain(struct rank *self)
{
    lag(self, self->ranks - 2, "ncclAllReduce(count 2,");
    if (self->rank == culprit) {
        waiters_await(1, "ncclRecv");
        exit(EXIT_SUCCESS);
    }
    if (self->rank == (culprit + 1) % self->ranks)
        require(ncclRecv(self->recv, 5, ncclInt, culprit, self->comm, self->stream.handle));
    require(sum(self, 2));
}

static void unregistered(struct rank *self)
{
    ncclWindow_t window;
    if (self->rank != culprit)
        require(ncclCommWindowRegister(self->comm, self->send, 4096, &window, 0));
}

static void unsplit(struct rank *self)
{
    ncclComm_t child;
    if (self->rank != culprit)
        require(ncclCommSplit(self->comm, 0, 0, &child, NULL));
}

static void mismatch(struct rank *self)
{
    lag(self, self->ranks - 1, "ncclAllReduce(count 8,");
    require(sum(self, self->rank == culprit ? 9 : 8));
}

static void short_message(struct rank *self)
{
    lag(self, 1, "ncclRecv");
    ncclGroupStart();
    if (self->rank == culprit)
        ncclSend(self->send, 5, ncclInt, 0, self->comm, self->stream.handle);
    if (self->rank == 0)
        ncclRecv(self->recv, 6, ncclInt, culprit, self->comm, self->stream.handle);
    require(ncclGroupEnd());
}

static void ragged(struct rank *self)
{
    size_t sent[MOST_RANKS], received[MOST_RANKS], starts[MOST_RANKS];
    for (size_t rank = 0; rank < MOST_RANKS; rank++)
        sent[rank] = received[rank] = 4, starts[rank] = 8 * rank;
    sent[0] += self->rank == culprit ? 3 : 0;
    lag(self, self->ranks - 1, "ncclAlltoAllv");
    require(ncclAlltoAllv(self->send, sent, starts, self->recv, received, starts, ncclInt, self->comm,
                          self->stream.handle));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(struct rank *);
    } jobs[] = { { "everything", everything },
                 { "streams", streams },
                 { "graphs", graphs },
                 { "posted", posted },
                 { "prints", prints },
                 { "handler", exits_in_handler },
                 { "unregistered", unregistered },
                 { "many", many },
                 { "forks", forks },
                 { "cramped", cramped },
                 { "slow", slow },
                 { "missing", missing },
                 { "chain", chain },
                 { "unsplit", unsplit },
                 { "mismatch", mismatch },
                 { "short", short_message },
                 { "ragged", ragged } };
    ncclComm_t comm;
    culprit = argc > 2 ? (int)strtol(argv[2], NULL, 10) : -1;
    if (strcmp(argv[1], "threads") == 0 || strcmp(argv[1], "one-thread") == 0)
        return in_one_process(argv[1][0] == 't');
    require(tutti_comm_from_env(&comm));
    struct rank self = equip(comm);
    for (size_t i = 0; i < TUTTI_COUNT_OF(jobs); i++)
        if (strcmp(argv[1], jobs[i].name) == 0)
            return jobs[i].play(&self), finish(&self), EXIT_SUCCESS;
    return 2;
}
