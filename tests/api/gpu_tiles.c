/* How kernels cut a block into tiles. With one channel they have few thread blocks, which must draw tickets.
 */
#include "exec/cuda/launch.h"
#include "support/batch.h"

#define FEW_BLOCKS SWEEP, GPU, .env = { "NCCL_MAX_NCHANNELS=1" }

/* A block's first tile is up to 127 bytes short, depending on where its destination starts. */
TUTTI_TEST_RANKS(Tiles, EndAnywhere, EXACTLY(3), FEW_BLOCKS,
                 .variants = { "TUTTI_GPU_PATH=auto", "TUTTI_GPU_PATH=peer" })
{
    static const ncclDataType_t types[] = { ncclUint8, ncclFloat8e4m3, ncclBfloat16, ncclFloat64 };
    static const size_t tiles[] = { 1, 2, 19 };
    static const int excesses[] = { -1040, -127, -64, -17, -1, 0, 1, 8, 15, 16, 1023 };
    for (enum tutti_kit_collective collective = 0; collective < TUTTI_KIT_COLLECTIVE_COUNT; collective++) {
        struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true });
        for (size_t i = 0; i < 2 * TUTTI_COUNT_OF(tiles) * TUTTI_COUNT_OF(excesses); i++) {
            size_t shape = i / 2, bytes = tiles[shape % TUTTI_COUNT_OF(tiles)] * TUTTI_TILE_BYTES +
                                          (size_t)excesses[shape / TUTTI_COUNT_OF(tiles)];
            ncclDataType_t type = types[(shape + tutti_test_seed()) % TUTTI_COUNT_OF(types)];
            batch_add(&batch,
                      (struct tutti_kit_call){ collective, type, .count = bytes / tutti_type_bytes(type),
                                               .root = (int)shape, .in_place = i % 2 });
        }
        batch_run(&batch);
    }
}

/* A kernel skips the blocks that stay in its first call, and must not skip any of the calls that share it. */
TUTTI_TEST_RANKS(Tiles, OfBlocksThatStayAreSkipped, .min_ranks = 2, .max_ranks = 3, FEW_BLOCKS)
{
    static const enum tutti_kit_collective collectives[] = { TUTTI_KIT_GATHER, TUTTI_KIT_SCATTER,
                                                             TUTTI_KIT_ALL_TO_ALL };
    struct batch batch = batch_create(self, (struct batch_options){ .misaligned = true, .group_size = 2 });
    for (size_t i = 0; i < TUTTI_COUNT_OF(collectives); i++)
        for (int root = 0; root < self->ranks; root++)
            for (int turn = 0; turn < 4; turn++)
                batch_add(&batch,
                          (struct tutti_kit_call){ collectives[i], ncclUint8,
                                                   .count = (17 + (size_t)turn) * TUTTI_TILE_BYTES - 5,
                                                   .root = root, .in_place = turn % 3 == 0 });
    batch_run(&batch);
}
