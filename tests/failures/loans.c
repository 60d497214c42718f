/* Long scatters, whose ranks fetch their blocks from the root's memory. containers.c has those that may not.
 */
#include <stdlib.h>
#include <string.h>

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
