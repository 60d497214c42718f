/* settings.h: the library's own environment variables, in one table. */
#ifndef TUTTI_BASE_SETTINGS_H
#define TUTTI_BASE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>
#include <tutti.h>

/* X(id, variable, parser, default, choices, help). A choice's value is its position in the list. */
#define TUTTI_SETTINGS(X)                                                                                   \
    X(DEVICE, "TUTTI_DEVICE", choice, "auto", "auto|none|gpu",                                              \
      "Whether new ranks are GPU ranks: auto (if there is a GPU), none or gpu")                             \
    X(TIMEOUT, "TUTTI_TIMEOUT", duration, "30m", NULL,                                                      \
      "Longest wait for a late peer, as in 2s, 500ms or 1h; 0 is for ever")                                 \
    X(CPU, "TUTTI_CPU", choice, "auto", "baseline|avx2|avx512|auto",                                        \
      "Vector kernels of host ranks: auto, avx512, avx2 or baseline")                                       \
    X(CORES, "TUTTI_CORES", choice, "auto", "auto|dedicated|shared",                                        \
      "Whether each rank has a core to itself: auto (by CPU affinity), dedicated or shared")                \
    X(GPU_PATH, "TUTTI_GPU_PATH", choice, "auto", "auto|peer|staged",                                       \
      "auto or, to treat each rank as if it had its own GPU, peer (with peer access) or staged (without)")  \
    X(COUNTERS, "TUTTI_COUNTERS", choice, "zero", "zero|wrapping",                                          \
      "Where sequence counters start: zero or, to test them, wrapping")                                     \
    X(RANK, "TUTTI_RANK", number, "0", NULL, "This process's rank; set by the launcher")                    \
    X(RANKS, "TUTTI_RANKS", number, "1", NULL, "The job's number of ranks; set by the launcher")            \
    X(JOB, "TUTTI_JOB", text, "", NULL, "The job's name and secret; set by the launcher")                   \
    X(INTERFACES, "NCCL_SOCKET_IFNAME", text, "", NULL,                                                     \
      "Network interfaces to use, by prefix; = first asks for whole names, and ^ first inverts the list")   \
    X(NETWORK, "NCCL_NET", text, "", NULL, "Socket keeps to plain TCP where libfabric would be used")       \
    X(COMM_ID, "NCCL_COMM_ID", text, "", NULL,                                                              \
      "HOST:PORT at which rank 0 lets the machines meet, in place of an id")                                \
    X(HOST_ID, "NCCL_HOSTID", text, "", NULL,                                                               \
      "Ranks that differ in this count as being on different machines")                                     \
    X(DEBUG, "NCCL_DEBUG", text, "", NULL,                                                                  \
      "Log level: NONE, VERSION, WARN, INFO or TRACE. When unset, only warnings are logged")                \
    X(DEBUG_SUBSYS, "NCCL_DEBUG_SUBSYS", text, "INIT,ENV", NULL,                                            \
      "What INFO logs: a list of INIT, COLL, P2P, SHM, ENV, ALLOC, TUNING, REG or ALL; ^ first inverts it") \
    X(DEBUG_FILE, "NCCL_DEBUG_FILE", text, "", NULL,                                                        \
      "File that the log is appended to instead of standard error; %h is the host and %p the process")      \
    X(BLOCKING, "NCCL_COMM_BLOCKING", choice, "config", "0|1|config",                                       \
      "Whether communicators block: 0, 1, or as their config says")                                         \
    X(RANGES, "RCCL_LOG_ROCTX", number, "0", NULL,                                                          \
      "1 marks each operation as an NVTX range, as is also done under Nsight")                              \
    X(REPLAY_FILE, "RCCL_REPLAY_FILE", text, "", NULL,                                                      \
      "Records every call in NAME.PID.HOST.EXT, given NAME.EXT; as JSON Lines if that is .json")            \
    X(PROFILER, "RCCL_LATENCY_PROFILER", choice, "0", "0|1|quiet",                                          \
      "1 prints each collective's latency and skew; quiet only adds GPU times to a recording")              \
    X(PROFILER_BATCH, "NCCL_COLLTRACE_RECORD_MAX", number, "100", NULL,                                     \
      "How many latencies are printed at once, up to 2048")                                                 \
    X(MOST_CHANNELS, "NCCL_MAX_NCHANNELS", number, "0", NULL,                                               \
      "Limits a GPU rank to 16 thread blocks and a copying thread for each channel; 0 is no limit")         \
    X(LEAST_CHANNELS, "NCCL_MIN_NCHANNELS", number, "0", NULL, "Raises that limit to this many channels")   \
    X(PROTOCOLS, "NCCL_PROTO", protocols, "LL,LL128,Simple", NULL,                                          \
      "Host routes: LL or LL128 (staged), Simple (direct); ^ first inverts the list. Rank 0's counts")      \
    X(GIN_TYPE, "NCCL_GIN_TYPE", text, "", NULL,                                                            \
      "2 sends all one-sided calls through the proxy; otherwise they go directly where they can")           \
    X(COPY_ENGINES, "ROCSHMEM_SDMA_ENABLED", number, "0", NULL,                                             \
      "1 has the GPU's copy engines do the puts and gets of a stream")                                      \
    X(LOCAL_REGISTER, "NCCL_LOCAL_REGISTER", number, "1", NULL, "0 makes ncclCommRegister do nothing")

#define TUTTI_SETTING_ID(id, variable, parser, initial, choices, help) TUTTI_SETTING_##id,
enum tutti_setting_id { TUTTI_SETTINGS(TUTTI_SETTING_ID) TUTTI_SETTING_COUNT };
#undef TUTTI_SETTING_ID

enum { TUTTI_DEVICE_AUTO, TUTTI_DEVICE_NONE, TUTTI_DEVICE_GPU };
enum { TUTTI_CPU_AUTO = 3 }; /* the others are enum tutti_cpu_path */
enum { TUTTI_CORES_AUTO, TUTTI_CORES_DEDICATED, TUTTI_CORES_SHARED };
enum tutti_gpu_path { TUTTI_GPU_SHARED, TUTTI_GPU_PEER, TUTTI_GPU_STAGED };
enum { TUTTI_PROTOCOL_SIMPLE = 4, TUTTI_PROTOCOL_ANY = 7 }; /* the lower bits are LL and LL128 */
enum { TUTTI_PROFILER_OFF, TUTTI_PROFILER_PRINTS, TUTTI_PROFILER_QUIET };
enum { TUTTI_BLOCKING_AS_CONFIGURED = 2 };

/* Durations are in nanoseconds. Text settings have no value here. */
struct tutti_settings {
    uint64_t values[TUTTI_SETTING_COUNT];
};

/* Parses the environment as it is now, refusing a bad value by name and leaving the default there.
 * The first call in a process also warns of TUTTI_ variables that are not settings. */
ncclResult_t tutti_settings_read(struct tutti_settings *settings);

/* Reads a list like "A,b" or "^A,B" as bits, by position in `choices` ("a|b|c"). A semicolon ends it.
 * Returns whether it knew every name. */
bool tutti_setting_read_list(const char *text, const char *choices, uint64_t *listed, bool *is_inverted);

/* The variable's text, or NULL if it is unset or empty. */
const char *tutti_setting_chosen(enum tutti_setting_id id);
/* The same, with the default in place of NULL. */
const char *tutti_setting_text(enum tutti_setting_id id);

#endif
