/* Copies take another way if the destination is just further into a page than the source. */
#include <string.h>
#include <tutti_device.h>
#include <tutti_test.h>

#include "base/util.h"
#include "reduce/fold.h"

enum { PAGE_BYTES = 4096, LONGEST_BYTES = 9001, ROOM_BYTES = 10 * PAGE_BYTES, SOURCE = 4 * PAGE_BYTES + 5 };

static void check_shifts(void (*move)(char *to, const char *from, size_t bytes), int pages)
{
    static char found[ROOM_BYTES], expected[ROOM_BYTES];
    const size_t lengths[] = { 600, 2048, 2049, 4096, LONGEST_BYTES };
    for (int shift = pages * PAGE_BYTES - 1; shift <= pages * PAGE_BYTES + 65; shift++) {
        for (const size_t *bytes = lengths; bytes < lengths + TUTTI_COUNT_OF(lengths); bytes++) {
            for (size_t i = 0; i < ROOM_BYTES; i++)
                found[i] = expected[i] = (char)(i % 251);
            memmove(expected + SOURCE + shift, expected + SOURCE, *bytes);
            move(found + SOURCE + shift, found + SOURCE, *bytes);
            TUTTI_ASSERT_MSG(memcmp(found, expected, ROOM_BYTES) == 0, "%zu bytes, shifted by %d", *bytes,
                             shift);
        }
    }
}

static void post(char *to, const char *from, size_t bytes)
{
    tutti_fold_kernels_get(tutti_cpu_path_best())
        ->copy(&(struct tutti_fold){ &(const void *){ from }, &(void *){ to }, .bytes = bytes,
                                     .source_count = 1, .dest_count = 1, .posts = true });
}

TUTTI_TEST(ShiftedCopies, OfTheKernel)
{
    check_shifts(post, -3);
    check_shifts(post, 3);
}

TUTTI_TEST(ShiftedCopies, OfAHostsPutsMayOverlap)
{
    for (int pages = -3; pages <= 3; pages++)
        check_shifts(tutti_bytes_move, pages);
}
