/* What default containers take away. Each rank's confinement is a forked child's, and ends with it. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "failures/namespaces.h"
#include "failures/process.h"
#include "failures/trial.h"

#define CONFINED EXACTLY(3), PROCESSES, HOST, QUIET

/* Every route gives right results, and a rank that then goes missing is noticed. Gives the log. */
static const char *job_run(struct tutti_test_rank *self)
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "INIT,SHM");
    struct tutti_test_rank *rank = ranks_join_again(self, NULL);
    struct batch batch =
        batch_create(rank, (struct batch_options){ .memories = MEMORY_BIT(TUTTI_KIT_MEM_ALLOC) });
    batch_add_each_collective(&batch, ncclFloat32, 3);
    batch_add_each_collective(&batch, ncclFloat32, 200000);
    for (int i = 0; i < 2; i++)
        batch_add(&batch, CALL(SEND_RECV, Int8, .count = 3 << 20));
    batch_run(&batch);
    batch = batch_create(rank, (struct batch_options){ 0 });
    batch_add(&batch, CALL(SCATTER, Int8, .count = 6 << 20, .root = 2));
    batch_run(&batch);
    static char text[4096];
    snprintf(text, sizeof text, "%s", tutti_test_log_text(log));
    tutti_test_log_end(log);

    struct trial trial = trial_create(rank, false);
    if (rank->rank == 1)
        sleep_us(100000); /* long enough to be examined */
    TUTTI_ASSERT_OK(trial_run(&trial, rank, MEETING));
    if (rank->rank != 1) {
        uint64_t started_ns = tutti_now_ns();
        ASSERT_REFUSED(trial_run(&trial, rank, MEETING), ncclRemoteError, "rank 1");
        ASSERT_WITHIN(started_ns, 1000);
        broken_comm_end(rank, ncclRemoteError);
    }
    return text;
}

#define FALLBACK "buffers will be staged"

/* Rank 2 is the root of the job's long scatter. */
static void staging_check(const char *log, const struct tutti_test_rank *self, bool has_buffers_staged)
{
    if (has_buffers_staged)
        TUTTI_ASSERT_CONTAINS(log, FALLBACK);
    if (self->rank == 2)
        TUTTI_ASSERT_CONTAINS(log, "scatters will be staged");
}

#define CONTAINER(name)                                                \
    static void name##_run(struct tutti_test_rank *self);              \
    TUTTI_TEST_RANKS(Containers, name, CONFINED)                       \
    {                                                                  \
        other_threads_await_sleep();                                   \
        TUTTI_ASSERT_EQ(child_wait(child_start(name##_run, self)), 0); \
    }                                                                  \
    static void name##_run(struct tutti_test_rank *self)

/* Yama allows that, as it does between siblings, only to the privileged. An emulator lacks the call. */
static bool is_parents_memory_readable(void)
{
    static char byte;
    return prctl(PR_GET_SECCOMP) <= 0 && process_vm_readv(getppid(), &(struct iovec){ &(char){ 0 }, 1 }, 1,
                                                          &(struct iovec){ &byte, 1 }, 1, 0) == 1;
}

CONTAINER(Unconfined)
{
    const char *log = job_run(self);
    TUTTI_ASSERT_LACKS(log, FALLBACK);
    if (is_parents_memory_readable())
        TUTTI_ASSERT_LACKS(log, "scatters will be staged");
}

CONTAINER(DevShmIsTinyFullOrReadOnly)
{
    namespaces_enter(0);
    tmpfs_mount("/dev/shm", self->rank == 2 ? MS_RDONLY : 0);
    if (self->rank == 1)
        file_write("/dev/shm/full", "of one page");
    job_run(self);
}

CONTAINER(SystemCallsAreDenied)
{
#define DENY(call) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##call, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM)
    struct sock_filter rules[] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_process_vm_readv, 0, 1),
                                   BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
                                   DENY(process_vm_writev),
                                   DENY(pidfd_open),
                                   DENY(pidfd_getfd),
                                   DENY(membarrier),
                                   BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
    struct sock_fprog program = { TUTTI_COUNT_OF(rules), rules };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        TUTTI_TEST_SKIP("needs seccomp: %s", strerror(errno));
    TUTTI_ASSERT(syscall(SYS_pidfd_open, getpid(), 0) < 0 && errno == EPERM);
    staging_check(job_run(self), self, false);
}

static void job_run_as_pid_1(struct tutti_test_rank *self)
{
    TUTTI_ASSERT_EQ(getpid(), 1);
    staging_check(job_run(self), self, true);
}

CONTAINER(PidNamespacesAreSeparate)
{
    namespaces_enter(CLONE_NEWPID);
    TUTTI_ASSERT_EQ(child_wait(child_start(job_run_as_pid_1, self)), 0);
}

static void lose_a_message_as_pid_1(struct tutti_test_rank *self)
{
    enum { BYTES = 3 << 20 };
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "SHM");
    struct tutti_test_rank *rank = ranks_join_again(self, NULL);
    void *block;
    TUTTI_ASSERT_OK(ncclMemAlloc(&block, BYTES));
    if (rank->rank == 1)
        TUTTI_ASSERT_OK(ncclRecv(block, BYTES, ncclChar, 0, rank->comm, NULL));
    if (rank->rank != 0) {
        TUTTI_ASSERT_OK(tutti_barrier(rank->comm, NULL));
        TUTTI_ASSERT_OK(ncclCommDestroy(rank->comm));
        return;
    }
    TUTTI_ASSERT_OK(ncclSend(block, BYTES, ncclChar, 1, rank->comm, NULL));
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(log), "messages to rank 1 will be staged");
    TUTTI_ASSERT_OK(ncclSend(block, 1, ncclChar, 1, rank->comm, NULL));
    TUTTI_ASSERT_OK(tutti_barrier(rank->comm, NULL));
    ASSERT_REFUSED(ncclCommFinalize(rank->comm), ncclRemoteError, "rank 1");
    tutti_test_log_end(log);
}

CONTAINER(ADeclinedLoanHidesNoLostMessage)
{
    namespaces_enter(CLONE_NEWPID);
    TUTTI_ASSERT_EQ(child_wait(child_start(lose_a_message_as_pid_1, self)), 0);
}

/* Only one rank hides its files, and all fall back together. */
CONTAINER(TheUserIsNotRoot)
{
    enum { NOBODY = 65534 };
    if (geteuid() == 0 && (setgid(NOBODY) != 0 || setuid(NOBODY) != 0))
        TUTTI_TEST_SKIP("needs a user other than root: %s", strerror(errno));
    prctl(PR_SET_DUMPABLE, self->rank != 2);
    setenv("TMPDIR", "/tmp", 1);
    staging_check(job_run(self), self, true);
}

/* A quota stops and restarts all of a container's processes, which signals do here. */
CONTAINER(TheCpuHasAQuota)
{
    namespaces_enter(0);
    tmpfs_mount("/sys/fs/cgroup", 0);
    file_write("/sys/fs/cgroup/cpu.max", "50000 100000\n");
    pid_t rank = getpid();
    atomic_bool *is_over =
        mmap(NULL, sizeof *is_over, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t throttle = fork();
    if (throttle == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        for (int turn = 0; getppid() == rank && (turn % 2 || !*is_over); turn++, sleep_us(5000))
            kill(rank, turn % 2 ? SIGCONT : SIGSTOP);
        _exit(0);
    }
    TUTTI_ASSERT_CONTAINS(job_run(self), "under a quota");
    /* LeakSanitizer stops the threads at exit, and waits for ever if a SIGCONT cancels that. */
    *is_over = true;
    TUTTI_ASSERT_EQ(child_wait(throttle), 0);
}

/* More ranks than descriptors, and many communicators. */
TUTTI_TEST_RANKS(Containers, FewDescriptors, EXACTLY(300), PROCESSES, HOST, .isolated = true,
                 .timeout_s = 180)
{
    TUTTI_ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 256, 256 }), 0);
    struct tutti_test_rank *rank = ranks_join_again(self, NULL);
    struct batch batch = batch_create(rank, (struct batch_options){ 0 });
    batch_add(&batch, MEETING);
    batch_run(&batch);
    ranks_destroy(rank);
}
