/* log.h: log lines under NCCL_DEBUG, and the message behind each failure. */
#ifndef TUTTI_BASE_LOG_H
#define TUTTI_BASE_LOG_H

#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <tutti.h>

#include "base/util.h"

enum { TUTTI_MESSAGE_BYTES = 640 };

/* Formats a variadic function's arguments into the array `text`. */
#define TUTTI_FORMAT(text, format)                         \
    do {                                                   \
        va_list arguments_;                                \
        va_start(arguments_, format);                      \
        vsnprintf(text, sizeof(text), format, arguments_); \
        va_end(arguments_);                                \
    } while (0)

/* The names of NCCL_DEBUG_SUBSYS that Tutti logs under. */
enum tutti_subsystem {
    TUTTI_SUBSYS_INIT = 1 << 0,
    TUTTI_SUBSYS_COLL = 1 << 1,
    TUTTI_SUBSYS_P2P = 1 << 2,
    TUTTI_SUBSYS_SHM = 1 << 3,
    TUTTI_SUBSYS_ENV = 1 << 4,
    TUTTI_SUBSYS_ALLOC = 1 << 5,
    TUTTI_SUBSYS_TUNING = 1 << 6,
    TUTTI_SUBSYS_REG = 1 << 7,
    /* These are no logs, but they share the data path's one test. */
    TUTTI_SUBSYS_RANGES = 1 << 8,
    TUTTI_SUBSYS_OBSERVERS = 1 << 9
};

/* The subsystems that log at INFO. All bits are set until the variables have been read. */
extern __attribute__((visibility("hidden"))) atomic_uint tutti_info_subsystems;

/* Cheap enough for the data path. */
static inline bool tutti_info_enabled(enum tutti_subsystem subsystem)
{
    return atomic_load_explicit(&tutti_info_subsystems, memory_order_relaxed) & subsystem;
}

TUTTI_PRINTF(2) void tutti_info(enum tutti_subsystem subsystem, const char *format, ...);
TUTTI_PRINTF(1) void tutti_warn(const char *format, ...);
/* Logs the version, once, if NCCL_DEBUG asks for anything. */
void tutti_log_banner(void);
/* At every level, for what a setting has asked for. */
TUTTI_PRINTF(2) void tutti_log_print(const char *label, const char *format, ...);
void tutti_log_reset(void);
/* Turns TUTTI_SUBSYS_OBSERVERS on for good. */
void tutti_log_divert_calls(void);

/* Logs a warning and makes it the last error. */
TUTTI_PRINTF(1) __attribute__((cold)) void tutti_error_report(const char *format, ...);
/* The same, with "could not " before the text and the meaning of `error` after it. */
TUTTI_PRINTF(2) __attribute__((cold)) void tutti_error_report_errno(int error, const char *format, ...);
/* Makes a message that is already logged the calling thread's last error. */
void tutti_error_set(const char *message);
const char *tutti_error_last(void);
/* Has each message shown to `listener` too, on the thread that sets it. */
void tutti_error_listen(void (*listener)(const char *message));

/* Report a failure once, where it is found, and give its result. */
#define TUTTI_FAIL(result, ...) (tutti_error_report(__VA_ARGS__), (result))
#define TUTTI_FAIL_ERRNO(error, ...) (tutti_error_report_errno(error, __VA_ARGS__), ncclSystemError)

#define TUTTI_TRY(call)                            \
    do {                                           \
        ncclResult_t tried_ = (call);              \
        if (TUTTI_UNLIKELY(tried_ != ncclSuccess)) \
            return tried_;                         \
    } while (0)

#endif
