#include "exec/cuda/buffer.h"

/* ---- Kinds of memory ---- */

struct survey {
    enum tutti_memory_kind kind;
    bool is_in_host_memory;
    char *address;
    struct tutti_allocation allocation;
};

static struct survey survey_of(const void *pointer, const struct tutti_device *device)
{
    struct survey survey = { .kind = TUTTI_MEMORY_PAGEABLE };
    unsigned type = 0, is_managed = 0, has_handle = 0;
    int ordinal = 0;
    CUpointer_attribute questions[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,     CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,  CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_DEVICE_POINTER,  CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,       CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
    };
    void *answers[] = {
        &type,
        &is_managed,
        &ordinal,
        &has_handle,
        &survey.address,
        &survey.allocation.base,
        &survey.allocation.id,
        &survey.allocation.block,
        &survey.allocation.block_id,
        &survey.allocation.bytes,
    };
    /* A failure here will show again, and be reported, in the copy that follows. */
    if (tutti_driver.cuPointerGetAttributes(TUTTI_COUNT_OF(questions), questions, answers,
                                            (CUdeviceptr)pointer))
        survey.kind = TUTTI_MEMORY_DISTANT;
    else if (type == CU_MEMORYTYPE_DEVICE && !is_managed && ordinal == device->ordinal && has_handle)
        survey.kind = TUTTI_MEMORY_DEVICE;
    else if (type != 0)
        survey.kind =
            survey.address && (is_managed || type == CU_MEMORYTYPE_HOST || ordinal == device->ordinal)
                ? TUTTI_MEMORY_PRIVATE
                : TUTTI_MEMORY_DISTANT;
    survey.is_in_host_memory =
        survey.kind == TUTTI_MEMORY_PAGEABLE || (type == CU_MEMORYTYPE_HOST && !is_managed);
    return survey;
}

/* Asking the driver is much of what a short call costs. */
static struct survey survey_in_group(struct tutti_cuda_staging *staging, const void *pointer)
{
    const unsigned room = TUTTI_COUNT_OF(staging->known);
    for (unsigned i = 0; i < tutti_min(staging->known_count, room); i++)
        if ((CUdeviceptr)pointer - staging->known[i].base < staging->known[i].bytes)
            return (struct survey){ TUTTI_MEMORY_DEVICE, false, (char *)pointer, staging->known[i] };
    struct survey survey = survey_of(pointer, staging->mappings->device);
    if (survey.kind == TUTTI_MEMORY_DEVICE)
        staging->known[staging->known_count++ % room] = survey.allocation;
    return survey;
}

/* ---- Reaching it ---- */

/* Allocations under 2 MiB share a block, and compute-sanitizer cannot follow what import.c does when those
 * are reused. */
static bool suits_other_processes(const struct survey *survey, const struct tutti_device *device)
{
    return survey->kind == TUTTI_MEMORY_DEVICE &&
           !(device->is_sanitized && survey->allocation.bytes < 2 * TUTTI_MIB);
}

static bool share_with(struct tutti_cuda_need need, const struct survey *survey, bool is_scratch, int worker,
                       uint64_t *reference)
{
    struct tutti_mappings *mappings = need.staging->mappings;
    const struct tutti_cuda_crew *crew = mappings->crew;
    if (crew->mates[worker].is_here) {
        /* Peer access does not extend to pools or virtual memory. */
        bool is_on_this_gpu = crew->workers == 1 || worker == mappings->rank;
        *reference = (uintptr_t)survey->address;
        return survey->kind == TUTTI_MEMORY_DEVICE ||
               (survey->kind == TUTTI_MEMORY_PRIVATE && is_on_this_gpu);
    }

    int number = !suits_other_processes(survey, mappings->device)
                     ? -1
                     : tutti_mappings_export(mappings, survey->allocation, worker, is_scratch, need.call);
    if (number < 0)
        return false;
    /* A graph is launched without a word to Tutti. A failure here shows again when it runs. */
    if (mappings->device->is_sanitized && need.lane->is_captured)
        tutti_mappings_await(mappings, number);
    uint64_t offset = (CUdeviceptr)survey->address - survey->allocation.base;
    uint64_t base = *tutti_board_mapped(&crew->area.board, mappings->rank, number) & ~TUTTI_MAPPED_NEVER;
    if (base) {
        *reference = base + offset;
    } else {
        *reference = tutti_reference_indirect(number) + offset;
        tutti_cuda_lane_await(need.lane, tutti_board_mapped(&crew->gpu_board, mappings->rank, number),
                              UINT64_MAX);
    }
    return true;
}

static bool share(struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need, struct survey survey,
                  uint64_t *references)
{
    buffer->address = survey.address;
    for (int i = 0; i < need.workers; i++)
        if (!share_with(need, &survey, buffer->device_copy != NULL, need.first_worker + i, &references[i]))
            return false;
    return true;
}

ncclResult_t tutti_cuda_buffer_prepare(struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need,
                                       const void *given, size_t bytes, uint64_t *references)
{
    *buffer = (struct tutti_cuda_buffer){ .given = (char *)given, .bytes = bytes };
    for (int i = 0; i < need.workers; i++)
        references[i] = 0;
    if (bytes == 0)
        return ncclSuccess;
    struct tutti_cuda_staging *staging = need.staging;
    const struct tutti_device *device = staging->mappings->device;
    bool is_captured = need.lane->is_captured;

    struct survey survey = survey_in_group(staging, given);
    buffer->kind = survey.kind;
    buffer->is_in_host_memory = survey.is_in_host_memory;
    if (need.workers == 0) {
        if (!survey.is_in_host_memory)
            TUTTI_TRY(tutti_scratch_take(&staging->pinned, device, bytes, is_captured, &buffer->pinned_copy));
        buffer->address = buffer->pinned_copy ? buffer->pinned_copy : buffer->given;
        return ncclSuccess;
    }
    if (survey.kind == TUTTI_MEMORY_PAGEABLE) {
        TUTTI_TRY(tutti_scratch_take(&staging->pinned, device, bytes, is_captured, &buffer->pinned_copy));
        survey = survey_of(buffer->pinned_copy, device);
    }
    /* A kernel could read the pinned copy, but only once all of it is there. */
    bool is_pipelined = buffer->pinned_copy && bytes >= TUTTI_PIPELINED_BYTES;
    if (!is_pipelined && share(buffer, need, survey, references))
        return ncclSuccess;
    TUTTI_TRY(tutti_scratch_take(&staging->device, device, bytes, is_captured, &buffer->device_copy));
    if (share(buffer, need, survey_of(buffer->device_copy, device), references))
        return ncclSuccess;
    return TUTTI_FAIL(ncclUnhandledCudaError, "could not share device memory with a peer through CUDA IPC");
}

int tutti_cuda_buffer_announce(struct tutti_mappings *mappings, int worker, const void *given)
{
    struct survey survey = survey_of(given, mappings->device);
    if (!suits_other_processes(&survey, mappings->device) || mappings->crew->mates[worker].is_here)
        return -1;
    return tutti_mappings_export(mappings, survey.allocation, worker, false, NULL);
}

enum tutti_memory_kind tutti_cuda_buffer_export(const struct tutti_device *device, const void *given,
                                                struct tutti_cuda_export *export)
{
    struct survey survey = survey_of(given, device);
    export->offset = (CUdeviceptr)given - survey.allocation.base;
    if (survey.kind == TUTTI_MEMORY_DEVICE && !(suits_other_processes(&survey, device) &&
                                                tutti_allocation_ticket(survey.allocation, &export->ticket)))
        return TUTTI_MEMORY_PRIVATE;
    return survey.kind == TUTTI_MEMORY_PRIVATE && survey.address != given ? TUTTI_MEMORY_DISTANT
                                                                          : survey.kind;
}

/* ---- Copies ---- */

static ncclResult_t copy_part(const struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need,
                              enum tutti_direction direction, struct tutti_extent part)
{
    if (part.bytes == 0)
        return ncclSuccess;
    char *given = buffer->given + part.offset_bytes;
    char *pinned = buffer->pinned_copy ? buffer->pinned_copy + part.offset_bytes : NULL;
    char *device = buffer->device_copy ? buffer->device_copy + part.offset_bytes : NULL;
    if (buffer->kind == TUTTI_MEMORY_PAGEABLE)
        return tutti_pageable_queue(
            need.staging->pageable, need.lane,
            (struct tutti_pageable_trip){ direction, given, pinned, device, part.bytes });
    if (pinned)
        return tutti_cuda_lane_cross(need.lane, direction == TUTTI_OUTWARD, pinned, given, part.bytes);
    return buffer->is_in_host_memory
               ? tutti_cuda_lane_cross(need.lane, direction == TUTTI_INWARD, given, device, part.bytes)
               : tutti_cuda_lane_copy(need.lane, direction, given, device, part.bytes);
}

ncclResult_t tutti_cuda_buffer_copy(const struct tutti_cuda_buffer *buffer, struct tutti_cuda_need need,
                                    enum tutti_direction direction, const struct tutti_extent *parts,
                                    int count)
{
    if (!tutti_cuda_buffer_is_staged(buffer))
        return ncclSuccess;
    struct tutti_extent run = { 0, 0 };
    for (int i = 0; i < count; i++) {
        if (parts[i].offset_bytes != run.offset_bytes + run.bytes) {
            TUTTI_TRY(copy_part(buffer, need, direction, run));
            run = (struct tutti_extent){ parts[i].offset_bytes, 0 };
        }
        run.bytes += parts[i].bytes;
    }
    return copy_part(buffer, need, direction, run);
}

/* ---- A rank's staging ---- */

void tutti_cuda_staging_create(struct tutti_cuda_staging *staging, struct tutti_mappings *mappings)
{
    *staging = (struct tutti_cuda_staging){ .mappings = mappings, .pinned.kind = TUTTI_SCRATCH_PINNED };
}

void tutti_cuda_staging_begin(struct tutti_cuda_staging *staging)
{
    tutti_scratch_hold(&staging->pinned, false);
    tutti_scratch_hold(&staging->device, false);
    staging->known_count = 0;
}

void tutti_cuda_staging_reuse(struct tutti_cuda_staging *staging)
{
    tutti_scratch_reuse(&staging->pinned);
    tutti_scratch_reuse(&staging->device);
}

void tutti_cuda_staging_hold(struct tutti_cuda_staging *staging)
{
    tutti_scratch_hold(&staging->pinned, true);
    tutti_scratch_hold(&staging->device, true);
}

void tutti_cuda_staging_destroy(struct tutti_cuda_staging *staging)
{
    if (staging->pageable)
        tutti_pageable_destroy(staging->pageable);
    tutti_scratch_destroy(&staging->pinned);
    tutti_scratch_destroy(&staging->device);
}
