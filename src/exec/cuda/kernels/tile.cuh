/* words.cuh: a thread's share of a run of memory, held in registers so that its loads overlap. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_WORDS_CUH
#define TUTTI_EXEC_CUDA_KERNELS_WORDS_CUH

#include "exec/cuda/launch.h"

/* One pass of a thread block over a run: COUNT words for each thread, neighbours going to neighbours. */
template <typename Word, int COUNT> struct Pass {
    static constexpr uint32_t BYTES = sizeof(Word) * COUNT * TUTTI_BLOCK_THREADS;
    Word words[COUNT] = {};

    /* Both cover the pass that begins at `start`, and only whole words that end by `end`. */
    __device__ void load(const char *run, uint32_t start, uint32_t end)
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (offset(start, i) + sizeof(Word) <= end)
                words[i] = *reinterpret_cast<const Word *>(in_global_memory(run) + offset(start, i));
    }

    __device__ void store(char *run, uint32_t start, uint32_t end) const
    {
#pragma unroll
        for (int i = 0; i < COUNT; i++)
            if (offset(start, i) + sizeof(Word) <= end)
                *reinterpret_cast<Word *>(in_global_memory(run) + offset(start, i)) = words[i];
    }

  private:
    __device__ static uint32_t offset(uint32_t start, int i)
    {
        return start + (i * TUTTI_BLOCK_THREADS + threadIdx.x) * (uint32_t)sizeof(Word);
    }

    template <typename Byte> __device__ static Byte *in_global_memory(Byte *run)
    {
        __builtin_assume(__isGlobal(run));
        return run;
    }
};

/* The bytes of a tile that begins `offset` into a run of `bytes`. */
__device__ inline uint32_t tile_bytes(size_t bytes, size_t offset)
{
    return offset < bytes ? (uint32_t)min(bytes - offset, (size_t)TUTTI_TILE_BYTES) : 0;
}

/* One tile of one step of a collective. */
struct StepTile {
    const tutti_operands *sources, *dests;
    int source_count, dest_count;
    size_t send_offset, recv_offset;
    uint32_t bytes;

    __device__ StepTile(const tutti_collective_launch &launch, const tutti_operands *table, uint32_t tile)
    {
        int ranks = launch.common.board.ranks;
        tutti_shape shape = tutti_shape_of((tutti_kind)launch.signature.kind);
        uint32_t index = tile / launch.block_tiles, send_blocks = tutti_side_steps(shape.dests, ranks);
        size_t offset = (size_t)(tile % launch.block_tiles) * TUTTI_TILE_BYTES;
        tutti_step step =
            tutti_step_at(shape, ranks, launch.signature.root, index % send_blocks, index / send_blocks);
        sources = table + step.first_source;
        dests = table + step.first_dest;
        source_count = step.source_count;
        dest_count = step.dest_count;
        tutti_extent sent = shape.form == TUTTI_FORM_LISTED
                                ? launch.common.blocks[step.send_block]
                                : tutti_extent{ step.send_block * launch.block_bytes, launch.block_bytes };
        send_offset = sent.offset_bytes + offset;
        recv_offset = step.recv_block * launch.block_bytes + offset;
        bytes = tile_bytes(sent.bytes, offset);
    }

    /* All its addresses, ORed: the lowest bit set is the alignment that they share. */
    __device__ uint32_t address_bits() const
    {
        uint32_t bits = (uint32_t)(send_offset | recv_offset);
#pragma unroll 1
        for (int s = 0; s < source_count; s++)
            bits |= (uint32_t)(uintptr_t)sources[s].send;
#pragma unroll 1
        for (int d = 0; d < dest_count; d++)
            bits |= (uint32_t)((uintptr_t)dests[d].recv | (uintptr_t)dests[d].bias);
        return bits;
    }
};

#endif
