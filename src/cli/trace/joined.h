/* joined.h: a communicator, put together from its ranks in several logs. */
#ifndef TUTTI_CLI_TRACE_JOINED_H
#define TUTTI_CLI_TRACE_JOINED_H

#include "cli/trace/series.h"

/* Over the collectives in which every rank waits for every other. A rank is late by its distance from the
 * first. */
struct tutti_lateness_tally {
    uint64_t occasions; /* on which it was well behind */
    double total_ns, worst_ns;
};

struct tutti_arrivals {
    uint64_t compared, first_ns, last_ns; /* by the clock of the lowest rank */
};

struct tutti_joined_member {
    struct tutti_logged_rank *rank; /* NULL if no log has it */
    struct tutti_lateness_tally lateness;
    struct tutti_joined_comm *latest; /* in the first of a name: the namesake that this rank joined last */
};

struct tutti_joined_comm {
    size_t index;
    uint64_t name;
    int ranks, logged_ranks;
    const char *label;
    bool has_gpus, has_several_clocks;
    struct tutti_series *collectives; /* its `next` leads to the pairs' */
    struct tutti_series **last_series;
    struct tutti_table pairs;
    struct tutti_arrivals arrivals;
    struct tutti_joined_comm *next, *namesake;
    struct tutti_joined_member members[];
};

/* As in reports on running jobs. */
static inline uint32_t tutti_short_name(uint64_t name)
{
    return (uint32_t)(name >> 16);
}

#endif
