/* tile.cuh: the piece of a step that a thread block takes at a time. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_TILE_CUH
#define TUTTI_EXEC_CUDA_KERNELS_TILE_CUH

#include "exec/cuda/launch.h"

/* Where a run of `bytes` ends, seen from the tile that begins `offset` into it. A far end is brought closer.
 */
__device__ inline uint32_t tile_end(size_t bytes, size_t offset)
{
    return offset < bytes ? (uint32_t)min(bytes - offset, (size_t)2 * TUTTI_TILE_BYTES) : 0;
}

/* One tile of one step of a collective. */
struct StepTile {
    const tutti_operands *sources, *dests;
    int source_count, dest_count;
    size_t send_offset, recv_offset;
    uint32_t end;

    __device__ StepTile(const tutti_collective_launch &launch, const tutti_tiling &tiling,
                        const tutti_operands *table, uint32_t tile)
    {
        int ranks = launch.common.board.ranks;
        tutti_shape shape = tutti_shape_of((tutti_kind)launch.signature.kind);
        uint32_t index = tile / tiling.block_tiles, send_blocks = tutti_side_steps(shape.dests, ranks);
        size_t offset = (size_t)(tile % tiling.block_tiles) * TUTTI_TILE_BYTES;
        tutti_step step =
            tutti_step_at(shape, ranks, launch.signature.root, index % send_blocks, index / send_blocks);
        sources = table + step.first_source;
        dests = table + step.first_dest;
        source_count = step.source_count;
        dest_count = step.dest_count;
        tutti_extent sent = shape.form == TUTTI_FORM_LISTED
                                ? launch.common.blocks[step.send_block]
                                : tutti_extent{ step.send_block * tiling.block_bytes, tiling.block_bytes };
        send_offset = sent.offset_bytes + offset;
        recv_offset = step.recv_block * tiling.block_bytes + offset;
        end = tile_end(sent.bytes, offset);
    }
};

#endif
