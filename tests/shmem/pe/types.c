/* Each family of calls in each of its types, by name and through the generics, and the deprecated calls. */
#include <complex.h>

#include "pe.h"

/* The specification's tables, apart from the header's own lists. */
/* clang-format off */
#define BIT_WORDS(X, arg) \
    X(uint, unsigned, arg) X(ulong, unsigned long, arg) X(ulonglong, unsigned long long, arg) \
    X(int32, int32_t, arg) X(int64, int64_t, arg) X(uint32, uint32_t, arg) X(uint64, uint64_t, arg)
#define WORDS(X, arg) \
    BIT_WORDS(X, arg) X(int, int, arg) X(long, long, arg) X(longlong, long long, arg) X(size, size_t, arg) \
    X(ptrdiff, ptrdiff_t, arg)
#define NUMBERS(X, arg) \
    WORDS(X, arg) X(float, float, arg) X(double, double, arg) X(longdouble, long double, arg) X(char, char, arg) \
    X(schar, signed char, arg) X(uchar, unsigned char, arg) X(short, short, arg) X(ushort, unsigned short, arg) \
    X(int8, int8_t, arg) X(int16, int16_t, arg) X(uint8, uint8_t, arg) X(uint16, uint16_t, arg)
/* clang-format on */

static void *area;

#define TRANSFERS(name, Type, unused)                                                    \
    static void transfer_##name(void)                                                    \
    {                                                                                    \
        Type *data = area, sent[] = { 1, 2, (Type)own }, got[4] = { 0 };                 \
        shmem_put(data, sent, 3, next);                                                  \
        shmem_iput(SHMEM_CTX_DEFAULT, data + 3, sent, 3, 2, 2, next);                    \
        shmem_p(data + 4, (Type)7, next);                                                \
        shmem_barrier_all();                                                             \
        shmem_iget(got, data + 2, 2, 4, 2, own);                                         \
        CHECK(got[0] == (Type)previous && got[1] == 0 && got[2] == (Type)previous);      \
        CHECK(shmem_g((const Type *)data + 4, own) == 7);                                \
        shmem_max_reduce(SHMEM_TEAM_WORLD, data + 8, data + 1, 2);                       \
        shmem_sum_reduce(SHMEM_TEAM_WORLD, data, data, 2);                               \
        CHECK(data[8] == 2 && data[9] == (Type)(pes - 1) && data[1] == (Type)(2 * pes)); \
        data[10] = (Type)(own ? 1 : (Type)-1);                                           \
        shmem_##name##_min_reduce(SHMEM_TEAM_WORLD, data + 11, data + 10, 1);            \
        CHECK(data[11] == ((Type)-1 < (Type)1 || pes == 1 ? (Type)-1 : 1));              \
    }
NUMBERS(TRANSFERS, )

/* The neighbours show an operation that is too wide. */
#define ATOMICS(name, Type, unused)                                                 \
    static void change_##name(void)                                                 \
    {                                                                               \
        Type *word = (Type *)area + 1, old = 0, all = (Type)-1;                     \
        shmem_put(word - 1, ((Type[]){ 5, 0, 5 }), 3, next);                        \
        shmem_fence();                                                              \
        shmem_atomic_set(word, all, next);                                          \
        CHECK(shmem_##name##_atomic_fetch_add(word, (Type)3, next) == all);         \
        shmem_atomic_inc(SHMEM_CTX_DEFAULT, word, next);                            \
        CHECK(shmem_atomic_compare_swap(word, (Type)9, (Type)1, next) == 3);        \
        shmem_atomic_compare_swap_nbi(&old, word, (Type)3, (Type)8, next);          \
        shmem_quiet();                                                              \
        CHECK(old == 3 && shmem_atomic_swap(word, all, next) == 8);                 \
        CHECK(shmem_g(word - 1, next) == 5 && shmem_g(word + 1, next) == 5);        \
        shmem_barrier_all();                                                        \
        CHECK(shmem_##name##_test(word, SHMEM_CMP_LT, (Type)1) == (all < (Type)1)); \
    }
WORDS(ATOMICS, )

#define MASKS(name, Type, unused)                                        \
    static void mask_##name(void)                                        \
    {                                                                    \
        Type *word = area;                                               \
        shmem_atomic_set(word, (Type)12, next);                          \
        CHECK(shmem_atomic_fetch_and(word, (Type)6, next) == 12);        \
        CHECK(shmem_##name##_atomic_fetch_or(word, (Type)5, next) == 4); \
        shmem_atomic_xor(word, (Type)(3 | own << 4), next);              \
        shmem_barrier_all();                                             \
        shmem_and_reduce(SHMEM_TEAM_WORLD, word + 1, word, 1);           \
        shmem_xor_reduce(SHMEM_TEAM_WORLD, word + 2, word + 1, 1);       \
        CHECK(word[1] == 6 && word[2] == (pes % 2 ? 6 : 0));             \
    }
BIT_WORDS(MASKS, )

void play_types(void)
{
    area = shmem_calloc(16, sizeof(long double));
#define RUN(name, Type, family) family##name(), shmem_barrier_all();
    NUMBERS(RUN, transfer_)
    WORDS(RUN, change_)
    BIT_WORDS(RUN, mask_)

    static double real;
    static float complex factor = I, product;
    shmem_atomic_set(&real, 0.1, next);
    CHECK(shmem_atomic_swap(&real, -0.5, next) == 0.1 && shmem_atomic_fetch(&real, next) == -0.5);
    shmem_prod_reduce(SHMEM_TEAM_WORLD, &product, &factor, 1);
    CHECK(product == ((float complex[]){ 1, I, -1, -I })[pes % 4]);
    shmem_free(area);
}

void play_old_calls(void)
{
    static long flag;
    int *word = shmalloc(sizeof *word);
    CHECK(_my_pe() == own && _num_pes() == pes);
    shmem_int_set(word, 1, next);
    CHECK(shmem_int_finc(word, next) == 1 && shmem_fadd(word, 3, next) == 2);
    CHECK(shmem_int_cswap(word, 5, 6, next) == 5 && shmem_int_fetch(word, next) == 6);
    shmem_put64(&flag, &(long){ 1 }, 1, next);
    shmem_wait(&flag, 0);
    CHECK(flag == 1);
    shfree(word);
}
