#include "trace/recorder.h"

#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/settings.h"
#include "trace/log_file.h"

atomic_int tutti_recorder_state;

static uint64_t origin_ns;
static _Atomic uint32_t comms;
static _Thread_local __attribute__((tls_model("initial-exec"))) uint32_t thread;

void tutti_recorder_write(struct tutti_event *event, uint64_t now_ns)
{
    if (TUTTI_UNLIKELY(!thread))
        thread = (uint32_t)gettid();
    event->thread = thread;
    event->time_ns = now_ns - origin_ns;
    tutti_log_file_append(event);
}

void tutti_recorder_note(enum tutti_event_code code, unsigned flags, uint32_t comm, const int64_t *numbers,
                         const char *text)
{
    struct tutti_event event;
    tutti_event_make(&event, code, comm, numbers, text);
    event.flags = (uint8_t)flags;
    tutti_recorder_write(&event, tutti_now_ns());
}

uint32_t tutti_recorder_number_comm(void)
{
    return tutti_recorder_is_on() ? ++comms : 0;
}

/* A program that polls a failed communicator is told the same thing again and again. */
static void note_error(const char *message)
{
    static _Atomic uint64_t latest;
    uint64_t digest = tutti_hash_text(1, message);
    if (tutti_recorder_state == TUTTI_RECORDER_ON && atomic_exchange(&latest, digest) != digest)
        tutti_recorder_note(TUTTI_EVENT_ERROR, 0, 0, NULL, message);
}

/* ---- The process's life ---- */

static void forget_parent(void)
{
    tutti_log_file_forget();
    tutti_recorder_state = TUTTI_RECORDER_UNREAD;
    comms = thread = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_parent);
}

/* A signal handler may call exit() on the thread that holds the lock. The log is then left as by a kill. */
__attribute__((destructor)) static void close_log(void)
{
    if (tutti_recorder_state != TUTTI_RECORDER_ON || !tutti_lock_within(TUTTI_LOCK_RECORDER, TUTTI_SECOND_NS))
        return;
    tutti_log_file_close();
    tutti_unlock(TUTTI_LOCK_RECORDER);
}

static bool begin_log(const char *pattern)
{
    struct utsname system;
    uname(&system);
    tutti_lock(TUTTI_LOCK_RECORDER);
    bool is_open = tutti_log_file_open(pattern, system.nodename);
    tutti_unlock(TUTTI_LOCK_RECORDER);
    if (!is_open)
        return false;
    struct timespec now;
    origin_ns = tutti_now_ns();
    clock_gettime(CLOCK_REALTIME, &now);
    tutti_recorder_note(TUTTI_EVENT_PROCESS, 0, 0, (int64_t[]){ getpid(), now.tv_sec, now.tv_nsec },
                        system.nodename);
    tutti_recorder_note(TUTTI_EVENT_PROGRAM, 0, 0, NULL, program_invocation_short_name);
    tutti_error_listen(note_error);
    return true;
}

bool tutti_recorder_start(void)
{
    tutti_process_start();
    tutti_lock(TUTTI_LOCK_OBSERVERS);
    if (tutti_recorder_state == TUTTI_RECORDER_UNREAD) {
        const char *pattern = tutti_setting_chosen(TUTTI_SETTING_REPLAY_FILE);
        tutti_recorder_state = pattern && begin_log(pattern) ? TUTTI_RECORDER_ON : TUTTI_RECORDER_OFF;
    }
    tutti_unlock(TUTTI_LOCK_OBSERVERS);
    return tutti_recorder_state == TUTTI_RECORDER_ON;
}
