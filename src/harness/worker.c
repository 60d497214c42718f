#include "harness/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "harness/cases.h"
#include "harness/ranks.h"
#include "harness/support.h"
#include "kit/stream.h"

static struct tutti_order order;
static bool serving;
static _Thread_local int rank_offset;
static _Thread_local char note[TUTTI_NOTE_BYTES];

const struct tutti_order *tutti_worker_order(void)
{
    return &order;
}

int tutti_worker_rank(void)
{
    return order.rank + rank_offset;
}

void tutti_worker_rank_set(int rank)
{
    rank_offset = rank - order.rank;
}

uint64_t tutti_test_seed(void)
{
    return order.seed;
}

static void group_kill(int signal_number)
{
    (void)signal_number;
    kill(0, SIGKILL);
}

/* A supervisor's channels close a moment before the signal of its death comes. */
static void supervisor_require(void)
{
    struct pollfd channel = { TUTTI_WORKER_CHANNEL_FD, 0, 0 };
    if (poll(&channel, 1, 0) > 0 && channel.revents & POLLHUP)
        group_kill(SIGHUP);
}

static void report_send(const struct tutti_report *report)
{
    if (TEMP_FAILURE_RETRY(send(TUTTI_WORKER_CHANNEL_FD, report, sizeof *report, MSG_NOSIGNAL)) < 0) {
        supervisor_require();
        tutti_harness_quit("could not reach the supervisor: %s", strerror(errno));
    }
}

static void tell(enum tutti_state state, const char *text)
{
    if (!serving)
        tutti_harness_quit("outside any case: %s", text);
    struct tutti_report report = { .state = state, .site = tutti_ranks_site() };
    snprintf(report.data, sizeof report.data, "%s", text);
    fflush(stdout);
    report_send(&report);
}

static bool receive(void *message, size_t bytes)
{
    if (TEMP_FAILURE_RETRY(recv(TUTTI_WORKER_CHANNEL_FD, message, bytes, 0)) == (ssize_t)bytes)
        return true;
    supervisor_require();
    return false;
}

void tutti_worker_meet(void *data, size_t bytes, bool gives)
{
    struct tutti_report report = { .state = TUTTI_MEETING, .bytes = gives ? bytes : 0 };
    if (report.bytes)
        memcpy(report.data, data, bytes);
    report_send(&report);
    if (!receive(&report, sizeof report))
        tutti_harness_quit("lost the supervisor");
    TUTTI_ASSERT_MSG(report.bytes == bytes, "expected %zu shared bytes, but got %zu", bytes, report.bytes);
    if (bytes)
        memcpy(data, report.data, bytes);
}

/* The supervisor keeps one note for each process, so it hears the first rank's, and a failing thread's. */
void tutti_test_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    if (rank_offset == 0)
        tell(TUTTI_RUNNING, note);
}

/* Exiting here would make the other ranks fail too, and bury the cause. */
void tutti_worker_end(enum tutti_state state, const char *reason)
{
    if (*note)
        tell(TUTTI_RUNNING, note);
    tell(state, reason);
    for (;;)
        pause();
}

void tutti_test_die(void)
{
    tell(TUTTI_DIED, "");
    for (;;)
        raise(SIGKILL);
}

/* However the supervisor ends, this process and its children end too. */
static void supervisor_follow(void)
{
    sigset_t hangup;
    sigemptyset(&hangup);
    sigaddset(&hangup, SIGHUP);
    signal(SIGHUP, group_kill);
    sigprocmask(SIG_UNBLOCK, &hangup, NULL);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
}

/* A worker keeps its rank, and so moves once, before it has any thread. */
static void machine_enter(void)
{
    const char *list = tutti_variable_get("TUTTI_TEST_MACHINES", NULL), *entry = list;
    if (!list)
        return;
    for (int rank = 0; rank < order.rank; rank++)
        entry = strchr(entry, ',') ? strchr(entry, ',') + 1 : list;
    char machine[PATH_MAX];
    snprintf(machine, sizeof machine, "%.*s", (int)strcspn(entry, ","), entry);
    if (*machine != '/') {
        setenv("NCCL_HOSTID", machine, 1);
        return;
    }
    int network = open(machine, O_RDONLY | O_CLOEXEC);
    TUTTI_ASSERT_MSG(network >= 0 && setns(network, CLONE_NEWNET) == 0, "could not enter %s: %s", machine,
                     strerror(errno));
    close(network);
}

static void order_serve(void)
{
    const struct tutti_test_case *test = tutti_case_at(order.case_index);
    note[0] = '\0';
    /* This also shows that the supervisor was still there once this process had begun to follow it. */
    tell(TUTTI_RUNNING, note);
    if (test->options.kind == TUTTI_RANK_GPU && tutti_kit_gpu_count() == 0) {
        tell(TUTTI_UNFIT, "needs a GPU");
        return;
    }
    tutti_ranks_run(test);
    tell(TUTTI_PASSED, "");
}

int tutti_worker_main(void)
{
    if (getpgrp() != getpid() || fcntl(TUTTI_WORKER_CHANNEL_FD, F_SETFD, FD_CLOEXEC))
        tutti_harness_quit("%s is set, but no test program started this process", TUTTI_WORKER_VARIABLE);
    unsetenv(TUTTI_WORKER_VARIABLE);
    supervisor_follow();
    serving = true;
    for (bool is_first = true; receive(&order, sizeof order); is_first = false) {
        if (is_first)
            machine_enter();
        order_serve();
    }
    return 0;
}
