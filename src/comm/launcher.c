#include "comm/launcher.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static ncclResult_t read_number(const char *name, int least, int most, int *number)
{
    const char *text = tutti_variable_get(name, "");
    char *end;
    long value = strtol(text, &end, 10);
    if (end == text || *end || value < least || value > most)
        return TUTTI_FAIL(ncclInvalidArgument, "%s is \"%.64s\", but must be from %d to %d", name, text,
                          least, most);
    *number = (int)value;
    return ncclSuccess;
}

static ncclResult_t read_place(const char *rank_name, const char *size_name, struct tutti_job *job)
{
    TUTTI_TRY(read_number(size_name, 1, TUTTI_MAX_RANKS, &job->size));
    return read_number(rank_name, 0, job->size - 1, &job->rank);
}

ncclResult_t tutti_job_offer_id(struct tutti_job *job, char text[TUTTI_ID_TEXT_BYTES])
{
    ncclResult_t result = tutti_id_make(&job->id);
    tutti_hex_write(&job->id, result == ncclSuccess ? sizeof job->id : 1, text);
    return result;
}

ncclResult_t tutti_job_take_id(struct tutti_job *job, const char *text)
{
    if (job->size > TUTTI_MAX_RANKS)
        return TUTTI_FAIL(ncclInvalidArgument, "the job has %d ranks, and a communicator can have %d",
                          job->size, TUTTI_MAX_RANKS);
    if (!tutti_hex_read(text, &job->id, sizeof job->id) || !tutti_id_is_valid(&job->id))
        return TUTTI_FAIL(ncclRemoteError, "rank 0 could not make an id");
    return ncclSuccess;
}

static ncclResult_t describe_own(const struct tutti_settings *settings, struct tutti_job *job)
{
    const char *address = tutti_setting_chosen(TUTTI_SETTING_COMM_ID);
    job->size = (int)settings->values[TUTTI_SETTING_RANKS];
    job->rank = (int)settings->values[TUTTI_SETTING_RANK];
    if (job->size < 1 || job->size > TUTTI_MAX_RANKS)
        return TUTTI_FAIL(ncclInvalidArgument, "TUTTI_RANKS is %d, but must be from 1 to %d", job->size,
                          TUTTI_MAX_RANKS);
    if (job->rank >= job->size)
        return TUTTI_FAIL(ncclInvalidArgument, "TUTTI_RANK is %d, but must be from 0 to %d", job->rank,
                          job->size - 1);
    if (address && job->size > 1)
        return tutti_id_from_address("NCCL_COMM_ID", address, &job->id);
    if (job->size > 1 && !tutti_setting_chosen(TUTTI_SETTING_JOB))
        return TUTTI_FAIL(ncclInvalidArgument,
                          "TUTTI_JOB is unset; start the ranks with `tutti run`, or set NCCL_COMM_ID");
    return tutti_id_for_machine(NULL, &job->id);
}

/* torchrun's own store has MASTER_PORT. */
static ncclResult_t describe_torchrun(struct tutti_job *job)
{
    const char *address = tutti_setting_chosen(TUTTI_SETTING_COMM_ID),
               *local = tutti_variable_get("LOCAL_WORLD_SIZE", NULL);
    char next_port[300];
    int port;
    TUTTI_TRY(read_place("RANK", "WORLD_SIZE", job));
    if (address)
        return tutti_id_from_address("NCCL_COMM_ID", address, &job->id);
    TUTTI_TRY(read_number("MASTER_PORT", 1, UINT16_MAX - 1, &port));
    snprintf(next_port, sizeof next_port, "%s:%d", tutti_variable_get("MASTER_ADDR", NULL), port + 1);
    if (local && strtol(local, NULL, 10) == job->size && !tutti_setting_chosen(TUTTI_SETTING_HOST_ID))
        return tutti_id_for_machine(next_port, &job->id);
    return tutti_id_from_address("MASTER_ADDR", next_port, &job->id);
}

static ncclResult_t describe_by_exchange(bool is_pmix, struct tutti_job *job)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static unsigned exchanges;
    char name[32];
    pthread_mutex_lock(&mutex);
    snprintf(name, sizeof name, "tutti.id.%u", exchanges++);
    ncclResult_t result = is_pmix ? tutti_pmix_describe(name, job) : tutti_pmi_describe(name, job);
    pthread_mutex_unlock(&mutex);
    return result;
}

static ncclResult_t describe_srun(struct tutti_job *job)
{
    const char *address = tutti_setting_chosen(TUTTI_SETTING_COMM_ID);
    TUTTI_TRY(read_place("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", job));
    if (!address)
        return TUTTI_FAIL(
            ncclInvalidUsage,
            "the ranks cannot find each other: use srun --mpi=pmix or --mpi=pmi2, or set NCCL_COMM_ID");
    return tutti_id_from_address("NCCL_COMM_ID", address, &job->id);
}

enum launcher { NONE, OWN, TORCHRUN, PMIX, PMI, SRUN };

static bool is_set(const char *name)
{
    return tutti_variable_get(name, NULL);
}

/* Where launchers are nested, the inner ones usually come first here. */
static enum launcher launcher_find(void)
{
    const char *tasks = tutti_variable_get("SLURM_STEP_NUM_TASKS", NULL);
    return tutti_setting_chosen(TUTTI_SETTING_RANKS) || tutti_setting_chosen(TUTTI_SETTING_RANK) ? OWN
           : is_set("RANK") && is_set("WORLD_SIZE") && is_set("MASTER_ADDR")                     ? TORCHRUN
           : is_set("PMIX_RANK") && is_set("PMIX_NAMESPACE")                                     ? PMIX
           : is_set("PMI_FD")                                                                    ? PMI
           : tasks && strcmp(tasks, "1") != 0                                                    ? SRUN
                                                                                                 : NONE;
}

const char *tutti_launcher_name(void)
{
    static const char *const names[] = { NULL, "tutti run", "torchrun", "PMIx", "PMI", "srun" };
    return names[launcher_find()];
}

ncclResult_t tutti_launcher_describe(const struct tutti_settings *settings, struct tutti_job *job)
{
    switch (launcher_find()) {
    case TORCHRUN:
        return describe_torchrun(job);
    case PMIX:
        return describe_by_exchange(true, job);
    case PMI:
        TUTTI_TRY(read_place("PMI_RANK", "PMI_SIZE", job));
        return describe_by_exchange(false, job);
    case SRUN:
        return describe_srun(job);
    default:
        return describe_own(settings, job);
    }
}
