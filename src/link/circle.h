/* circle.h: some ranks of a team on several machines, which gather by letter to make a child.
 *
 * That works outside the order of the team's calls, and after a revoke. Letters go up and down a binomial
 * tree. A rank that cannot go on objects to its neighbours in the tree, which do so in turn, so all get its
 * reason. The team itself never fails for it. */
#ifndef TUTTI_LINK_CIRCLE_H
#define TUTTI_LINK_CIRCLE_H

#include "link/team.h"

struct tutti_objection {
    int32_t result;  /* an ncclResult_t */
    int32_t culprit; /* a rank of the team that was gone or late, or -1 */
    char text[TUTTI_MESSAGE_BYTES];
};

struct tutti_circle {
    struct tutti_team *team;
    uint64_t meeting; /* the number of its split or grow */
    uint64_t topic;   /* no other circle of the team has it */
    int count, place;
    /* By place, or NULL if all ranks stand in it with a record each: its rank, and its first record. A last
     * entry of `starts` counts the records. */
    const int *ranks, *starts;
    uint64_t timeout_ns; /* 0 for none */
    /* Ends a wait for a rank by failing. It is called all the time. */
    ncclResult_t (*check)(void *context, int awaited);
    void *context;

    uint64_t gathers;
    struct tutti_objection objection; /* that this rank has made, or zeros */
};

/* Fills in the other places' records. It fails as `check` does, or else with an objection and its text as the
 * last error, which is not logged. A rank that stops gathering before the others has to object. */
ncclResult_t tutti_circle_gather(struct tutti_circle *circle, void *records, size_t record_bytes);
/* Does not wait. Only a rank's first counts. */
TUTTI_PRINTF(3)
void tutti_circle_object(struct tutti_circle *circle, ncclResult_t result, const char *format, ...);

/* Due once for each split and grow of a team, when this rank has no more use for its circles' letters. */
void tutti_circles_end(struct tutti_team *team, uint64_t meeting);

#endif
