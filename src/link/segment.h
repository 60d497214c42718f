/* segment.h: anonymous shared memory that passes between processes and shows which of them are alive.
 *
 * A segment is a memfd, so it needs no room in /dev/shm and vanishes with its last user. A process maps it
 * once, for all its ranks. */
#ifndef TUTTI_LINK_SEGMENT_H
#define TUTTI_LINK_SEGMENT_H

#include <nccl.h>
#include <stdbool.h>
#include <stdint.h>

struct tutti_segment {
    uint64_t id; /* random */
    char *base;
    size_t bytes;
    int fd, users;
    struct tutti_segment *next;
};

ncclResult_t tutti_segment_create(size_t bytes, struct tutti_segment **segment);
/* Sends it with a packet over a Unix socket, without blocking. Returns whether that worked. */
bool tutti_segment_send(const struct tutti_segment *segment, int socket, const void *packet, size_t bytes);
/* Takes it from the socket's next packet, which has been peeked at and names it. */
ncclResult_t tutti_segment_receive(int socket, uint64_t id, size_t bytes, struct tutti_segment **segment);

/* Some of the parts of a segment that are backed by memory. */
struct tutti_backing {
    size_t count;
    struct {
        size_t offset, bytes;
    } runs[15];
};

/* Makes it all zeros but for `known`, with at most `kept_bytes` backed by memory. Returns whether that
 * worked. `known` lies in the segment, and only this function uses it. */
bool tutti_segment_clear(const struct tutti_segment *segment, size_t kept_bytes, struct tutti_backing *known);

void tutti_segment_retain(struct tutti_segment *segment);
void tutti_segment_release(struct tutti_segment *segment);

/* Shows each segment of a process to `look`, which may only read it, and take no lock. */
ncclResult_t tutti_segments_survey(int pid, void (*look)(const struct tutti_segment *, void *),
                                   void *context);

/* A mark is a record lock. The kernel drops it when its process ends, a forked child does not inherit it,
 * and it shows across PID namespaces. A process cannot see its own marks. A mark has the number that its rank
 * had in the segment's first team. */
ncclResult_t tutti_segment_mark(const struct tutti_segment *segment, int number);
bool tutti_segment_is_marked(const struct tutti_segment *segment, int number);

/* ftruncate(), except that past `ulimit -f` it fails instead of raising SIGXFSZ. */
bool tutti_file_resize(int fd, size_t bytes);

#endif
