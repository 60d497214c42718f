#include "trace/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define LARGEST_BYTES TUTTI_LOG_LARGEST_BYTES
#define GROWTH_BYTES (256 * TUTTI_KIB)

/* A mapped log takes a record with one atomic addition. Any other takes it with a write, under the lock. */
static struct {
    _Atomic size_t cursor;
    _Alignas(TUTTI_APART_BYTES) _Atomic size_t ready_bytes; /* that the disk has given it */
    char *map;
    /* Guarded by TUTTI_LOCK_RECORDER. */
    bool is_open, is_json;
    int fd;
    size_t end_offset; /* of the header's `end` */
    char path[PATH_MAX];
} file;

/* Returns how many bytes it wrote; errno says why no more. Past `ulimit -f`, which the program may lower at
 * any time, the kernel would raise SIGXFSZ. */
static size_t write_at(const char *data, size_t bytes, size_t offset)
{
    struct rlimit limit = { .rlim_cur = RLIM_INFINITY };
    getrlimit(RLIMIT_FSIZE, &limit);
    size_t done = 0, most = tutti_min(limit.rlim_cur, LARGEST_BYTES);
    while (done < bytes) {
        errno = EFBIG;
        if (offset + done >= most)
            break;
        ssize_t written = pwrite(file.fd, data + done, tutti_min(bytes - done, most - offset - done),
                                 (off_t)(offset + done));
        if (written <= 0 && errno != EINTR)
            break;
        done += written > 0 ? (size_t)written : 0;
    }
    return done;
}

/* Records that were given a place before it lie inside what is kept. */
static void finish(enum tutti_log_end end)
{
    char mark = (char)(file.is_json ? '0' + end : end);
    size_t bytes = tutti_min(atomic_exchange(&file.cursor, 2 * LARGEST_BYTES), file.ready_bytes);
    bytes -= file.map ? bytes % 8 : 0;
    if (ftruncate(file.fd, (off_t)bytes) == 0 && bytes)
        write_at(&mark, 1, file.end_offset);
    close(file.fd);
    file.is_open = false;
}

static void stop(void)
{
    tutti_warn("recording stops, and the job goes on: could not write to %.400s: %s", file.path,
               strerror(errno));
    finish(TUTTI_LOG_WAS_STOPPED);
}

/* ---- By writes ---- */

static char json_line[TUTTI_LOG_MOST_LINE_BYTES]; /* guarded by TUTTI_LOCK_RECORDER */

static void write_whole(const void *data, size_t bytes)
{
    if (write_at(data, bytes, file.cursor) == bytes)
        file.ready_bytes = file.cursor += bytes;
    else
        stop();
}

__attribute__((noinline)) static void append_by_write(const struct tutti_event *event)
{
    tutti_lock(TUTTI_LOCK_RECORDER);
    if (file.is_open && file.is_json)
        write_whole(json_line, tutti_event_to_json(event, json_line));
    else if (file.is_open)
        write_whole(event, 8 * (size_t)event->words);
    tutti_unlock(TUTTI_LOCK_RECORDER);
}

/* ---- Through a mapping ---- */

/* Where a file is copied on write or is remote, a store to it could find the disk full, and raise SIGBUS. */
static bool overwrites_in_place(int fd)
{
    struct statfs system;
    return fstatfs(fd, &system) == 0 &&
           (system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
            system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC);
}

/* Under `ulimit -v` the mapping would take what the job needs. */
static bool has_addresses_to_spare(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

/* Writing zeros takes the disk's blocks now, and is faster than faulting the pages in. */
static void grow(void)
{
    static char zeros[GROWTH_BYTES];
    size_t ready = file.ready_bytes, start = tutti_round_down(ready, GROWTH_BYTES);
    size_t written = write_at(zeros, start + GROWTH_BYTES - ready, ready);
    if (!written) {
        stop();
        return;
    }
    madvise(file.map + start, ready + written - start, MADV_POPULATE_WRITE);
    if (start >= 2 * GROWTH_BYTES)
        madvise(file.map + start - 2 * GROWTH_BYTES, GROWTH_BYTES, MADV_DONTNEED);
    file.ready_bytes = ready + written;
}

__attribute__((noinline)) static bool make_room(size_t end)
{
    if (end > 2 * LARGEST_BYTES)
        return false;
    tutti_lock(TUTTI_LOCK_RECORDER);
    while (file.is_open && file.ready_bytes < end)
        grow();
    tutti_unlock(TUTTI_LOCK_RECORDER);
    return end <= file.ready_bytes;
}

void tutti_log_file_append(const struct tutti_event *event)
{
    if (TUTTI_UNLIKELY(!file.map)) {
        append_by_write(event);
        return;
    }
    size_t words = event->words,
           at = atomic_fetch_add_explicit(&file.cursor, 8 * words, memory_order_relaxed);
    if (TUTTI_UNLIKELY(at + 8 * words > atomic_load_explicit(&file.ready_bytes, memory_order_acquire)) &&
        !make_room(at + 8 * words))
        return;
    /* Its length comes first and its code last, so a reader can step over an unfinished record. */
    _Atomic uint64_t *record = (_Atomic uint64_t *)(file.map + at);
    uint64_t word;
    atomic_store_explicit(record, words << 8 * offsetof(struct tutti_event, words), memory_order_relaxed);
    for (size_t i = words; i-- > 0;) {
        memcpy(&word, (const char *)event + 8 * i, sizeof word);
        atomic_store_explicit(record + i, word, memory_order_release);
    }
}

/* ---- Opening and closing ---- */

/* An existing log is never replaced: process ids come round again, and a process may hold several copies of
 * the library. */
static int create(const char *pattern, const char *host)
{
    enum { MOST_NAMESAKES = 9999 };
    const char *name = basename(pattern), *dot = strrchr(name, '.');
    const char *extension = dot && dot > name ? dot : name + strlen(name);
    file.is_json = strcasecmp(extension, ".json") == 0 || strcasecmp(extension, ".jsonl") == 0;
    for (int copy = 1; copy <= MOST_NAMESAKES; copy++) {
        char number[16] = "";
        if (copy > 1)
            snprintf(number, sizeof number, ".%d", copy);
        int length = snprintf(file.path, sizeof file.path, "%.*s%s.%d.%s%s%s", (int)(extension - pattern),
                              pattern, *name ? "" : "tutti", getpid(), host, number, extension);
        errno = ENAMETOOLONG;
        int fd = length < PATH_MAX ? open(file.path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666) : -1;
        if (fd >= 0 || errno != EEXIST)
            return fd;
    }
    return -1;
}

bool tutti_log_file_open(const char *pattern, const char *host)
{
    static const struct tutti_log_header header = { TUTTI_LOG_MAGIC, TUTTI_LOG_FORMAT, TUTTI_LOG_IS_OPEN };
    file.fd = tutti_descriptor_raise(create(pattern, host));
    if (file.fd < 0) {
        tutti_warn("nothing is recorded: could not create %.400s: %s", file.path, strerror(errno));
        return false;
    }
    file.is_open = true;
    fcntl(file.fd, F_OFD_SETLK, &(struct flock){ .l_type = F_RDLCK, .l_start = LARGEST_BYTES, .l_len = 1 });
    if (file.is_json)
        write_whole(json_line, tutti_log_header_to_json(TUTTI_LOG_IS_OPEN, json_line));
    else
        write_whole(&header, sizeof header);
    file.end_offset = file.is_json ? file.cursor - strlen("0}\n") : offsetof(struct tutti_log_header, end);
    if (file.is_open && !file.is_json && overwrites_in_place(file.fd) && has_addresses_to_spare()) {
        void *map = mmap(NULL, LARGEST_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd, 0);
        file.map = map == MAP_FAILED ? NULL : map;
        if (file.map)
            madvise(file.map, LARGEST_BYTES, MADV_DONTDUMP);
    }
    return file.is_open;
}

const char *tutti_log_file_path(void)
{
    return file.path;
}

void tutti_log_file_close(void)
{
    if (file.is_open)
        finish(TUTTI_LOG_IS_CLOSED);
}

void tutti_log_file_forget(void)
{
    if (file.map)
        munmap(file.map, LARGEST_BYTES);
    if (file.is_open)
        close(file.fd);
    memset(&file, 0, sizeof file);
}
