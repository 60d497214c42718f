/* rma.h: one rank's side of one-sided communication: its windows, its routes to its peers, and its proxy.
 *
 * The calls themselves are in include/tutti_device.h, and work on a struct tutti_dev_comm that points into
 * this. */
#ifndef TUTTI_RMA_RMA_H
#define TUTTI_RMA_RMA_H

#include <pthread.h>
#include <tutti_device.h>

#include "link/team.h"

/* ncclPutSignal's signals: a cache line of them for each sender. */
enum { TUTTI_RMA_SIGNALS = TUTTI_GIN_LINE_WORDS };

/* A rank's first window, which its peers reach if they can reach any. */
struct tutti_rma_front {
    uint64_t live[TUTTI_GIN_WINDOWS];
    uint64_t signals[][TUTTI_RMA_SIGNALS];
};

/* What a peer needs to map a buffer. */
struct tutti_window_offer {
    uint64_t address, bytes;
    bool is_mappable; /* by another process */
    uint64_t ticket[12];
};

/* What a rank has to undo of that. */
struct tutti_window_map {
    char *base; /* or NULL */
    void *opened;
    size_t opened_bytes;
};

/* Where a rank's windows are: rma/host_memory.c, or exec/cuda/windows.c. */
struct tutti_rma_memory {
    /* Sets `port` and, unless they are the host's own, `tables`. */
    ncclResult_t (*open)(struct tutti_rma *rma);
    void (*close)(struct tutti_rma *rma);
    /* Zeroed memory that peers can map. */
    ncclResult_t (*allocate)(struct tutti_rma *rma, size_t bytes, void **pointer);
    void (*free)(struct tutti_rma *rma, void *pointer);
    ncclResult_t (*offer)(struct tutti_rma *rma, struct tutti_window_offer *offer);
    /* Leaves `map` empty if that peer's window is out of reach. */
    void (*map)(struct tutti_rma *rma, int peer, const struct tutti_window_offer *offer,
                struct tutti_window_map *map);
    void (*unmap)(struct tutti_window_map *map);
    /* To `tables`; NULL on the host. */
    ncclResult_t (*write)(struct tutti_rma *rma, const void *to, const void *from, size_t bytes);
};
extern const struct tutti_rma_memory tutti_rma_host_memory;

/* Where a GPU rank's stream is parked for a signal. */
struct tutti_rma_parking {
    /* A serial number, times 2^16, plus the signal's index in the front; or 0. */
    const _Atomic uint64_t *awaited;
    const _Atomic uint64_t *is_signalled;
};

struct tutti_rma {
    /* The host's tables, and those that calls use, which on a GPU rank are in device memory. */
    struct tutti_dev_comm view, tables;
    uint64_t *consumed; /* like the front's signals, in `tables`: what ncclWaitSignal has taken */
    ncclWindow_t front;
    bool is_crowded;
    uint64_t process;

    const struct tutti_rma_memory *memory;
    void *device; /* of that */
    struct tutti_rma_parking parking;
    atomic_int holders; /* the communicator, and each device communicator */
    struct tutti_segment *segment;
    char *area;

    /* Guards what follows, and a host rank's windows while the proxy works on them. */
    pthread_mutex_t mutex;
    struct tutti_team *_Atomic team; /* NULL once the communicator is gone */
    bool is_closed;
    struct tutti_window *windows[TUTTI_GIN_WINDOWS];
    uint64_t registrations;
    struct tutti_proxy *proxy;
    char message[TUTTI_MESSAGE_BYTES]; /* of the port's failure */
};

size_t tutti_rma_area_bytes(int ranks);
/* A neighbour's, in the team's area. A GPU rank keeps only `live` here, and its own front on the device. */
struct tutti_rma_front *tutti_rma_front_of(const struct tutti_rma *rma, int rank);
struct tutti_rma_inbox *tutti_rma_inbox_of(const struct tutti_rma *rma, int rank);

static inline size_t tutti_rma_front_bytes(int ranks)
{
    return sizeof(struct tutti_rma_front) + (size_t)ranks * TUTTI_RMA_SIGNALS * sizeof(uint64_t);
}

static inline size_t tutti_rma_signal_offset(int sender, int index)
{
    return offsetof(struct tutti_rma_front, signals) +
           (size_t)(sender * TUTTI_RMA_SIGNALS + index) * sizeof(uint64_t);
}

/* Points `tables` into memory at `base`, and gives the bytes that they take. */
size_t tutti_rma_lay_out(struct tutti_dev_comm *tables, uint64_t **consumed, uintptr_t base);

/* `area` has tutti_rma_area_bytes() of the team's segment. The first registration is that of the front. */
ncclResult_t tutti_rma_create(struct tutti_team *team, char *area, const struct tutti_rma_memory *memory,
                              void *device, struct tutti_rma **created);
/* Withdraws all windows for good, from any thread. It does not wait for the GPU after an abort. */
void tutti_rma_close(struct tutti_rma *rma);
/* Waits until the proxy has sent all that it has got so far. */
void tutti_rma_await_sending(struct tutti_rma *rma);
/* Sends what is still to be sent, ends all waits, and lets go of the team. */
void tutti_rma_stop(struct tutti_rma *rma);
/* The last release comes after the team's wire has halted. */
void tutti_rma_release(struct tutti_rma *rma);

#endif
