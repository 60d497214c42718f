/* tickets.c: tagged sends and receives, posted groups, their tickets, and timeouts. */
#include "api/arguments.h"
#include "exec/host/desk.h"
#include "exec/host/host.h"

/* Of a limit in milliseconds, where one that is negative or lies centuries ahead is none. */
static uint64_t limit_ns(int64_t milliseconds)
{
    return (uint64_t)milliseconds < UINT64_MAX / TUTTI_MS_NS ? (uint64_t)milliseconds * TUTTI_MS_NS
                                                             : UINT64_MAX;
}

static ncclResult_t check_timeout(const char *function, int64_t timeout_ms)
{
    return timeout_ms < 0
               ? TUTTI_REFUSE(function, "timeout_ms is %lld, but must not be negative", (long long)timeout_ms)
               : ncclSuccess;
}

ncclResult_t tutti_comm_set_timeout(ncclComm_t comm, int64_t timeout_ms)
{
    TUTTI_TRY(check_timeout(__func__, timeout_ms));
    TUTTI_TRY(tutti_check_visit(__func__, comm, TUTTI_COMM_PENDING));
    comm->team.own_timeout_ns = timeout_ms ? limit_ns(timeout_ms) : UINT64_MAX;
    return tutti_check_depart(comm, ncclSuccess);
}

/* ---- Making tickets ---- */

static ncclResult_t add_transfer(struct tutti_arguments given, int tag, tutti_ticket_t *ticket)
{
    const char *function = given.function;
    ncclComm_t comm = given.comm;
    uint32_t state = comm->state;
    if (state != TUTTI_COMM_OPEN)
        return tutti_comm_refuse(function, comm, state);
    if (!comm->host)
        return TUTTI_FAIL(ncclInvalidUsage, "%s: comm is a GPU rank, and only host ranks have tags",
                          function);
    TUTTI_TRY(tutti_team_status(&comm->team));
    TUTTI_TRY(tutti_check_elements(function, "count", given.count, given.datatype));
    TUTTI_TRY(tutti_check_range(function, "peer", given.root, given.kind == TUTTI_RECV ? TUTTI_ANY_RANK : 0,
                                comm->team.size - 1));
    if (given.count)
        TUTTI_TRY(tutti_check_pointer(function, given.only_buffer_name, given.recvbuff));

    struct tutti_signature signature = { given.count, given.root, given.kind, (uint8_t)given.datatype,
                                         TUTTI_OP_TAGGED };
    tutti_team_note_transfer(&comm->team, signature);
    if (tutti_recorder_is_on())
        tutti_recorder_note(given.kind == TUTTI_SEND ? TUTTI_EVENT_TAGGED_SEND : TUTTI_EVENT_TAGGED_RECV, 0,
                            comm->observer.comm,
                            (int64_t[]){ given.root, tag, (int64_t)tutti_signature_block_bytes(signature) },
                            NULL);
    if (TUTTI_UNLIKELY(tutti_info_enabled(TUTTI_SUBSYS_P2P)))
        tutti_info(TUTTI_SUBSYS_P2P, "comm %p: rank %d calls %s, with tag %d, on %p", (void *)comm,
                   comm->team.rank, tutti_signature_describe(signature).text, tag, given.recvbuff);
    TUTTI_TRY(tutti_desk_add_transfer(
        comm->host->desk, &(struct tutti_transfer){ signature, tag, .buffer = given.recvbuff }, ticket));
    tutti_desk_wait(*ticket, 0);
    return ncclSuccess;
}

static ncclResult_t post_transfer(struct tutti_arguments given, int tag, tutti_ticket_t *ticket)
{
    TUTTI_TRY(tutti_check_pointer(given.function, "ticket", ticket));
    *ticket = NULL;
    TUTTI_TRY(tutti_check_visit(given.function, given.comm, TUTTI_COMM_OPEN));
    return tutti_check_depart(given.comm, add_transfer(given, tag, ticket));
}

#define TRANSFER(which, buffer)                                                                          \
    post_transfer((struct tutti_arguments){ __func__, .only_buffer_name = #buffer, TUTTI_##which,        \
                                            .recvbuff = (void *)(buffer), count, datatype, .root = peer, \
                                            comm },                                                      \
                  tag, ticket)

ncclResult_t tutti_tagged_send(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer, int tag,
                               ncclComm_t comm, tutti_ticket_t *ticket)
{
    return TRANSFER(SEND, sendbuff);
}

ncclResult_t tutti_tagged_recv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer, int tag,
                               ncclComm_t comm, tutti_ticket_t *ticket)
{
    return TRANSFER(RECV, recvbuff);
}

static ncclResult_t outcome_of(tutti_ticket_t ticket)
{
    if (ticket->result != ncclSuccess)
        tutti_error_set(ticket->message ? ticket->message : "out of memory");
    return ticket->result;
}

ncclResult_t tutti_group_post(int64_t wait_ms, tutti_ticket_t *ticket)
{
    ncclResult_t checked = tutti_group_remember(tutti_check_pointer(__func__, "ticket", ticket));
    tutti_ticket_t made = NULL;
    if (ticket)
        *ticket = NULL;
    tutti_host_divert(&made);
    tutti_group_record_end(TUTTI_EVENT_QUEUED);
    ncclResult_t result = tutti_group_end();
    tutti_host_divert(NULL);
    result = checked != ncclSuccess ? checked : result;
    if (!made)
        return result;
    /* Refused calls still take their places, with nobody waiting. */
    bool is_over = tutti_desk_wait(made, result == ncclSuccess ? limit_ns(wait_ms) : 0);
    if (result == ncclSuccess && !is_over) {
        *ticket = made;
        return ncclSuccess;
    }
    result = result != ncclSuccess ? result : outcome_of(made);
    tutti_desk_release(made);
    return result;
}

/* ---- Using them ---- */

static ncclResult_t check_own(const char *function, tutti_ticket_t ticket)
{
    if (ticket && !tutti_desk_is_own(ticket))
        return TUTTI_FAIL(ncclInvalidUsage, "%s: ticket belongs to the process that forked this one",
                          function);
    return ncclSuccess;
}

ncclResult_t tutti_ticket_wait(tutti_ticket_t ticket, int64_t wait_ms)
{
    TUTTI_TRY(check_own(__func__, ticket));
    return !ticket                                      ? ncclSuccess
           : tutti_desk_wait(ticket, limit_ns(wait_ms)) ? outcome_of(ticket)
                                                        : ncclInProgress;
}

int tutti_ticket_peer(tutti_ticket_t ticket)
{
    return ticket && ticket->is_over ? ticket->transfer.signature.root : TUTTI_ANY_RANK;
}

ncclResult_t tutti_ticket_notify(tutti_ticket_t ticket, tutti_ticket_callback callback, void *argument)
{
    TUTTI_TRY(check_own(__func__, ticket));
    if (!callback)
        return TUTTI_REFUSE(__func__, "%s is NULL", "callback");
    if (ticket)
        return tutti_desk_notify(ticket, callback, argument);
    callback(argument);
    return ncclSuccess;
}

ncclResult_t tutti_ticket_set_timeout(tutti_ticket_t ticket, int64_t timeout_ms)
{
    TUTTI_TRY(check_own(__func__, ticket));
    TUTTI_TRY(check_timeout(__func__, timeout_ms));
    if (ticket)
        tutti_desk_set_timeout(ticket, timeout_ms ? limit_ns(timeout_ms) : UINT64_MAX);
    return ncclSuccess;
}

void tutti_ticket_free(tutti_ticket_t ticket)
{
    if (ticket && tutti_desk_is_own(ticket))
        tutti_desk_release(ticket);
}
