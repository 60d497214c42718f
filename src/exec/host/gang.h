/* gang.h: threads that share a rank's long folds. One core moves much less than the bus of a GPU does. */
#ifndef TUTTI_EXEC_HOST_GANG_H
#define TUTTI_EXEC_HOST_GANG_H

#include "exec/call.h"
#include "reduce/fold.h"

struct tutti_gang;

/* `threads` includes the caller's. The others start with the first long fold, as far as they can. Gives NULL
 * if memory runs out. */
struct tutti_gang *tutti_gang_create(size_t threads);
void tutti_gang_destroy(struct tutti_gang *gang);

/* Gives what runs folds with `kernel`, in place of it, until the next call. One thread at a time may use it.
 */
const struct tutti_packer *tutti_gang_hire(struct tutti_gang *gang, tutti_fold_fn kernel);

#endif
