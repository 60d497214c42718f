/* tutti replay. Each log gets a process, which records itself, and the report is on those logs. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/args.h"
#include "cli/commands.h"
#include "cli/launch.h"
#include "cli/replay/player.h"
#include "cli/trace/verdict.h"
#include "cli/variables.h"

static const char usage[] =
    "usage: tutti replay [--summary] LOG...\n\n"
    "Makes the calls in a job's logs again on this machine, checks their results, and prints the time and\n"
    "bandwidth of each. GPU ranks share the GPUs that are here, or become host ranks if there are none or\n"
    "TUTTI_DEVICE=none.\n\n"
    "  -s, --summary  leave out the line for each call\n";

struct process {
    pid_t pid;
    char *path; /* of its own log */
    FILE *log;
};

static void check_job(const struct tutti_job *job)
{
    for (const struct tutti_joined_comm *comm = job->comms; comm; comm = comm->next)
        for (int rank = 0; rank < comm->ranks; rank++)
            if (!comm->members[rank].rank)
                tutti_die("no log has rank %d of communicator %08" PRIx32 ", and a replay needs them all",
                          rank, tutti_short_name(comm->name));
    if (!job->comms)
        tutti_die("these logs have no communicator to make again");
    double needed = 0, memory = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < job->log_count; i++)
        needed += job->logs[i]->largest_group_bytes;
    if (needed > memory)
        tutti_die("the largest calls of these logs need %.1f GiB of buffers, and this machine has %.1f",
                  needed / (1 << 30), memory / (1 << 30));
}

/* Returns the folder that it has made for the processes' logs, unless the user wants them kept. */
static char *prepare_environment(void)
{
    tutti_launch_prepare_cuda();
    tutti_variable_set("TUTTI_TIMEOUT", "1m", false);
    tutti_variable_set("NCCL_DEBUG", "NONE", false); /* the report has the errors */
    if (strcmp(tutti_variable_get("RCCL_LATENCY_PROFILER", ""), "1") != 0)
        tutti_variable_set("RCCL_LATENCY_PROFILER", "quiet", true);
    /* These would make different communicators one, or block a thread that has several ranks. */
    unsetenv("NCCL_COMM_ID");
    unsetenv("NCCL_COMM_BLOCKING");
    if (tutti_variable_get("RCCL_REPLAY_FILE", NULL))
        return NULL;
    static char folder[PATH_MAX];
    char pattern[PATH_MAX + 8];
    snprintf(folder, sizeof folder, "%s/tutti-replay-XXXXXX", tutti_variable_get("TMPDIR", P_tmpdir));
    if (!mkdtemp(folder))
        tutti_die("cannot make %s: %s", folder, strerror(errno));
    snprintf(pattern, sizeof pattern, "%s/log", folder);
    tutti_variable_set("RCCL_REPLAY_FILE", pattern, true);
    return folder;
}

/* A temporary log loses its name at once, so nothing is left however the replay ends. */
static void start(struct process *process, const struct tutti_log *log, struct tutti_stage *stage,
                  bool is_temporary)
{
    int ends[2];
    pid_t parent = getpid();
    if (pipe2(ends, O_CLOEXEC) != 0 || (process->pid = fork()) < 0)
        tutti_die("cannot start a process for %s: %s", log->input.path, strerror(errno));
    if (process->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        const char *path = getppid() == parent ? tutti_recording_path() : NULL;
        if (!path || write(ends[1], path, strlen(path)) < 0)
            _exit(EXIT_FAILURE);
        close(ends[0]);
        close(ends[1]);
        tutti_play(log, stage);
    }
    close(ends[1]);
    process->path = tutti_allocate(PATH_MAX, 1);
    process->log = read(ends[0], process->path, PATH_MAX - 1) > 0 ? fopen(process->path, "re") : NULL;
    close(ends[0]);
    if (is_temporary)
        unlink(process->path);
}

static void await_all(const struct process *processes, const struct tutti_job *job, struct tutti_stage *stage)
{
    int status;
    for (pid_t pid; (pid = wait(&status)) > 0;)
        for (size_t i = 0; i < job->log_count; i++)
            if (processes[i].pid == pid && status && !atomic_exchange(&stage->has_failed, true))
                snprintf(stage->failure, sizeof stage->failure, "the process for %s ended: %s",
                         job->logs[i]->input.path,
                         WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it failed");
}

static bool report(const struct process *processes, const struct tutti_job *recorded,
                   const struct tutti_stage *stage, bool lists)
{
    static struct tutti_job job;
    for (size_t i = 0; i < recorded->log_count; i++)
        tutti_job_add(&job, processes[i].path, processes[i].log);
    if (lists)
        tutti_timings_write_heading(job.listing = stdout);
    bool is_sound = tutti_job_read(&job, stderr);
    fputs(lists ? "\n" : "", stdout);
    is_sound = is_sound && !tutti_verdicts_write(stdout, &job, false);
    tutti_timings_write(stdout, &job.timings);
    tutti_job_free(&job);

    printf("\n%" PRIu64 " of %" PRIu64 " calls replayed, on %" PRIu64 " GPU ranks and %" PRIu64
           " host ranks, and %" PRIu64 " checked\n",
           stage->calls, recorded->calls, stage->gpu_ranks, stage->host_ranks,
           stage->calls - stage->unchecked_calls);
    if (recorded->other_transfers)
        printf("%" PRIu64 " one-sided or tagged calls were left out\n", recorded->other_transfers);
    if (stage->has_failed || !is_sound)
        printf("FAILED: %s\n", stage->has_failed ? stage->failure : "the ranks' calls do not match");
    return is_sound && !stage->has_failed;
}

static bool replay(const struct tutti_job *job, bool lists)
{
    size_t stage_bytes = sizeof(struct tutti_stage) + job->comm_count * sizeof(struct tutti_shared_id);
    struct tutti_stage *stage =
        mmap(NULL, stage_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (stage == MAP_FAILED)
        tutti_die("out of memory");
    static struct process *processes; /* the children exit with it, and a leak checker must find it */
    processes = tutti_allocate(job->log_count, sizeof *processes);
    const char *folder = prepare_environment();
    signal(SIGCHLD, SIG_DFL);
    size_t started = 0;
    for (; started < job->log_count && (!started || processes[started - 1].log); started++)
        start(&processes[started], job->logs[started], stage, folder);
    if (folder)
        rmdir(folder);
    if (!processes[started - 1].log)
        tutti_die("cannot record the replay in %s", getenv("RCCL_REPLAY_FILE"));
    await_all(processes, job, stage);
    return report(processes, job, stage, lists);
}

int tutti_replay_main(int argc, char **argv)
{
    static const struct option known[] = { { "summary", no_argument, NULL, 's' },
                                           { "help", no_argument, NULL, 'h' },
                                           { 0 } };
    static struct tutti_job job;
    char flag[TUTTI_FLAG_BYTES], **logs = argv + optind;
    int log_count = 0;
    bool lists = true;
    for (int letter; (letter = tutti_args_next_among(argc, argv, known, flag, logs, &log_count)) != -1;) {
        if (letter == 'h')
            return fputs(usage, stdout), EXIT_SUCCESS;
        lists = false;
    }
    if (!log_count)
        tutti_die_of_usage("replay needs the logs of a job");
    tutti_job_add_files(&job, logs, log_count);
    if (!tutti_job_read(&job, stderr))
        return EXIT_FAILURE;
    check_job(&job);
    return replay(&job, lists) ? EXIT_SUCCESS : EXIT_FAILURE;
}
