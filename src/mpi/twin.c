#include "mpi/twin.h"

#include "comm/group.h"
#include "exec/cuda/executor.h"
#include "exec/cuda/guest.h"
#include "mpi/founding.h"

static atomic_flag is_claimed = ATOMIC_FLAG_INIT;

/* It is made before the vote, so that a rank without one can object. */
static bool has_stream_on(struct tutti_mpi_served *served, int device)
{
    if (served->twin_stream && served->twin_device == device)
        return true;
    if (served->twin_stream)
        tutti_guest_stream_destroy(served->twin_stream);
    served->twin_stream = NULL, served->twin_device = device;
    served->lacks_twin = tutti_guest_stream_create(device, &served->twin_stream) != ncclSuccess;
    return !served->lacks_twin;
}

bool tutti_mpi_twin_claim(struct tutti_mpi_served *served, const struct tutti_mpi_operation *operation)
{
    int device = operation->device;
    bool is_fit = served->twin ? device == TUTTI_MPI_ANY_GPU || device == served->twin_device
                               : device >= 0 && !served->lacks_twin && has_stream_on(served, device);
    return is_fit && !atomic_flag_test_and_set(&is_claimed);
}

void tutti_mpi_twin_unclaim(void)
{
    atomic_flag_clear(&is_claimed);
}

bool tutti_mpi_twin_provide(struct tutti_mpi_served *served)
{
    if (served->twin)
        return true;
    const struct tutti_team *hosts = &served->comm->team;
    struct tutti_comm_request request = { "the MPI layer",        &served->twin,       tutti_group_thread(),
                                          served->comm->settings, served->twin_device, .is_blocking = true,
                                          .key = hosts->key,      .rank = hosts->rank, hosts->size };
    request.key.name[0] = tutti_hash_text(request.key.name[0], "twin");
    tutti_comm_request_record(&request);
    served->lacks_twin = tutti_comms_create(&request, 1) != ncclSuccess;
    if (served->twin)
        tutti_mpi_comm_make_patient(served->twin);
    return served->twin;
}

/* A failure may hold its stream. */
static ncclResult_t abandon_on(struct tutti_mpi_served *served, ncclResult_t result)
{
    if (result == ncclSuccess || result == ncclInProgress)
        return result;
    char message[TUTTI_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", tutti_error_last());
    tutti_team_fail(&served->comm->team, ncclRemoteError, "%s", message);
    ncclCommAbort(served->twin);
    served->twin = NULL, served->lacks_twin = true;
    tutti_error_set(message);
    return result;
}

ncclResult_t tutti_mpi_twin_start(struct tutti_mpi_served *served, struct tutti_mpi_operation *operation)
{
    tutti_mpi_count(TUTTI_MPI_RAN_ON_GPUS);
    return abandon_on(served,
                      tutti_mpi_issue(operation, operation->call.kind, served->twin, served->twin_stream));
}

ncclResult_t tutti_mpi_twin_finish(struct tutti_mpi_served *served, bool waits)
{
    return abandon_on(served, (waits ? tutti_cuda_drain : tutti_cuda_query)(served->twin->cuda));
}

void tutti_mpi_twin_destroy(struct tutti_mpi_served *served)
{
    if (served->twin)
        ncclCommDestroy(served->twin);
    if (served->twin_stream)
        tutti_guest_stream_destroy(served->twin_stream);
}
