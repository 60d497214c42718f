/* The launcher's process forks a keeper, and the keeper forks the ranks.
 *
 * The ranks run in the launcher's process group, so that a terminal treats the job as one program. The
 * keeper leaves the group and adopts whatever the ranks leave behind. It thus outlives a SIGKILL of the
 * launcher or of the group, and then clears up. The launcher does the same for a killed keeper. */
#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <tutti.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/children.h"
#include "cli/cores.h"
#include "cli/variables.h"

enum { STATUS_NOT_EXECUTABLE = 126, STATUS_NOT_FOUND = 127, STATUS_SIGNALLED = 128 };
#define NEVER UINT64_MAX
#define TERM_TO_KILL_NS TUTTI_SECOND_NS

struct job {
    const struct tutti_launch *launch;
    struct tutti_core_map cores;
    sigset_t watched, callers_mask;
    pid_t launcher;
    pid_t group; /* the launcher's; 0 if it has no id in this PID namespace, and so cannot be rejoined */
    pid_t ranks[TUTTI_MAX_RANKS]; /* 0 once reaped */
    int running;
    int status;
    bool ending; /* SIGTERM has been sent */
    uint64_t deadline_ns;
};

void tutti_launch_prepare_cuda(void)
{
    tutti_variable_set("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
}

/* ---- The keeper ---- */

/* Returns only if the program cannot be run, with errno set. */
static void become_rank(const struct job *job, int rank, pid_t keeper)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper || (job->group && setpgid(0, job->group)))
        _exit(EXIT_FAILURE);
    tutti_variable_set_number("TUTTI_RANK", rank);
    if (job->launch->local_ranks) {
        tutti_variable_set_number("RANK", rank);
        tutti_variable_set_number("LOCAL_RANK", rank % job->launch->local_ranks);
    }
    if (job->launch->pin)
        tutti_cores_pin(&job->cores, rank, job->launch->ranks);
    if (rank > 0 && !freopen("/dev/null", "r", stdin))
        return;
    sigprocmask(SIG_SETMASK, &job->callers_mask, NULL);
    execvp(job->launch->program, job->launch->argv);
}

/* Returns 0 or an errno. The pipe closes at a successful exec, so a bad program is reported only once. */
static int start_rank(struct job *job, int rank)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC))
        return errno;

    pid_t keeper = getpid();
    pid_t pid = fork();
    if (pid == 0) {
        become_rank(job, rank, keeper);
        _exit(write(report[1], &errno, sizeof errno) < 0 ? EXIT_FAILURE : STATUS_NOT_FOUND);
    }
    int error = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && read(report[0], &error, sizeof error) <= 0) {
        job->ranks[rank] = pid;
        job->running++;
    }
    close(report[0]);
    return error;
}

static void report_failure(int rank, int wait_status)
{
    const char *name = program_invocation_short_name;
    if (WIFEXITED(wait_status))
        fprintf(stderr, "%s: rank %d exited with status %d\n", name, rank, WEXITSTATUS(wait_status));
    else if (WTERMSIG(wait_status) != SIGINT && WTERMSIG(wait_status) != SIGPIPE) /* as shells do */
        fprintf(stderr, "%s: rank %d was killed by signal %d (%s)\n", name, rank, WTERMSIG(wait_status),
                strsignal(WTERMSIG(wait_status)));
}

static void note_exit(struct job *job, pid_t pid, int wait_status)
{
    for (int rank = 0; rank < job->launch->ranks; rank++) {
        if (job->ranks[rank] != pid)
            continue;
        job->ranks[rank] = 0;
        job->running--;
        if (wait_status != 0 && (job->status == 0 || job->launch->keep_going))
            report_failure(rank, wait_status);
        if (job->status == 0)
            job->status =
                WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : STATUS_SIGNALLED + WTERMSIG(wait_status);
    }
    bool over = job->running == 0 || (job->status != 0 && !job->launch->keep_going);
    if (over && job->deadline_ns == NEVER)
        job->deadline_ns = tutti_now_ns() + job->launch->grace_ns;
}

/* One SIGCHLD may stand for several exits, but it names the first, which is the likely cause of the rest.
 * Returns whether any child is left. */
static bool reap(struct job *job, pid_t first)
{
    int wait_status;
    if (first > 0 && waitpid(first, &wait_status, WNOHANG) == first)
        note_exit(job, first, wait_status);
    pid_t pid;
    while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0)
        note_exit(job, pid, wait_status);
    return pid == 0;
}

/* Returns 0 at the deadline, and -1 if interrupted. */
static int await_signal(const struct job *job, siginfo_t *info)
{
    uint64_t now_ns = tutti_now_ns();
    if (now_ns >= job->deadline_ns)
        return 0;
    uint64_t left_ns = job->deadline_ns - now_ns;
    struct timespec left = tutti_timespec_of(left_ns);
    return sigtimedwait(&job->watched, info, job->deadline_ns == NEVER ? NULL : &left);
}

/* Returns when no child is left, or when those that are must be killed. */
static void supervise(struct job *job)
{
    while (getppid() == job->launcher) {
        siginfo_t info;
        int number = await_signal(job, &info);
        if (number == SIGCHLD) {
            if (!reap(job, info.si_pid))
                return;
        } else if (number > 0) {
            for (int rank = 0; rank < job->launch->ranks; rank++)
                if (job->ranks[rank])
                    kill(job->ranks[rank], number);
        } else if (number == 0) {
            if (job->ending)
                return;
            job->ending = true;
            job->deadline_ns = tutti_now_ns() + TERM_TO_KILL_NS;
            tutti_children_signal(SIGTERM);
        }
    }
}

static int keep(struct job *job)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "tutti-keeper"); /* so that `killall tutti` spares it */
    prctl(PR_SET_PDEATHSIG, SIGCHLD);
    if (job->group)
        setpgid(0, 0);
    tutti_children_adopt();

    for (int rank = 0; rank < job->launch->ranks; rank++) {
        int error = start_rank(job, rank);
        if (error) {
            fprintf(stderr, "%s: cannot run '%s' as rank %d: %s\n", program_invocation_short_name,
                    job->launch->program, rank, strerror(error));
            tutti_children_kill();
            return error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
        }
    }
    close(STDIN_FILENO);
    supervise(job);
    tutti_children_kill();
    return job->status;
}

/* ---- The launcher ---- */

/* Passes signals on, and notes them in `received`, until the keeper ends. Returns its wait status. */
static int relay_signals(const sigset_t *watched, pid_t keeper, sigset_t *received)
{
    int wait_status = 0;
    sigemptyset(received);
    while (waitpid(keeper, &wait_status, WNOHANG) == 0) {
        siginfo_t info;
        int number = sigwaitinfo(watched, &info);
        if (number < 0 || number == SIGCHLD)
            continue;
        sigaddset(received, number);
        bool typed = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
        if (!typed) /* the terminal has told the ranks itself */
            kill(keeper, number);
    }
    return wait_status;
}

static void describe_job(int ranks)
{
    char text[TUTTI_JOB_TEXT_BYTES];
    tutti_require(tutti_job_create(text), "create a job");
    tutti_variable_set("TUTTI_JOB", text, true);
    tutti_variable_set_number("TUTTI_RANKS", ranks);
    tutti_launch_prepare_cuda();
}

int tutti_launch_run(const struct tutti_launch *launch)
{
    static const int watched[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2 };
    struct job job = { .launch = launch, .launcher = getpid(), .group = getpgrp(), .deadline_ns = NEVER };
    describe_job(launch->ranks);
    if (launch->pin)
        tutti_cores_read(&job.cores);

    sigemptyset(&job.watched);
    for (size_t i = 0; i < TUTTI_COUNT_OF(watched); i++)
        sigaddset(&job.watched, watched[i]);
    sigprocmask(SIG_BLOCK, &job.watched, &job.callers_mask);
    tutti_children_adopt();

    pid_t keeper = fork();
    if (keeper < 0)
        tutti_die("cannot start the job: %s", strerror(errno));
    if (keeper == 0)
        _exit(keep(&job));

    sigset_t received;
    int wait_status = relay_signals(&job.watched, keeper, &received);
    if (WIFSIGNALED(wait_status)) {
        tutti_children_kill();
        tutti_die("the job's keeper was killed by signal %d", WTERMSIG(wait_status));
    }

    /* A shell stops its script only if the command itself died of the interrupt. */
    int status = WEXITSTATUS(wait_status);
    if (status > STATUS_SIGNALLED && sigismember(&received, status - STATUS_SIGNALLED) == 1) {
        sigprocmask(SIG_SETMASK, &job.callers_mask, NULL);
        raise(status - STATUS_SIGNALLED);
    }
    return status;
}
