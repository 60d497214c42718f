#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/log.h"

static pthread_mutex_t locks[TUTTI_LOCK_COUNT];
static uint64_t process_id;
static void (*before_fork)(void), (*after_fork)(bool is_child);

void tutti_lock(enum tutti_lock lock)
{
    pthread_mutex_lock(&locks[lock]);
}

bool tutti_lock_within(enum tutti_lock lock, uint64_t ns)
{
    for (uint64_t started_ns = tutti_now_ns(); pthread_mutex_trylock(&locks[lock]) != 0; usleep(1))
        if (tutti_now_ns() - started_ns >= ns)
            return false;
    return true;
}

void tutti_unlock(enum tutti_lock lock)
{
    pthread_mutex_unlock(&locks[lock]);
}

void tutti_lock_wait(enum tutti_lock lock, pthread_cond_t *condition)
{
    pthread_cond_wait(condition, &locks[lock]);
}

void tutti_lock_wait_for(enum tutti_lock lock, pthread_cond_t *condition, uint64_t ns)
{
    struct timespec end = tutti_timespec_of(tutti_now_ns() + ns);
    pthread_cond_clockwait(condition, &locks[lock], CLOCK_MONOTONIC, &end);
}

void tutti_process_guard_fork(void (*before)(void), void (*after)(bool is_child))
{
    before_fork = before, after_fork = after;
}

static void prepare_fork(void)
{
    for (int lock = 0; lock < TUTTI_LOCK_COUNT; lock++)
        tutti_lock(lock);
    if (before_fork)
        before_fork();
}

static void end_fork(bool is_child)
{
    if (after_fork)
        after_fork(is_child);
    for (int lock = 0; lock < TUTTI_LOCK_COUNT; lock++)
        tutti_unlock(lock);
}

static void choose_process_id(void)
{
    uint64_t entropy = tutti_now_ns(); /* stands in where the system call is denied */
    int failed = getentropy(&entropy, sizeof entropy);
    (void)failed;
    process_id = tutti_hash_chain(entropy, (uint64_t)getpid());
}

static void start_child(void)
{
    end_fork(true);
    choose_process_id();
}

static void resume_parent(void)
{
    end_fork(false);
}

static void start_process(void)
{
    for (int lock = 0; lock < TUTTI_LOCK_COUNT; lock++)
        pthread_mutex_init(&locks[lock], NULL);
    choose_process_id();
    pthread_atfork(prepare_fork, resume_parent, start_child);
}

__attribute__((constructor)) void tutti_process_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_process);
}

uint64_t tutti_process_id(void)
{
    return process_id;
}

int tutti_descriptor_raise(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int raised = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return raised;
}

ncclResult_t tutti_random_fill(void *buffer, size_t bytes)
{
    return getentropy(buffer, bytes) == 0 ? ncclSuccess : TUTTI_FAIL_ERRNO(errno, "get random bytes");
}
