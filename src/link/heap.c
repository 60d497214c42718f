#include "link/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/process.h"
#include "base/thread.h"
#include "link/segment.h"

struct block {
    char *address;
    size_t offset, bytes;
    uint64_t process; /* a forked child inherits the mapping, but the memory stays its parent's */
    bool is_retired;  /* its place in the file is never used again */
    bool is_detached; /* likewise, and peers cannot reach all of it */
    bool is_pinned;   /* a GPU knows it by its pages, so it keeps them */
    bool is_adopted;  /* its pages were the program's own, and it is never freed */
    char *snapshot;   /* of an adopted block during a fork: the child's copy */
    struct block *next;
};

/* Guarded by TUTTI_LOCK_HEAP. */
static struct {
    uint64_t process;
    struct tutti_heap_name name;
    size_t file_bytes;
    struct block *blocks; /* this process's own are in order of offset */
} heap;

/* A program may close all descriptors, and then open a file of its own with that number. */
static void check_descriptor(void)
{
    struct stat status;
    if (heap.process != tutti_process_id() ||
        (fstat(heap.name.fd, &status) == 0 && status.st_ino == heap.name.inode && !status.st_nlink))
        return;
    for (struct block *block = heap.blocks; block; block = block->next)
        block->is_detached = true;
    heap.process = 0, heap.name.fd = -1;
}

static ncclResult_t open_heap(void)
{
    check_descriptor();
    if (heap.process == tutti_process_id())
        return ncclSuccess;
    struct stat status;
    int fd = tutti_descriptor_raise(memfd_create("tutti-heap", MFD_CLOEXEC));
    if (fd < 0 || fstat(fd, &status) != 0)
        return TUTTI_FAIL_ERRNO(errno, "create the shared heap");
    heap.process = tutti_process_id();
    heap.name = (struct tutti_heap_name){ .inode = status.st_ino, .pid = getpid(), .fd = fd };
    heap.file_bytes = 0;
    return ncclSuccess;
}

static size_t page_bytes(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* Mappings lie end to end, and their sizes tend to be round. But of the addresses that share their low 28
 * bits, AMD's first cache level holds only one at a time, and a fold goes through several blocks in step. */
static size_t odd_pages_for(size_t bytes)
{
    return tutti_round_up(bytes, page_bytes()) | page_bytes();
}

/* Puts the block in the first gap that holds it. */
static ncclResult_t place(struct block *block)
{
    TUTTI_TRY(open_heap());
    struct block **link = &heap.blocks;
    for (; *link; link = &(*link)->next) {
        if ((*link)->process != heap.process)
            continue;
        if (block->offset + block->bytes <= (*link)->offset)
            break;
        block->offset = (*link)->offset + (*link)->bytes;
    }

    size_t file_bytes = tutti_max(heap.file_bytes, block->offset + block->bytes);
    if (!tutti_file_resize(heap.name.fd, file_bytes))
        return TUTTI_FAIL_ERRNO(errno, "grow the shared heap to %zu bytes", file_bytes);
    heap.file_bytes = file_bytes;
    block->address =
        mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, heap.name.fd, (off_t)block->offset);
    if (block->address == MAP_FAILED)
        return TUTTI_FAIL_ERRNO(errno, "map %zu bytes of the shared heap", block->bytes);
    block->next = *link;
    *link = block;
    return ncclSuccess;
}

ncclResult_t tutti_heap_allocate(size_t bytes, void **pointer)
{
    /* The kernel would grant a memfd of any size, and kill the program when it came to use it. */
    struct block *block =
        bytes / page_bytes() < (size_t)sysconf(_SC_PHYS_PAGES) ? malloc(sizeof *block) : NULL;
    if (!block)
        return TUTTI_FAIL_ERRNO(ENOMEM, "allocate %zu bytes", bytes);
    *block = (struct block){ .bytes = odd_pages_for(bytes), .process = tutti_process_id() };

    tutti_lock(TUTTI_LOCK_HEAP);
    ncclResult_t result = place(block);
    tutti_unlock(TUTTI_LOCK_HEAP);
    if (result == ncclSuccess)
        *pointer = block->address;
    else
        free(block);
    return result;
}

bool tutti_heap_free(void *pointer)
{
    tutti_lock(TUTTI_LOCK_HEAP);
    struct block **link = &heap.blocks;
    while (*link && ((*link)->address != pointer || (*link)->is_adopted))
        link = &(*link)->next;
    struct block *block = *link;
    bool found = block != NULL;
    check_descriptor();
    if (found && block->process == tutti_process_id())
        fallocate(heap.name.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)block->offset,
                  (off_t)block->bytes);
    if (found) {
        munmap(block->address, block->bytes);
        block->address = NULL;
    }
    if (found && !block->is_detached && !block->is_retired) {
        *link = block->next;
        free(block);
    }
    tutti_unlock(TUTTI_LOCK_HEAP);
    return found;
}

static struct block *block_around(const void *pointer, size_t bytes)
{
    for (struct block *block = heap.blocks; block; block = block->next) {
        size_t into = (uintptr_t)pointer - (uintptr_t)block->address;
        if (block->address && into < block->bytes && bytes <= block->bytes - into &&
            block->process == tutti_process_id())
            return block;
    }
    return NULL;
}

bool tutti_heap_locate(const void *pointer, size_t bytes, uint64_t *offset, struct tutti_heap_name *name)
{
    tutti_lock(TUTTI_LOCK_HEAP);
    const struct block *block = block_around(pointer, bytes);
    bool found = block && !block->is_detached;
    if (found) {
        *offset = block->offset + (size_t)((const char *)pointer - block->address);
        *name = heap.name;
    }
    tutti_unlock(TUTTI_LOCK_HEAP);
    return found;
}

void tutti_heap_detach(void *pointer, size_t bytes)
{
    size_t before = (uintptr_t)pointer % page_bytes();
    size_t end = before + bytes, span = tutti_round_up(end, page_bytes());
    char *start = (char *)pointer - before;
    tutti_lock(TUTTI_LOCK_HEAP);
    struct block *block = block_around(pointer, bytes);
    if (block && block->is_pinned)
        block->is_retired = true;
    char *fresh = block && !block->is_pinned
                      ? mmap(NULL, span, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                      : MAP_FAILED;
    if (fresh != MAP_FAILED) {
        memcpy(fresh, start, before);
        memcpy(fresh + end, start + end, span - end);
        mremap(fresh, span, span, MREMAP_MAYMOVE | MREMAP_FIXED, start);
        block->is_detached = true;
    }
    tutti_unlock(TUTTI_LOCK_HEAP);
}

void tutti_heap_note_pinned(const void *pointer)
{
    tutti_lock(TUTTI_LOCK_HEAP);
    struct block *block = block_around(pointer, 1);
    if (block)
        block->is_pinned = true;
    tutti_unlock(TUTTI_LOCK_HEAP);
}

void tutti_heap_retire(const void *pointer)
{
    tutti_lock(TUTTI_LOCK_HEAP);
    struct block *block = block_around(pointer, 1);
    if (block)
        block->is_retired = true;
    tutti_unlock(TUTTI_LOCK_HEAP);
}

/* ---- Adopting the program's own pages. Sanitizers guard the gaps between its variables, so these are read
 * and written without their knowledge ---- */

__attribute__((no_sanitize("address", "thread"))) static void copy_unless_zero(char *to, const char *from,
                                                                               size_t bytes)
{
    typedef volatile uint64_t __attribute__((may_alias)) word;
    for (size_t i = 0; i < bytes / sizeof(word); i++)
        if (((const word *)from)[i])
            ((word *)to)[i] = ((const word *)from)[i];
}

static bool move_pages(char *from, size_t bytes, char *to)
{
    return syscall(SYS_mremap, from, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) != -1;
}

/* Where a block's next data or hole begins. If the file cannot tell, all of it is data. */
static size_t seek_in(const struct block *block, size_t from, int what)
{
    off_t found = block->is_detached ? -1 : lseek(heap.name.fd, (off_t)(block->offset + from), what);
    if (found >= 0)
        return tutti_min((size_t)found - block->offset, block->bytes);
    return what == SEEK_DATA && (block->is_detached || errno != ENXIO) ? from : block->bytes;
}

/* Reading a hole would fill it. */
static void take_snapshot(struct block *block)
{
    char *copy = mmap(NULL, block->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    block->snapshot = copy == MAP_FAILED ? NULL : copy;
    for (size_t start, end = 0; block->snapshot && (start = seek_in(block, end, SEEK_DATA)) < block->bytes;) {
        end = seek_in(block, start, SEEK_HOLE);
        copy_unless_zero(copy + start, block->address + start, end - start);
    }
}

/* The copy is made beforehand, since the parent goes on writing as soon as the child exists. */
static void before_fork(void)
{
    check_descriptor();
    for (struct block *block = heap.blocks; block; block = block->next)
        if (block->is_adopted && block->process == tutti_process_id())
            take_snapshot(block);
}

static void after_fork(bool is_child)
{
    for (struct block *block = heap.blocks; block; block = block->next) {
        if (!block->is_adopted)
            continue;
        if (!is_child && block->snapshot)
            munmap(block->snapshot, block->bytes);
        /* With no memory for a copy, the child had better crash than change its parent's variables. */
        if (is_child && !(block->snapshot && move_pages(block->snapshot, block->bytes, block->address)))
            mprotect(block->address, block->bytes, PROT_READ);
        block->snapshot = NULL;
        if (is_child)
            block->is_adopted = false, block->address = NULL;
    }
}

static ncclResult_t adopt(char *start, size_t bytes)
{
    check_descriptor();
    if (block_around(start, bytes))
        return ncclSuccess;
    for (const struct block *other = heap.blocks; other; other = other->next)
        if (other->address && other->address < start + bytes && start < other->address + other->bytes)
            return TUTTI_FAIL(ncclInvalidArgument, "part of the %zu bytes at %p is in a shared heap already",
                              bytes, (void *)start);
    if (msync(start, bytes, MS_ASYNC) != 0)
        return TUTTI_FAIL(ncclInvalidArgument, "the %zu bytes at %p are not all mapped", bytes,
                          (void *)start);
    struct block *block = malloc(sizeof *block);
    if (!block)
        return TUTTI_FAIL_ERRNO(ENOMEM, "share %zu bytes", bytes);
    *block = (struct block){ .bytes = bytes, .process = tutti_process_id() };
    ncclResult_t result = place(block);
    if (result != ncclSuccess) {
        free(block);
        return result;
    }
    tutti_process_guard_fork(before_fork, after_fork);
    copy_unless_zero(block->address, start, bytes);
    if (!move_pages(block->address, bytes, start)) {
        result = TUTTI_FAIL_ERRNO(errno, "share the %zu bytes at %p", bytes, (void *)start);
        munmap(block->address, bytes);
        block->address = NULL;
        return result;
    }
    block->address = start, block->is_adopted = true;
    return ncclSuccess;
}

ncclResult_t tutti_heap_adopt(void *pointer, size_t bytes)
{
    size_t before = (uintptr_t)pointer % page_bytes();
    tutti_process_start();
    sigset_t previous = tutti_signals_block(); /* a handler's stores would be lost */
    tutti_lock(TUTTI_LOCK_HEAP);
    ncclResult_t result = adopt((char *)pointer - before, tutti_round_up(before + bytes, page_bytes()));
    tutti_unlock(TUTTI_LOCK_HEAP);
    tutti_signals_restore(&previous);
    return result;
}

/* ---- Peers ---- */

void *tutti_heap_map(const struct tutti_heap_name *name, size_t bytes)
{
    /* From another PID namespace the path leads to some other file, which must not even be opened. */
    static const char expected[] = "/memfd:tutti-heap";
    char path[64], target[sizeof expected - 1];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", name->pid, name->fd);
    if (readlink(path, target, sizeof target) != sizeof target ||
        memcmp(target, expected, sizeof target) != 0)
        return NULL;

    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct stat status;
    void *base = MAP_FAILED;
    if (fstat(fd, &status) == 0 && status.st_ino == name->inode)
        base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (base == MAP_FAILED)
        return NULL;
    madvise(base, bytes, MADV_DONTDUMP);
    return base;
}

size_t tutti_heap_view_bytes(size_t bytes)
{
    return odd_pages_for(tutti_round_up(2 * bytes, 1024 * TUTTI_MIB));
}

bool tutti_heap_view_cover(struct tutti_heap_view *view, const struct tutti_heap_name *name, size_t bytes)
{
    if (view->inode == name->inode && view->bytes >= bytes)
        return true;
    struct tutti_heap_view wider = { .bytes = tutti_heap_view_bytes(bytes), .inode = name->inode };
    wider.base = tutti_heap_map(name, wider.bytes);
    if (!wider.base)
        return false;
    tutti_heap_view_close(view);
    *view = wider;
    return true;
}

void tutti_heap_view_close(const struct tutti_heap_view *view)
{
    if (view->base)
        munmap(view->base, view->bytes);
}
