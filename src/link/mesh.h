/* mesh.h: how a team's machines meet.
 *
 * Each machine's hub calls the root, which takes a few and passes the rest on to those, so they form a tree.
 * Every node of it passes every entry to all its neighbours, and a hub's node copies entries between them and
 * its machine's seats. So the ranks join and gather as if all were on one machine. The tree lasts only for
 * the init. */
#ifndef TUTTI_LINK_MESH_H
#define TUTTI_LINK_MESH_H

#include "link/agent.h"

struct tutti_team;
struct tutti_node;

/* Each gives NULL if it fails, with an errno. */

/* The node of a hub, which stays silent for `delay_ns`. */
struct tutti_node *tutti_mesh_join(struct tutti_team *team, const struct tutti_root *root, uint64_t delay_ns);
/* A node that only tells the root that the team is complete, or else why it never will be. */
struct tutti_node *tutti_mesh_report(const struct tutti_team_key *key, const struct tutti_root *root,
                                     ncclResult_t result, const char *text);
/* The root's, for a rank 0. */
struct tutti_node *tutti_mesh_host(const struct tutti_team_key *key, const struct tutti_root *root);

/* For a hub's, or NULL: passes on what its machine's ranks have done, ahead of the node's next tick. */
void tutti_mesh_tend(struct tutti_node *node);
/* For any of those, or NULL: all ranks have joined. The key may be used again before the node has left, so it
 * makes and takes no more calls. */
void tutti_mesh_seal(struct tutti_node *node);
/* Likewise, once this rank has finished its last gather, or else with what to tell the
 * others. */
void tutti_mesh_leave(struct tutti_node *node, ncclResult_t result, const char *text);
/* If the root is in this process, which may exit: waits until the other machines no longer need it. */
void tutti_mesh_await_root(const struct tutti_team_key *key);

/* With the agent's lock held: the root's, for a maker. It ends by itself. */
struct tutti_service *tutti_mesh_adopt(const struct tutti_team_key *key);
/* Likewise: if there is one, it need not wait for callers that have yet to come. */
void tutti_mesh_dismiss(const struct tutti_team_key *key);

#endif
