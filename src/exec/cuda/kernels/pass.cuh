/* pass.cuh: a thread block's pass over a tile of a run of bytes, held in registers so that its loads overlap.
 *
 * A warp has a stretch of the run to itself. It reaches memory in aligned words of 16 bytes, but for the
 * loose bytes at either end, and its threads pass bytes to each other to make up for where the stretch
 * starts. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_PASS_CUH
#define TUTTI_EXEC_CUDA_KERNELS_PASS_CUH

#include "exec/cuda/launch.h"

/* Each call covers the first tile of a run, which may go on past it, to `end`. Whole warps call.
 * Once a warp has settled its passes, it may store to the runs that they came from. */
class Pass
{
    static constexpr int WORD = sizeof(uint4), LANES = 32;
    static constexpr int ROWS = TUTTI_TILE_BYTES / TUTTI_BLOCK_THREADS / WORD, STRETCH = WORD * LANES * ROWS;
    static constexpr unsigned WARP = ~0U;

  public:
    uint4 words[ROWS] = {};

    /* Starts the loads. Nothing past `end` is read, but up to 15 bytes before the run may be. */
    __device__ __forceinline__ void fetch(const char *run, uint32_t end)
    {
        Stretch<const char> stretch(run, end);
        const char *base = stretch.at - stretch.skew();
        int limit = stretch.skew() + stretch.bytes;
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) + WORD <= limit)
                words[row] = *reinterpret_cast<const uint4 *>(base + offset(row));
        if (stretch.is_plain())
            return;
        if (limit >= STRETCH + WORD)
            beyond = *reinterpret_cast<const uint4 *>(base + STRETCH);
        else if (stretch.bytes > 0 && lane() < limit % WORD)
            beyond.x = (uint8_t)base[(limit & -WORD) + lane()];
    }

    /* After fetch(), with the same arguments: `words` then are the run's. */
    __device__ __forceinline__ void settle(const char *run, uint32_t end)
    {
        Stretch<const char> stretch(run, end);
        if (stretch.is_plain() || stretch.bytes <= 0)
            return;
        if (int limit = stretch.skew() + stretch.bytes; limit < STRETCH + WORD)
            gather_last_word(limit & -WORD);
        if (stretch.skew())
            drop(stretch.skew());
    }

    __device__ __forceinline__ void store(char *run, uint32_t end) const
    {
        Stretch<char> stretch(run, end);
        if (stretch.is_plain()) {
            store_words(stretch.at, STRETCH);
        } else if (stretch.bytes > 0) {
            int bytes = min(stretch.bytes, STRETCH), head = min(-stretch.skew() & (WORD - 1), bytes);
            int middle = (bytes - head) & -WORD,
                index = lane() < WORD ? lane() : head + middle + lane() - WORD;
            char loose = byte_at(index);
            __syncwarp(); /* in place, other lanes have loaded these bytes */
            if (index < (lane() < WORD ? head : bytes))
                stretch.at[index] = loose;
            Pass rest = *this;
            rest.drop(head);
            rest.store_words(stretch.at + head, middle);
        }
    }

  private:
    /* The word after the stretch's last. If the run ends sooner, each lane has a byte of the word it ends in.
     */
    uint4 beyond = {};

    template <typename Byte> struct Stretch {
        Byte *at;
        int bytes; /* from there to the run's end, which may come first */

        __device__ Stretch(Byte *run, uint32_t end)
        {
            __builtin_assume(__isGlobal(run));
            uint32_t start = threadIdx.x / LANES * STRETCH;
            at = run + start;
            bytes = (int)(end - start);
        }
        __device__ int skew() const
        {
            return (int)((uintptr_t)at % WORD);
        }
        __device__ bool is_plain() const
        {
            return skew() == 0 && bytes >= STRETCH;
        }
    };

    __device__ static int lane()
    {
        return (int)(threadIdx.x % LANES);
    }

    __device__ static int offset(int row)
    {
        return (row * LANES + lane()) * WORD;
    }

    __device__ static uint4 word_of_lane(uint4 word, int lane)
    {
        return { __shfl_sync(WARP, word.x, lane), __shfl_sync(WARP, word.y, lane),
                 __shfl_sync(WARP, word.z, lane), __shfl_sync(WARP, word.w, lane) };
    }

    __device__ __forceinline__ void store_words(char *to, int bytes) const
    {
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) < bytes)
                *reinterpret_cast<uint4 *>(to + offset(row)) = words[row];
    }

    __device__ __forceinline__ void gather_last_word(int at)
    {
        uint32_t quarter = beyond.x << 8 * (lane() % 4);
        quarter |= __shfl_xor_sync(WARP, quarter, 1);
        quarter |= __shfl_xor_sync(WARP, quarter, 2);
        beyond = { __shfl_sync(WARP, quarter, 0), __shfl_sync(WARP, quarter, 4),
                   __shfl_sync(WARP, quarter, 8), __shfl_sync(WARP, quarter, 12) };
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) == at)
                words[row] = beyond;
    }

    /* Moves the stretch down by fewer bytes than a word has. */
    __device__ __forceinline__ void drop(int bytes)
    {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            uint4 own = words[row], below = row + 1 < ROWS ? words[(row + 1) % ROWS] : beyond;
            uint4 next = word_of_lane(lane() == 0 ? below : own, lane() + 1);
            uint32_t parts[] = { own.x, own.y, own.z, own.w, next.x, next.y, next.z, next.w };
#pragma unroll
            for (int i = 0; i < 6; i++)
                parts[i] = bytes & 8 ? parts[i + 2] : parts[i];
#pragma unroll
            for (int i = 0; i < 5; i++)
                parts[i] = bytes & 4 ? parts[i + 1] : parts[i];
            auto part = [&](int i) { return __funnelshift_r(parts[i], parts[i + 1], 8 * bytes); };
            words[row] = { part(0), part(1), part(2), part(3) };
        }
    }

    /* Each lane may ask for another byte of the stretch. */
    __device__ __forceinline__ char byte_at(int index) const
    {
        uint4 word = {};
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (uint4 offered = word_of_lane(words[row], index / WORD); index / (WORD * LANES) == row)
                word = offered;
        uint32_t low = index & 8 ? word.z : word.x, high = index & 8 ? word.w : word.y;
        return (char)__byte_perm(low, high, index % 8);
    }
};

#endif
