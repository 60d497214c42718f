/* options.h: the programs' arguments, each written -name=value. */
#ifndef TESTS_COLL_OPTIONS_H
#define TESTS_COLL_OPTIONS_H

#include "element.h"
#include "memory.h"

enum { MOST_LIST_ITEMS = 64 };

/* Which arguments a program takes, beside those for memory. */
enum { TAKES_COUNTS = 1 << 0, TAKES_LAYOUTS = 1 << 1 };

enum memory_plan { PLAN_FIXED, PLAN_ALL, PLAN_RANDOM };

struct options {
    enum memory_plan plan;
    enum memory_kind even_kind, odd_kind; /* for PLAN_FIXED */
    int count_count, counts[MOST_LIST_ITEMS];
    int element_count;
    struct element elements[MOST_LIST_ITEMS];
    int seed, repeat, least_layouts, most_layouts;
};

/* A bad argument is fatal. Later ones override earlier ones. Does not need MPI. */
void options_parse(struct options *options, char **arguments, unsigned takes);

#endif
