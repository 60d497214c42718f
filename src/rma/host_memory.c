/* host_memory.c: a host rank's windows. Within a process any memory is in reach, and between two the shared
 * heap. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/process.h"
#include "link/heap.h"
#include "rma/rma.h"

struct ticket {
    struct tutti_heap_name heap;
    uint64_t offset;
    bool is_front;
};

static ncclResult_t open_memory(struct tutti_rma *rma)
{
    rma->view.port = rma->tables.port = calloc(1, sizeof *rma->view.port);
    return rma->view.port ? ncclSuccess : TUTTI_FAIL_ERRNO(ENOMEM, "set up windows");
}

static void close_memory(struct tutti_rma *rma)
{
    free(rma->view.port);
}

static ncclResult_t allocate(struct tutti_rma *rma, size_t bytes, void **pointer)
{
    (void)rma;
    return tutti_heap_allocate(bytes, pointer);
}

static void free_allocation(struct tutti_rma *rma, void *pointer)
{
    (void)rma;
    tutti_heap_free(pointer);
}

static char *address_of(const struct tutti_window_offer *offer)
{
    return (char *)(uintptr_t)offer->address;
}

/* Looks at both ends, without faulting on device memory. A sanitizer would object to write() on the padding
 * of static data. */
static bool is_readable(const struct tutti_window_offer *offer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return true;
    bool is_copied = syscall(SYS_write, ends[1], address_of(offer), 1) == 1 &&
                     syscall(SYS_write, ends[1], address_of(offer) + offer->bytes - 1, 1) == 1;
    close(ends[0]);
    close(ends[1]);
    return is_copied;
}

static ncclResult_t make_offer(struct tutti_rma *rma, struct tutti_window_offer *offer)
{
    if (!is_readable(offer))
        return TUTTI_FAIL(
            ncclInvalidArgument,
            "ncclCommWindowRegister: the %zu bytes at buff %p are not memory that a host rank can address",
            (size_t)offer->bytes, (void *)address_of(offer));
    struct ticket ticket;
    memset(&ticket, 0, sizeof ticket);
    ticket.is_front = address_of(offer) == (char *)rma->view.live;
    offer->is_mappable =
        ticket.is_front || tutti_heap_locate(address_of(offer), offer->bytes, &ticket.offset, &ticket.heap);
    memcpy(offer->ticket, &ticket, sizeof ticket);
    return ncclSuccess;
}

static void map_offer(struct tutti_rma *rma, int peer, const struct tutti_window_offer *offer,
                      struct tutti_window_map *map)
{
    const struct tutti_member *member = tutti_team_member(rma->team, peer);
    struct ticket ticket;
    memcpy(&ticket, offer->ticket, sizeof ticket);
    if (member->device >= 0)
        return;
    if (member->process == tutti_process_id())
        map->base = address_of(offer);
    else if (ticket.is_front)
        map->base = (char *)tutti_rma_front_of(rma, peer);
    else if (offer->is_mappable &&
             (map->opened = tutti_heap_map(&ticket.heap, map->opened_bytes = ticket.offset + offer->bytes)))
        map->base = (char *)map->opened + ticket.offset;
}

static void unmap(struct tutti_window_map *map)
{
    munmap(map->opened, map->opened_bytes);
}

const struct tutti_rma_memory tutti_rma_host_memory = { open_memory, close_memory, allocate, free_allocation,
                                                        make_offer,  map_offer,    unmap,    NULL };
