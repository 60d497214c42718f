#include "failures/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/check.h"
#include "support/system.h"

void death_schedule(unsigned microseconds)
{
    timer_t timer;
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL };
    struct itimerspec delay = { .it_value = { microseconds / 1000000, microseconds % 1000000 * 1000L + 1 } };
    TUTTI_ASSERT(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0 &&
                 timer_settime(timer, 0, &delay, NULL) == 0);
}

pid_t child_start(void (*body)(struct tutti_test_rank *rank), struct tutti_test_rank *rank)
{
    pid_t child = fork();
    TUTTI_ASSERT(child >= 0);
    if (child == 0) {
        body(rank);
        _exit(0);
    }
    return child;
}

int child_wait(pid_t child)
{
    int status;
    TUTTI_ASSERT_EQ(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void orphan_start(void)
{
    int ends[2];
    TUTTI_ASSERT_EQ(pipe(ends), 0);
    pid_t child = fork();
    TUTTI_ASSERT(child >= 0);
    if (child == 0) {
        setsid(); /* out of the harness's reach, so it ends itself */
        death_schedule(1500000);
        close(ends[1]);
        for (;;)
            pause();
    }
    close(ends[1]);
    free(descriptor_drain(ends[0]));
}

pid_t pid_of(int rank)
{
    pid_t pid = getpid();
    tutti_test_share(&pid, sizeof pid, rank);
    return pid;
}

/* Empty if there is no such task. */
static char *status_read(pid_t task)
{
    char *path = text_format("/proc/%d/status", task);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    free(path);
    return fd < 0 ? strdup("") : descriptor_drain(fd);
}

bool task_is(pid_t task, const char *state)
{
    char *status = status_read(task);
    bool has_state = text_has_word(status, state);
    free(status);
    return has_state;
}

void task_await_sleep(pid_t task)
{
    while (!task_is(task, "sleeping"))
        sleep_us(1000);
}

void other_threads_await_sleep(void)
{
    uint64_t end_ns = tutti_now_ns() + TUTTI_SECOND_NS;
    DIR *tasks = opendir("/proc/self/task");
    for (const struct dirent *entry; tasks && (entry = readdir(tasks));) {
        pid_t task = (pid_t)strtol(entry->d_name, NULL, 10);
        while (task && task != gettid() && tgkill(getpid(), task, 0) == 0 && !task_is(task, "sleeping") &&
               tutti_now_ns() < end_ns)
            sleep_us(100);
    }
    if (tasks)
        closedir(tasks);
}

void process_await_stop(pid_t process)
{
    while (!task_is(process, "stopped"))
        sleep_us(1000);
}

void process_await_end(pid_t process)
{
    for (bool has_ended = false; !has_ended; sleep_us(1000)) {
        char *status = status_read(process);
        has_ended = !*status || (strstr(status, "(zombie)") && strstr(status, "\nThreads:\t1\n"));
        free(status);
    }
}

uint64_t clock_read_ns(clockid_t clock)
{
    struct timespec time;
    TUTTI_ASSERT_EQ(clock_gettime(clock, &time), 0);
    return (uint64_t)time.tv_sec * TUTTI_SECOND_NS + (uint64_t)time.tv_nsec;
}
