/* player.h: making one log's calls again, in its order, from one thread.
 *
 * Every call goes on a stream, so none blocks that thread. It waits where the recorded process is known to
 * have waited. Where that is not known, it waits for each call in turn, but only for a while. */
#ifndef TUTTI_CLI_REPLAY_PLAYER_H
#define TUTTI_CLI_REPLAY_PLAYER_H

#include "cli/replay/cast.h"

/* Exits the process, with any failure left in `stage`. */
_Noreturn void tutti_play(const struct tutti_log *known, struct tutti_stage *stage);

#endif
