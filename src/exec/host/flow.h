/* flow.h: a collective that the host executor starts while its inputs are still arriving.
 *
 * The executor works through all rows of the buffers side by side: their blocks, or their slices. A column is
 * the same part of every row. */
#ifndef TUTTI_EXEC_HOST_FLOW_H
#define TUTTI_EXEC_HOST_FLOW_H

#include "link/team.h"

struct tutti_flow {
    size_t columns, column_bytes, row_bytes;
    const _Atomic uint64_t *landed; /* how many columns of the inputs have */
    _Atomic uint64_t *finished;     /* gets a bit for each column of the output but the last */
};

/* Gives no columns if the call is too short to gain. The caller sets the two words. */
struct tutti_flow tutti_flow_plan(const struct tutti_team *team, struct tutti_signature call);

/* Blocks, since it depends on no peer. Returns false if the team is interrupted. */
bool tutti_flow_await(const struct tutti_flow *flow, const struct tutti_team *team, size_t column);

#endif
