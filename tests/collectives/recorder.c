/* The flight recorder's three parts, under the names of RCCL's cases for its Recorder, ProxyTrace and
 * CollTrace. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/comms.h"
#include "support/system.h"

static void sum(const struct tutti_test_rank *self, size_t count)
{
    int *values = calloc(count, sizeof *values);
    TUTTI_ASSERT_OK(ncclAllReduce(values, values, count, ncclInt, ncclSum, self->comm, self->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    free(values);
}

/* ---- The recorder ---- */

/* Gives the log that `work` leaves, which has no name by then. */
static FILE *log_of(const char *name, void (*work)(void))
{
    char *folder = folder_create(), *pattern = text_format("%s/%s", folder, name);
    setenv("RCCL_REPLAY_FILE", pattern, 1);
    TUTTI_ASSERT(tutti_recording_path());
    FILE *log = fopen(tutti_recording_path(), "r");
    TUTTI_ASSERT(log && unlink(tutti_recording_path()) == 0);
    folder_remove(folder);
    free(pattern);
    work();
    return log;
}

static void exchange_unevenly(void)
{
    struct tutti_test_rank *rank = ranks_create_all(1, NULL);
    short send[8] = { 0 }, recv[8];
    const size_t count = 5, start = 2;
    TUTTI_ASSERT_OK(
        ncclAlltoAllv(send, &count, &start, recv, &count, &start, ncclBfloat16, rank->comm, NULL));
    ranks_destroy_all(rank);
}

/* As docs/log-format.md has it. */
struct record {
    uint8_t code, flags;
    uint16_t words;
    uint32_t thread;
    uint64_t time;
    uint32_t comm, serial;
    uint64_t rest[140];
};

static void header_check(FILE *log)
{
    char header[16];
    TUTTI_ASSERT(fread(header, sizeof header, 1, log));
    TUTTI_ASSERT_BYTES_EQ(header, "TUTTILOG\1\0\0\0\0\0\0\0", sizeof header);
}

static bool record_find(FILE *log, int code, struct record *record)
{
    while (fread(record, 8, 1, log) && record->code) {
        TUTTI_ASSERT(record->words >= 3 && record->words <= sizeof *record / 8);
        TUTTI_ASSERT(fread((char *)record + 8, 8 * (record->words - 1UL), 1, log));
        if (record->code == code)
            return true;
    }
    return false;
}

TUTTI_TEST_ISOLATED(Recorder, ParseBinary)
{
    struct record record;
    FILE *log = log_of("log", exchange_unevenly);
    header_check(log);
    TUTTI_ASSERT(record_find(log, 64, &record) && record.rest[0] == (uint64_t)getpid());
    TUTTI_ASSERT(record_find(log, 68, &record) && record.comm == 1 && record.rest[1] == 0 &&
                 record.rest[2] == 1);
    TUTTI_ASSERT(record_find(log, 17, &record) && record.comm == 1 && record.serial == 1 &&
                 record.words == 7);
    TUTTI_ASSERT_EQ(record.thread, gettid());
    TUTTI_ASSERT_BYTES_EQ(record.rest, ((uint64_t[]){ 0, (uint64_t)ncclBfloat16 << 32, 5, 5 }), 32);
    TUTTI_ASSERT(record_find(log, 78, &record) && record.comm == 1);
    fclose(log);
}

TUTTI_TEST_ISOLATED(Recorder, ParseJson)
{
    FILE *log = log_of("log.json", exchange_unevenly);
    char *text = descriptor_drain(dup(fileno(log)));
    TUTTI_ASSERT_CONTAINS(text,
                          "{\"format\":\"tutti-log\",\"version\":1,\"end\":0}\n{\"event\":\"process\",");
    TUTTI_ASSERT_CONTAINS(text, "\n{\"event\":\"ncclAlltoAllv\",\"time\":");
    TUTTI_ASSERT_CONTAINS(text, ",\"comm\":1,\"serial\":1,\"count\":0,\"type\":\"bfloat16\",\"sendcounts\":["
                                "5],\"recvcounts\":[5],\"stream\":0");
    TUTTI_ASSERT_EQ(text_count(text, "}\n"), text_count(text, "{"));
    free(text);
    fclose(log);
}

/* Enough for the file to grow several times while all write to it. */
enum { THREADS = 4, CALLS = 4000 };

static void *sum_alone(void *unused)
{
    TUTTI_ASSERT_OK(tutti_rank_kind_set(TUTTI_RANK_HOST));
    struct tutti_test_rank *rank = ranks_create_all(1, NULL);
    for (size_t call = 1; call <= CALLS; call++)
        sum(rank, call % 100 + 1);
    ranks_destroy_all(rank);
    return unused;
}

static void sum_on_threads(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        TUTTI_ASSERT_EQ(pthread_create(&threads[i], NULL, sum_alone, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

TUTTI_TEST_ISOLATED(Recorder, VerifyMultithread)
{
    uint32_t calls[THREADS + 1] = { 0 }, threads[THREADS + 1] = { 0 };
    FILE *log = log_of("log", sum_on_threads);
    header_check(log);
    for (struct record record; record_find(log, 1, &record); threads[record.comm] = record.thread) {
        TUTTI_ASSERT(record.comm >= 1 && record.comm <= THREADS);
        TUTTI_ASSERT(!threads[record.comm] || threads[record.comm] == record.thread);
        TUTTI_ASSERT_EQ(record.serial, ++calls[record.comm]);
        TUTTI_ASSERT_EQ(record.rest[0], record.serial % 100 + 1);
    }
    for (int comm = 1; comm <= THREADS; comm++)
        TUTTI_ASSERT_EQ(calls[comm], CALLS);
    fclose(log);
}

/* ---- The rings, and what is in flight ---- */

#define PAIR .min_ranks = 2, .max_ranks = 2, .max_nodes = 1, .layouts = TUTTI_TEST_THREADS, .isolated = true

static void transfer(const struct tutti_test_rank *self, size_t bytes)
{
    char *data = calloc(bytes, 1);
    TUTTI_ASSERT_OK(self->rank == 0 ? ncclSend(data, bytes, ncclInt8, 1, self->comm, self->stream)
                                    : ncclRecv(data, bytes, ncclInt8, 0, self->comm, self->stream));
    ASSERT_KIT(tutti_kit_stream_synchronize(rank_stream(self)));
    free(data);
}

/* With no setting. */
TUTTI_TEST_RANKS(ProxyTraceTestFixture, nonEmptySingleton, PAIR)
{
    sum(self, 3);
    if (self->rank == 1)
        free(report_await(getpid(),
                          "in flight: collective 2, which needs rank 1, ncclAllReduce(count 4, int32, sum): "
                          "steps 1 posted, 0 done",
                          true));
    sum(self, 4);
    free(report_await(
        getpid(),
        "collective 1: ncclAllReduce(count 3, int32, sum)\n    collective 2: ncclAllReduce(count 4,", true));
}

TUTTI_TEST_RANKS(ProxyTraceTestFixture, addTraceOp, PAIR)
{
    transfer(self, 7);
    sum(self, 1);
    transfer(self, 8);
    tutti_test_barrier();
    char *text = report_await(getpid(), "communicator", true);
    TUTTI_ASSERT_CONTAINS(text, "transfer 1, after collective 0: ncclSend(count 7, int8, peer 1)\n"
                                "    transfer 2, after collective 1: ncclSend(count 8, int8, peer 1)\n");
    TUTTI_ASSERT_CONTAINS(text, "transfer 2, after collective 1: ncclRecv(count 8, int8, peer 0)\n");
    free(text);
}

/* The ring does not grow. */
TUTTI_TEST_RANKS(ProxyTraceTestFixture, getMapSizeMB, PAIR)
{
    for (size_t bytes = 1; bytes <= 100; bytes++)
        transfer(self, bytes);
    char *text = report_await(getpid(), "communicator", true);
    TUTTI_ASSERT_EQ(text_count(text, self->rank ? "0: ncclRecv" : "0: ncclSend"), 31);
    TUTTI_ASSERT_CONTAINS(text, "transfer 100, after collective 0: nccl");
    TUTTI_ASSERT_CONTAINS(text, self->rank ? "transfer 70, after collective 0: ncclRecv(count 70,"
                                           : "transfer 70, after collective 0: ncclSend(count 70,");
    free(text);
}

/* A host rank's send gets as far as its ring has room. */
TUTTI_TEST_RANKS(ProxyTraceTestFixture, updateTraceOp, PAIR, .kind = TUTTI_RANK_HOST)
{
    static const char flight[] = "in flight: send 2 to rank 1, ncclSend(count 4194304, int8, peer 1): steps ";
    transfer(self, 1);
    if (self->rank == 1) {
        char *text = report_await(getpid(), flight, true), *rest;
        long posted = strtol(strstr(text, flight) + strlen(flight), &rest, 10);
        long sent = strtol(rest + strlen(" posted, "), &rest, 10);
        TUTTI_ASSERT(sent > 0 && sent < posted);
        TUTTI_ASSERT_BYTES_EQ(rest, " sent, 0 done\n", 14);
        free(text);
    }
    transfer(self, 4 << 20);
    free(report_await(getpid(), "in flight", false));
}

TUTTI_TEST_RANKS(ProxyTraceTestFixture, updateTraceOp2, PAIR)
{
    if (self->rank == 0)
        free(report_await(getpid(),
                          "from rank 0, ncclRecv(count 9, int8, peer 0): steps 1 posted, 0 received, 0 done",
                          true));
    transfer(self, 9);
    free(report_await(getpid(), "in flight", false));
}

/* ---- The latency profiler ---- */

#define PROFILED \
    .max_nodes = 1, .layouts = TUTTI_TEST_THREADS, .isolated = true, .env = { "RCCL_LATENCY_PROFILER=1" }

/* Rank 0 gets all that is printed, and the others NULL. */
static char *profile_of(struct tutti_test_rank *self, void (*work)(const struct tutti_test_rank *))
{
    struct tutti_test_log *log = self->rank == 0 ? tutti_test_log_begin(NULL, NULL) : NULL;
    tutti_test_barrier();
    work(self);
    TUTTI_ASSERT_OK(ncclCommDestroy(self->comm));
    self->comm = NULL;
    tutti_test_barrier();
    char *text = log ? strdup(tutti_test_log_text(log)) : NULL;
    if (log)
        tutti_test_log_end(log);
    return text;
}

static double number_after(const char *text, const char *part)
{
    TUTTI_ASSERT_CONTAINS(text, part);
    return strtod(strstr(text, part) + strlen(part), NULL);
}

static void keep_rank_0_waiting(const struct tutti_test_rank *self)
{
    sum(self, 1);
    if (self->rank == 1) {
        free(report_await(getpid(), "in flight: collective 2", true));
        usleep(300000);
    }
    sum(self, 2);
}

TUTTI_TEST_RANKS(CollTraceUtilsTest, aggregateResultsTest, .min_ranks = 2, .max_ranks = 2, PROFILED)
{
    char *text = profile_of(self, keep_rank_0_waiting);
    if (!text)
        return;
    TUTTI_ASSERT_CONTAINS(text, "collective 2, ncclAllReduce(count 2, int32, sum)");
    const char *line = strstr(text, "collective 2,");
    double least = number_after(line, "min "), most = number_after(line, "max ");
    double skew = number_after(line, "skew "), expected = 100 * (most - least) / least;
    TUTTI_ASSERT_CONTAINS(line, "on rank 1, max ");
    TUTTI_ASSERT_CONTAINS(line, "on rank 0, skew ");
    TUTTI_ASSERT_MSG(least > 0 && most >= 300000 && skew <= expected + 0.01 && skew > expected - 1.01, "%s",
                     line);
    free(text);
}

enum { COLLECTIVES = 250 }; /* two batches, and a rest */

static void sum_rising_counts(const struct tutti_test_rank *self)
{
    for (size_t count = 1; count <= COLLECTIVES; count++)
        sum(self, count);
}

static void each_is_printed_once(struct tutti_test_rank *self, bool is_in_order)
{
    char *text = profile_of(self, sum_rising_counts), part[64];
    const char *rest = text;
    for (int count = 1; text && count <= COLLECTIVES; count++) {
        snprintf(part, sizeof part, "collective %d, ncclAllReduce(count %d,", count, count);
        TUTTI_ASSERT_CONTAINS(rest, part);
        rest = is_in_order ? strstr(rest, part) : text;
    }
    if (text)
        TUTTI_ASSERT_EQ(text_count(text, "LATENCY"), COLLECTIVES);
    free(text);
}

TUTTI_TEST_RANKS(CollTraceUtilsTest, EventQueueOperationTest, .max_ranks = 1, PROFILED)
{
    each_is_printed_once(self, true);
}

TUTTI_TEST_RANKS(CollTraceUtilsTest, EventQueueMultiThreadTest, .min_ranks = 2, .max_ranks = 4, PROFILED)
{
    each_is_printed_once(self, false);
}

static void sum_two_sizes(const struct tutti_test_rank *self)
{
    sum(self, 1 << 17);
    sum(self, 3 << 18);
}

TUTTI_TEST_RANKS(CollTraceUtilsTest, getSizeMbTest, .max_ranks = 1, PROFILED)
{
    char *text = profile_of(self, sum_two_sizes);
    TUTTI_ASSERT_CONTAINS(text, "(count 131072, int32, sum), 0.500000 MiB");
    TUTTI_ASSERT_CONTAINS(text, "(count 786432, int32, sum), 3.000000 MiB");
    free(text);
}
