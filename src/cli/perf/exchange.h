/* exchange.h: the all-to-alls of -D. Each is the work of one thread block on a GPU rank, and a plain function
 * on a host rank.
 *
 * Each waits twice, which is the least: for its peers to have begun, so that their buffers are free, and for
 * their data. A block waits only for the same block of other ranks, by the barrier and the signal of its
 * index. */
#ifndef TUTTI_CLI_PERF_EXCHANGE_H
#define TUTTI_CLI_PERF_EXCHANGE_H

#include <tutti_device.h>

#ifdef __CUDACC__
#define EXCHANGE_FN static __device__ __forceinline__
#define EXCHANGE_THREAD ((size_t)threadIdx.x)
#define EXCHANGE_THREADS ((size_t)blockDim.x)
#else
#define EXCHANGE_FN static inline
#define EXCHANGE_THREAD ((size_t)0)
#define EXCHANGE_THREADS ((size_t)1)
#endif

/* As nccl-tests numbers them. */
enum exchange_way { EXCHANGE_ELEMENTS = 1, EXCHANGE_VECTORS, EXCHANGE_PUTS, EXCHANGE_HYBRID };
/* With more than the usual threads, each has too few registers to run at full speed. */
enum { EXCHANGE_USUAL_THREADS = 512, EXCHANGE_MOST_THREADS = 1024, EXCHANGE_WORDS_AT_ONCE = 16 };

struct exchange {
    struct tutti_dev_comm comm; /* with a barrier and a signal for each block */
    ncclWindow_t window;        /* of the receive buffers */
    size_t offset;              /* of the call's, in that */
    const char *send;
    size_t share_bytes, element_bytes; /* a share is what one rank sends to one */
    int blocks;
    int cuts; /* of a share into pieces, such that all blocks get equally many */
};

struct exchange_piece {
    int peer;
    const char *from;
    size_t offset, bytes;
};

/* A block receives as many pieces as it sends, since a piece's index gives the distance to its peer. */
EXCHANGE_FN struct exchange_piece exchange_piece_of(const struct exchange *exchange, int index)
{
    const size_t line_bytes = 128, share_bytes = exchange->share_bytes;
    int rank = exchange->comm.rank, ranks = exchange->comm.ranks, peer = (rank + index) % ranks;
    size_t row_bytes = line_bytes * (size_t)exchange->cuts; /* a line for each piece */
    size_t longest = (share_bytes + row_bytes - 1) / row_bytes * line_bytes;
    size_t start = longest * (size_t)(index / ranks);
    start = start < share_bytes ? start : share_bytes;
    struct exchange_piece piece = { peer, exchange->send + (size_t)peer * share_bytes + start,
                                    exchange->offset + (size_t)rank * share_bytes + start,
                                    share_bytes - start < longest ? share_bytes - start : longest };
    return piece;
}

/* ---- Stores ---- */

struct __attribute__((aligned(16))) exchange_vector {
    uint64_t halves[2];
};

/* Stores the whole words among `bytes`. A thread loads several before it stores any, so that they overlap. */
#define EXCHANGE_DEFINE_STORE(name, Word)                                    \
    EXCHANGE_FN void name(char *to, const char *from, size_t bytes)          \
    {                                                                        \
        size_t count = bytes / sizeof(Word), at = EXCHANGE_THREAD;           \
        for (; at + (EXCHANGE_WORDS_AT_ONCE - 1) * EXCHANGE_THREADS < count; \
             at += EXCHANGE_WORDS_AT_ONCE * EXCHANGE_THREADS) {              \
            Word words[EXCHANGE_WORDS_AT_ONCE];                              \
            for (size_t i = 0; i < EXCHANGE_WORDS_AT_ONCE; i++)              \
                words[i] = ((const Word *)from)[at + i * EXCHANGE_THREADS];  \
            for (size_t i = 0; i < EXCHANGE_WORDS_AT_ONCE; i++)              \
                ((Word *)to)[at + i * EXCHANGE_THREADS] = words[i];          \
        }                                                                    \
        for (; at < count; at += EXCHANGE_THREADS)                           \
            ((Word *)to)[at] = ((const Word *)from)[at];                     \
    }
EXCHANGE_DEFINE_STORE(exchange_store_1, uint8_t)
EXCHANGE_DEFINE_STORE(exchange_store_2, uint16_t)
EXCHANGE_DEFINE_STORE(exchange_store_4, uint32_t)
EXCHANGE_DEFINE_STORE(exchange_store_8, uint64_t)
EXCHANGE_DEFINE_STORE(exchange_store_16, struct exchange_vector)

EXCHANGE_FN void exchange_store_elements(char *to, const char *from, size_t bytes, size_t element_bytes)
{
    if (element_bytes == 8)
        exchange_store_8(to, from, bytes);
    else if (element_bytes == 4)
        exchange_store_4(to, from, bytes);
    else if (element_bytes == 2)
        exchange_store_2(to, from, bytes);
    else
        exchange_store_1(to, from, bytes);
}

/* Vectors go between a head and a tail of elements. Both buffers are aligned alike. */
EXCHANGE_FN void exchange_store_vectors(char *to, const char *from, size_t bytes, size_t element_bytes)
{
    const size_t vector_bytes = sizeof(struct exchange_vector);
    size_t head = (vector_bytes - (uintptr_t)to % vector_bytes) % vector_bytes;
    head = head < bytes ? head : bytes;
    size_t tail = bytes - (bytes - head) % vector_bytes;
    exchange_store_elements(to, from, head, element_bytes);
    exchange_store_16(to + head, from + head, tail - head);
    exchange_store_elements(to + tail, from + tail, bytes - tail, element_bytes);
}

/* ---- The all-to-alls ---- */

#define EXCHANGE_EACH_PIECE(index, exchange, block) \
    for (int index = block; index < (exchange)->comm.ranks * (exchange)->cuts; index += (exchange)->blocks)

/* Only the hybrid may have peers that stores do not reach. */
EXCHANGE_FN ncclResult_t exchange_between_barriers(const struct exchange *exchange, enum exchange_way way,
                                                   int block)
{
    struct tutti_gin gin = tutti_gin_open(&exchange->comm, 0, TUTTI_BLOCK);
    TUTTI_GIN_TRY(tutti_gin_barrier(gin, block));
    EXCHANGE_EACH_PIECE (index, exchange, block) {
        struct exchange_piece piece = exchange_piece_of(exchange, index);
        char *to = (char *)tutti_gin_pointer(gin.comm, piece.peer, exchange->window, piece.offset);
        if (way == EXCHANGE_HYBRID && !to)
            TUTTI_GIN_TRY(tutti_gin_put(gin, piece.peer, exchange->window, piece.offset, piece.from,
                                        piece.bytes, tutti_signal_none(), TUTTI_NO_COUNTER));
        else if (way == EXCHANGE_ELEMENTS)
            exchange_store_elements(to, piece.from, piece.bytes, exchange->element_bytes);
        else
            exchange_store_vectors(to, piece.from, piece.bytes, exchange->element_bytes);
    }
    TUTTI_GIN_TRY(tutti_gin_barrier(gin, block));
    return way == EXCHANGE_HYBRID ? tutti_gin_flush(gin) : ncclSuccess;
}

EXCHANGE_FN ncclResult_t exchange_by_puts(const struct exchange *exchange, int block)
{
    struct tutti_gin gin = tutti_gin_open(&exchange->comm, 0, TUTTI_BLOCK);
    uint64_t due;
    /* Ahead of the barrier, while no peer can be adding to it. */
    TUTTI_GIN_TRY(tutti_gin_signal_read(gin, block, &due));
    TUTTI_GIN_TRY(tutti_gin_barrier(gin, block));
    EXCHANGE_EACH_PIECE (index, exchange, block) {
        struct exchange_piece piece = exchange_piece_of(exchange, index);
        TUTTI_GIN_TRY(tutti_gin_put(gin, piece.peer, exchange->window, piece.offset, piece.from, piece.bytes,
                                    tutti_signal_add(gin, block, 1), TUTTI_NO_COUNTER));
        due++;
    }
    TUTTI_GIN_TRY(tutti_gin_signal_wait(gin, block, due));
    return tutti_gin_flush(gin);
}

EXCHANGE_FN ncclResult_t exchange_run(const struct exchange *exchange, enum exchange_way way, int block)
{
    return way == EXCHANGE_PUTS ? exchange_by_puts(exchange, block)
                                : exchange_between_barriers(exchange, way, block);
}

/* Counts the ranks whose window stores reach. */
EXCHANGE_FN int exchange_count_reached(const struct exchange *exchange)
{
    int reached = 0;
    for (int peer = 0; peer < exchange->comm.ranks; peer++)
        reached += tutti_gin_pointer(&exchange->comm, peer, exchange->window, 0) != NULL;
    return reached;
}

#endif
