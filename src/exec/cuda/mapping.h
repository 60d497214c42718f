/* mapping.h: letting another process's kernels reach this one's device memory.
 *
 * The owner offers an allocation, the importer's service thread opens it and writes its address on the
 * board, and the owner's stream waits for that. No caller waits. */
#ifndef TUTTI_EXEC_CUDA_MAPPING_H
#define TUTTI_EXEC_CUDA_MAPPING_H

#include <pthread.h>

#include "exec/cuda/crew.h"

/* An allocation of device memory. The driver never uses an id twice, as it does addresses. */
struct tutti_allocation {
    CUdeviceptr base;
    size_t bytes;
    unsigned long long id;
    CUdeviceptr block; /* the physical allocation that it is cut from */
    unsigned long long block_id;
};

/* Returns whether it can have one. */
bool tutti_allocation_ticket(struct tutti_allocation allocation, struct tutti_import_ticket *ticket);

struct tutti_export {
    struct tutti_allocation allocation; /* id 0 if this export is not in use */
    int importer;
    struct tutti_signature awaited_by; /* of kind TUTTI_KIND_COUNT unless a stream waits for it to open */
};

/* One rank's side, as owner and as importer. All of these need the device entered. */
struct tutti_mappings {
    struct tutti_team *team;
    struct tutti_cuda_crew *crew;
    const struct tutti_device *device;
    int rank;
    pthread_mutex_t mutex;
    struct tutti_export *exports;
};

ncclResult_t tutti_mappings_create(struct tutti_mappings *mappings, struct tutti_cuda_crew *crew,
                                   const struct tutti_device *device, struct tutti_team *team);
/* Withdraws every export, and hands every import to the janitor. */
void tutti_mappings_destroy(struct tutti_mappings *mappings);

/* ---- The owner ---- */

/* Finds or makes an export and returns its number, or -1 if the allocation cannot have one. The last numbers
 * are kept for `scratch`. Unless `call` is NULL, its stream will wait until the export is open. */
int tutti_mappings_export(struct tutti_mappings *mappings, struct tutti_allocation allocation, int importer,
                          bool scratch, const struct tutti_signature *call);
/* Waits until the importer has opened an export. */
ncclResult_t tutti_mappings_await(const struct tutti_mappings *mappings, int number);
/* This process's address for a reference that it has made for `worker`, or 0 if the memory is gone. */
CUdeviceptr tutti_mappings_resolve(struct tutti_mappings *mappings, uint64_t reference, int worker);
/* Withdraws the exports of memory that the program has freed. */
void tutti_mappings_prune(struct tutti_mappings *mappings);
/* Finds an export that a stream waits for. `error` is why the importer could not open it, if it has tried. */
bool tutti_mappings_find_awaited(struct tutti_mappings *mappings, int *number, struct tutti_export *awaited,
                                 CUresult *error);

/* ---- The importer ---- */

/* Opens what has been offered to this rank, and lets go of what has been withdrawn.
 * Returns false if something has to be tried again. */
bool tutti_mappings_answer(struct tutti_mappings *mappings);

/* A rank's bell rings when it has something to answer. Sleeping ends at once if it has rung since `heard`. */
void tutti_bell_ring(struct tutti_desk *desk);
void tutti_bell_sleep(struct tutti_desk *desk, uint32_t heard, uint64_t longest_ns);

#endif
