/* communicator.c: asking about a communicator, making its operators, and ending it. */
#include "api/check.h"
#include "exec/host/executor.h"
#include "link/watch.h"

static ncclResult_t answer(const char *function, const char *name, int *place, int value)
{
    TUTTI_TRY(tutti_check_pointer(function, name, place));
    *place = value;
    return ncclSuccess;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *count)
{
    TUTTI_RETURN_VISITING(comm, answer(__func__, "count", count, comm->team.size));
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    TUTTI_RETURN_VISITING(comm, answer(__func__, "rank", rank, comm->team.rank));
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device)
{
    TUTTI_RETURN_VISITING(comm, answer(__func__, "device", device, comm->device));
}

static ncclResult_t async_error_of(ncclComm_t comm)
{
    uint32_t state = comm->state;
    if (state == TUTTI_COMM_PENDING || state == TUTTI_COMM_CLOSED || comm->errands)
        return ncclInProgress;
    TUTTI_TRY(tutti_comm_birth_failure(comm));
    if (state == TUTTI_COMM_REVOKED || state == TUTTI_COMM_STILLBORN)
        return ncclSuccess;
    TUTTI_TRY(tutti_team_check_calls(&comm->team));
    return tutti_comm_check_sends(comm, false);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *asyncError)
{
    TUTTI_TRY(tutti_check_visit(__func__, comm, TUTTI_COMM_PENDING));
    ncclResult_t result = tutti_check_pointer(__func__, "asyncError", asyncError);
    if (result == ncclSuccess)
        *asyncError = async_error_of(comm);
    return tutti_check_depart(comm, result);
}

static ncclResult_t list_failed(const char *function, const struct tutti_team *team, int *ranks, int *count)
{
    TUTTI_TRY(tutti_check_pointer(function, "ranks", ranks));
    TUTTI_TRY(answer(function, "count", count, 0));
    tutti_watch_survey(team);
    for (int rank = 0; rank < team->size; rank++)
        if (tutti_team_has_failed(team, rank))
            ranks[(*count)++] = rank;
    return ncclSuccess;
}

ncclResult_t tutti_comm_failed_ranks(ncclComm_t comm, int *ranks, int *count)
{
    TUTTI_RETURN_VISITING(comm, list_failed(__func__, &comm->team, ranks, count));
}

static ncclResult_t list_machines(const char *function, const struct tutti_team *team, int *machines)
{
    TUTTI_TRY(tutti_check_pointer(function, "machines", machines));
    const struct tutti_machines *known = &team->machines;
    for (int rank = 0, count = 0; rank < team->size; rank++) {
        int first = known->roster[known->starts[known->of_rank[rank]]];
        machines[rank] = first == rank ? count++ : machines[first];
    }
    return ncclSuccess;
}

ncclResult_t tutti_comm_machines(ncclComm_t comm, int *machines)
{
    TUTTI_RETURN_VISITING(comm, list_machines(__func__, &comm->team, machines));
}

/* ---- Operators ---- */

static ncclResult_t create_operator(const char *function, ncclRedOp_t *op, void *scalar,
                                    ncclDataType_t datatype, ncclScalarResidence_t residence, ncclComm_t comm)
{
    TUTTI_TRY(tutti_check_pointer(function, "op", op));
    TUTTI_TRY(tutti_check_pointer(function, "scalar", scalar));
    TUTTI_TRY(tutti_check_type(function, datatype));
    TUTTI_TRY(tutti_check_operator(function, datatype, TUTTI_OP_PREMULSUM));
    TUTTI_TRY(
        tutti_check_range(function, "residence", (int)residence, ncclScalarDevice, ncclScalarHostImmediate));
    struct tutti_handle handle = { .kind = TUTTI_HANDLE_OPERATOR, .type = datatype };
    if (residence == ncclScalarDevice)
        handle.scalar_address = scalar;
    else
        memcpy(&handle.scalar, scalar, tutti_type_bytes(datatype));
    int id;
    TUTTI_TRY(tutti_handles_add(&comm->handles, handle, &id));
    *op = (ncclRedOp_t)id;
    TUTTI_RECORD(MAKE_OPERATOR, comm->observer.comm, id, residence);
    return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t residence, ncclComm_t comm)
{
    TUTTI_RETURN_VISITING(comm, create_operator(__func__, op, scalar, datatype, residence, comm));
}

static ncclResult_t destroy_operator(const char *function, ncclRedOp_t op, ncclComm_t comm)
{
    if (!tutti_handles_remove(&comm->handles, TUTTI_HANDLE_OPERATOR, (int)op))
        return TUTTI_REFUSE(function, "op %d is not a live operator created for this communicator", (int)op);
    TUTTI_RECORD(DROP_OPERATOR, comm->observer.comm, op);
    return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm)
{
    TUTTI_RETURN_VISITING(comm, destroy_operator(__func__, op, comm));
}

/* ---- Ending ---- */

static ncclResult_t visit_to_end(const char *function, ncclComm_t comm, enum tutti_comm_state least)
{
    if (tutti_group_uses(comm))
        return TUTTI_FAIL(ncclInvalidUsage, "%s: the open group still holds calls on comm", function);
    return tutti_check_visit(function, comm, least);
}

ncclResult_t ncclCommFinalize(ncclComm_t comm)
{
    TUTTI_TRY(visit_to_end(__func__, comm, TUTTI_COMM_OPEN));
    if (comm->state == TUTTI_COMM_REVOKED)
        return tutti_check_depart(comm, tutti_comm_refuse(__func__, comm, TUTTI_COMM_REVOKED));
    TUTTI_RECORD(FINALIZE, comm->observer.comm, 0);
    return tutti_comm_finalize(comm);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int revokeFlags)
{
    TUTTI_TRY(
        tutti_check_range(__func__, "revokeFlags", revokeFlags, NCCL_REVOKE_DEFAULT, NCCL_REVOKE_DEFAULT));
    TUTTI_TRY(visit_to_end(__func__, comm, TUTTI_COMM_OPEN));
    TUTTI_RECORD(REVOKE, comm->observer.comm, 0);
    tutti_comm_revoke(comm);
    return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    if (!comm || comm->state == TUTTI_COMM_INHERITED)
        return ncclSuccess;
    TUTTI_TRY(visit_to_end(__func__, comm, TUTTI_COMM_STILLBORN));
    uint32_t number = comm->observer.comm;
    tutti_comm_destroy(comm, false);
    TUTTI_RECORD(DESTROY, number, 0); /* after its queued calls */
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    if (!comm || comm->state == TUTTI_COMM_INHERITED)
        return ncclSuccess;
    TUTTI_TRY(visit_to_end(__func__, comm, TUTTI_COMM_PENDING));
    TUTTI_RECORD(ABORT, comm->observer.comm, 0);
    tutti_comm_destroy(comm, true);
    return ncclSuccess;
}
