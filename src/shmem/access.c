/* access.c: the host's transfers, atomics and waits. tutti/shmem_access.h has what it shares with kernels. */
#include "shmem/access.h"

#include <tutti/shmem_access.h>

#include "shmem/gpu.h"

bool tutti_shmem_is_direct;

/* By PE: where each region is mapped, if it is whole there. */
static char *bases[TUTTI_MAX_RANKS][TUTTI_SHMEM_REGIONS];
static unsigned direct_pes;

void tutti_shmem_access_open(void)
{
    const struct tutti_dev_comm *comm = &tutti_shmem_self.comm;
    tutti_shmem_is_direct = !tutti_shmem_has_gpu && !comm->state->has_proxy;
    direct_pes = tutti_shmem_is_direct ? (unsigned)comm->ranks : 0;
    for (unsigned pe = 0; pe < direct_pes; pe++) {
        for (int i = 0; i < TUTTI_SHMEM_REGIONS; i++) {
            const struct tutti_shmem_region *region = &tutti_shmem_self.regions[i];
            char *end = tutti_gin_pointer(comm, (int)pe, region->window, region->bytes);
            bases[pe][i] = end ? end - region->bytes : NULL;
        }
    }
}

void tutti_shmem_access_close(void)
{
    tutti_shmem_is_direct = false, direct_pes = 0;
}

/* ---- What tutti/shmem_access.h leaves open ---- */

TUTTI_SHMEM_FN void *tutti_shmem_shortcut(struct tutti_shmem_call call, const void *address, size_t bytes,
                                          int pe)
{
    if (TUTTI_UNLIKELY(call.team != TUTTI_SHMEM_WORLD || (unsigned)pe >= direct_pes))
        return NULL;
    for (int i = 0; i < TUTTI_SHMEM_REGIONS; i++) {
        const struct tutti_shmem_region *region = &tutti_shmem_self.regions[i];
        size_t offset = (uintptr_t)address - (uintptr_t)region->base;
        if (TUTTI_LIKELY(offset < region->bytes))
            return TUTTI_LIKELY(bytes <= region->bytes - offset && bases[pe][i]) ? bases[pe][i] + offset
                                                                                 : NULL;
    }
    return NULL;
}

TUTTI_SHMEM_FN bool tutti_shmem_divert(struct tutti_shmem_call call, const struct tutti_gin_request *request)
{
    return TUTTI_UNLIKELY(tutti_shmem_has_gpu) && tutti_shmem_gpu_perform(call.function, *request);
}

TUTTI_SHMEM_FN bool tutti_shmem_is_near(const struct tutti_shmem_region *region)
{
    return !tutti_shmem_has_gpu || region != tutti_shmem_self.regions;
}

static uint64_t load_from_gpu(const void *ivar, size_t size)
{
    uint64_t bits = 0;
    tutti_shmem_copy(&bits, ivar, size);
    return bits;
}

TUTTI_SHMEM_FN uint64_t tutti_shmem_load(struct tutti_shmem_call call, const void *ivar, size_t size)
{
    if (TUTTI_UNLIKELY(tutti_shmem_has_gpu)) {
        tutti_shmem_gpu_serve(call.function);
        if (!tutti_shmem_is_near(tutti_shmem_region_find(ivar)))
            return load_from_gpu(ivar, size);
    }
    return tutti_word_change((void *)ivar, size, TUTTI_GIN_FETCH, 0, 0);
}

TUTTI_SHMEM_FN uint64_t tutti_shmem_tick(void)
{
    static _Thread_local uint64_t ticks;
    return ticks++;
}

/* The heap and the static data take different routes if the heap is on the GPU. */
void tutti_shmem_fence(struct tutti_shmem_call call)
{
    if (tutti_shmem_has_gpu)
        tutti_shmem_quiet(call);
    else
        tutti_gin_fence(tutti_shmem_gin(call));
}
