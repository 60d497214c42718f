/* tile.cuh: the piece of a step that a thread block takes at a time. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_TILE_CUH
#define TUTTI_EXEC_CUDA_KERNELS_TILE_CUH

#include "exec/cuda/launch.h"

/* Every rank's operands, for each of the launch's calls. */
extern __shared__ tutti_operands operand_table[];

struct Tile {
    size_t offset; /* in its run */
    uint32_t end;  /* of the run, seen from there. A far end is brought closer */
};

/* How a run of bytes is cut into tiles. The first ends `lack` bytes early, so that the others start on a line
 * of the destination: a load makes up for a skew more cheaply than a store. */
struct Cut {
    size_t bytes;
    uint32_t lack;

    /* Workers have different addresses for `to`, but agree on its place in a line. */
    __device__ static Cut of(size_t bytes, uint32_t tiles, const char *to, size_t element_bytes)
    {
        return { bytes, tiles > 1 ? (uint32_t)((uintptr_t)to % TUTTI_GPU_LINE_BYTES & -element_bytes) : 0 };
    }

    __device__ Tile tile(uint32_t index) const
    {
        size_t offset = index ? (size_t)index * TUTTI_TILE_BYTES - lack : 0;
        size_t farthest = index == 0 && lack ? TUTTI_TILE_BYTES - lack : 2 * TUTTI_TILE_BYTES;
        return { offset, offset < bytes ? (uint32_t)min(bytes - offset, farthest) : 0 };
    }
};

/* One tile of a step, whose sources and destinations are runs of `operand_table`. */
struct StepTile {
    int first_source, source_count, first_dest, dest_count;
    size_t send_offset, recv_offset;
    uint32_t end;

    __device__ const char *from(int source) const
    {
        return operand_table[first_source + source].send + send_offset;
    }
    __device__ uint64_t scalar(int source) const
    {
        return operand_table[first_source + source].scalar;
    }
    __device__ const char *bias(int dest) const
    {
        return operand_table[first_dest + dest].bias + recv_offset;
    }
    __device__ char *to(int dest) const
    {
        return operand_table[first_dest + dest].recv + recv_offset;
    }
};

/* One step of a collective that is no all-to-all. */
struct Step {
    StepTile start;
    Cut cut;

    __device__ static Step of(const tutti_collective_launch &launch, int call, int index)
    {
        const tutti_tiling &tiling = launch.tilings[call];
        int ranks = launch.common.board.ranks;
        tutti_shape shape = tutti_shape_of((tutti_kind)launch.signature.kind);
        tutti_step step =
            tutti_step_at(shape, ranks, launch.signature.root, shape.dests == TUTTI_SIDE_EACH ? index : 0,
                          shape.sources == TUTTI_SIDE_EACH ? index : 0);
        tutti_extent sent = shape.form == TUTTI_FORM_LISTED
                                ? launch.common.blocks[step.send_block]
                                : tutti_extent{ step.send_block * tiling.block_bytes, tiling.block_bytes };
        StepTile start = { call * ranks + step.first_source,
                           step.source_count,
                           call * ranks + step.first_dest,
                           step.dest_count,
                           sent.offset_bytes,
                           step.recv_block * tiling.block_bytes };
        return { start, Cut::of(sent.bytes, tiling.block_tiles, start.to(step.dest_count - 1),
                                launch.element_bytes) };
    }

    __device__ StepTile tile(uint32_t index) const
    {
        Tile part = cut.tile(index);
        StepTile tile = start;
        tile.send_offset += part.offset;
        tile.recv_offset += part.offset;
        tile.end = part.end;
        return tile;
    }
};

#endif
