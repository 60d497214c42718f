#include "harness/crew.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/support.h"

enum { LISTEN_MS = 20 };

/* The program's own arguments, after TUTTI_TEST_WRAPPER if that is set. */
static const char **command_create(const struct tutti_crew *crew, const char *program)
{
    const char *wrapper = tutti_variable_get("TUTTI_TEST_WRAPPER", NULL);
    size_t count = 0;
    while (crew->arguments[count])
        count++;
    const char **words = tutti_harness_allocate(count + 2, sizeof *words);
    memcpy((void *)(words + (wrapper != NULL)), (const void *)crew->arguments, count * sizeof *words);
    if (wrapper)
        words[0] = wrapper, words[1] = program;
    return words;
}

/* Never a bare fork: GPU runtimes and threads do not survive one. */
static struct tutti_worker worker_start(const struct tutti_crew *crew, const char **environment)
{
    char program[PATH_MAX] = "";
    int ends[2];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
        tutti_harness_quit("could not prepare a worker: %s", strerror(errno));
    struct tutti_worker worker = { .channel = ends[0], .output = tutti_harness_capture_create() };

    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, worker.output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, worker.output, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], TUTTI_WORKER_CHANNEL_FD);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

    const char **words = command_create(crew, program);
    const char *started = words[0] == crew->arguments[0] ? program : words[0];
    int error = posix_spawnp(&worker.pid, started, &files, &attributes, (char **)words, (char **)environment);
    if (error)
        tutti_harness_quit("could not start %s: %s", started, strerror(error));
    free((void *)words);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    return worker;
}

static void worker_forget(const struct tutti_worker *worker)
{
    close(worker->channel);
    close(worker->output);
}

void tutti_crew_hire(struct tutti_crew *crew, int size)
{
    if (size > crew->size)
        crew->workers = tutti_harness_resize(crew->workers, (size_t)size, sizeof *crew->workers);
    for (int i = 0; i < size; i++) {
        if (i == crew->size)
            crew->size++;
        else if (crew->workers[i].pid)
            continue;
        else
            worker_forget(&crew->workers[i]);
        crew->workers[i] = worker_start(crew, i ? crew->environment : crew->first_environment);
    }
}

/* A worker that cannot be reached has ended, which listening finds out. */
void tutti_crew_send(struct tutti_crew *crew, int worker, const void *message, size_t bytes)
{
    send(crew->workers[worker].channel, message, bytes, MSG_NOSIGNAL);
}

void tutti_crew_release(struct tutti_crew *crew, int worker)
{
    shutdown(crew->workers[worker].channel, SHUT_WR);
}

/* The group's id cannot pass to another process until its leader is reaped, so the kill comes first. */
static int worker_reap(struct tutti_worker *worker)
{
    int status = 0;
    kill(-worker->pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(worker->pid, &status, 0));
    worker->pid = 0;
    return status;
}

static bool worker_has_exited(const struct tutti_worker *worker)
{
    siginfo_t info = { 0 };
    return waitid(P_PID, (id_t)worker->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

static void seat_vacate(struct tutti_seat *seat, int status, bool released)
{
    struct tutti_report *report = &seat->report;
    if (report->state >= TUTTI_DIED)
        return;
    report->state = released && status == 0 ? TUTTI_PASSED : TUTTI_FAILED;
    if (WIFSIGNALED(status))
        snprintf(report->data, sizeof report->data, "killed by signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(report->data, sizeof report->data, "exited with status %d", WEXITSTATUS(status));
}

/* Returns false once the channel has closed. */
static bool seat_update(struct tutti_seat *seat, int channel)
{
    struct tutti_report report;
    ssize_t got;
    while ((got = recv(channel, &report, sizeof report, MSG_DONTWAIT)) > 0) {
        /* Other threads of a worker go on after one has ended the case. Only a failure outranks that. */
        if (seat->report.state >= TUTTI_DIED && report.state <= seat->report.state)
            continue;
        if (report.state == TUTTI_RUNNING)
            memcpy(seat->note, report.data, sizeof seat->note);
        else
            seat->report = report;
    }
    return got < 0 && (errno == EAGAIN || errno == EINTR);
}

void tutti_crew_listen(struct tutti_crew *crew, struct tutti_seat *seats, int count, bool released)
{
    struct pollfd channels[TUTTI_MAX_RANKS];
    for (int i = 0; i < count; i++)
        channels[i] = (struct pollfd){ crew->workers[i].pid ? crew->workers[i].channel : -1, POLLIN, 0 };
    bool quiet = poll(channels, (nfds_t)count, LISTEN_MS) == 0;

    for (int i = 0; i < count; i++) {
        struct tutti_worker *worker = &crew->workers[i];
        /* A child that it forked may hold a dead worker's channel open. */
        bool exited = quiet && worker->pid && worker_has_exited(worker);
        if ((channels[i].revents || exited) && (!seat_update(&seats[i], worker->channel) || exited))
            seat_vacate(&seats[i], worker_reap(worker), released);
    }
}

char *tutti_crew_output_take(struct tutti_crew *crew, int worker)
{
    int output = crew->workers[worker].output;
    char *text = tutti_harness_capture_read(output, 0);
    if (*text && ftruncate(output, 0))
        tutti_harness_quit("could not clear a worker's output: %s", strerror(errno));
    return text;
}

void tutti_crew_dismiss(struct tutti_crew *crew, int first, int end)
{
    /* All die at once, since a process may take long to release its GPU. */
    for (int i = first; i < end; i++)
        if (crew->workers[i].pid)
            kill(-crew->workers[i].pid, SIGKILL);
    for (int i = first; i < end; i++)
        if (crew->workers[i].pid)
            worker_reap(&crew->workers[i]);
}

void tutti_crew_disband(struct tutti_crew *crew)
{
    tutti_crew_dismiss(crew, 0, crew->size);
    for (int i = 0; i < crew->size; i++)
        worker_forget(&crew->workers[i]);
    free(crew->workers);
    crew->workers = NULL;
    crew->size = 0;
}
