/* Environment variables, the log among them. */
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "support/batch.h"
#include "support/comms.h"
#include "support/system.h"

#define NO_LOG_SETTINGS "NCCL_DEBUG", "NCCL_DEBUG_SUBSYS", "NCCL_DEBUG_FILE"

static void comm_live(void)
{
    struct tutti_test_rank *ranks = ranks_create_all(2, NULL);
    comm_exercise(ranks);
    ranks_destroy_all(ranks);
}

static void warning_cause(void)
{
    TUTTI_ASSERT_RESULT(ncclGetVersion(NULL), ncclInvalidArgument);
}

TUTTI_TEST_ISOLATED(Settings, BadValuesAreRefusedByName, HOST, QUIET)
{
    static const char *const bad[][2] = {
        { "TUTTI_DEVICE", "cpu" },
        { "TUTTI_CPU", "sse" },
        { "TUTTI_CORES", "2" },
        { "TUTTI_TIMEOUT", "5" },
        { "TUTTI_TIMEOUT", "-1s" },
        { "TUTTI_TIMEOUT", "2 weeks" },
        { "TUTTI_RANKS", "four" },
        { "TUTTI_RANK", "-1" },
        { "TUTTI_TIMEOUT", "99999999999999h" },
        { "NCCL_PROTO", "LL,Simpel" },
        { "NCCL_PROTO", "^LL,LL128,Simple" },
        { "TUTTI_GPU_PATH", "off" },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(bad); i++) {
        ncclComm_t comm;
        setenv(bad[i][0], bad[i][1], 1);
        ASSERT_REFUSED(ncclCommInitAll(&comm, 1, NULL), ncclInvalidArgument, bad[i][0]);
        TUTTI_ASSERT_CONTAINS(ncclGetLastError(NULL), bad[i][1]);
        unsetenv(bad[i][0]);
    }
    comm_live();
}

TUTTI_TEST_ISOLATED(Settings, EveryDefaultIsAccepted, HOST, .clean_env = true)
{
    struct tutti_test_log *output = tutti_test_output_begin();
    int count = 0;
    for (const struct tutti_setting *setting; (setting = tutti_setting_get(count)); count++) {
        TUTTI_ASSERT_MSG(*setting->help, "%s has no help", setting->name);
        setenv(setting->name, setting->initial, 1);
    }
    TUTTI_ASSERT(count > 0 && !tutti_setting_get(-1));
    comm_live();
    TUTTI_ASSERT_LACKS(tutti_test_log_text(output), "\n");
    tutti_test_log_end(output);
}

TUTTI_TEST_ISOLATED(Settings, AMisspeltNameGetsAHint, HOST,
                    .env = { "TUTTI_TIMOUT=1s", "TUTTI_NOTHING_LIKE_IT=1", "TUTTI_TEST_ANYTHING=1",
                             "TUTTI_LEVEL=0" })
{
    struct tutti_test_log *log = tutti_test_log_begin(NULL, NULL);
    comm_live();
    comm_live();
    const char *text = tutti_test_log_text(log);
    TUTTI_ASSERT_CONTAINS(text, "TUTTI_TIMOUT is not a setting; did you mean TUTTI_TIMEOUT?");
    TUTTI_ASSERT_CONTAINS(text, "TUTTI_NOTHING_LIKE_IT");
    TUTTI_ASSERT_LACKS(text, "TUTTI_TEST_");
    TUTTI_ASSERT_LACKS(text, "TUTTI_LEVEL");
    TUTTI_ASSERT_EQ(text_count(text, "did you mean"), 1);
    tutti_test_log_end(log);
}

static bool goes_direct(struct tutti_test_rank *ranks, size_t bytes)
{
    struct tutti_test_log *log = tutti_test_log_begin("INFO", "TUNING");
    struct batch batch = batch_create(ranks, (struct batch_options){ 0 });
    batch_add_each_collective(&batch, ncclInt8, bytes);
    batch_run(&batch);
    bool is_direct = text_has_word(tutti_test_log_text(log), "direct");
    tutti_test_log_end(log);
    return is_direct;
}

TUTTI_TEST_ISOLATED(Settings, ProtocolsChooseTheRoutes, HOST)
{
    static const struct {
        const char *list;
        bool short_is_direct, long_is_direct;
    } choices[] = {
        { "", false, true },
        { "simple", true, true },
        { "^Simple", false, false },
        { "LL128, Simple", false, true },
        { "LL;allreduce:Simple", false, false },
        { "allreduce:^LL128", false, true },
    };
    for (size_t i = 0; i < TUTTI_COUNT_OF(choices); i++) {
        tutti_test_note("NCCL_PROTO=%s", choices[i].list);
        setenv("NCCL_PROTO", choices[i].list, 1);
        struct tutti_test_rank *ranks = ranks_create_all(2, NULL);
        TUTTI_ASSERT_EQ(goes_direct(ranks, 100), choices[i].short_is_direct);
        TUTTI_ASSERT_EQ(goes_direct(ranks, TUTTI_MIB), choices[i].long_is_direct);
        ranks_destroy_all(ranks);
    }
}

TUTTI_TEST_ISOLATED(Settings, DeviceNoneGivesHostRanksWithoutTheDriver, .env = { "TUTTI_DEVICE=none" })
{
    struct tutti_test_rank *ranks = ranks_create_all(2, NULL);
    TUTTI_ASSERT_EQ(ranks->device, -1);
    comm_exercise(ranks);
    char *maps = file_read("/proc/self/maps");
    TUTTI_ASSERT_LACKS(maps, "libcuda.so");
    free(maps);
    ranks_destroy_all(ranks);
}

TUTTI_TEST_ISOLATED(Settings, DeviceGpuFailsWithoutOne,
                    .env = { "TUTTI_DEVICE=gpu", "CUDA_VISIBLE_DEVICES=-1", "NCCL_DEBUG=NONE" })
{
    ncclComm_t comm;
    TUTTI_ASSERT(ncclCommInitRank(&comm, 1, shared_id_create(self), 0) != ncclSuccess);
    ASSERT_MESSAGE_NAMES("GPU");
}

TUTTI_TEST_RANKS(Log, AHealthyRunPrintsNothing, EXACTLY(2), .env = { NO_LOG_SETTINGS })
{
    struct tutti_test_log *output = tutti_test_output_begin();
    struct tutti_test_rank *ranks = ranks_join_again(self, NULL);
    comm_exercise(ranks);
    ranks_destroy(ranks);
    TUTTI_ASSERT_LACKS(tutti_test_log_text(output), "\n");
    tutti_test_log_end(output);
}

TUTTI_TEST_ISOLATED(Log, GoesToStandardErrorByDefault,
                    .variants = { "NCCL_DEBUG", "NCCL_DEBUG=", "NCCL_DEBUG_FILE=" }, .clean_env = true)
{
    int ends[2];
    TUTTI_ASSERT_EQ(pipe(ends), 0);
    int usual = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    warning_cause();
    dup2(usual, STDERR_FILENO);
    char *text = descriptor_drain(ends[0]);
    TUTTI_ASSERT_CONTAINS(text, "NCCL WARN");
    TUTTI_ASSERT_CONTAINS(text, ncclGetLastError(NULL));
    TUTTI_ASSERT_EQ(text_count(text, "\n"), 1);
    free(text);
}

TUTTI_TEST(Log, EachLevelAddsToTheLast, HOST)
{
    static const char *const levels[] = { "NONE", "VERSION", "warn", "INFO", "TRACE" };
    static const char *const marks[] = { NULL, "NCCL version 2.", "NCCL WARN", "NCCL INFO" };
    for (tutti_log_level level = 0; level <= TUTTI_LOG_TRACE; level++) {
        tutti_test_note("NCCL_DEBUG=%s", levels[level]);
        struct tutti_test_log *log = tutti_test_log_begin(levels[level], NULL);
        comm_live();
        warning_cause();
        for (tutti_log_level mark = 1; mark <= TUTTI_LOG_INFO; mark++) {
            TUTTI_ASSERT_EQ(strstr(tutti_test_log_text(log), marks[mark]) != NULL, mark <= level);
            TUTTI_ASSERT_EQ(tutti_log_enabled(mark), mark <= level);
        }
        tutti_test_log_end(log);
    }
}

TUTTI_TEST(Log, SubsystemsChooseWhatInfoShows, HOST)
{
    static const struct {
        const char *list;
        bool collectives, sends;
    } choices[] = { { NULL, false, false },   { "", false, false },        { "COLL", true, false },
                    { "p2p", false, true },   { "ALL", true, true },       { "NET,P2P,COLL", true, true },
                    { "^COLL", false, true }, { "^P2P,INIT", true, false } };
    for (size_t i = 0; i < TUTTI_COUNT_OF(choices); i++) {
        struct tutti_test_log *log = tutti_test_log_begin("INFO", choices[i].list);
        comm_live();
        tutti_test_note("NCCL_DEBUG_SUBSYS=%s", choices[i].list ? choices[i].list : "(unset)");
        TUTTI_ASSERT_EQ(strstr(tutti_test_log_text(log), "calls ncclAllGather") != NULL,
                        choices[i].collectives);
        TUTTI_ASSERT_EQ(strstr(tutti_test_log_text(log), "ncclSend") != NULL, choices[i].sends);
        tutti_test_log_end(log);
    }
}

TUTTI_TEST_ISOLATED(Log, TheFileNameTakesHostAndProcess, .env = { NO_LOG_SETTINGS })
{
    struct utsname system;
    TUTTI_ASSERT_EQ(uname(&system), 0);
    char *folder = folder_create(), *pattern = text_format("%s/%%h.%%p.log", folder);
    char *path = text_format("%s/%s.%d.log", folder, system.nodename, getpid());
    setenv("NCCL_DEBUG_FILE", pattern, 1);
    ncclResetDebugInit();

    struct tutti_test_log *output = tutti_test_output_begin();
    warning_cause();
    TUTTI_ASSERT_LACKS(tutti_test_log_text(output), "\n");
    tutti_test_log_end(output);
    char *text = file_take(path);
    TUTTI_ASSERT_CONTAINS(text, ncclGetLastError(NULL));
    free(text);
    free(path);
    free(pattern);
    folder_remove(folder);
}

TUTTI_TEST_ISOLATED(Log, AFileThatCannotBeOpenedLosesNoWarning,
                    .env = { "NCCL_DEBUG", "NCCL_DEBUG_FILE=/dev/null/log" })
{
    struct tutti_test_log *output = tutti_test_output_begin();
    warning_cause();
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(output), "NCCL_DEBUG_FILE");
    TUTTI_ASSERT_CONTAINS(tutti_test_log_text(output), ncclGetLastError(NULL));
    tutti_test_log_end(output);
}

TUTTI_TEST_RANKS(Log, EachThreadHasItsOwnLastError, EXACTLY(2), .layouts = TUTTI_TEST_THREADS, HOST, QUIET)
{
    TUTTI_ASSERT_RESULT(self->rank ? ncclGetVersion(NULL) : ncclGetUniqueId(NULL), ncclInvalidArgument);
    tutti_test_barrier();
    comm_exercise(self);
    ASSERT_MESSAGE_NAMES(self->rank ? "version" : "uniqueId");
}
