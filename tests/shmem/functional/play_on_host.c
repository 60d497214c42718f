/* A thread stands for each group, and plays its actors one after another. */
#include <pthread.h>
#include <stdlib.h>

#include "cli/args.h"
#include "play.h"

struct group {
    pthread_t thread;
    const struct job *job;
    int index;
};

static void *play_group(void *argument)
{
    const struct group *group = argument;
    for (int number = 0; number < group->job->actors_in_group; number++)
        play(group->job, group->index, number);
    return NULL;
}

void play_on_host(const struct job *job)
{
    struct group *groups = tutti_allocate((size_t)job->groups, sizeof *groups);
    for (int index = 0; index < job->groups; index++) {
        groups[index] = (struct group){ .job = job, .index = index };
        if (index && pthread_create(&groups[index].thread, NULL, play_group, &groups[index]))
            tutti_die("cannot start a thread for each of %d groups", job->groups);
    }
    play_group(&groups[0]);
    for (int index = 1; index < job->groups; index++)
        pthread_join(groups[index].thread, NULL);
    free(groups);
}
