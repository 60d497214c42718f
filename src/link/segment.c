#include "link/segment.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/thread.h"

/* Closing any descriptor of a file drops all of the process's locks on it, so the ranks of one process
 * share a single descriptor. Guarded by TUTTI_LOCK_SEGMENTS. */
static struct tutti_segment *open_segments;

union descriptor_message {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

/* Owns the descriptor even if it fails. */
static ncclResult_t remember(struct tutti_segment made, struct tutti_segment **segment)
{
    made.fd = tutti_descriptor_raise(made.fd);
    made.users = 1;
    made.next = open_segments;
    made.base = mmap(NULL, made.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, made.fd, 0);
    *segment = made.base == MAP_FAILED ? NULL : malloc(sizeof made);
    if (!*segment) {
        int error = errno;
        if (made.base != MAP_FAILED)
            munmap(made.base, made.bytes);
        close(made.fd);
        return TUTTI_FAIL_ERRNO(error, "map a shared segment of %zu bytes", made.bytes);
    }
    /* It is mostly holes, which a core dump would fill in. */
    madvise(made.base, made.bytes, MADV_DONTDUMP);
    **segment = made;
    open_segments = *segment;
    return ncclSuccess;
}

bool tutti_file_resize(int fd, size_t bytes)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
        errno = EFBIG;
        return false;
    }
    return ftruncate(fd, (off_t)bytes) == 0;
}

ncclResult_t tutti_segment_create(size_t bytes, struct tutti_segment **segment)
{
    struct tutti_segment made = { .bytes = bytes };
    TUTTI_TRY(tutti_random_fill(&made.id, sizeof made.id));
    made.fd = memfd_create("tutti-team", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (made.fd < 0)
        return TUTTI_FAIL_ERRNO(errno, "create a shared segment");
    /* Sealed, since touching a file that has shrunk raises SIGBUS. */
    if (!tutti_file_resize(made.fd, bytes) || fcntl(made.fd, F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
        int error = errno;
        close(made.fd);
        return TUTTI_FAIL_ERRNO(error, "size a shared segment to %zu bytes", bytes);
    }
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    ncclResult_t result = remember(made, segment);
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    return result;
}

bool tutti_segment_send(const struct tutti_segment *segment, int socket, const void *packet, size_t bytes)
{
    struct iovec payload = { (void *)packet, bytes };
    union descriptor_message control = { .bytes = { 0 } };
    control.header.cmsg_level = SOL_SOCKET;
    control.header.cmsg_type = SCM_RIGHTS;
    control.header.cmsg_len = CMSG_LEN(sizeof(int));
    memcpy(control.bytes + CMSG_LEN(0), &segment->fd, sizeof(int));
    struct msghdr message = {
        .msg_iov = &payload, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) == (ssize_t)bytes;
}

static ncclResult_t receive_locked(int socket, struct tutti_segment made, struct tutti_segment **segment)
{
    for (*segment = open_segments; *segment && (*segment)->id != made.id;)
        *segment = (*segment)->next;
    /* With no room for descriptors, none is opened. */
    union descriptor_message control = { .bytes = { 0 } };
    char first_byte;
    struct msghdr message = { .msg_iov = &(struct iovec){ &first_byte, 1 },
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = *segment ? 0 : sizeof control };
    int error = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) < 0 ? errno : EMFILE;
    if (*segment) {
        (*segment)->users++;
        return ncclSuccess;
    }
    if (control.header.cmsg_type != SCM_RIGHTS || control.header.cmsg_len != CMSG_LEN(sizeof(int)))
        return TUTTI_FAIL_ERRNO(error, "receive the shared segment");
    memcpy(&made.fd, control.bytes + CMSG_LEN(0), sizeof made.fd);

    struct stat status;
    if (fstat(made.fd, &status) == 0 && (size_t)status.st_size == made.bytes)
        return remember(made, segment);
    close(made.fd);
    return TUTTI_FAIL(ncclInvalidUsage, "the ranks' builds of Tutti differ on the size of their segment");
}

ncclResult_t tutti_segment_receive(int socket, uint64_t id, size_t bytes, struct tutti_segment **segment)
{
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    ncclResult_t result = receive_locked(socket, (struct tutti_segment){ .id = id, .bytes = bytes }, segment);
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    return result;
}

static size_t backed_bytes(const struct tutti_segment *segment)
{
    struct stat status;
    return fstat(segment->fd, &status) == 0 ? (size_t)status.st_blocks * S_BLKSIZE : SIZE_MAX;
}

/* Pages are only ever added between two clears, so the same amount means the same pages. */
static bool zero_known_runs(const struct tutti_segment *segment, const struct tutti_backing *known)
{
    size_t bytes = 0;
    for (size_t i = 0; i < known->count; bytes += known->runs[i++].bytes)
        memset(segment->base + known->runs[i].offset, 0, known->runs[i].bytes);
    return bytes && bytes == backed_bytes(segment);
}

static bool zero_all_runs(const struct tutti_segment *segment, size_t most_bytes, struct tutti_backing *found)
{
    found->count = 0;
    for (off_t start, end = 0;; most_bytes -= (size_t)(end - start)) {
        if ((start = lseek(segment->fd, end, SEEK_DATA)) < 0)
            return errno == ENXIO;
        if ((end = lseek(segment->fd, start, SEEK_HOLE)) < 0 || (size_t)(end - start) > most_bytes)
            return false;
        memset(segment->base + start, 0, (size_t)(end - start));
        if (found->count < TUTTI_COUNT_OF(found->runs)) {
            found->runs[found->count].offset = (size_t)start;
            found->runs[found->count++].bytes = (size_t)(end - start);
        }
    }
}

/* Overwriting a page takes a fraction of the time that freeing it and faulting it in again would. */
bool tutti_segment_clear(const struct tutti_segment *segment, size_t kept_bytes, struct tutti_backing *known)
{
    struct tutti_backing backing = *known;
    if (!zero_known_runs(segment, &backing) && !zero_all_runs(segment, kept_bytes, &backing))
        return fallocate(segment->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, (off_t)segment->bytes) ==
               0;
    *known = backing;
    return true;
}

void tutti_segment_retain(struct tutti_segment *segment)
{
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    segment->users++;
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
}

static void *unmap(void *argument)
{
    struct tutti_segment *segment = argument, **link = &open_segments;
    munmap(segment->base, segment->bytes);
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    while (*link != segment)
        link = &(*link)->next;
    *link = segment->next;
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    free(segment);
    return NULL;
}

/* At once, it could take the core of a rank that has yet to leave. */
static void *unmap_soon(void *segment)
{
    usleep(20 * TUTTI_MS_NS / TUTTI_US_NS);
    return unmap(segment);
}

/* The kernel takes a millisecond for every few MiB that it unmaps and frees, and nobody has to wait for that.
 */
static void unmap_later(struct tutti_segment *segment)
{
    char last_error[TUTTI_MESSAGE_BYTES];
    snprintf(last_error, sizeof last_error, "%s", tutti_error_last());
    madvise(segment->base, segment->bytes, MADV_DONTFORK); /* a child would have no such thread */
    if (tutti_thread_spawn("tutti-unmap", unmap_soon, segment) == ncclSuccess)
        return;
    unmap(segment);
    tutti_error_set(last_error);
}

void tutti_segment_release(struct tutti_segment *segment)
{
    size_t bytes = 0;
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    bool is_last = --segment->users == 0;
    if (is_last) {
        bytes = backed_bytes(segment);
        close(segment->fd);
        segment->fd = -1, segment->id = 0; /* so that nothing finds it in the list */
    }
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    if (is_last && bytes >= 2 * TUTTI_MIB)
        unmap_later(segment);
    else if (is_last)
        unmap(segment);
}

/* One that this process has is not opened again, since closing that would drop its marks. */
static void survey_one(int folder, const char *name, void (*look)(const struct tutti_segment *, void *),
                       void *context)
{
    static const char expected[] = "/memfd:tutti-team";
    char target[sizeof expected - 1];
    struct stat status, own;
    if (readlinkat(folder, name, target, sizeof target) != sizeof target ||
        memcmp(target, expected, sizeof target) != 0 || fstatat(folder, name, &status, 0) != 0)
        return;
    for (const struct tutti_segment *segment = open_segments; segment; segment = segment->next) {
        if (fstat(segment->fd, &own) == 0 && own.st_ino == status.st_ino) {
            look(segment, context);
            return;
        }
    }
    struct tutti_segment foreign = { .bytes = (size_t)status.st_size,
                                     .fd = openat(folder, name, O_RDONLY | O_CLOEXEC) };
    if (foreign.fd < 0)
        return;
    /* The process may have used the number for another file since. */
    if (fstat(foreign.fd, &own) == 0 && own.st_ino == status.st_ino &&
        (foreign.base = mmap(NULL, foreign.bytes, PROT_READ, MAP_SHARED, foreign.fd, 0)) != MAP_FAILED) {
        look(&foreign, context);
        munmap(foreign.base, foreign.bytes);
    }
    close(foreign.fd);
}

ncclResult_t tutti_segments_survey(int pid, void (*look)(const struct tutti_segment *, void *), void *context)
{
    char path[32];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    if (stat(path, &status) != 0)
        return TUTTI_FAIL(ncclInvalidArgument, "there is no process %d", pid);
    if (status.st_uid != geteuid())
        return TUTTI_FAIL(ncclInvalidArgument, "process %d belongs to another user", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return TUTTI_FAIL_ERRNO(errno, "list the descriptors of process %d", pid);
    tutti_lock(TUTTI_LOCK_SEGMENTS);
    for (const struct dirent *entry; (entry = readdir(folder));)
        survey_one(dirfd(folder), entry->d_name, look, context);
    tutti_unlock(TUTTI_LOCK_SEGMENTS);
    closedir(folder);
    return ncclSuccess;
}

static struct flock mark_of(int number)
{
    return (struct flock){ .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = number, .l_len = 1 };
}

ncclResult_t tutti_segment_mark(const struct tutti_segment *segment, int number)
{
    struct flock mark = mark_of(number);
    if (fcntl(segment->fd, F_SETLK, &mark) != 0)
        return TUTTI_FAIL_ERRNO(errno, "mark rank %d as alive", number);
    return ncclSuccess;
}

bool tutti_segment_is_marked(const struct tutti_segment *segment, int number)
{
    struct flock mark = mark_of(number);
    return fcntl(segment->fd, F_GETLK, &mark) != 0 || mark.l_type != F_UNLCK;
}
