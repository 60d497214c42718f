/* error.c: the message behind ncclGetLastError(). */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/process.h"

/* Each thread's message is on the heap, to keep the library's static thread storage small. */
static pthread_key_t own_message;
static pthread_once_t own_message_once = PTHREAD_ONCE_INIT;
static char process_message[TUTTI_MESSAGE_BYTES];
static void (*_Atomic listening)(const char *);

static void create_key(void)
{
    pthread_key_create(&own_message, free);
}

static char *get_own_message(void)
{
    pthread_once(&own_message_once, create_key);
    return pthread_getspecific(own_message);
}

void tutti_error_set(const char *message)
{
    char *own = get_own_message();
    if (own == message)
        return;
    if (!own) {
        own = malloc(TUTTI_MESSAGE_BYTES);
        pthread_setspecific(own_message, own);
    }
    if (own)
        snprintf(own, TUTTI_MESSAGE_BYTES, "%s", message);
    tutti_lock(TUTTI_LOCK_LOG);
    snprintf(process_message, sizeof process_message, "%s", own ? own : "out of memory");
    tutti_unlock(TUTTI_LOCK_LOG);
    void (*listener)(const char *) = listening;
    if (listener && own)
        listener(own);
}

void tutti_error_listen(void (*listener)(const char *message))
{
    listening = listener;
}

const char *tutti_error_last(void)
{
    const char *own = get_own_message();
    return own ? own : process_message;
}

void tutti_error_report(const char *format, ...)
{
    char message[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(message, format);
    tutti_warn("%s", message);
    tutti_error_set(message);
}

void tutti_error_report_errno(int error, const char *format, ...)
{
    char action[TUTTI_MESSAGE_BYTES];
    TUTTI_FORMAT(action, format);
    tutti_error_report("could not %s: %s", action, strerror(error));
}
