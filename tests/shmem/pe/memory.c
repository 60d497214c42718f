/* What is symmetric: the heap, and the program's own variables. */
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pe.h"

enum { MIB = 1 << 20 };

/* It needs SHMEM_SYMMETRIC_SIZE=8M, and never touches the heap itself, which may be on the GPU. */
void play_heap(void)
{
    CHECK(!shmem_malloc(0) && !shmem_calloc(0, 8) && !shmem_malloc(8 * MIB + 1) && !shmem_malloc(SIZE_MAX));
    CHECK(!shmem_calloc(SIZE_MAX / 2 + 2, 2));
    long *first = shmem_malloc(100), *second = shmem_malloc_with_hints(8, SHMEM_MALLOC_ATOMICS_REMOTE);
    char *aligned = shmem_align(MIB, 1);
    CHECK(first && second && first != second && aligned && (uintptr_t)aligned % MIB == 0);
    shmem_p(first, 10 + own, next);
    shmem_p(second, 20 + own, next);
    CHECK(shmem_realloc(first, 128) == first && !shmem_realloc(first, 8 * MIB));
    long *grown = shmem_realloc(first, 4096);
    CHECK(grown && grown != first && shmem_g(grown, next) == 10 + own && shmem_g(second, next) == 20 + own);
    shmem_barrier_all();
    long *zeroed = shmem_calloc(4, sizeof *zeroed);
    CHECK(zeroed == first && shmem_g(zeroed, next) == 0);
    shmem_free(zeroed), shmem_free(second), shmem_free(aligned), shmem_free(NULL);
    CHECK(!shmem_realloc(grown, 0));
    char *whole = shmem_realloc(NULL, 8 * MIB);
    CHECK(whole && shmem_addr_accessible(whole + 8 * MIB - 1, next) && !shmem_addr_accessible(whole, pes));
    shmem_free(whole);
}

long initialised = 42;
static char large[8 * MIB];

void play_statics(void)
{
    static int counter;
    int on_stack = 0;
    CHECK(shmem_addr_accessible(&initialised, next) && !shmem_addr_accessible(&on_stack, next));
    CHECK(shmem_g(&initialised, next) == 42);
    CHECK(shmem_g(&optind, next) == 1); /* the C library's, by a copy relocation */
    shmem_p(&large[sizeof large - 1], (char)(own + 1), next);
    for (int i = 0; i < 100; i++) {
        shmem_atomic_inc(&counter, 0);
        if (own == 0)
            __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED);
    }
    shmem_barrier_all();
    CHECK(large[sizeof large - 1] == previous + 1 && shmem_atomic_fetch(&counter, 0) == 100 * (pes + 1));
}

/* Parent and child each keep their own variables, as of the fork. */
void play_forks(void)
{
    static volatile int value;
    int status, gate[2];
    char byte;
    value = 1;
    CHECK(pipe(gate) == 0);
    pid_t child = fork();
    if (child == 0) {
        bool is_own = read(gate[0], &byte, 1) == 1 && value == 1 && initialised == 42;
        value = 3;
        _exit(is_own && value == 3 ? 0 : 1);
    }
    value = 2;
    CHECK(write(gate[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0 && value == 2);
    close(gate[0]), close(gate[1]);
    shmem_barrier_all();
    CHECK(shmem_int_g((int *)&value, next) == 2);
}

/* The call behind it all, on pages of the program's own. */
void play_sharing(void)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED && munmap(pages + 2 * page, page) == 0);
    pages[0] = 1, pages[page - 1] = 2;
    CHECK(tutti_memory_share(pages + page, page + 1) == ncclInvalidArgument);
    CHECK(strstr(ncclGetLastError(NULL), "not all mapped"));
    CHECK(tutti_memory_share(pages + 100, 8) == ncclSuccess && pages[0] == 1 && pages[page - 1] == 2);
    CHECK(tutti_memory_share(pages, page) == ncclSuccess && pages[0] == 1);
    CHECK(tutti_memory_share(pages, page + 1) == ncclInvalidArgument &&
          strstr(ncclGetLastError(NULL), "already"));
    CHECK(tutti_memory_share(NULL, 1) == ncclInvalidArgument &&
          tutti_memory_share(pages, SIZE_MAX) == ncclInvalidArgument);
}

/* The shared team is exactly those whom a pointer reaches. */
void play_pointers(void)
{
    static int variable;
    int *block = shmem_malloc(sizeof *block);
    *block = variable = own;
    shmem_barrier_all();
    for (int pe = 0; pe < pes; pe++) {
        int *in_heap = shmem_ptr(block, pe), *in_data = shmem_ptr(&variable, pe);
        if (shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, SHMEM_TEAM_SHARED) >= 0)
            CHECK(in_heap && *in_heap == pe && in_data && *in_data == pe);
        else
            CHECK(!in_heap && !in_data);
    }
    CHECK(!shmem_ptr(block, pes) && !shmem_ptr(&block, own));
    if (own == 0)
        printf("%d share\n", shmem_team_n_pes(SHMEM_TEAM_SHARED));
    shmem_free(block);
}

void play_no_cuda(void)
{
    CHECK(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
}
