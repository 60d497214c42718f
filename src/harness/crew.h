/* crew.h: worker processes that share an environment. They serve one run after another. */
#ifndef TUTTI_HARNESS_CREW_H
#define TUTTI_HARNESS_CREW_H

#include <sys/types.h>

#include "harness/protocol.h"

/* What is known of one worker's part in a run. */
struct tutti_seat {
    struct tutti_report report;
    char note[TUTTI_NOTE_BYTES];
    bool overdue;
};

struct tutti_worker {
    pid_t pid; /* also of its process group; 0 once it is gone */
    int channel;
    int output; /* its standard output and standard error */
};

struct tutti_crew {
    char **arguments;
    /* Only the first worker ever holds several ranks. */
    const char **first_environment, **environment;
    struct tutti_worker *workers;
    int size;
};

/* Starts workers until the first `size` are alive. */
void tutti_crew_hire(struct tutti_crew *crew, int size);
void tutti_crew_send(struct tutti_crew *crew, int worker, const void *message, size_t bytes);
/* Asks a worker to exit. A clean exit then counts as a pass. */
void tutti_crew_release(struct tutti_crew *crew, int worker);

/* Updates the seats of the first `count` workers, waiting a short while for news. A worker that has ended
 * unasked has failed. */
void tutti_crew_listen(struct tutti_crew *crew, struct tutti_seat *seats, int count, bool released);

/* What a worker has written since this was last called, on the heap. */
char *tutti_crew_output_take(struct tutti_crew *crew, int worker);

/* Kills these workers and all that they started. The next hiring replaces them. */
void tutti_crew_dismiss(struct tutti_crew *crew, int first, int end);
/* Kills every worker. The crew can hire again. */
void tutti_crew_disband(struct tutti_crew *crew);

#endif
