/* options.h: the command line of rocshmem_functional_tests, and the tests that it can name. */
#ifndef TUTTI_TESTS_SHMEM_OPTIONS_H
#define TUTTI_TESTS_SHMEM_OPTIONS_H

#include "job.h"

enum { MOST_GROUPS = 128 };
enum issuer { THREAD = TUTTI_THREAD, WARP = TUTTI_WARP, BLOCK = TUTTI_BLOCK, HOST };
enum context { OWN_CONTEXT, TEAM_CONTEXT, DEFAULT_CONTEXT };

struct test {
    int number;
    const char *name;
    enum operation operation;
    enum issuer issuer; /* the host uses a stream where there is such a call */
    enum context context;
};

struct options {
    const struct test *test, *end; /* those to run */
    int groups, threads, small_loops, large_loops, warm_ups;
    size_t most_bytes, volume_bytes;
    bool checks;
};

/* Exits after --help, or a bad command line. */
struct options options_parse(int argc, char **argv);

#endif
