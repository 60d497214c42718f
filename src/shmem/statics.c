/* The variables are the program's writable segments, less what the loader has made read-only. They lie at the
 * same offsets on every PE, wherever the program was loaded, and include those that copy relocations brought
 * in. */
#include "shmem/statics.h"

#include <link.h>

enum { MOST_SEGMENTS = TUTTI_SHMEM_REGIONS - 1 };

/* The main program comes first. */
static int list_segments(struct dl_phdr_info *program, size_t size, void *list)
{
    struct tutti_shmem_region *next = list, *last = next + MOST_SEGMENTS - 1;
    const ElfW(Phdr) *first = program->dlpi_phdr, *end = first + program->dlpi_phnum;
    uintptr_t sealed_end = 0;
    (void)size;
    for (const ElfW(Phdr) *header = first; header < end; header++)
        if (header->p_type == PT_GNU_RELRO)
            sealed_end = header->p_vaddr + header->p_memsz;
    for (const ElfW(Phdr) *header = first; header < end && next <= last; header++) {
        uintptr_t start = tutti_round_down(tutti_max(header->p_vaddr, sealed_end), sizeof(uint64_t)),
                  stop = header->p_vaddr + header->p_memsz;
        if (header->p_type == PT_LOAD && header->p_flags & PF_W && start < stop)
            *next++ = (struct tutti_shmem_region){ (char *)(program->dlpi_addr + start), stop - start, NULL };
    }
    return 1;
}

/* A segment that cannot be shared is still reached, through the proxy. */
static void share(struct tutti_shmem_region segments[MOST_SEGMENTS])
{
    dl_iterate_phdr(list_segments, segments);
    for (int i = 0; i < MOST_SEGMENTS; i++)
        tutti_memory_share(segments[i].base, segments[i].bytes);
}

/* Before main(), the program has no threads whose stores the move could lose. */
__attribute__((constructor)) static void share_early(void)
{
    share((struct tutti_shmem_region[MOST_SEGMENTS]){ 0 });
}

/* A forked child has to share its own. */
void tutti_shmem_statics_register(const char *function, ncclComm_t world)
{
    struct tutti_shmem_region *segments = tutti_shmem_self.regions + 1;
    share(segments);
    for (int i = 0; i < MOST_SEGMENTS; i++)
        tutti_shmem_require(function, ncclCommWindowRegister(world, segments[i].base, segments[i].bytes,
                                                             &segments[i].window, NCCL_WIN_COLL_SYMMETRIC));
}
