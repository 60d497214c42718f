#include "cli/suite/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/children.h"
#include "cli/suite/paths.h"
#include "cli/variables.h"

#define NEVER UINT64_MAX
/* Whoever interrupts a run will not wait long, whatever the plan allows. */
#define INTERRUPT_TO_KILL_NS (2 * TUTTI_SECOND_NS)
#define LOG_CHECK_NS (TUTTI_SECOND_NS / 4)

/* All that a keeper needs. It cannot reach the pool, so `words` holds copies of the strings. */
struct order {
    char **argv, **settings; /* each ends with NULL */
    char *folder, *log;
    char *scratch; /* the template of a TMPDIR of its own, or empty */
    double timeout, kill_after;
    size_t most_log_bytes;
    char **words;
};

/* The array and its strings are one block on the heap. */
static char **copy_to_heap(struct tutti_words words)
{
    size_t bytes = words.count * sizeof(char *);
    for (size_t i = 0; i < words.count; i++)
        bytes += words.items[i] ? strlen(words.items[i]) + 1 : 0;
    char **copies = tutti_allocate(bytes, 1), *end = (char *)(copies + words.count);
    for (size_t i = 0; i < words.count; i++) {
        if (words.items[i]) {
            copies[i] = end;
            end = stpcpy(end, words.items[i]) + 1;
        }
    }
    return copies;
}

static struct order write_order(const struct tutti_suite_test *test, const struct tutti_command *command,
                                const char *log)
{
    size_t mark = tutti_pool_bytes();
    struct tutti_words words = { 0 };
    const char *scratch = tutti_path_from(tutti_variable_get("TMPDIR", "/tmp"), "tutti-XXXXXX");
    TUTTI_WORDS_ADD(&words, command->folder, log, command->needs_own_tmpdir ? scratch : "");
    size_t first_argument = words.count;
    tutti_words_extend(&words, command->argv);
    tutti_words_add(&words, NULL);
    size_t first_setting = words.count;
    for (size_t i = 0; i < command->environment.count; i++) {
        const struct tutti_pair *variable = &command->environment.pairs[i];
        tutti_words_add(&words, tutti_text("%s=%s", variable->key, (const char *)variable->value));
    }
    TUTTI_WORDS_ADD(&words, tutti_text("PWD=%s", command->folder), NULL);
    char **copies = copy_to_heap(words);
    tutti_pool_rewind(mark);
    return (struct order){ .argv = copies + first_argument,
                           .settings = copies + first_setting,
                           .folder = copies[0],
                           .log = copies[1],
                           .scratch = copies[2],
                           .timeout = test->timeout,
                           .kill_after = test->kill_after,
                           .most_log_bytes = test->most_log_bytes,
                           .words = copies };
}

static _Noreturn void become_command(const struct order *order, struct tutti_ending *ending)
{
    sigset_t none;
    sigemptyset(&none);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setpgid(0, 0);
    for (char **setting = order->settings; *setting; setting++)
        putenv(*setting);

    /* Each open() takes the lowest descriptor, whichever of the three the runner was started with. */
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    if (open("/dev/null", O_RDONLY) == STDIN_FILENO &&
        open(order->log, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, DEFFILEMODE) == STDOUT_FILENO &&
        dup2(STDOUT_FILENO, STDERR_FILENO) >= 0 && chdir(order->folder) == 0) {
        sigprocmask(SIG_SETMASK, &none, NULL);
        execvp(order->argv[0], order->argv);
    }
    ending->start_error = errno;
    _exit(EXIT_FAILURE);
}

static uint64_t after(double seconds)
{
    return tutti_now_ns() + (uint64_t)(seconds * TUTTI_SECOND_NS);
}

static bool has_flooded(const struct order *order)
{
    struct stat log;
    return order->most_log_bytes && stat(order->log, &log) == 0 &&
           (size_t)log.st_size > order->most_log_bytes;
}

static bool has_child(idtype_t kind, pid_t id)
{
    siginfo_t child;
    return waitid(kind, (id_t)id, &child, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* Returns once the command has ended, or must be killed. After SIGTERM its whole group has time to end, since
 * the command may be a script that dies at once while its launcher still has ranks to stop. */
static void watch(const struct order *order, pid_t leader, struct tutti_ending *ending)
{
    sigset_t watched;
    sigemptyset(&watched);
    sigaddset(&watched, SIGCHLD);
    sigaddset(&watched, SIGTERM);
    uint64_t deadline_ns = order->timeout > 0 ? after(order->timeout) : NEVER;
    for (;;) {
        if (has_flooded(order)) {
            ending->cause = TUTTI_FLOODED;
            return;
        }
        siginfo_t child = { 0 };
        if (waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) ||
            (ending->cause == TUTTI_ENDED ? child.si_pid == leader : !has_child(P_PGID, leader)))
            return;
        uint64_t now_ns = tutti_now_ns();
        bool is_due = now_ns >= deadline_ns;
        int *status = child.si_pid == leader ? &ending->wait_status : NULL;
        if (child.si_pid && waitpid(child.si_pid, status, 0) > 0 && !is_due)
            continue;
        struct timespec left = tutti_timespec_of(tutti_min(deadline_ns - now_ns, LOG_CHECK_NS));
        if (!is_due && sigtimedwait(&watched, NULL, &left) != SIGTERM)
            continue;

        if (ending->cause == TUTTI_ENDED) {
            ending->cause = is_due ? TUTTI_TIMED_OUT : TUTTI_INTERRUPTED;
            deadline_ns = after(order->kill_after);
            kill(-leader, SIGTERM);
        } else if (is_due) {
            return;
        }
        if (!is_due)
            deadline_ns = tutti_min(deadline_ns, tutti_now_ns() + INTERRUPT_TO_KILL_NS);
    }
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    (void)status, (void)type, (void)position;
    remove(path);
    return 0;
}

static void keep(const struct order *order, struct tutti_ending *ending)
{
    bool has_scratch = *order->scratch && mkdtemp(order->scratch);
    if (has_scratch)
        tutti_variable_set("TMPDIR", order->scratch, true);

    uint64_t start_ns = tutti_now_ns();
    ending->cause = TUTTI_ENDED;
    pid_t leader = fork();
    if (leader == 0)
        become_command(order, ending);
    if (leader < 0) {
        ending->start_error = errno;
    } else {
        setpgid(leader, leader);
        watch(order, leader, ending);
        ending->seconds = (double)(tutti_now_ns() - start_ns) / TUTTI_SECOND_NS;
    }
    /* Until the command is reaped, its id cannot pass to a stranger. */
    if (leader > 0 && has_child(P_PID, leader)) {
        kill(-leader, SIGKILL);
        kill(leader, SIGKILL);
        waitpid(leader, &ending->wait_status, 0);
    }
    if (waitpid(-1, NULL, WNOHANG) >= 0)
        tutti_children_kill();
    if (has_scratch)
        nftw(order->scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

pid_t tutti_keeper_start(const struct tutti_suite_test *test, const struct tutti_command *command,
                         const char *log, struct tutti_ending *ending)
{
    *ending = (struct tutti_ending){ 0 };
    struct order order = write_order(test, command, log);
    pid_t runner = getpid(), keeper = fork();
    if (keeper < 0)
        *ending = (struct tutti_ending){ .cause = TUTTI_ENDED, .start_error = errno };
    if (keeper != 0) {
        free((void *)order.words);
        return keeper;
    }

    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "tutti-keeper");
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    setpgid(0, 0);
    tutti_children_adopt();
    if (getppid() == runner)
        keep(&order, ending);
    _exit(EXIT_SUCCESS);
}
