/* Long messages that their receivers copy from the sender's memory. containers.c has those that may not. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "failures/trial.h"

#define FAILING EXACTLY(3), HOST, PROCESSES, QUIET

enum { BLOCK_BYTES = 6 << 20 };
static const size_t COUNTS[] = { BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES },
                    PLACES[] = { 0, BLOCK_BYTES, 2 * (size_t)BLOCK_BYTES };

/* Only those of rank 0 are filled. */
static char *blocks_create(const struct tutti_test_rank *self)
{
    char *blocks = malloc(3 * (size_t)BLOCK_BYTES);
    TUTTI_ASSERT(blocks);
    for (int rank = 0; rank < 3 && self->rank == 0; rank++)
        memset(blocks + PLACES[rank], 'a' + rank, BLOCK_BYTES);
    return blocks;
}

static ncclResult_t blocks_scatter(const struct tutti_test_rank *self, char *blocks, size_t taken_bytes)
{
    return tutti_scatter_v(blocks, COUNTS, PLACES, blocks, taken_bytes, ncclChar, 0, self->comm, NULL);
}

static void block_check(const char *block, int rank)
{
    TUTTI_ASSERT(block[0] == 'a' + rank && memcmp(block, block + 1, BLOCK_BYTES - 1) == 0);
}

TUTTI_TEST_RANKS(Loans, GiveEachRankItsBlock, .min_ranks = 3, .max_ranks = 4, HOST)
{
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true, .skewed = true });
    batch_add(&batch, CALL(SCATTER, Int8, .count = BLOCK_BYTES + 1, .root = 1));
    batch_add(&batch, CALL(ALL_TO_ALL_V, Int8, .count = 1000));
    batch_add(&batch, CALL(SCATTER, Int8, .count = BLOCK_BYTES, .root = 2, .in_place = true));
    batch_run(&batch);
}

/* Of these, only rank 2's block is lent. */
TUTTI_TEST_RANKS(Loans, GoBesideOtherBlocks, EXACTLY(4), HOST, PROCESSES)
{
    const size_t counts[] = { 0, 2 * (size_t)BLOCK_BYTES, BLOCK_BYTES, 5 },
                 places[] = { 0, 0, PLACES[2], PLACES[1] };
    char *blocks = blocks_create(self);
    TUTTI_ASSERT_OK(
        tutti_scatter_v(blocks, counts, places, blocks, counts[self->rank], ncclChar, 0, self->comm, NULL));
    for (int block = 0; block < 2 && self->rank == 1; block++)
        block_check(blocks + PLACES[block], block);
    if (self->rank == 2)
        block_check(blocks, 2);
    TUTTI_ASSERT(self->rank != 3 || memcmp(blocks, "bbbbb", 5) == 0);
    free(blocks);
}

TUTTI_TEST_RANKS(Loans, OfAnotherLengthAreRefused, FAILING)
{
    char *blocks = blocks_create(self);
    ncclResult_t result = blocks_scatter(self, blocks, BLOCK_BYTES - (self->rank == 1));
    TUTTI_ASSERT(self->rank == 2 || result != ncclSuccess);
    ASSERT_REFUSED(result == ncclSuccess ? tutti_barrier(self->comm, NULL) : result, ncclInvalidUsage,
                   "rank 0 has sendcounts[1] = 6291456, but rank 1 has recvcounts[0] = 6291455");
    broken_comm_end(self, ncclInvalidUsage);
    free(blocks);
}

/* The root gives up on rank 1, which then finds the offer that was made to it. */
TUTTI_TEST_RANKS(Loans, EndWithTheRootsCall, FAILING)
{
    char *blocks = blocks_create(self);
    if (self->rank == 0) {
        cudaStream_t stream;
        TUTTI_ASSERT_OK(tutti_stream_create(&stream));
        TUTTI_ASSERT_OK(
            tutti_scatter_v(blocks, COUNTS, PLACES, blocks, BLOCK_BYTES, ncclChar, 0, self->comm, stream));
        tutti_test_barrier();
        TUTTI_ASSERT_OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
        TUTTI_ASSERT(tutti_stream_synchronize(stream) != ncclSuccess);
        TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
        memset(blocks, 'x', 3 * (size_t)BLOCK_BYTES);
    } else {
        if (self->rank == 2) {
            TUTTI_ASSERT_OK(blocks_scatter(self, blocks, BLOCK_BYTES));
            block_check(blocks, 2);
        }
        tutti_test_barrier();
    }
    tutti_test_barrier();
    if (self->rank == 1)
        ASSERT_REFUSED(blocks_scatter(self, blocks, BLOCK_BYTES), ncclRemoteError, "rank 0");
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    self->comm = NULL;
    free(blocks);
}

/* ---- From ncclMemAlloc ---- */

static char *shareable_create(size_t bytes, int filling)
{
    void *buffer = NULL;
    TUTTI_ASSERT_OK(ncclMemAlloc(&buffer, bytes));
    memset(buffer, filling, bytes);
    return buffer;
}

TUTTI_TEST_RANKS(Loans, AlternateWithOtherMessages, .min_ranks = 2, .max_ranks = 3, HOST)
{
    for (int streams = 0; streams < 2; streams++) {
        unsigned memories = MEMORY_BIT(TUTTI_KIT_MEM_ALLOC) | (streams ? MEMORY_BIT(TUTTI_KIT_MALLOC) : 0);
        struct batch batch = batch_create(self, (struct batch_options){ memories, .misaligned = true,
                                                                        .group_size = 3 * streams,
                                                                        .streams = streams, .skewed = true });
        for (size_t count = 5; count < 12 * TUTTI_MIB; count = count < 100 ? 70001 : 3 * count + 1) {
            batch_add(&batch, CALL(SEND_RECV, Int8, .count = count));
            batch_add(&batch, CALL(SEND_RECV, Int8, .count = 9));
            batch_add(&batch, CALL(ALL_TO_ALL_V, Int8, .count = count / 2));
        }
        batch_run(&batch);
    }
}

/* Rank 0 may overwrite only what it has sent, however soon the others' blocks are on offer. */
TUTTI_TEST_RANKS(Loans, ToARankThatWorksInPlace, EXACTLY(3), HOST, PROCESSES, .isolated = true)
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    char *blocks = shareable_create(3 * (size_t)BLOCK_BYTES, 'a' + self->rank);
    char *results = self->rank ? shareable_create(3 * (size_t)BLOCK_BYTES, 0) : blocks;
    TUTTI_ASSERT_OK(
        ncclAlltoAllv(blocks, COUNTS, PLACES, results, COUNTS, PLACES, ncclChar, self->comm, NULL));
    for (int rank = 0; rank < 3; rank++)
        block_check(results + PLACES[rank], rank);
    if (!ranks_are_apart())
        TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "borrows long messages");
    tutti_test_log_end(log);
    TUTTI_ASSERT_OK(ncclMemFree(blocks));
    TUTTI_ASSERT_OK(ncclMemFree(self->rank ? results : NULL));
}

static void shorter_receive_check(struct tutti_test_rank *self, size_t bytes, const char *message)
{
    char *block = shareable_create(BLOCK_BYTES, 0);
    ASSERT_REFUSED(self->rank ? ncclRecv(block, bytes, ncclChar, 0, self->comm, NULL)
                              : ncclSend(block, BLOCK_BYTES, ncclChar, 1, self->comm, NULL),
                   ncclInvalidUsage, message);
    TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), "ncclSend(count 6291456,");
    broken_comm_end(self, ncclInvalidUsage);
    TUTTI_ASSERT_OK(ncclMemFree(block));
}

TUTTI_TEST_RANKS(Loans, ToALongReceiveThatDiffers, EXACTLY(2), HOST, PROCESSES, QUIET)
{
    shorter_receive_check(self, BLOCK_BYTES - 1, "ncclRecv(count 6291455,");
}

TUTTI_TEST_RANKS(Loans, ToAShortReceive, EXACTLY(2), HOST, PROCESSES, QUIET)
{
    shorter_receive_check(self, 40, "ncclRecv(count 40,");
}

/* The receiver finds the offer only once the sender has given up, and changed its buffer. */
TUTTI_TEST_RANKS(Loans, EndWithTheSend, EXACTLY(2), HOST, PROCESSES, QUIET)
{
    char *block = shareable_create(BLOCK_BYTES, 'a');
    if (self->rank == 0) {
        cudaStream_t stream;
        TUTTI_ASSERT_OK(tutti_stream_create(&stream));
        TUTTI_ASSERT_OK(ncclSend(block, BLOCK_BYTES, ncclChar, 1, self->comm, stream));
        sleep_us(50000);
        TUTTI_ASSERT_OK(ncclCommRevoke(self->comm, NCCL_REVOKE_DEFAULT));
        TUTTI_ASSERT(tutti_stream_synchronize(stream) != ncclSuccess);
        TUTTI_ASSERT_OK(tutti_stream_destroy(stream));
        memset(block, 'x', BLOCK_BYTES);
    }
    tutti_test_barrier();
    if (self->rank == 1)
        ASSERT_REFUSED(ncclRecv(block, BLOCK_BYTES, ncclChar, 0, self->comm, NULL), ncclRemoteError,
                       "rank 0");
    tutti_test_barrier();
    TUTTI_ASSERT_OK(ncclCommAbort(self->comm));
    self->comm = NULL;
    TUTTI_ASSERT_OK(ncclMemFree(block));
}

TUTTI_TEST_RANKS(Loans, HoldUpNoRankThatCouldGoOn, EXACTLY(2), HOST, PROCESSES)
{
    enum { BYTES = 256 << 10 };
    if (ranks_are_apart())
        TUTTI_TEST_SKIP("needs one machine");
    char *block = shareable_create(BYTES, 'a' + self->rank);
    const size_t counts[] = { 0, BYTES }, places[] = { 0, 0 };
    if (self->rank == 0)
        tutti_test_barrier();
    TUTTI_ASSERT_OK(
        tutti_gather_v(block, counts[self->rank], block, counts, places, ncclChar, 0, self->comm, NULL));
    if (self->rank == 1)
        tutti_test_barrier();
    TUTTI_ASSERT_EQ(block[BYTES - 1], 'b');
    TUTTI_ASSERT_OK(ncclMemFree(block));
}

TUTTI_TEST_RANKS(Loans, AreDeclinedUnderALimitOnAddresses, EXACTLY(2), HOST, PROCESSES, .isolated = true)
{
    char *block = shareable_create(BLOCK_BYTES, 'a' + self->rank);
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_AS, &(struct rlimit){ RLIM_INFINITY / 2, RLIM_INFINITY / 2 }), 0);
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    TUTTI_ASSERT_OK(self->rank ? ncclRecv(block, BLOCK_BYTES, ncclChar, 0, self->comm, NULL)
                               : ncclSend(block, BLOCK_BYTES, ncclChar, 1, self->comm, NULL));
    block_check(block, 0);
    TUTTI_ASSERT_LACKS(tutti_test_log_text(log), "borrows");
    tutti_test_log_end(log);
    TUTTI_ASSERT_OK(ncclMemFree(block));
}
