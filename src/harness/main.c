/* main.c: a test program is a supervisor, or a worker that a supervisor has started. */
#include <stdio.h>

#include "harness/runner.h"
#include "harness/support.h"
#include "harness/worker.h"

int tutti_test_main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    return tutti_variable_get(TUTTI_WORKER_VARIABLE, NULL) ? tutti_worker_main()
                                                           : tutti_runner_main(argc, argv);
}

/* A program's own main() takes the place of this one. */
__attribute__((visibility("default"))) int main(int argc, char **argv)
{
    return tutti_test_main(argc, argv);
}
