/* envoy.h: how the machines of a split's child meet. It knows them from its parent, and so needs no mesh.
 *
 * The lowest rank of each is its envoy. Once a machine's ranks have come to a gather, the envoys pass their
 * bytes round a circle of the parent, and copy the others' into their seats. */
#ifndef TUTTI_LINK_ENVOY_H
#define TUTTI_LINK_ENVOY_H

#include "link/team.h"

/* Sets `team->envoy` if this rank is one. The team has its lineage and its machines, and may lack a segment.
 */
ncclResult_t tutti_envoy_appoint(struct tutti_team *team);
/* For the gather that all of its machine's ranks are in. */
ncclResult_t tutti_envoy_exchange(struct tutti_envoy *envoy, size_t bytes);
/* For one, or NULL: after the last gather, or else with what to tell the others. */
void tutti_envoy_dismiss(struct tutti_envoy *envoy, ncclResult_t result, const char *text);

#endif
