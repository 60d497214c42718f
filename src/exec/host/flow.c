#include "exec/host/flow.h"

#include "base/yield.h"
#include "plan/staging.h"
#include "plan/tour.h"

/* Each row of each column is a copy of its own, and each column a wait. */
static const size_t MOST_COLUMNS = 16, LEAST_COLUMN_BYTES = 512 * TUTTI_KIB;

struct tutti_flow tutti_flow_plan(const struct tutti_team *team, struct tutti_signature call)
{
    struct tutti_schedule_request request = { .kind = call.kind,
                                              .ranks = team->size,
                                              .block_bytes = tutti_signature_block_bytes(call),
                                              .crowded = team->cores.crowded };
    if (!tutti_kind_is_collective(call.kind) || tutti_shape_of(call.kind).form != TUTTI_FORM_EVEN ||
        request.block_bytes == 0)
        return (struct tutti_flow){ 0 };
    struct tutti_staging staging;
    tutti_staging_choose(&request, &staging);
    if (team->remote) {
        struct tutti_tour tour = tutti_tour_plan(&team->machines, call);
        staging.part_bytes = request.block_bytes;
        staging.chunk_bytes = tour.chunk_length * (request.block_bytes / tour.block_length);
    }
    size_t wanted_bytes = tutti_max(tutti_divide_up(staging.part_bytes, MOST_COLUMNS), LEAST_COLUMN_BYTES);
    size_t column_bytes = tutti_divide_up(wanted_bytes, staging.chunk_bytes) * staging.chunk_bytes;
    size_t columns = tutti_divide_up(staging.part_bytes, column_bytes);
    return (struct tutti_flow){ columns > 1 ? columns : 0, column_bytes, .row_bytes = staging.part_bytes };
}

bool tutti_flow_await(const struct tutti_flow *flow, const struct tutti_team *team, size_t column)
{
    for (uint64_t started_ns = tutti_now_ns(); *flow->landed <= column;
         tutti_poll_pause(tutti_now_ns() - started_ns))
        if (tutti_team_is_interrupted(team))
            return false;
    return true;
}
