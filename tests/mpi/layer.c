/* A plain MPI program, to be run with the MPI layer preloaded. usage: layer CASE SEED */
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "coll/memory.h"
#include "layer.h"

enum { SHORT_BITS = 6, LONG_BITS = 16 };

static int rank, ranks;
static unsigned seed;

/* Otherwise the layer passes on a new communicator's first calls. */
static void set_up(MPI_Comm comm)
{
    MPI_Allreduce(MPI_IN_PLACE, (float[64]){ 0 }, 64, MPI_FLOAT, MPI_SUM, comm);
}

static void make_random_calls(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 1000, .size_bits = SHORT_BITS });
}

static void make_long_calls(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 300, .size_bits = LONG_BITS });
}

static void cross_machines(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 100, LONG_BITS, .is_apart = true });
}

static void make_foreign_calls(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 300, SHORT_BITS, .is_foreign = true,
                                             .gpu_percent = 50 });
}

static void mix_memories(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 300, SHORT_BITS, .gpu_percent = 50 });
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 100, LONG_BITS, .gpu_percent = 80 });
}

static void make_long_gpu_calls(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 60, LONG_BITS, .gpu_percent = 100,
                                             .are_plain = true, .always_block = true });
}

/* Among those that do not block, some have one rank's buffer elsewhere. */
static void mix_long_gpu_calls(void)
{
    for (unsigned percent = 90; percent <= 100; percent += 10)
        random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed + percent, 30, LONG_BITS,
                                                 .gpu_percent = (int)percent, .are_plain = true });
}

static void reset_before_finalizing(void)
{
    make_long_gpu_calls();
    int (*reset)(int) = (int (*)(int))dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuDevicePrimaryCtxReset_v2");
    REQUIRE(reset && reset(0) == 0, "no reset");
}

/* The layer loads the driver to ask it about buffers. */
static void leave_cuda_alone(void)
{
    random_calls_make((struct random_calls){ MPI_COMM_WORLD, seed, 100, .size_bits = SHORT_BITS });
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    REQUIRE(driver, "the driver is not loaded");
    int count, code = ((int (*)(int *))dlsym(driver, "cuDeviceGetCount"))(&count);
    REQUIRE(code == 3, "the driver says %d, not that it has yet to be initialised", code);
}

/* Rank 0 stays in MPI until rank 1 has the whole result, which takes many rounds. */
static void block_in_mpi(void)
{
    enum { COUNT = 1 << 21 };
    static int values[COUNT];
    MPI_Request request;
    MPI_Barrier(MPI_COMM_WORLD);
    for (int turn = 1; turn <= 2; turn++) {
        values[COUNT - 1] = turn;
        MPI_Iallreduce(MPI_IN_PLACE, values, COUNT, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        REQUIRE(values[COUNT - 1] == turn * ranks, "%d", values[COUNT - 1]);
        usleep(turn == 1 ? 300000 : 0); /* the layer's thread falls asleep */
    }
}

/* In even turns, ranks start calls on two communicators in opposite orders. While they are under way, each
 * frees GPU memory, which waits for parked streams, and rank 0 stays in MPI until rank 1 has its results. */
static void overlap_gpu_calls(void)
{
    enum { COUNT = 1 << 18, BYTES = COUNT * sizeof(int) };
    static int values[COUNT];
    enum memory_kind kind = memory_choose(MEMORY_DEVICE);
    MPI_Comm comms[2] = { MPI_COMM_WORLD };
    void *buffers[2] = { memory_allocate(kind, BYTES), memory_allocate(kind, BYTES) };
    MPI_Comm_dup(MPI_COMM_WORLD, &comms[1]);
    for (int i = 0; i < 2; i++)
        MPI_Bcast(values, COUNT, MPI_INT, 0, comms[i]);
    for (int turn = 0; turn < 20; turn++) {
        MPI_Request requests[2] = { MPI_REQUEST_NULL, MPI_REQUEST_NULL };
        int first = turn % 2 ? turn / 2 % 2 : rank % 2, calls = 2 - turn % 2;
        void *spare = memory_allocate(kind, BYTES);
        for (int i = first; i < first + calls; i++) {
            values[COUNT - 1] = turn + i % 2;
            memory_copy(buffers[i % 2], values, BYTES);
            MPI_Iallreduce(MPI_IN_PLACE, buffers[i % 2], COUNT, MPI_INT, MPI_SUM, comms[i % 2],
                           &requests[i % 2]);
        }
        usleep((useconds_t)((turn + rank) % 3 * 1000));
        memory_free(kind, spare);
        if (rank == 0)
            MPI_Recv(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        if (rank == 1)
            MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD);
        for (int i = first; i < first + calls; i++) {
            memory_copy(values, buffers[i % 2], BYTES);
            REQUIRE(values[COUNT - 1] == (turn + i % 2) * ranks, "%d in turn %d", values[COUNT - 1], turn);
        }
    }
    MPI_Comm_free(&comms[1]);
    memory_free(kind, buffers[0]);
    memory_free(kind, buffers[1]);
}

/* Rank 1 starts its call only once rank 0's has returned. The second outlives its communicator. */
static void start_without_waiting(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int turn = 0, value = 1; turn < 2; turn++, value = 1) {
        if (turn == 1)
            set_up(comm);
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, comm, &request);
        if (rank == 0)
            MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
        if (turn == 1)
            MPI_Comm_free(&comm);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        REQUIRE(value == ranks, "%d", value);
    }
}

#if MPI_VERSION >= 4
static void use_large_counts(void)
{
    int sent[] = { rank, rank + 10 }, received[] = { -1, -1, -1 };
    MPI_Alltoallv_c(sent, (MPI_Count[]){ 1, 1 }, (MPI_Aint[]){ 0, 1 }, MPI_INT, received,
                    (MPI_Count[]){ 1, 1 }, (MPI_Aint[]){ 2, 0 }, MPI_INT, MPI_COMM_WORLD);
    REQUIRE(received[0] == 1 + 10 * rank && received[1] == -1 && received[2] == 10 * rank, "%d", received[0]);
}
#else
#define use_large_counts() MPI_Barrier(MPI_COMM_WORLD)
#endif

/* MPI gives a freed communicator's handle to the next, whose ranks are in another order. */
static void reuse_handles(void)
{
    for (int turn = 0; turn < 10; turn++) {
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, 0, (rank + turn) % ranks, &comm);
        set_up(comm);
        random_calls_make((struct random_calls){ comm, seed + (unsigned)turn, 10, .size_bits = SHORT_BITS });
        MPI_Comm_free(&comm);
    }
}

static int call_while_dying(MPI_Comm comm, int key, void *value, void *context)
{
    (void)key, (void)value, (void)context;
    return MPI_Barrier(comm);
}

static void call_from_a_callback(void)
{
    int key;
    MPI_Comm comm;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, call_while_dying, &key, NULL);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_attr(comm, key, NULL);
    MPI_Comm_free(&comm);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    set_up(comm);
    random_calls_make((struct random_calls){ comm, seed, 20, .size_bits = SHORT_BITS });
}

static void hold_many_communicators(void)
{
    for (int turn = 0; turn < 40; turn++) {
        MPI_Comm comm;
        MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        set_up(comm);
    }
}

static void use_a_communicator_for_long(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int turn = 0; turn < 100; turn++)
        MPI_Barrier(comm);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int turn = 0; turn < 65; turn++)
        MPI_Allreduce(MPI_IN_PLACE, &(float){ 0 }, 1, MPI_FLOAT, MPI_SUM, comm);
    MPI_Barrier(comm);
}

/* Magnitudes differ so much that any other order of adding shows. */
static double term_of(int from, int turn, int i)
{
    unsigned bits = (seed + (unsigned)(from * 1000 + turn * 20 + i)) * 2654435761U;
    return (bits >> 8) / 3.0 / (1 << bits % 23);
}

/* The communicator is set up in the last turn, whose sum is too long to do without. */
static void add_before_setting_up(void)
{
    enum { TURNS = 17 };
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &comm);
    for (int turn = 0; turn < TURNS; turn++) {
        double terms[TURNS], sums[TURNS] = { 0 }, *input = turn % 2 ? terms : sums;
        for (int i = 0; i < turn; i++)
            input[i] = term_of(ranks - 1 - rank, turn, i);
        MPI_Allreduce(turn % 2 ? terms : MPI_IN_PLACE, sums, turn, MPI_DOUBLE, turn % 3 ? MPI_SUM : MPI_PROD,
                      comm);
        for (int i = 0; i < TURNS; i++) {
            double expected = i < turn ? term_of(0, turn, i) : 0;
            for (int from = 1; from < ranks && i < turn; from++)
                expected = turn % 3 ? expected + term_of(from, turn, i) : expected * term_of(from, turn, i);
            REQUIRE(sums[i] == expected, "element %d of %d is %a, not %a", i, turn, sums[i], expected);
        }
        MPI_Barrier(comm);
    }
}

static int count_deletion(MPI_Datatype type, int key, void *value, void *count)
{
    (void)type, (void)key, (void)value;
    ++*(int *)count;
    return MPI_SUCCESS;
}

/* The wait is the one that MPICH's mpi_f08 module makes. */
static void free_a_type_early(void)
{
    int values[3] = { rank, rank, rank }, key, deletions = 0;
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_create_keyval(MPI_TYPE_DUP_FN, count_deletion, &key, &deletions);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_set_attr(type, key, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Ibcast(values, 1, type, 1, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    PMPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(values[1] == rank && values[2] == 1 && deletions == 1, "%d deletions", deletions);
}

struct receiver {
    MPI_Datatype type;
    int *values;
};

static void *receive_broadcast(void *argument)
{
    struct receiver *receiver = argument;
    MPI_Bcast(receiver->values, 1, receiver->type, 1, MPI_COMM_WORLD);
    return NULL;
}

/* A rank polls while it waits, so its thread's time shows that it is in the call. */
static void free_a_type_in_use(int count)
{
    struct receiver receiver = { .values = malloc(2 * (size_t)count * sizeof(int)) };
    for (int i = 0; i < 2 * count; i++)
        receiver.values[i] = rank;
    MPI_Type_vector(count, 1, 2, MPI_INT, &receiver.type);
    MPI_Type_commit(&receiver.type);
    MPI_Datatype type = receiver.type;
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receive_broadcast(&receiver);
        MPI_Type_free(&type);
        free(receiver.values);
        return;
    }
    pthread_t thread;
    clockid_t clock;
    pthread_create(&thread, NULL, receive_broadcast, &receiver);
    pthread_getcpuclockid(thread, &clock);
    for (struct timespec used = { 0 }; !used.tv_sec && used.tv_nsec < 20000000; usleep(1000))
        clock_gettime(clock, &used);
    MPI_Type_free(&type);
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    pthread_join(thread, NULL);
    for (int i = 0; i < 2 * count; i++)
        REQUIRE(receiver.values[i] == 1 - i % 2, "value %d is %d", i, receiver.values[i]);
    free(receiver.values);
}

static void scatter_with_halos(void)
{
    int values[] = { 1, 2, 3 }, received[2] = { 0 };
    MPI_Scatterv(values, (int[]){ 2, 2 }, (int[]){ 0, 1 }, MPI_INT, rank ? received : MPI_IN_PLACE, 2,
                 MPI_INT, 0, MPI_COMM_WORLD);
    REQUIRE(!rank || (received[0] == 2 && received[1] == 3), "%d", received[0]);
}

static void use_rare_types(void)
{
    double values[2] = { rank, rank };
    MPI_Aint address;
    MPI_Datatype absolute, real, repeated;
    MPI_Get_address(&values[1], &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_DOUBLE, &absolute);
    MPI_Type_commit(&absolute);
    MPI_Bcast(MPI_BOTTOM, 1, absolute, 1, MPI_COMM_WORLD);
    REQUIRE(values[0] == rank && values[1] == 1, "%g and %g", values[0], values[1]);
    MPI_Type_create_f90_real(15, MPI_UNDEFINED, &real);
    MPI_Type_contiguous(2, real, &repeated);
    MPI_Type_commit(&repeated);
    MPI_Bcast(values, 1, repeated, 0, MPI_COMM_WORLD);
    REQUIRE(values[0] == 0, "%g", values[0]);
    use_large_counts();
    free_a_type_early();
    free_a_type_in_use(2);
    free_a_type_in_use(200000); /* where there is a driver, ranks first vote on that much */
    scatter_with_halos();
    MPI_Type_free(&absolute);
    MPI_Type_free(&repeated);
}

static void use_many_layouts(void)
{
    random_types_use(seed, 150);
}

/* The first call has the same types on all ranks, and the second does not. */
static void gather_with_gaps(void)
{
    enum { COUNT = 1 << 15 };
    static int sent[COUNT], received[4 * COUNT];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    for (int turn = 0; turn < 2; turn++) {
        size_t step = turn && rank ? 1 : 2;
        for (int i = 0; i < COUNT; i++)
            sent[i] = turn + rank * COUNT + i;
        MPI_Allgatherv(sent, COUNT, MPI_INT, received, (int[]){ COUNT, COUNT }, (int[]){ 0, COUNT },
                       step == 2 ? spaced : MPI_INT, MPI_COMM_WORLD);
        for (int i = 0; i < 2 * COUNT; i++)
            REQUIRE(received[(size_t)i * step] == turn + i, "value %d of call %d", i, turn);
    }
    MPI_Type_free(&spaced);
}

/* It is long enough for ranks to fetch their blocks, which one that unpacks cannot do. */
static void scatter_into_gaps(void)
{
    enum { COUNT = 3 << 19 };
    static int sent[3 * COUNT], received[2 * COUNT];
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    size_t step = rank == 1 ? 2 : 1;
    MPI_Datatype type = rank == 1 ? spaced : MPI_INT;
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; i < 3 * COUNT && rank == 0; i++)
            sent[i] = turn + i;
        if (turn)
            MPI_Scatter(sent, COUNT, MPI_INT, received, COUNT, type, 0, MPI_COMM_WORLD);
        else
            MPI_Scatterv(sent, (int[]){ COUNT, COUNT, COUNT }, (int[]){ 0, COUNT, 2 * COUNT }, MPI_INT,
                         received, COUNT, type, 0, MPI_COMM_WORLD);
        for (int i = 0; i < COUNT; i++)
            REQUIRE(received[(size_t)i * step] == turn + rank * COUNT + i, "value %d of call %d", i, turn);
    }
    MPI_Type_free(&spaced);
}

static void *make_calls_on(void *comm)
{
    set_up(*(MPI_Comm *)comm);
    random_calls_make((struct random_calls){ *(MPI_Comm *)comm, seed, 200, .size_bits = SHORT_BITS });
    return NULL;
}

static void use_threads(void)
{
    MPI_Comm comms[2];
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, make_calls_on, &comms[i]);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

/* MPI has to pack this message piece by piece, while its sender is in the barrier. */
static void leave_a_send_pending(void)
{
    enum { COUNT = 1 << 20 };
    static int values[2 * COUNT];
    MPI_Datatype strided;
    MPI_Request request;
    MPI_Type_vector(COUNT, 1, 2, MPI_INT, &strided);
    MPI_Type_commit(&strided);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        values[2 * COUNT - 2] = 7;
        MPI_Isend(values, 1, strided, 1, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        usleep(100000);
        MPI_Recv(values, COUNT, MPI_INT, rank == 1 ? 0 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        REQUIRE(rank != 1 || values[COUNT - 1] == 7, "%d", values[COUNT - 1]);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    MPI_Type_free(&strided);
}

static void words_copy(enum memory_kind kind, void *to, const void *from, size_t bytes)
{
    if (kind == MEMORY_HOST)
        memcpy(to, from, bytes);
    else
        memory_copy(to, from, bytes);
}

/* On GPU memory, if there is any. Rank 0 is alone on its side of the intercommunicator. */
static void make_other_calls(void)
{
    struct {
        long double large;
        int rank, highest, gathered[2];
    } values = { 2, rank, -1, { -1, -1 } };
    enum memory_kind kind = memory_choose(MEMORY_DEVICE);
    __typeof__(values) *memory = memory_allocate(kind, sizeof values);
    MPI_Comm half, between;
    words_copy(kind, memory, &values, sizeof values);
    MPI_Allreduce(MPI_IN_PLACE, &memory->large, 1, MPI_LONG_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    MPI_Comm_split(MPI_COMM_WORLD, rank == 0, 0, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, rank == 0, 0, &between);
    MPI_Allreduce(&memory->rank, &memory->highest, 1, MPI_INT, MPI_MAX, between);
    MPI_Gather(&memory->rank, 1, MPI_INT, memory->gathered, 1, MPI_INT, rank == 0 ? MPI_ROOT : 0, between);
    MPI_Bcast(&memory->rank, 1, MPI_INT, rank == 0 ? 1 : rank == 2 ? MPI_ROOT : MPI_PROC_NULL, between);
    MPI_Barrier(MPI_COMM_SELF);
    words_copy(kind, &values, memory, sizeof values);
    REQUIRE(values.large == 6 && values.highest == (rank ? 0 : 2) && values.rank == (rank ? rank : 2) &&
                values.gathered[0] == (rank ? -1 : 1) && values.gathered[1] == (rank ? -1 : 2),
            "rank %d", rank);
}

static void require_error(int code, const char *cause)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    REQUIRE(strstr(text, cause), "%s", text);
}

static int broadcast_nested(int depth, MPI_Comm comm)
{
    MPI_Datatype type = MPI_INT;
    for (int level = 0; level < depth; level++) {
        MPI_Datatype inner = type;
        MPI_Type_contiguous(1, inner, &type);
        if (level)
            MPI_Type_free(&inner);
    }
    MPI_Type_commit(&type);
    int value = rank, code = MPI_Bcast(&value, 1, type, 1, comm);
    REQUIRE(code != MPI_SUCCESS || value == 1, "%d", value);
    MPI_Type_free(&type);
    return code;
}

static void make_mistakes(void)
{
    int values[2] = { 1, 1 };
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    set_up(comm);
    int code = MPI_Bcast(values, -1, MPI_INT, 0, comm);
    require_error(code, "negative");
#ifdef OPEN_MPI
    int class;
    REQUIRE(MPI_Error_class(code, &class) == MPI_SUCCESS && class == MPI_ERR_COUNT, "class %d", class);
#endif
    require_error(broadcast_nested(4097, comm), "nested more than 4096 deep");
    REQUIRE(broadcast_nested(4096, comm) == MPI_SUCCESS, "refused");
    REQUIRE(MPI_Allreduce(MPI_IN_PLACE, values, 1, MPI_INT, MPI_SUM, comm) == MPI_SUCCESS && *values == ranks,
            "%d", *values);
    PMPI_Barrier(MPI_COMM_WORLD);
    require_error(MPI_Allreduce(MPI_IN_PLACE, values, rank ? 1 : 2, MPI_INT, MPI_SUM, comm),
                  "ranks disagree");
    PMPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&comm);

    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    set_up(comm);
    require_error(MPI_Iallreduce(NULL, values, 1, MPI_INT, MPI_SUM, comm, requests), "sendbuff");
    PMPI_Barrier(MPI_COMM_WORLD); /* or the next mistake could reach a rank first */
    MPI_Irecv(NULL, 0, MPI_INT, MPI_PROC_NULL, 0, comm, &requests[0]);
    code = MPI_Iallreduce(MPI_IN_PLACE, values, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, comm, &requests[1]);
    if (code == MPI_SUCCESS) {
        REQUIRE(MPI_Waitall(2, requests, statuses) == MPI_ERR_IN_STATUS &&
                    statuses[0].MPI_ERROR == MPI_SUCCESS,
                "no error");
        code = statuses[1].MPI_ERROR;
    }
    require_error(code, "ranks disagree");
    PMPI_Barrier(MPI_COMM_WORLD);

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    require_error(MPI_Allreduce(MPI_IN_PLACE, (float[2]){ 0 }, rank ? 1 : 2, MPI_FLOAT, MPI_SUM, comm),
                  "ranks disagree");
    PMPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = { { "random", make_random_calls },      { "long", make_long_calls },
                  { "handles", reuse_handles },         { "threads", use_threads },
                  { "pending", leave_a_send_pending },  { "others", make_other_calls },
                  { "mistakes", make_mistakes },        { "callback", call_from_a_callback },
                  { "many", hold_many_communicators },  { "types", use_rare_types },
                  { "machines", cross_machines },       { "foreign", make_foreign_calls },
                  { "memories", mix_memories },         { "gpus", make_long_gpu_calls },
                  { "untouched", leave_cuda_alone },    { "blocked", block_in_mpi },
                  { "early", start_without_waiting },   { "lasting", use_a_communicator_for_long },
                  { "layouts", use_many_layouts },      { "gaps", gather_with_gaps },
                  { "reset", reset_before_finalizing }, { "sums", add_before_setting_up },
                  { "fetched", scatter_into_gaps },     { "mixed-gpus", mix_long_gpu_calls },
                  { "overlapping", overlap_gpu_calls } };
    int level, runs = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    REQUIRE(argc == 3 && level == MPI_THREAD_MULTIPLE, "usage: layer CASE SEED");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    seed = (unsigned)strtoul(argv[2], NULL, 10);
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (strcmp(cases[i].name, argv[1]) == 0)
            cases[i].run(), runs++;
    REQUIRE(runs == 1, "%s is no case", argv[1]);
    return MPI_Finalize();
}
