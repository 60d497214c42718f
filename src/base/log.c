#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/process.h"
#include "base/settings.h"

atomic_uint tutti_info_subsystems = UINT_MAX;

/* Guarded by TUTTI_LOCK_LOG. */
static struct {
    uint64_t reader; /* the process that read the variables: a forked child has its own %p */
    tutti_log_level level;
    bool banner_due, diverts_calls;
    int fd;
    struct utsname system;
} state = { .fd = STDERR_FILENO };

/* One write, so that the lines of ranks that share a file don't mix. */
static void write_line(const char *label, const char *text)
{
    char line[TUTTI_MESSAGE_BYTES + 128];
    int length = snprintf(line, sizeof line, "%s:%d:%d [tutti] NCCL %s %.*s\n", state.system.nodename,
                          getpid(), gettid(), label, TUTTI_MESSAGE_BYTES, text);
    ssize_t written = write(state.fd, line, tutti_min((size_t)length, sizeof line - 1));
    (void)written; /* there is nowhere left to report a log that cannot be written */
}

static void complain(enum tutti_setting_id id, const char *problem)
{
    char text[TUTTI_MESSAGE_BYTES];
    snprintf(text, sizeof text, "ignoring %s=%.400s: %s", tutti_setting_get(id)->name, tutti_setting_text(id),
             problem);
    write_line("WARN", text);
}

static void read_level(void)
{
    static const struct {
        const char *name;
        tutti_log_level level;
    } levels[] = {
        { "NONE", TUTTI_LOG_NONE }, { "VERSION", TUTTI_LOG_VERSION }, { "WARN", TUTTI_LOG_WARN },
        { "INFO", TUTTI_LOG_INFO }, { "ABORT", TUTTI_LOG_INFO },      { "TRACE", TUTTI_LOG_TRACE }
    };
    const char *text = tutti_setting_chosen(TUTTI_SETTING_DEBUG);
    state.level = TUTTI_LOG_WARN;
    state.banner_due = false;
    if (!text)
        return;
    for (size_t i = 0; i < TUTTI_COUNT_OF(levels); i++) {
        if (strcasecmp(text, levels[i].name) == 0) {
            state.level = levels[i].level;
            state.banner_due = state.level != TUTTI_LOG_NONE;
            return;
        }
    }
    complain(TUTTI_SETTING_DEBUG, "the levels are NONE, VERSION, WARN, INFO and TRACE");
}

/* NCCL's other subsystems are accepted, and select nothing. */
static unsigned read_subsystems(void)
{
    /* In the order of enum tutti_subsystem's bits. */
    static const char names[] = "INIT|COLL|P2P|SHM|ENV|ALLOC|TUNING|REG|ALL";
    enum { ALL = 1 << 8 };
    uint64_t listed;
    bool is_inverted;
    tutti_setting_read_list(tutti_setting_text(TUTTI_SETTING_DEBUG_SUBSYS), names, &listed, &is_inverted);
    return (listed & ALL ? UINT_MAX : (unsigned)listed) ^ (is_inverted ? UINT_MAX : 0);
}

static void open_file(void)
{
    if (state.fd != STDERR_FILENO)
        close(state.fd);
    state.fd = STDERR_FILENO;
    const char *pattern = tutti_setting_chosen(TUTTI_SETTING_DEBUG_FILE);
    if (!pattern)
        return;

    char path[PATH_MAX];
    size_t length = 0;
    for (; *pattern && length < sizeof path; pattern++) {
        char *end = path + length;
        size_t room = sizeof path - length;
        int code = pattern[0] == '%' && pattern[1] && strchr("hp%", pattern[1]) ? *++pattern : 0;
        length += (size_t)(code == 'h'   ? snprintf(end, room, "%s", state.system.nodename)
                           : code == 'p' ? snprintf(end, room, "%d", getpid())
                                         : snprintf(end, room, "%c", *pattern));
    }
    errno = ENAMETOOLONG;
    int fd = length < sizeof path
                 ? tutti_descriptor_raise(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666))
                 : -1;
    if (fd < 0)
        complain(TUTTI_SETTING_DEBUG_FILE, strerror(errno));
    else
        state.fd = fd;
}

static void lock_state(void)
{
    tutti_lock(TUTTI_LOCK_LOG);
    if (state.reader == tutti_process_id())
        return;
    state.reader = tutti_process_id();
    uname(&state.system);
    open_file();
    read_level();
    unsigned logged = state.level >= TUTTI_LOG_INFO ? read_subsystems() % TUTTI_SUBSYS_RANGES : 0;
    bool marks =
        strcmp(tutti_setting_text(TUTTI_SETTING_RANGES), "0") != 0 || getenv("NVTX_INJECTION64_PATH");
    atomic_store(&tutti_info_subsystems, logged | (marks ? TUTTI_SUBSYS_RANGES : 0) |
                                             (state.diverts_calls ? TUTTI_SUBSYS_OBSERVERS : 0));
}

static void unlock_state(void)
{
    tutti_unlock(TUTTI_LOCK_LOG);
}

void tutti_log_reset(void)
{
    tutti_lock(TUTTI_LOCK_LOG);
    state.reader = 0;
    atomic_store(&tutti_info_subsystems, UINT_MAX);
    unlock_state();
}

void tutti_log_divert_calls(void)
{
    lock_state();
    state.diverts_calls = true;
    tutti_info_subsystems |= TUTTI_SUBSYS_OBSERVERS;
    unlock_state();
}

int tutti_log_enabled(tutti_log_level level)
{
    lock_state();
    bool enabled = state.level >= level;
    unlock_state();
    return enabled;
}

void tutti_log_banner(void)
{
    char text[64];
    lock_state();
    if (state.banner_due) {
        snprintf(text, sizeof text, "%d.%d.%d, by Tutti %s", NCCL_MAJOR, NCCL_MINOR, NCCL_PATCH,
                 TUTTI_VERSION);
        write_line("version", text);
    }
    state.banner_due = false;
    unlock_state();
}

void tutti_info(enum tutti_subsystem subsystem, const char *format, ...)
{
    if (!tutti_info_enabled(subsystem))
        return;
    char text[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(text, format);
    lock_state();
    if (tutti_info_enabled(subsystem))
        write_line("INFO", text);
    unlock_state();
}

void tutti_log_print(const char *label, const char *format, ...)
{
    char text[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(text, format);
    lock_state();
    write_line(label, text);
    unlock_state();
}

void tutti_warn(const char *format, ...)
{
    char text[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(text, format);
    lock_state();
    if (state.level >= TUTTI_LOG_WARN)
        write_line("WARN", text);
    unlock_state();
}
