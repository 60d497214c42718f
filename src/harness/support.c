#include "harness/support.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void tutti_harness_quit(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fflush(stdout);
    fprintf(stderr, "%s: ", program_invocation_short_name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(2);
}

void *tutti_harness_resize(void *array, size_t count, size_t element_bytes)
{
    void *resized = reallocarray(array, tutti_max(count, 1), element_bytes);
    if (!resized)
        tutti_harness_quit("out of memory");
    return resized;
}

void *tutti_harness_allocate(size_t count, size_t element_bytes)
{
    return memset(tutti_harness_resize(NULL, count, element_bytes), 0, count * element_bytes);
}

void tutti_harness_append(char **text, const char *format, ...)
{
    char *more;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&more, format, arguments);
    va_end(arguments);
    if (length < 0)
        tutti_harness_quit("out of memory");

    size_t had = *text ? strlen(*text) : 0;
    *text = tutti_harness_resize(*text, had + (size_t)length + 1, 1);
    memcpy(*text + had, more, (size_t)length + 1);
    free(more);
}

int tutti_harness_capture_create(void)
{
    int fd = memfd_create("tutti-test-output", MFD_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETFL, O_APPEND))
        tutti_harness_quit("could not create a file for output: %s", strerror(errno));
    return fd;
}

char *tutti_harness_capture_read(int fd, off_t offset)
{
    struct stat status;
    size_t bytes = fstat(fd, &status) == 0 && status.st_size > offset ? (size_t)(status.st_size - offset) : 0;
    char *text = tutti_harness_allocate(bytes + 1, 1);
    ssize_t got = pread(fd, text, bytes, offset);
    if (got < 0)
        tutti_harness_quit("could not read captured output: %s", strerror(errno));
    /* A zero byte would hide all that follows it. */
    for (ssize_t i = 0; i < got; i++)
        if (!text[i])
            text[i] = ' ';
    return text;
}
