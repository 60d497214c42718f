#include <errno.h>

#include "exec/host/desk.h"
#include "exec/host/host.h"

/* About a microsecond, after which a wait goes the longer way round. */
enum { SPINS = 64 };

size_t tutti_host_area_bytes(int ranks)
{
    return tutti_collective_area_bytes(ranks) + 2 * tutti_channels_area_bytes(ranks, false);
}

ncclResult_t tutti_host_create(struct tutti_team *team, const struct tutti_fold_kernels *kernels,
                               struct tutti_host **created)
{
    struct tutti_host *host;
    if (TUTTI_ARENA_ZEROS(&team->arena, host, 1)) {
        char *area = team->area, *channels = area + tutti_collective_area_bytes(team->size);
        host->team = team;
        host->own_ring = tutti_ring_for_rank(team->rank);
        host->spins = team->cores.crowded ? 0 : SPINS;
        if (TUTTI_ARENA_ZEROS(&team->arena, host->transfers, 2 * team->size) &&
            (!team->remote || TUTTI_ARENA_ZEROS(&team->arena, host->distant, 2 * team->size)) &&
            tutti_collective_init(&host->collective, team, area, kernels) &&
            tutti_channels_init(&host->channels, team, channels, kernels->copy, host->collective.cached_bytes,
                                false) &&
            tutti_loans_init(&host->loans, &host->channels) &&
            (host->desk = tutti_desk_open(host, channels + tutti_channels_area_bytes(team->size, false)))) {
            *created = host;
            return ncclSuccess;
        }
        tutti_host_destroy(host);
    }
    return TUTTI_FAIL_ERRNO(ENOMEM, "set up a host rank");
}

ncclResult_t tutti_host_add_threads(struct tutti_host *host, size_t threads)
{
    if (threads < 2)
        return ncclSuccess;
    host->collective.gang = host->collective.ragged.courier.loans.gang = tutti_gang_create(threads);
    host->loans.gang = tutti_gang_create(threads);
    return host->collective.gang && host->loans.gang ? ncclSuccess
                                                     : TUTTI_FAIL_ERRNO(ENOMEM, "set up a rank's threads");
}

struct delivery {
    const struct tutti_host *host;
    int peer;
};

static bool is_delivered(void *context)
{
    const struct delivery *delivery = context;
    uint64_t sent = delivery->host->transfers[2 * delivery->peer].done;
    if (tutti_team_is_remote(delivery->host->team, delivery->peer))
        return delivery->host->team->remote->peers[delivery->peer].delivered >= sent;
    return !sent || delivery->host->channels.peers[delivery->peer].out.report->messages >=
                        sent + tutti_loans_declined(&delivery->host->loans, delivery->peer);
}

ncclResult_t tutti_host_check_sends(struct tutti_host *host, bool waits)
{
    for (struct delivery delivery = { host, 0 }; delivery.peer < host->team->size; delivery.peer++) {
        if (is_delivered(&delivery))
            continue;
        struct tutti_awaited awaited = { host->team, delivery.peer,
                                         tutti_call_read(&host->channels.peers[delivery.peer].last_sent) };
        TUTTI_TRY(waits ? tutti_idle_until(&awaited, 0, is_delivered, &delivery)
                        : tutti_team_require(&awaited, delivery.peer, is_delivered, &delivery));
    }
    return tutti_team_status(host->team);
}

void tutti_host_destroy(struct tutti_host *host)
{
    /* The wire may still hold parcels of the executor's. */
    if (host->team->remote)
        tutti_team_vacate(host->team);
    if (host->desk)
        tutti_desk_close(host->desk);
    tutti_collective_free(&host->collective);
    tutti_loans_free(&host->loans);
    tutti_gang_destroy(host->loans.gang);
}
