/* protocol.h: what passes between a test program and the workers that it starts.
 *
 * The program that the user starts only supervises, and never touches CUDA. A worker is the same executable
 * started again. It takes orders from a packet socket until that closes, and answers each with reports. */
#ifndef TUTTI_HARNESS_PROTOCOL_H
#define TUTTI_HARNESS_PROTOCOL_H

#include <tutti_test.h>

/* Set in a worker's environment. */
#define TUTTI_WORKER_VARIABLE "TUTTI_TEST_WORKER"

enum { TUTTI_WORKER_CHANNEL_FD = 3, TUTTI_NOTE_BYTES = 256 };

/* One run of a case. */
struct tutti_order {
    int case_index;
    unsigned layout;
    int ranks;
    int rank;      /* the worker's first */
    int node_rank; /* its place among the ranks on this machine, which chooses its GPU */
    uint64_t seed;
};

enum tutti_state {
    TUTTI_RUNNING, /* as a report, it carries a note */
    TUTTI_MEETING, /* waits for a report in return, which carries what the root shared */
    TUTTI_PASSED,
    TUTTI_UNFIT, /* the machine lacks what the case needs, so the body was not started */
    TUTTI_DIED,  /* on purpose */
    TUTTI_SKIPPED,
    TUTTI_FAILED, /* after this and the one before, the worker waits to be killed */
    TUTTI_STATE_COUNT
};

/* Where a case's ranks were. Of several, the last here counts. */
enum tutti_site { TUTTI_NO_RANKS, TUTTI_ON_HOST, TUTTI_ON_OWN_GPU, TUTTI_ON_SHARED_GPU };

struct tutti_report {
    enum tutti_state state;
    enum tutti_site site;
    size_t bytes;
    char data[TUTTI_TEST_SHARE_BYTES]; /* text, or what is shared at a meeting */
};

#endif
