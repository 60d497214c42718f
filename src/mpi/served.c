#include "mpi/served.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "exec/cuda/guest.h"
#include "mpi/first_sums.h"
#include "mpi/founding.h"
#include "mpi/progress.h"
#include "mpi/twin.h"

enum { MOST_COMMS = 256 };

TUTTI_MPI_LOCAL struct tutti_mpi_lookup tutti_mpi_lookups[1 << TUTTI_MPI_LOOKUP_BITS];
_Atomic uint64_t tutti_mpi_era = 1;
bool tutti_mpi_sees_gpus, tutti_mpi_is_gpu_aware;

static int keyval = MPI_KEYVAL_INVALID;
static atomic_size_t live_comms;
static size_t most_comms; /* each takes a descriptor, and some memory */
static bool sees_foreign_gpus;
static atomic_bool is_finalizing;

/* Those that this thread is freeing. The program's callbacks may still use them, before or after forget(). */
static TUTTI_MPI_LOCAL struct dying {
    MPI_Comm handle;
    struct dying *outer;
} * dying;

/* ---- The process ---- */

/* The two ABIs' handles differ in size, so not even passing calls on would work. */
__attribute__((constructor)) static void require_own_abi(void)
{
    static char version[8192]; /* MPICH's limit, which is the larger */
    int length;
    PMPI_Get_library_version(version, &length);
    bool is_open_mpi = strstr(version, "Open MPI") != NULL;
    if (is_open_mpi == (sizeof(MPI_Comm) > sizeof(int)))
        return;
    fprintf(stderr, "Tutti: this program's MPI needs libtutti_%s.so\n", is_open_mpi ? "openmpi" : "mpich");
    _exit(EXIT_FAILURE);
}

static bool is_loaded(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle && dlclose(handle) == 0;
}

static int forget(MPI_Comm handle, int key, void *value, void *context);

static void prepare(void)
{
    struct tutti_settings settings;
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, &keyval, NULL);
    most_comms = tutti_min((size_t)sysconf(_SC_OPEN_MAX) / 8, MOST_COMMS);
    tutti_mpi_types_prepare();
    tutti_mpi_report_prepare();
    bool are_read = tutti_settings_read(&settings) == ncclSuccess;
    tutti_mpi_first_sums_prepare(are_read ? &settings : NULL);
    if (are_read && settings.values[TUTTI_SETTING_DEVICE] == TUTTI_DEVICE_NONE)
        return;
    tutti_mpi_sees_gpus = tutti_guest_load();
    /* An MPI that takes a GPU's memory has loaded its driver by now. */
    sees_foreign_gpus = is_loaded("libhsa-runtime64.so.1") || is_loaded("libze_loader.so.1") ||
                        (!tutti_mpi_sees_gpus && is_loaded("libcuda.so.1"));
    int (*query)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support");
    tutti_mpi_is_gpu_aware = tutti_mpi_sees_gpus && query && query();
}

int MPI_Finalize(void)
{
    tutti_mpi_counts_log();
    tutti_mpi_requests_free();
    is_finalizing = true;
    /* Callbacks of the program's may make calls in there. Later ones are for MPI to refuse. */
    int code = PMPI_Finalize();
    tutti_mpi_spare_release();
    tutti_mpi_era++;
    return code;
}

/* ---- Setting up ---- */

static struct tutti_mpi_served *set_up(MPI_Comm handle)
{
    int is_inter = 1, ranks = 0;
    tutti_mpi_first_sums_forget(handle);
    PMPI_Comm_test_inter(handle, &is_inter);
    PMPI_Comm_size(handle, &ranks);
    if (is_inter || ranks < 2 || ranks > TUTTI_MAX_RANKS)
        return NULL;

    struct tutti_mpi_served *served = malloc(sizeof *served);
    struct tutti_mpi_ballot ballot = { .objects = !served || sees_foreign_gpus || live_comms >= most_comms,
                                       .objects_if_apart = tutti_mpi_is_gpu_aware,
                                       .lacks_gpus = !tutti_mpi_sees_gpus,
                                       .has_not_started_cuda =
                                           !tutti_mpi_sees_gpus || !tutti_guest_is_started() };
    ncclComm_t comm = tutti_mpi_comm_found(handle, &ballot);
    if (!comm || !served) {
        free(served);
        return NULL;
    }
    live_comms++;
    comm->team.while_waiting = tutti_mpi_progress;
    *served = (struct tutti_mpi_served){ comm,
                                         handle,
                                         .holders = 1,
                                         .is_apart = comm->team.remote != NULL,
                                         .may_use_gpus = !ballot.lacks_gpus && !comm->team.remote,
                                         .has_started_cuda = !ballot.has_not_started_cuda };
    return served;
}

/* Until it is set up, a communicator's attribute counts the blocking calls that it has passed on, in odd
 * numbers. */
static bool is_count(const void *attribute)
{
    return (uintptr_t)attribute % 2;
}

static bool is_long(const struct tutti_mpi_call *call)
{
    enum { LONG_BYTES = 256 << 10 };
    struct tutti_shape shape = tutti_shape_of(call->kind);
    struct tutti_mpi_type type;
    bool all_know_length =
        !tutti_shape_is_uneven(shape) && call->kind != TUTTI_GATHER && call->kind != TUTTI_SCATTER;
    return all_know_length && call->recv.count > 0 &&
           tutti_mpi_type_get(call->recv.type, &type) == ncclSuccess &&
           (size_t)call->recv.count * type.bytes >= LONG_BYTES;
}

/* Sets the communicator up, counts the call, or does it. Returns the new attribute, unless it has done it.
 *
 * A set-up takes as long as hundreds of short calls, and many communicators make only a few. But sums of
 * floats have the same bits from the first, so those need one unless they are done here. */
static void *take_early_call(struct tutti_mpi_call *call, uintptr_t earlier_calls)
{
    enum { PASSED_CALLS = 64 };
    void *count = (void *)(2 * (earlier_calls + 1) + 1);
    if (call->handle == MPI_COMM_WORLD || earlier_calls >= PASSED_CALLS)
        return set_up(call->handle);
    if (!tutti_shape_reduces(tutti_shape_of(call->kind)) ||
        !tutti_mpi_reduction_rounds(call->recv.type, call->op))
        return is_long(call) ? set_up(call->handle) : count;
    bool may_be_on_gpu = sees_foreign_gpus || (tutti_mpi_sees_gpus && tutti_guest_is_started());
    call->is_done = tutti_mpi_first_sum(call, may_be_on_gpu || live_comms >= most_comms);
    return call->is_done ? NULL : set_up(call->handle);
}

struct tutti_mpi_served *tutti_mpi_look_up(MPI_Comm handle, struct tutti_mpi_call *blocking)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int has_world = 0, is_over = 0, is_found = 0;
    void *served = NULL;
    /* A program that uses only MPI's sessions has no MPI_COMM_WORLD. */
    PMPI_Initialized(&has_world);
    PMPI_Finalized(&is_over);
    if (handle == MPI_COMM_NULL || !has_world || is_over)
        return NULL;
    pthread_once(&once, prepare);
    for (const struct dying *each = dying; each; each = each->outer)
        if (each->handle == handle)
            return NULL;
    uint64_t era = tutti_mpi_era;
    if (PMPI_Comm_get_attr(handle, keyval, (void *)&served, &is_found) != MPI_SUCCESS)
        return NULL;
    if (!is_found || is_count(served)) {
        if (!blocking)
            return NULL;
        served = take_early_call(blocking, is_found ? (uintptr_t)served / 2 : 0);
        if (!served && blocking->is_done)
            return NULL;
        PMPI_Comm_set_attr(handle, keyval, served);
        if (is_count(served))
            return NULL;
    }
    tutti_mpi_lookups[TUTTI_MPI_HASH(handle, TUTTI_MPI_LOOKUP_BITS)] =
        (struct tutti_mpi_lookup){ handle, served, era };
    return served;
}

/* ---- Ending ---- */

void tutti_mpi_served_release(struct tutti_mpi_served *served)
{
    if (--served->holders)
        return;
    /* Many programs reset their device just before they finalize, which leaves a twin nothing but stale
     * handles. */
    if (!is_finalizing)
        tutti_mpi_twin_destroy(served);
    ncclCommDestroy(served->comm);
    live_comms--;
    free(served);
}

static int forget(MPI_Comm handle, int key, void *value, void *context)
{
    (void)handle, (void)key, (void)context;
    struct tutti_mpi_served *served = value;
    if (is_count(value))
        return MPI_SUCCESS;
    tutti_mpi_era++;
    if (served) {
        served->handle = MPI_COMM_WORLD;
        tutti_mpi_served_release(served);
    }
    return MPI_SUCCESS;
}

static int release(MPI_Comm *handle, int (*function)(MPI_Comm *))
{
    struct dying own = { handle ? *handle : MPI_COMM_NULL, dying };
    dying = &own;
    tutti_mpi_first_sums_forget(own.handle);
    tutti_mpi_era++;
    int code = function(handle);
    dying = own.outer;
    return code;
}

int MPI_Comm_free(MPI_Comm *comm)
{
    return release(comm, PMPI_Comm_free);
}

int MPI_Comm_disconnect(MPI_Comm *comm)
{
    return release(comm, PMPI_Comm_disconnect);
}
