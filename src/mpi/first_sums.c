#include "mpi/first_sums.h"

#include "base/process.h"
#include "comm/placement.h"

enum { MOST_RANKS = 64, MOST_SUMS = 64, COUNT_BITS = 8 };

/* A rank's share is a hash of the call and the machine, or 0 for an objection, and then its elements. Room
 * for one of those is gathered first whatever the call, so that ranks that disagree still meet. */
enum { SHARE_WORDS = 16, FIRST_WORDS = 3 };

/* The sums of the communicators whose handles have this hash. It need not be exact, since one rank's
 * objection counts for all, and MPI's attributes would add a tenth to a short-lived communicator's time. */
static atomic_uchar counts[1 << COUNT_BITS];

/* On several machines the order of a sum is another. */
static uint64_t machine;
static const struct tutti_fold_kernels
    *kernels; /* NULL if the settings are bad, which a set-up would refuse */

void tutti_mpi_first_sums_prepare(const struct tutti_settings *settings)
{
    machine = tutti_machine_id();
    if (!settings || tutti_placement_kernels(settings, &kernels) != ncclSuccess)
        kernels = NULL;
}

void tutti_mpi_first_sums_forget(MPI_Comm handle)
{
    atomic_store_explicit(&counts[TUTTI_MPI_HASH(handle, COUNT_BITS)], 0, memory_order_relaxed);
}

/* MPIs gather fastest among ranks that pair off. A few others are better off with a bitwise or. */
static bool gather(MPI_Comm handle, int ranks, const uint64_t *own, int words, uint64_t *all)
{
    enum { MOST_MERGED_WORDS = 32 };
    int rank = 0;
    if (ranks % 2 == 0 || ranks * words > MOST_MERGED_WORDS)
        return PMPI_Allgather(own, words, MPI_UINT64_T, all, words, MPI_UINT64_T, handle) == MPI_SUCCESS;
    PMPI_Comm_rank(handle, &rank);
    memset(all, 0, (size_t)ranks * (size_t)words * sizeof *all);
    memcpy(all + (size_t)rank * (size_t)words, own, (size_t)words * sizeof *own);
    return PMPI_Allreduce(MPI_IN_PLACE, all, ranks * words, MPI_UINT64_T, MPI_BOR, handle) == MPI_SUCCESS;
}

bool tutti_mpi_first_sum(const struct tutti_mpi_call *call, bool objects)
{
    int is_inter = 1, ranks = 0;
    PMPI_Comm_test_inter(call->handle, &is_inter);
    PMPI_Comm_size(call->handle, &ranks);
    if (is_inter || ranks < 2 || ranks > MOST_RANKS)
        return false;

    const struct tutti_mpi_type *type = tutti_mpi_type_find(call->recv.type);
    enum tutti_op op = call->op == MPI_SUM ? TUTTI_OP_SUM : TUTTI_OP_PROD;
    const char *input = call->send.buffer == MPI_IN_PLACE ? call->recv.buffer : call->send.buffer;
    uint64_t own[SHARE_WORDS] = { 0 }, shares[MOST_RANKS * SHARE_WORDS];
    size_t count = (size_t)call->recv.count, bytes = count * type->bytes;
    char *output = call->recv.buffer;
    atomic_uchar *sums = &counts[TUTTI_MPI_HASH(call->handle, COUNT_BITS)];
    bool is_fit = !objects && kernels && call->kind == TUTTI_ALL_REDUCE &&
                  count <= (sizeof own - sizeof *own) / type->bytes && input && output &&
                  output != MPI_IN_PLACE && *sums < MOST_SUMS;
    if (is_fit) {
        own[0] = tutti_hash_chain(machine, (count * TUTTI_TYPE_LIMIT + type->number) * TUTTI_OP_COUNT + op);
        memcpy(own + 1, input, bytes);
    }
    if (!gather(call->handle, ranks, own, FIRST_WORDS, shares) || !is_fit)
        return false;
    for (int rank = 0; rank < ranks; rank++)
        if (shares[rank * FIRST_WORDS] != own[0])
            return false;
    size_t words = tutti_max(1 + tutti_divide_up(bytes, sizeof *own), FIRST_WORDS);
    if (words > FIRST_WORDS && !gather(call->handle, ranks, own, (int)words, shares))
        return false;

    ++*sums;
    const void *sources[MOST_RANKS];
    for (int rank = 0; rank < ranks; rank++)
        sources[rank] = shares + (size_t)rank * words + 1;
    kernels->reduce[type->number][op](&(struct tutti_fold){ sources, &(void *){ own }, .bytes = bytes,
                                                            .source_count = ranks, .dest_count = 1 });
    memcpy(output, own, bytes);
    return true;
}
