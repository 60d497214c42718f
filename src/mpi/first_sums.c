#include "mpi/first_sums.h"

#include "base/process.h"
#include "comm/placement.h"

enum { MOST_RANKS = 64 };

/* Of one size, so that MPI can gather it from ranks that disagree. */
struct share {
    uint64_t terms; /* a hash of the call and the machine, or 0 for an objection */
    uint64_t elements[15];
};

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
    struct share own = { 0 }, shares[MOST_RANKS];
    size_t count = (size_t)call->recv.count, bytes = count * type->bytes;
    char *output = call->recv.buffer;
    bool is_fit = !objects && kernels && call->kind == TUTTI_ALL_REDUCE &&
                  count <= sizeof own.elements / type->bytes && input && output && output != MPI_IN_PLACE;
    if (is_fit) {
        own.terms =
            tutti_hash_chain(machine, (count * TUTTI_TYPE_LIMIT + type->number) * TUTTI_OP_COUNT + op);
        memcpy(own.elements, input, bytes);
    }
    if (PMPI_Allgather(&own, sizeof own, MPI_BYTE, shares, sizeof own, MPI_BYTE, call->handle) !=
            MPI_SUCCESS ||
        !is_fit)
        return false;

    const void *sources[MOST_RANKS];
    for (int rank = 0; rank < ranks; rank++) {
        if (shares[rank].terms != own.terms)
            return false;
        sources[rank] = shares[rank].elements;
    }
    kernels->reduce[type->number][op](&(struct tutti_fold){
        sources, &(void *){ own.elements }, .bytes = bytes, .source_count = ranks, .dest_count = 1 });
    memcpy(output, own.elements, bytes);
    return true;
}
