/* Seeded collectives in which each rank lays its values out in its own way, in its own kind of memory. MPI's
 * own packing and local reductions say what the buffers have to hold. */
#include <complex.h>
#include <stdint.h>
#include <string.h>

#include "coll/memory.h"
#include "layer.h"

enum { GROUP = 4, GAP = 0x5a, MOST_RANKS = 8, WIDEST_BYTES = 16 };

/* Those from REDUCE on reduce. */
enum kind {
    BARRIER,
    BCAST,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
    REDUCE,
    ALLREDUCE,
    SCAN,
    EXSCAN,
    REDUCE_SCATTER_BLOCK,
    REDUCE_SCATTER,
    KINDS
};

/* Counts and places are in elements of the type, by rank. `expected` mirrors `memory`. */
struct buffer {
    MPI_Datatype type;
    MPI_Aint extent;
    int values_per_element, counts[MOST_RANKS], places[MOST_RANKS];
    enum memory_kind kind;
    char *memory, *expected;
    size_t bytes, origin;
};

struct call {
    struct random_calls given;
    enum kind kind;
    int number, rank, ranks, root, values;
    bool is_in_place;
    unsigned seed;
    MPI_Datatype value_type;
    MPI_Op op;
    struct buffer send, recv;
};

/* ---- What a call means ---- */

static bool gathers(const struct call *call)
{
    return call->kind == GATHER || call->kind == GATHERV ||
           (call->kind >= ALLGATHER && call->kind <= ALLTOALLV);
}

static bool scatters(const struct call *call)
{
    return call->kind == SCATTER || call->kind == SCATTERV || call->kind == ALLTOALL ||
           call->kind == ALLTOALLV || call->kind >= REDUCE_SCATTER_BLOCK;
}

static bool is_displaced(const struct call *call)
{
    return call->kind == GATHERV || call->kind == SCATTERV || call->kind == ALLGATHERV ||
           call->kind == ALLTOALLV;
}

static bool gives(const struct call *call, int source)
{
    bool is_from_root = call->kind == BCAST || call->kind == SCATTER || call->kind == SCATTERV;
    return call->kind != BARRIER && (!is_from_root || source == call->root);
}

static bool gets(const struct call *call, int dest)
{
    bool is_for_root = call->kind == GATHER || call->kind == GATHERV || call->kind == REDUCE;
    return is_for_root ? dest == call->root : call->kind != EXSCAN || dest > 0;
}

/* What `source` has for `dest`. In place, an all-to-all's blocks are as long both ways. */
static int values_between(const struct call *call, int source, int dest)
{
    source *= gathers(call), dest *= scatters(call);
    unsigned state =
        call->seed +
        (unsigned)(call->is_in_place ? (source + 1) * (dest + 1) : source * MOST_RANKS + dest) * 7919;
    return is_displaced(call) || call->kind == REDUCE_SCATTER
               ? call->values / GROUP * draw(&state, 4) / 3 * GROUP
               : call->values;
}

/* Numbers are so small that results are exact in any order, and none is a 0 with a sign. */
static void *values_make(const struct call *call, int source, int dest)
{
    int count = values_between(call, source, dest);
    char *values = malloc((size_t)count * WIDEST_BYTES + 1);
    REQUIRE(values, "no memory");
    memset(values, ~GAP, (size_t)count * WIDEST_BYTES);
    for (int i = 0; i < count; i++) {
        int mark = (i * 31 + source) * 31 + dest * scatters(call) + call->number;
        int number = call->kind < REDUCE                           ? mark
                     : mark % 3                                    ? mark % 3
                     : call->op == MPI_PROD || call->op == MPI_SUM ? 1
                     : call->op == MPI_MIN                         ? -1
                                                                   : 0;
#define WRITE(mpi_type, c_type)         \
    if (call->value_type == (mpi_type)) \
        ((c_type *)values)[i] = (c_type)number;
#define WRITE_PAIR(mpi_type, c_type)                                   \
    if (call->value_type == (mpi_type)) {                              \
        struct {                                                       \
            c_type value;                                              \
            int index;                                                 \
        } *pairs = (void *)values;                                     \
        pairs[i].value = (c_type)number, pairs[i].index = mark % 1000; \
    }
        WRITE(MPI_INT, int)
        WRITE(MPI_DOUBLE, double)
        WRITE(MPI_FLOAT, float)
        WRITE(MPI_SHORT, short)
        WRITE(MPI_UNSIGNED_LONG, unsigned long)
        WRITE(MPI_INT8_T, int8_t)
        WRITE(MPI_C_BOOL, bool)
        WRITE(MPI_C_DOUBLE_COMPLEX, double complex)
        WRITE_PAIR(MPI_DOUBLE_INT, double)
        WRITE_PAIR(MPI_SHORT_INT, short)
    }
    return values;
}

static void *results_make(const struct call *call, int source)
{
    void *results = values_make(call, source, call->rank);
    int sources = call->kind < REDUCE    ? 0
                  : call->kind == SCAN   ? call->rank + 1
                  : call->kind == EXSCAN ? call->rank
                                         : call->ranks;
    for (int next = 1; next < sources; next++) {
        void *values = values_make(call, next, call->rank);
        MPI_Reduce_local(values, results, values_between(call, next, call->rank), call->value_type, call->op);
        free(values);
    }
    return results;
}

/* ---- Buffers ---- */

static MPI_Datatype type_draw(unsigned *state, bool is_plain)
{
    MPI_Datatype type, inner;
    int layout = draw(state, is_plain ? 3 : 6);
    if (layout == 0)
        return MPI_INT;
    if (layout == 1 || layout == 3) {
        MPI_Type_vector(GROUP, 1, layout == 1 ? 1 : 2, MPI_INT, &inner);
        MPI_Type_create_resized(inner, 0, (MPI_Aint)sizeof(int) * GROUP * (layout == 1 ? 1 : 2), &type);
        MPI_Type_free(&inner);
    } else if (layout == 2) {
        MPI_Type_contiguous(GROUP, MPI_INT, &type);
    } else {
        MPI_Type_create_indexed_block(GROUP, 1, layout == 4 ? (int[]){ 3, 2, 1, 0 } : (int[]){ -1, 0, 1, 2 },
                                      MPI_INT, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Displaced blocks start with another rank's, and some lie before the buffer's address. */
static void buffer_create(const struct call *call, struct buffer *buffer, bool sends, unsigned *state)
{
    MPI_Aint lower;
    buffer->type = call->kind >= REDUCE || (call->kind == ALLGATHERV && call->given.is_apart)
                       ? call->value_type
                       : type_draw(state, call->given.are_plain);
    buffer->values_per_element = buffer->type == call->value_type ? 1 : GROUP;
    MPI_Type_get_extent(buffer->type, &lower, &buffer->extent);
    int room = call->values / buffer->values_per_element + 1, turn = draw(state, call->ranks), end = 0;
    for (int peer = 0; peer < call->ranks; peer++) {
        buffer->counts[peer] = values_between(call, sends ? call->rank : peer, sends ? peer : call->rank) /
                               buffer->values_per_element;
        bool has_blocks = sends ? scatters(call) : gathers(call);
        buffer->places[peer] = !has_blocks          ? 0
                               : is_displaced(call) ? ((peer + turn) % call->ranks - 1) * room
                                                    : end;
        end += buffer->counts[peer];
    }
    bool is_misaligned = !call->given.are_plain && !call->given.is_foreign && draw(state, 4) == 0;
    buffer->origin = (size_t)room * (size_t)buffer->extent + WIDEST_BYTES + is_misaligned;
    buffer->bytes = buffer->origin + (size_t)room * (size_t)buffer->extent * (size_t)call->ranks;
    bool is_on_gpu = draw(state, 100) < call->given.gpu_percent;
    buffer->kind = memory_choose(is_on_gpu ? (draw(state, 4) ? MEMORY_DEVICE : MEMORY_MANAGED)
                                 : call->given.gpu_percent && draw(state, 2) ? MEMORY_PINNED
                                                                             : MEMORY_HOST);
    buffer->memory = memory_allocate(buffer->kind, buffer->bytes);
    buffer->expected = memset(memory_allocate(MEMORY_HOST, buffer->bytes), GAP, buffer->bytes);
}

/* Frees the values. */
static void buffer_expect(const struct call *call, struct buffer *buffer, int place, int count, void *values)
{
    int bytes = count * WIDEST_BYTES + 1, packed_bytes = 0, position = 0;
    char *packed = memory_allocate(MEMORY_HOST, (size_t)bytes);
    MPI_Pack(values, count, call->value_type, packed, bytes, &packed_bytes, MPI_COMM_SELF);
    MPI_Unpack(packed, bytes, &position, buffer->expected + buffer->origin + place * buffer->extent,
               count / buffer->values_per_element, buffer->type, MPI_COMM_SELF);
    free(packed);
    free(values);
}

static void bytes_copy(const struct buffer *buffer, void *to, const void *from)
{
    if (buffer->kind == MEMORY_HOST)
        memcpy(to, from, buffer->bytes);
    else
        memory_copy(to, from, buffer->bytes);
}

/* MPI does not say what an in-place reduce-scatter leaves after its result. */
static void buffer_check(const struct call *call, struct buffer *buffer)
{
    size_t bytes = buffer->bytes;
    if (call->is_in_place && call->kind >= REDUCE_SCATTER_BLOCK && buffer == &call->recv)
        bytes = buffer->origin + (size_t)(buffer->counts[0] * buffer->extent);
    char *found = memory_allocate(MEMORY_HOST, buffer->bytes);
    bytes_copy(buffer, found, buffer->memory);
    REQUIRE(memcmp(found, buffer->expected, bytes) == 0,
            "rank %d, call %d, of kind %d on %d values, in place %d", call->rank, call->number, call->kind,
            call->values, call->is_in_place);
    free(found);
    free(buffer->expected);
    memory_free(buffer->kind, buffer->memory);
}

/* ---- A call ---- */

static bool sends_in_place(const struct call *call)
{
    return call->kind == BCAST || (call->is_in_place && call->kind != SCATTER && call->kind != SCATTERV &&
                                   (call->kind == EXSCAN || gets(call, call->rank)));
}

static bool receives_in_place(const struct call *call)
{
    return call->is_in_place && (call->kind == SCATTER || call->kind == SCATTERV) && call->rank == call->root;
}

static void call_prepare(struct call *call, unsigned *state)
{
    struct buffer *send = &call->send, *recv = &call->recv;
    int rank = call->rank;
    buffer_create(call, send, true, state);
    buffer_create(call, recv, false, state);
    for (int dest = 0; dest < (scatters(call) ? call->ranks : 1) && gives(call, rank); dest++) {
        int place = sends_in_place(call) && call->kind < REDUCE ? recv->places[scatters(call) ? dest : rank]
                                                                : send->places[dest];
        buffer_expect(call, sends_in_place(call) ? recv : send, place, values_between(call, rank, dest),
                      values_make(call, rank, dest));
    }
    bytes_copy(send, send->memory, send->expected);
    bytes_copy(recv, recv->memory, recv->expected);
    for (int source = 0; source < (call->kind < REDUCE ? call->ranks : 1); source++)
        if (gives(call, source) && gets(call, rank) && !receives_in_place(call))
            buffer_expect(call, recv, recv->places[source], values_between(call, source, rank),
                          results_make(call, source));
}

/* Under MPI 4 a rank may take the form with large counts, as its peers take the other. */
#if MPI_VERSION >= 4
#define FORM(name, ...) (is_large ? name##_c(__VA_ARGS__) : name(__VA_ARGS__))
#else
#define FORM(name, ...) name(__VA_ARGS__)
#endif
#define EITHER(FORM, name, iname, ...) \
    (request ? FORM(MPI_##iname, __VA_ARGS__, comm, request) : FORM(MPI_##name, __VA_ARGS__, comm))
#define SMALL(name, ...) name(__VA_ARGS__)
#define SEND send, call->send.counts[call->root], call->send.type
#define RECV recv, call->recv.counts[call->root], call->recv.type
#define SENDS send, call->send.counts, call->send.places, call->send.type
#define RECVS recv, call->recv.counts, call->recv.places, call->recv.type
#define REDUCED send, recv, call->values, call->value_type, call->op

static int call_issue(const struct call *call, MPI_Request *request, __attribute__((unused)) bool is_large)
{
    MPI_Comm comm = call->given.comm;
    void *send = sends_in_place(call) ? MPI_IN_PLACE : call->send.memory + call->send.origin;
    void *recv = receives_in_place(call) ? MPI_IN_PLACE : call->recv.memory + call->recv.origin;
    switch (call->kind) {
    case BARRIER:
        return request ? MPI_Ibarrier(comm, request) : MPI_Barrier(comm);
    case BCAST:
        return EITHER(FORM, Bcast, Ibcast, RECV, call->root);
    case GATHER:
        return EITHER(FORM, Gather, Igather, SEND, RECV, call->root);
    case GATHERV:
        return EITHER(SMALL, Gatherv, Igatherv, SEND, RECVS, call->root);
    case SCATTER:
        return EITHER(FORM, Scatter, Iscatter, SEND, RECV, call->root);
    case SCATTERV:
        return EITHER(SMALL, Scatterv, Iscatterv, SENDS, RECV, call->root);
    case ALLGATHER:
        return EITHER(FORM, Allgather, Iallgather, SEND, RECV);
    case ALLGATHERV:
        return EITHER(SMALL, Allgatherv, Iallgatherv, SEND, RECVS);
    case ALLTOALL:
        return EITHER(FORM, Alltoall, Ialltoall, SEND, RECV);
    case ALLTOALLV:
        return EITHER(SMALL, Alltoallv, Ialltoallv, SENDS, RECVS);
    case REDUCE:
        return EITHER(FORM, Reduce, Ireduce, REDUCED, call->root);
    case ALLREDUCE:
        return EITHER(FORM, Allreduce, Iallreduce, REDUCED);
    case SCAN:
        return EITHER(FORM, Scan, Iscan, REDUCED);
    case EXSCAN:
        return EITHER(FORM, Exscan, Iexscan, REDUCED);
    case REDUCE_SCATTER_BLOCK:
        return EITHER(FORM, Reduce_scatter_block, Ireduce_scatter_block, REDUCED);
    default:
        return EITHER(SMALL, Reduce_scatter, Ireduce_scatter, send, recv, call->send.counts, call->value_type,
                      call->op);
    }
}

static void add_integers(void *terms, void *totals, int *count,
                         MPI_Datatype *type) /* NOLINT: as MPI declares it */
{
    (void)type;
    for (int i = 0; i < *count; i++)
        ((int *)totals)[i] += ((int *)terms)[i];
}

static void call_draw(struct call *call, MPI_Op own_op, unsigned *state)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } rules[] = { { MPI_INT, MPI_SUM },
                  { MPI_DOUBLE, MPI_SUM },
                  { MPI_FLOAT, MPI_MIN },
                  { MPI_SHORT, MPI_PROD },
                  { MPI_UNSIGNED_LONG, MPI_BXOR },
                  { MPI_INT8_T, MPI_MAX },
                  { MPI_C_BOOL, MPI_LXOR },
                  { MPI_C_DOUBLE_COMPLEX, MPI_PROD },
                  { MPI_DOUBLE_INT, MPI_MAXLOC },
                  { MPI_SHORT_INT, MPI_MINLOC } };
    call->kind = (enum kind)draw(state, KINDS);
    call->values = GROUP * draw(state, 1 << (call->given.are_plain ? call->given.size_bits
                                                                   : draw(state, call->given.size_bits + 1)));
    call->root = draw(state, call->ranks);
    call->is_in_place = draw(state, 2);
    call->seed = (unsigned)rand_r(state);
    int rule = call->kind < REDUCE || call->given.is_foreign ? 0 : draw(state, sizeof rules / sizeof *rules);
    call->value_type = rules[rule].type;
    call->op = call->given.is_foreign ? own_op : rules[rule].op;
    if ((call->given.is_foreign || call->given.is_apart) && call->is_in_place)
        call->root = 0; /* MPICH 4.0 crashes in a long MPI_Reduce in place at any other */
}

void random_calls_make(struct random_calls given)
{
    struct call calls[MOST_PENDING + 1], issued, blank = { .given = given };
    MPI_Request requests[MOST_PENDING + 1];
    MPI_Op own_op;
    MPI_Op_create(add_integers, true, &own_op);
    MPI_Comm_rank(given.comm, &blank.rank);
    MPI_Comm_size(given.comm, &blank.ranks);
    REQUIRE(blank.ranks <= MOST_RANKS, "%d ranks", blank.ranks);
    unsigned shared = given.seed, own = given.seed * 1000 + (unsigned)blank.rank;
    for (int pending = 0; blank.number < given.count; blank.number++) {
        struct call *call = &calls[pending];
        *call = blank;
        call_draw(call, own_op, &shared);
        call_prepare(call, &own);
        bool blocks = draw(&shared, 2) || given.always_block || blank.number == 0;
        issued = *call;
        call_issue(&issued, blocks ? NULL : &requests[pending], draw(&own, 2));
        explicit_bzero(&issued, sizeof issued); /* as mpi4py frees its counts */
        for (struct buffer *buffer = &call->send; buffer <= &call->recv; buffer++)
            if (buffer->type != call->value_type)
                MPI_Type_free(&buffer->type);
        if (blocks)
            buffer_check(call, &call->send), buffer_check(call, &call->recv);
        pending += !blocks;
        if (pending < 1 + draw(&own, MOST_PENDING) && blank.number + 1 < given.count)
            continue;
        requests_complete(given.comm, requests, pending, &own);
        for (; pending > 0; pending--)
            buffer_check(&calls[pending - 1], &calls[pending - 1].send),
                buffer_check(&calls[pending - 1], &calls[pending - 1].recv);
    }
    MPI_Op_free(&own_op);
}
