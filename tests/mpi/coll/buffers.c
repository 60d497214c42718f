#include "buffers.h"

#include <mpi.h>
#include <stdbool.h>
#include <string.h>

#include "report.h"

enum { GUARD_BYTES = 64, LEAST_BYTES = 1 << 20 };

/* The host allocation also serves as the copy through which GPU memory is written and read. */
static struct store {
    size_t bytes; /* with both guards */
    struct allocation {
        unsigned char *memory;
        size_t bytes;
    } allocations[MEMORY_KINDS];
} stores[BUFFERS];

static enum memory_kind kind;
static unsigned char filler;

void buffers_use(enum memory_kind even_ranks, enum memory_kind odd_ranks)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    kind = memory_choose(rank % 2 ? odd_ranks : even_ranks);
    filler = (unsigned char)(0x80 + rank % 0x7f);
}

void buffers_free(void)
{
    for (int buffer = 0; buffer < BUFFERS; buffer++)
        for (enum memory_kind each = 0; each < MEMORY_KINDS; each++)
            memory_free(each, stores[buffer].allocations[each].memory);
}

unsigned char buffers_filler(void)
{
    return filler;
}

static unsigned char *memory_of(struct store *store, enum memory_kind wanted)
{
    struct allocation *allocation = &store->allocations[wanted];
    if (allocation->bytes < store->bytes) {
        memory_free(wanted, allocation->memory);
        allocation->bytes = LEAST_BYTES;
        while (allocation->bytes < store->bytes)
            allocation->bytes *= 2;
        allocation->memory = memory_allocate(wanted, allocation->bytes);
    }
    return allocation->memory;
}

static bool is_on_gpu(void)
{
    return kind == MEMORY_DEVICE || kind == MEMORY_MANAGED;
}

static unsigned char *host_view_of(struct store *store)
{
    return memory_of(store, is_on_gpu() ? MEMORY_HOST : kind);
}

void *buffer_begin(enum buffer buffer, size_t bytes)
{
    stores[buffer].bytes = bytes + 2 * (size_t)GUARD_BYTES;
    unsigned char *view = host_view_of(&stores[buffer]);
    memset(view, filler, GUARD_BYTES);
    memset(view + GUARD_BYTES + bytes, filler, GUARD_BYTES);
    return view + GUARD_BYTES;
}

void *buffer_publish(enum buffer buffer)
{
    struct store *store = &stores[buffer];
    unsigned char *memory = memory_of(store, kind);
    if (is_on_gpu())
        memory_copy(memory, host_view_of(store), store->bytes);
    return memory + GUARD_BYTES;
}

const void *buffer_fetch(enum buffer buffer)
{
    struct store *store = &stores[buffer];
    unsigned char *view = host_view_of(store);
    if (is_on_gpu())
        memory_copy(view, memory_of(store, kind), store->bytes);
    for (size_t distance = 1; distance <= GUARD_BYTES; distance++) {
        if (view[GUARD_BYTES - distance] != filler)
            report_error("byte %zu before the buffer has changed", distance);
        if (view[store->bytes - GUARD_BYTES - 1 + distance] != filler)
            report_error("byte %zu after the buffer has changed", distance);
    }
    return view + GUARD_BYTES;
}
