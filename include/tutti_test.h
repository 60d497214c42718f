/* tutti_test.h: a test harness for programs that use collectives. Link with -ltutti_test, which has main().
 *
 *     TUTTI_TEST_RANKS(Sum, OfOnes, .min_ranks = 2, .kind = TUTTI_RANK_HOST)
 *     {
 *         int value = 1;
 *         TUTTI_ASSERT_OK(ncclAllReduce(&value, &value, 1, ncclInt, ncclSum, self->comm, self->stream));
 *         TUTTI_ASSERT_EQ(value, self->ranks);
 *     }
 *
 * Bodies run in child processes, so a case that fails, crashes or hangs on one rank is ended on all. */
#ifndef TUTTI_TEST_H
#define TUTTI_TEST_H

#include <stdbool.h>

#include "tutti.h"
#include "tutti/level.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define TUTTI_TEST_PRINTF(text_index) __attribute__((format(printf, text_index, (text_index) + 1)))

/* ---- Defining cases ---- */

/* Where the ranks of a case live. */
enum {
    TUTTI_TEST_PROCESSES = 1,  /* a process each */
    TUTTI_TEST_THREADS = 2,    /* a thread each, in one process */
    TUTTI_TEST_ONE_THREAD = 4, /* one call of the body drives them all */
    TUTTI_TEST_ALL_LAYOUTS = 7
};

#define TUTTI_TEST_MAX_VARIABLES 8

/* Zero is each option's default. In C++, name them in this order. */
struct tutti_test_options {
    /* What a multi-rank case needs. It runs with 1, 2, 3, 4 and 8 ranks, as far as these allow. */
    int min_ranks, max_ranks;
    bool power_of_two;
    int min_nodes, max_nodes;
    unsigned layouts; /* by default processes and threads */
    bool sparse;      /* run each rank count in just one of the layouts, taking them in turn */

    tutti_rank_kind kind; /* TUTTI_RANK_GPU skips the case where there is no GPU */
    bool isolated;        /* fresh processes for every run, rather than ones that have served other cases */
    bool quiet;           /* show the output only if the case fails */
    bool clean_env;       /* inherit no variables but the dynamic loader's */
    const char *env[TUTTI_TEST_MAX_VARIABLES];      /* "NAME=value" sets, and "NAME" clears */
    const char *variants[TUTTI_TEST_MAX_VARIABLES]; /* the case runs once with each of these added to `env` */
    double timeout_s;                               /* for each run; by default 60 */
};

/* What a body knows as `self`. */
struct tutti_test_rank {
    int rank, ranks;
    /* self[0] to self[driven - 1] are this thread's ranks. It is 1 except under TUTTI_TEST_ONE_THREAD. */
    int driven;
    int device; /* -1 on a host rank; always so for a case that has no communicator */
    /* Fresh for each run, and checked for errors after it. A body that frees it sets it to NULL. */
    ncclComm_t comm;
    cudaStream_t stream; /* a CUDA stream, or NULL on a host rank */
};

/* Each is followed by the body. The arguments after the name set options: `.timeout_s = 5`. */

/* One thread and no communicator. */
#define TUTTI_TEST(suite, ...) TUTTI_TEST_DEFINE_(false, false, suite, __VA_ARGS__, )
/* The same in a fresh process. */
#define TUTTI_TEST_ISOLATED(suite, ...) TUTTI_TEST_DEFINE_(false, true, suite, __VA_ARGS__, )
/* Runs on every rank of a communicator, once for each rank count and layout. */
#define TUTTI_TEST_RANKS(suite, ...) TUTTI_TEST_DEFINE_(true, false, suite, __VA_ARGS__, )

/* ---- Inside a body ---- */

/* Waits for all ranks, without using the case's communicator. */
void tutti_test_barrier(void);
/* A barrier that also copies up to TUTTI_TEST_SHARE_BYTES from `root` to all ranks. */
#define TUTTI_TEST_SHARE_BYTES 2048
void tutti_test_share(void *data, size_t bytes, int root);
/* Says what this thread is about to do. A failure, crash or timeout is reported with the latest note. */
TUTTI_TEST_PRINTF(1) void tutti_test_note(const char *format, ...);
/* The same on all ranks: TUTTI_TEST_SEED, or a constant. */
uint64_t tutti_test_seed(void);
/* Kills this process with SIGKILL, and leaves the verdict to the other ranks. */
__attribute__((noreturn)) void tutti_test_die(void);

/* These end the case on all ranks, from any function and any thread. */
#define TUTTI_TEST_FAIL(...) tutti_test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define TUTTI_TEST_SKIP(...) tutti_test_skip(__VA_ARGS__)

#define TUTTI_ASSERT(condition) TUTTI_ASSERT_MSG(condition, "%s is false", #condition)
#define TUTTI_ASSERT_MSG(condition, ...) ((condition) ? (void)0 : TUTTI_TEST_FAIL(__VA_ARGS__))
/* Of integers. */
#define TUTTI_ASSERT_EQ(actual, expected) \
    tutti_test_check_equal(__FILE__, __LINE__, #actual, (long long)(actual), (long long)(expected))
#define TUTTI_ASSERT_BYTES_EQ(actual, expected, bytes) \
    tutti_test_check_bytes(__FILE__, __LINE__, #actual, actual, expected, bytes)
#define TUTTI_ASSERT_CONTAINS(text, part) tutti_test_check_text(__FILE__, __LINE__, #text, text, part, true)
#define TUTTI_ASSERT_LACKS(text, part) tutti_test_check_text(__FILE__, __LINE__, #text, text, part, false)
/* Of library calls. A failure shows ncclGetLastError(). */
#define TUTTI_ASSERT_OK(call) tutti_test_check_result(__FILE__, __LINE__, #call, call, ncclSuccess)
#define TUTTI_ASSERT_RESULT(call, expected) tutti_test_check_result(__FILE__, __LINE__, #call, call, expected)

/* ---- Levels ---- */

/* What the TUTTI_LEVEL variables say. Those that are unset have defaults for a quick run. */
const struct tutti_level *tutti_test_level(void);
/* Its memory sizes, less those of which `buffers` buffers would exceed its ceiling. If none is left the case
 * fails. */
struct tutti_level_list tutti_test_sizes(int buffers);
/* How many of the inputs from 0 to `space` - 1 it tries, and one of those. They rise with the index, are
 * spread evenly, and depend on the seed. */
uint64_t tutti_test_sample_count(uint64_t space);
uint64_t tutti_test_sample(uint64_t space, uint64_t index);

/* ---- Logs ---- */

/* Each prints a line, with the rank, if NCCL_DEBUG is at least at its level. */
#define TEST_WARN(...) tutti_test_print(TUTTI_LOG_WARN, __VA_ARGS__)
#define TEST_INFO(...) tutti_test_print(TUTTI_LOG_INFO, __VA_ARGS__)
#define TEST_TRACE(...) tutti_test_print(TUTTI_LOG_TRACE, __VA_ARGS__)

/* What the whole process writes between a begin and its end. */
struct tutti_test_log;
/* Captures the library's log, under these values of NCCL_DEBUG and NCCL_DEBUG_SUBSYS. NULL is unset. */
struct tutti_test_log *tutti_test_log_begin(const char *level, const char *subsystems);
/* Watches the standard output and the standard error. */
struct tutti_test_log *tutti_test_output_begin(void);
/* All the text so far. It is valid until the next call on `log`. */
const char *tutti_test_log_text(struct tutti_test_log *log);
/* Puts the library's log settings back, and frees `log`. */
void tutti_test_log_end(struct tutti_test_log *log);

/* ---- For a program with a main() of its own, which every child process runs too ---- */

int tutti_test_main(int argc, char **argv);

/* ---- What the macros expand to ---- */

struct tutti_test_case {
    const char *suite, *name, *file;
    int line;
    bool has_ranks, isolated;
    void (*body)(struct tutti_test_rank *self);
    struct tutti_test_options options;
};
void tutti_test_register(const struct tutti_test_case *test);

/* clang-format off */
#define TUTTI_TEST_DEFINE_(has_ranks, isolated, suite, name, ...)                                         \
    static void tutti_body_##suite##_##name(struct tutti_test_rank *self);                                \
    __attribute__((constructor)) static void tutti_register_##suite##_##name(void)                        \
    {                                                                                                     \
        _Pragma("GCC diagnostic push")                                                                    \
        _Pragma("GCC diagnostic ignored \"-Wmissing-field-initializers\"")                                \
        static const struct tutti_test_case test = {                                                      \
            #suite, #name, __FILE__, __LINE__, has_ranks, isolated, tutti_body_##suite##_##name,          \
            { __VA_ARGS__ }                                                                               \
        };                                                                                                \
        _Pragma("GCC diagnostic pop")                                                                     \
        tutti_test_register(&test);                                                                       \
    }                                                                                                     \
    static void tutti_body_##suite##_##name(struct tutti_test_rank *self __attribute__((unused)))
/* clang-format on */

TUTTI_TEST_PRINTF(3)
__attribute__((noreturn)) void tutti_test_fail(const char *file, int line, const char *format, ...);
TUTTI_TEST_PRINTF(1) __attribute__((noreturn)) void tutti_test_skip(const char *format, ...);
TUTTI_TEST_PRINTF(2) void tutti_test_print(tutti_log_level level, const char *format, ...);
void tutti_test_check_equal(const char *file, int line, const char *what, long long actual,
                            long long expected);
void tutti_test_check_bytes(const char *file, int line, const char *what, const void *actual,
                            const void *expected, size_t bytes);
void tutti_test_check_text(const char *file, int line, const char *what, const char *text, const char *part,
                           bool wanted);
void tutti_test_check_result(const char *file, int line, const char *what, ncclResult_t actual,
                             ncclResult_t expected);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
