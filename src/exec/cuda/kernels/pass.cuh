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
    static constexpr int WORD = sizeof(uint4), QUARTER = sizeof(uint32_t), LANES = 32;
    static constexpr int ROWS = TUTTI_TILE_BYTES / TUTTI_BLOCK_THREADS / WORD, STRETCH = WORD * LANES * ROWS;
    static constexpr unsigned WARP = ~0U;

  public:
    uint4 words[ROWS] = {};

    /* Starts the loads. Nothing past `end` is read, but up to 15 bytes before the run may be. */
    __device__ __forceinline__ void fetch(const char *run, uint32_t end)
    {
        __builtin_assume(__isGlobal(run));
        int skew = pending = skew_of(run);
        const char *base = run - skew + start();
        if (end < TUTTI_TILE_BYTES + WORD)
            return fetch_near_end(base, end > start() ? (int)(end - start()) + skew : 0);
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            words[row] = *reinterpret_cast<const uint4 *>(base + offset(row));
        if (skew)
            beyond = *reinterpret_cast<const uint32_t *>(base + offset_beyond());
    }

    /* After fetch(): `words` then are the run's. */
    __device__ __forceinline__ void settle()
    {
        if (pending == 0)
            return;
        if (pending >= WORD)
            gather_last_word((pending & -WORD) - WORD);
        drop(pending & (WORD - 1));
    }

    __device__ __forceinline__ void store(char *run, uint32_t end) const
    {
        __builtin_assume(__isGlobal(run));
        char *at = run + start();
        int bytes = min((int)(end - start()), STRETCH);
        if (skew_of(run) == 0 && end % WORD == 0) {
            store_words(at, bytes);
        } else if (bytes > 0) {
            int head = min(-skew_of(run) & (WORD - 1), bytes), middle = (bytes - head) & -WORD;
            int index = lane() < WORD ? lane() : head + middle + lane() - WORD;
            char loose = byte_at(index);
            __syncwarp(); /* in place, other lanes have loaded these bytes */
            if (index < (lane() < WORD ? head : bytes))
                at[index] = loose;
            Pass rest;
            memcpy(rest.words, words, sizeof words);
            rest.drop(head);
            rest.store_words(at + head, middle);
        }
    }

  private:
    /* The first four lanes have the word after the stretch's last. But if the run ends within a word, each
     * lane has a byte of that. */
    uint32_t beyond = 0;
    /* For settle(), in one register: the run's skew, plus where such a word ends. */
    int pending = 0;

    __device__ static int skew_of(const char *run)
    {
        return (int)(uintptr_t)run & (WORD - 1);
    }

    /* Of this warp's stretch. */
    __device__ static uint32_t start()
    {
        return threadIdx.x / LANES * STRETCH;
    }

    __device__ static int lane()
    {
        return (int)(threadIdx.x % LANES);
    }

    __device__ static int offset(int row)
    {
        return (row * LANES + lane()) * WORD;
    }

    __device__ static int offset_beyond()
    {
        return STRETCH + lane() * QUARTER % WORD;
    }

    /* Reads no further than `limit`. */
    __device__ __forceinline__ void fetch_near_end(const char *base, int limit)
    {
        int whole = limit & -WORD;
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) < whole)
                words[row] = *reinterpret_cast<const uint4 *>(base + offset(row));
        if (whole > STRETCH) {
            beyond = *reinterpret_cast<const uint32_t *>(base + offset_beyond());
        } else if (whole < limit) {
            pending += whole + WORD;
            if (whole + lane() < limit)
                beyond = (uint8_t)base[whole + lane()];
        }
    }

    __device__ __forceinline__ void gather_last_word(int at)
    {
        uint32_t quarter = beyond << 8 * (lane() % QUARTER);
        quarter |= __shfl_xor_sync(WARP, quarter, 1);
        quarter |= __shfl_xor_sync(WARP, quarter, 2);
        beyond = __shfl_sync(WARP, quarter, lane() * QUARTER);
        uint4 last = { part_beyond(0), part_beyond(1), part_beyond(2), part_beyond(3) };
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) == at)
                words[row] = last;
    }

    __device__ uint32_t part_beyond(int quarter) const
    {
        return __shfl_sync(WARP, beyond, quarter);
    }

    __device__ __forceinline__ void store_words(char *to, int bytes) const
    {
#pragma unroll
        for (int row = 0; row < ROWS; row++)
            if (offset(row) < bytes)
                *reinterpret_cast<uint4 *>(to + offset(row)) = words[row];
    }

    /* Moves the stretch down by some quarters of a word, and by fewer bytes than a quarter has. */
    template <int QUARTERS> __device__ __forceinline__ void drop(int bytes)
    {
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            uint32_t parts[2 * WORD / QUARTER], below[WORD / QUARTER];
            memcpy(parts, &words[row], WORD);
            memcpy(below, &words[(row + 1) % ROWS], WORD);
#pragma unroll
            for (int i = 0; i <= QUARTERS; i++) {
                uint32_t wrapped = row + 1 < ROWS ? below[i] : part_beyond(i);
                parts[WORD / QUARTER + i] = __shfl_sync(WARP, lane() == 0 ? wrapped : parts[i], lane() + 1);
            }
            auto part = [&](int i) {
                return __funnelshift_r(parts[QUARTERS + i], parts[QUARTERS + i + 1], 8 * bytes);
            };
            words[row] = { part(0), part(1), part(2), part(3) };
        }
    }

    /* By fewer bytes than a word has. A branch costs less than selecting each register. */
    __device__ __forceinline__ void drop(int bytes)
    {
        int rest = bytes % QUARTER;
        if (bytes < 2 * QUARTER)
            bytes < QUARTER ? drop<0>(rest) : drop<1>(rest);
        else
            bytes < 3 * QUARTER ? drop<2>(rest) : drop<3>(rest);
    }

    /* Each lane may ask for another byte of the stretch. */
    __device__ __forceinline__ char byte_at(int index) const
    {
        uint32_t low = 0, high = 0;
#pragma unroll
        for (int row = 0; row < ROWS; row++) {
            auto offered = [&](uint32_t part) { return __shfl_sync(WARP, part, index / WORD); };
            uint4 word = { offered(words[row].x), offered(words[row].y), offered(words[row].z),
                           offered(words[row].w) };
            if (index / (WORD * LANES) == row)
                low = index & 8 ? word.z : word.x, high = index & 8 ? word.w : word.y;
        }
        return (char)__byte_perm(low, high, index % 8);
    }
};

#endif
