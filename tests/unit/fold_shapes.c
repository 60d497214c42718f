/* fold_shapes.c: lengths, alignments, aliasing and block counts. */
#include "fold_trial.h"

#include "base/util.h"
#include "kit/data.h"

#include <string.h>
#include <sys/mman.h>
#include <tutti_test.h>
#include <unistd.h>

static struct fold_trial trial_draw(uint64_t seed, size_t most_bytes, size_t width)
{
    struct fold_trial trial = {
        .count = tutti_kit_random(seed, 0) % (most_bytes / width),
        .sources = 1 + (int)(tutti_kit_random(seed, 1) % 9),
        .dests = 1 + (int)(tutti_kit_random(seed, 2) % 4),
        .biased = tutti_kit_random(seed, 3) % 3 == 0,
        .in_place = tutti_kit_random(seed, 4) % 2 == 0,
        .seed = seed,
    };
    trial.streamed_dests = (int)(tutti_kit_random(seed, 5) % (uint64_t)(trial.dests + 1));
    return trial;
}

TUTTI_TEST(Fold, EveryShortPair)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (size_t count = 0; count <= 72 / tutti_type_bytes(type); count++) {
                struct fold_trial trial = {
                    .type = type,
                    .op = op,
                    .count = count,
                    .sources = 2,
                    .dests = 1,
                    .in_place = true,
                    .seed = count * 100 + op,
                };
                fold_trial_run(&trial);
            }
}

TUTTI_TEST(Fold, RandomShapes)
{
    uint64_t seed = tutti_test_seed();
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (int round = 0; round < 40; round++) {
                struct fold_trial trial = trial_draw(seed++, round < 32 ? 700 : 9000, tutti_type_bytes(type));
                trial.type = type;
                trial.op = op;
                fold_trial_run(&trial);
            }
}

TUTTI_TEST(Fold, RandomShapesInPartialSteps)
{
    uint64_t seed = tutti_test_seed();
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (int round = 0; round < 12; round++) {
                struct fold_trial trial = trial_draw(seed++, round < 10 ? 200 : 3000, 1);
                trial.type = type;
                trial.op = op;
                trial.is_partial = true;
                fold_trial_run(&trial);
            }
}

TUTTI_TEST(Fold, LongPairs)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type)
            for (int dests = 1; dests <= 2; dests++) {
                struct fold_trial trial = {
                    .type = type,
                    .op = op,
                    .count = 5000 / tutti_type_bytes(type) + op,
                    .sources = 2,
                    .dests = dests,
                    .in_place = true,
                    .seed = type * 100 + op,
                };
                fold_trial_run(&trial);
            }
}

TUTTI_TEST(Fold, AThousandBlocks)
{
    FOR_EACH_TYPE (type)
        FOR_EACH_OP (op, type) {
            int blocks = op % 2 ? 1024 : 1000;
            struct fold_trial trial = {
                .type = type,
                .op = op,
                .count = 88 / tutti_type_bytes(type),
                .sources = blocks,
                .dests = blocks,
                .in_place = true,
                .seed = type,
            };
            fold_trial_run(&trial);
        }
}

TUTTI_TEST(Fold, Copies)
{
    for (uint64_t seed = 0; seed < 3000; seed++) {
        struct fold_trial trial = trial_draw(seed, 40000, 1);
        trial.type = ncclUint8;
        trial.copies = true;
        trial.sources = 1;
        trial.biased = false;
        if (seed % 30)
            trial.count = seed / 5;
        fold_trial_run(&trial);
    }
}

/* A page between two that fault. */
static char *page_map_fenced(size_t page_bytes, int protection)
{
    char *pages = mmap(NULL, 3 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + page_bytes, page_bytes, protection))
        return NULL;
    return pages + page_bytes;
}

static void fold_at_page_ends(tutti_fold_fn kernel, int source_count, char *page, size_t page_bytes,
                              size_t width)
{
    for (size_t bytes = 0; bytes <= 600; bytes += width) {
        void *ends[] = { page, page + page_bytes - bytes };
        struct tutti_fold fold = {
            .sources = (const void *[]){ ends[1], ends[0] },
            .dests = ends,
            .scalars = (uint64_t[]){ 1, 1 },
            .bytes = bytes,
            .source_count = source_count,
            .dest_count = 1,
        };
        kernel(&fold);
        fold.sources = (const void *[]){ ends[0], ends[1] };
        fold.dest_count = 2;
        fold.biases = source_count > 1 ? fold.sources : NULL;
        kernel(&fold);
    }
}

/* Guard bytes show no read, and no store of what was there already. A fault does, and fails the case. */
TUTTI_TEST(Fold, TouchesNothingOutsideTheBlocks)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *page = page_map_fenced(page_bytes, PROT_READ | PROT_WRITE);
    TUTTI_ASSERT(page != NULL);
    FOR_EACH_CPU_PATH (path) {
        const struct tutti_fold_kernels *kernels = tutti_fold_kernels_get(path);
        fold_at_page_ends(kernels->copy, 1, page, page_bytes, 1);
        FOR_EACH_TYPE (type)
            FOR_EACH_OP (op, type)
                fold_at_page_ends(kernels->reduce[type][op], 2, page, page_bytes, tutti_type_bytes(type));
    }
    munmap(page - page_bytes, 3 * page_bytes);
}

TUTTI_TEST(Fold, CopyNeverWritesItsSource)
{
    size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    char *read_only_zeros = page_map_fenced(page_bytes, PROT_READ), other[4096];
    TUTTI_ASSERT(read_only_zeros != NULL);
    FOR_EACH_CPU_PATH (path)
        for (size_t bytes = 1; bytes <= sizeof other; bytes += 1 + bytes / 8) {
            struct tutti_fold fold = {
                .sources = (const void *[]){ read_only_zeros },
                .dests = (void *[]){ read_only_zeros, memset(other, 1, bytes) },
                .bytes = bytes,
                .source_count = 1,
            };
            for (fold.dest_count = 1; fold.dest_count <= 2; fold.dest_count++)
                tutti_fold_kernels_get(path)->copy(&fold);
            TUTTI_ASSERT(memcmp(other, read_only_zeros, bytes) == 0);
        }
    munmap(read_only_zeros - page_bytes, 3 * page_bytes);
}
