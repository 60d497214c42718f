#include "mpi/founding.h"

#include "base/process.h"
#include "comm/group.h"
#include "comm/id.h"
#include "link/remote.h"

/* All ranks have just voted, so a longer set-up between machines means that they cannot reach each other. */
static const uint64_t APART_TIMEOUT_NS = 15 * TUTTI_SECOND_NS;

static atomic_bool network_is_unfit;
static struct tutti_shelf shelf;

static bool all_agree(MPI_Comm handle, struct tutti_mpi_ballot *ballot)
{
    return PMPI_Allreduce(MPI_IN_PLACE, ballot, sizeof *ballot / sizeof(uint64_t), MPI_UINT64_T, MPI_BOR,
                          handle) == MPI_SUCCESS &&
           !ballot->objects;
}

/* The MPI underneath would use an adapter that Tutti does not. */
static bool wastes_adapters(const struct tutti_team *team)
{
    return team->remote && tutti_remote_runs_on_sockets(team->remote) && tutti_network_has_adapter();
}

static bool share_root(MPI_Comm handle, struct tutti_comm_request *request)
{
    struct tutti_id id = { .magic = { 0 } };
    if (request->rank == 0 && tutti_id_make(&id) != ncclSuccess)
        id.magic[0] = 0;
    if (PMPI_Bcast(&id, sizeof id, MPI_BYTE, 0, handle) != MPI_SUCCESS || !tutti_id_is_valid(&id))
        return false;
    request->key = id.key, request->root = id.root;
    if (!tutti_setting_chosen(TUTTI_SETTING_TIMEOUT))
        request->settings.values[TUTTI_SETTING_TIMEOUT] = APART_TIMEOUT_NS;
    return true;
}

/* The first vote, in which ranks also find out whether they hold all the shares of a spare segment. */
static bool all_are_willing(MPI_Comm handle, struct tutti_comm_request *request,
                            struct tutti_mpi_ballot *ballot)
{
    request->lease = tutti_shelf_lease(&shelf);
    struct tutti_spare spare = tutti_shelf_take(&shelf);
    bool fits = spare.ranks == request->size;
    ballot->spare_ones = fits ? spare.segment->id : 0, ballot->spare_zeros = ~ballot->spare_ones;
    bool are_willing = all_agree(handle, ballot);
    if (are_willing && fits && !(ballot->spare_ones & ballot->spare_zeros) &&
        !(ballot->machine_ones & ballot->machine_zeros))
        request->spare = spare;
    else
        tutti_shelf_put(request->lease, spare);
    return are_willing;
}

void tutti_mpi_spare_release(void)
{
    tutti_shelf_empty(&shelf);
}

void tutti_mpi_comm_make_patient(ncclComm_t comm)
{
    if (!comm->team.timeout_is_chosen) {
        comm->team.timeout_ns = 0;
        comm->team.lateness_logged = true;
    }
}

ncclComm_t tutti_mpi_comm_found(MPI_Comm handle, struct tutti_mpi_ballot *ballot)
{
    ncclComm_t comm = NULL;
    struct tutti_comm_request request = { "the MPI layer", &comm, tutti_group_thread(), .is_blocking = true,
                                          .device = TUTTI_HOST_DEVICE };
    PMPI_Comm_size(handle, &request.size);
    PMPI_Comm_rank(handle, &request.rank);
    ballot->machine_ones = tutti_machine_id(), ballot->machine_zeros = ~ballot->machine_ones;
    ballot->objects_if_apart |= network_is_unfit;
    ballot->objects |=
        tutti_settings_read(&request.settings) != ncclSuccess ||
        (request.rank == 0 && tutti_random_fill(&ballot->key, sizeof ballot->key) != ncclSuccess);
    if (!all_are_willing(handle, &request, ballot))
        return NULL;
    request.key = ballot->key;
    bool is_apart = ballot->machine_ones & ballot->machine_zeros;
    if (is_apart && (ballot->objects_if_apart || !share_root(handle, &request)))
        return NULL;
    tutti_comm_request_record(&request);
    ballot->objects = tutti_comms_create(&request, 1) != ncclSuccess || wastes_adapters(&comm->team);
    if (!all_agree(handle, ballot)) {
        network_is_unfit |= is_apart;
        if (comm)
            ncclCommAbort(comm);
        return NULL;
    }
    tutti_mpi_comm_make_patient(comm);
    return comm;
}
