#include "waiters.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>
#include <unistd.h>

enum { POLL_US = 5000, MOST_POLLS = 4000 };

static int waiters_count(const char *call)
{
    char phrase[80], *report;
    int count = 0;
    snprintf(phrase, sizeof phrase, ", in %s", call);
    if (tutti_process_report(getpid(), 0, &report) != ncclSuccess)
        exit(EXIT_FAILURE);
    for (const char *at = report; (at = strstr(at, phrase)); at++)
        count++;
    free(report);
    return count;
}

void waiters_await(int count, const char *call)
{
    for (int polls = 0; polls < MOST_POLLS && waiters_count(call) < count; polls++)
        usleep(POLL_US);
}
