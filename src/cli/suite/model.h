/* model.h: what plans of every format are read into. Reading starts no program. */
#ifndef TUTTI_CLI_SUITE_MODEL_H
#define TUTTI_CLI_SUITE_MODEL_H

#include "cli/suite/node.h"
#include "cli/suite/options.h"

/* How a finished program is judged. */
enum tutti_suite_rule {
    TUTTI_RULE_STATUS, /* its exit status is 0 */
    TUTTI_RULE_GTEST,
    TUTTI_RULE_PYTEST,
    TUTTI_RULE_NO_ERRORS, /* this and the rest are MPICH's */
    TUTTI_RULE_NO_ERRORS_BUT_WARNINGS,
    TUTTI_RULE_NO_ERRORS_AND_FAILURE,
    TUTTI_RULE_FAILURE
};

/* How a plan wants a test's ranks started. */
struct tutti_suite_launch {
    const char *launcher; /* a name or a path; NULL to run the program by itself */
    int ranks, nodes;
    int gpus; /* on each node; 0 if the plan does not say */
    struct tutti_words flags;
    bool has_stock_flags; /* the runner's own come before the plan's */
    bool needs_gpus;      /* a foreign program cannot run with fewer */
    bool uses_hostfile, asks_slurm;
};

/* A test, or a step that comes before or after the tests. */
struct tutti_suite_test {
    const char *suite, *name, *description;
    struct tutti_place place;
    struct tutti_words tags;
    int level; /* whose parameters it gets, or -1 */

    const char *program;
    struct tutti_words program_folders; /* the first that has it counts; with none, PATH is searched */
    struct tutti_words wrapper, arguments;
    const char *folder; /* to run in; NULL for the program's */
    struct tutti_map environment, rerun_environment;
    struct tutti_suite_launch launch;
    const char *product;       /* the path that a step makes for some tests, or that a test needs made */
    const char *needed_folder; /* created before it runs */

    enum tutti_suite_rule rule;
    double timeout, kill_after; /* seconds until SIGTERM, or 0 for never; and from then until SIGKILL */
    size_t most_log_bytes;      /* 0 for any number */
    bool is_never_rerun;
    struct tutti_words locks;   /* tests with a lock in common do not overlap */
    const char *skip, *problem; /* why it is skipped, or fails, without running */
};

struct tutti_suite_tests {
    struct tutti_suite_test **items;
    size_t count;
};

struct tutti_suite {
    const struct tutti_suite_options *options;
    int (*count_gpus)(void);

    struct tutti_suite_tests steps, tests;
    struct tutti_words files;                 /* that were read */
    struct tutti_words labels, notes;         /* the plans' names, and what a user should know of them */
    const char *source_folder, *build_folder; /* for coverage */
    struct tutti_words claimed_folders;       /* that the steps build in */

    struct tutti_map anchors, levels; /* of level YAML; `levels` has each one's variables, under its number */
    bool has_groups;
    struct tutti_map names;    /* of tests, with how often each has been given */
    struct tutti_map products; /* that have their steps */
};

/* The text of a plan, which then counts among the files. */
const char *tutti_suite_plan_text(struct tutti_suite *suite, const char *path);
/* A name that its group has already gets a number. */
struct tutti_suite_test *tutti_suite_add_test(struct tutti_suite *suite, struct tutti_place place,
                                              const char *group, const char *name);
/* The step runs `command` in `folder`. */
struct tutti_suite_test *tutti_suite_add_step(struct tutti_suite_tests *steps, struct tutti_place place,
                                              const char *name, const char *folder,
                                              struct tutti_words command);
/* The program is in --bin-dir if that is given, or else in `folder`, or if that is NULL among Tutti's own. */
void tutti_suite_set_program(const struct tutti_suite *suite, struct tutti_suite_test *test,
                             const char *program, const char *folder);

#endif
