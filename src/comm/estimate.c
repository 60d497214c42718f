/* estimate.c: how long a call might take. */
#include "comm/group.h"
#include "plan/tour.h"

/* That of a 200 Gbit/s network, whatever this one is. */
static const struct tutti_link_model LINK = { 2, 25e3 };

static double network_us(const struct tutti_call *call, double bytes)
{
    const struct tutti_team *team = call->team;
    enum tutti_kind kind = call->signature.kind;
    if (team->machines.count == 1 ||
        (!tutti_kind_is_collective(kind) && !tutti_team_is_remote(team, call->signature.root)))
        return 0;
    if (tutti_kind_is_collective(kind) && tutti_shape_of(kind).form != TUTTI_FORM_RAGGED)
        return tutti_tour_predict_us(&team->machines, call->signature, LINK);
    return LINK.latency_us + bytes / LINK.bytes_per_us;
}

double tutti_call_estimate_us(const struct tutti_call *call)
{
    static const double HOST_US = 0.2, HOST_BYTES_PER_US = 20e3, GPU_US = 10, GPU_BYTES_PER_US = 3e6;
    struct tutti_signature signature = call->signature;
    int ranks = call->team->size;
    double bytes = (double)tutti_signature_block_bytes(signature); /* that this rank gives and gets */
    if (tutti_kind_is_collective(signature.kind)) {
        struct tutti_shape shape = tutti_shape_of(signature.kind);
        bytes *=
            call->extents ? 0 : tutti_side_steps(shape.sources, ranks) + tutti_side_steps(shape.dests, ranks);
    }
    for (int i = 0; call->extents && i < 2 * ranks; i++)
        bytes += (double)call->extents[i].bytes;
    /* Host ranks work side by side, and ranks that share a GPU do not. */
    return network_us(call, bytes) + (call->host || call->team->remote
                                          ? HOST_US + bytes / HOST_BYTES_PER_US
                                          : ranks * (GPU_US + bytes / GPU_BYTES_PER_US));
}
