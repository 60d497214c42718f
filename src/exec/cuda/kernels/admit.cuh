/* admit.cuh: reading and checking every rank's descriptor, before any buffer of a collective is touched. */
#ifndef TUTTI_EXEC_CUDA_KERNELS_ADMIT_CUH
#define TUTTI_EXEC_CUDA_KERNELS_ADMIT_CUH

#include "exec/cuda/kernels/board.cuh"
#include "exec/cuda/kernels/copy.cuh"

__device__ inline tutti_operands operands_resolve(const tutti_collective_launch &launch, int rank,
                                                  const uint64_t *references, bool has_stored_scalar)
{
    auto resolve = [&](tutti_role role) {
        return reference_resolve(launch.common.board, rank, references[role]);
    };
    tutti_operands operands = { resolve(TUTTI_ROLE_SEND), resolve(TUTTI_ROLE_RECV), resolve(TUTTI_ROLE_BIAS),
                                references[TUTTI_ROLE_SCALAR], nullptr };
    if (has_stored_scalar) {
        const char *element = resolve(TUTTI_ROLE_SCALAR);
        operands.scalar = 0;
        for (size_t i = 0; i < launch.element_bytes; i++)
            operands.scalar |= (uint64_t)(uint8_t)element[i] << 8 * i;
    }
    return operands;
}

__device__ inline bool descriptor_agrees(const tutti_collective_launch &launch, int rank,
                                         const tutti_descriptor &descriptor)
{
    const tutti_signature &a = launch.signature, &b = descriptor.signature;
    if (descriptor.sequence == launch.sequence && a.count == b.count && a.root == b.root &&
        a.kind == b.kind && a.type == b.type && a.op == b.op)
        return true;
    board_refuse(launch.common,
                 { { a, b }, { launch.sequence, descriptor.sequence }, { launch.common.rank, rank } });
    return false;
}

/* Fills the workspace's operands. Every thread of the block calls, and gets the same answer. */
__device__ __noinline__ bool descriptors_admit(const tutti_collective_launch &launch)
{
    struct Reading {
        tutti_descriptor descriptor;
        uint64_t flag;
    };
    constexpr int WORDS = sizeof(Reading) / sizeof(uint64_t), RANKS_AT_ONCE = TUTTI_BLOCK_THREADS / WORDS;
    __shared__ Reading readings[RANKS_AT_ONCE];
    const tutti_board &board = launch.common.board;

    for (int first = 0; first < board.ranks; first += RANKS_AT_ONCE) {
        int count = min(RANKS_AT_ONCE, board.ranks - first);
        /* Guessing the slot saves a trip across the bus. */
        if (int rank = first + threadIdx.x / WORDS, word = threadIdx.x % WORDS; rank < first + count) {
            auto *guess = reinterpret_cast<tutti_word *>(tutti_board_slot(&board, rank, launch.slot));
            reinterpret_cast<uint64_t *>(readings)[threadIdx.x] =
                *(word < WORDS - 1 ? guess + word : &board.mailboxes[rank].flag);
        }
        __syncthreads();

        int rank = first + threadIdx.x;
        bool mine = (int)threadIdx.x < count, agrees = !mine;
        Reading &reading = readings[mine ? threadIdx.x : 0];
        tutti_descriptor *slot = nullptr;
        if (mine && tutti_flag_is_ready(reading.flag)) {
            slot = tutti_board_slot(&board, rank, tutti_flag_tag(reading.flag));
            if (tutti_flag_tag(reading.flag) != launch.slot)
                reading.descriptor = board_read<tutti_descriptor>(slot);
            agrees = descriptor_agrees(launch, rank, reading.descriptor);
        }
        if (mine && agrees) {
            if (int workers = launch.common.workers; workers > 1) {
                const volatile uint64_t *own = tutti_slot_references(slot) + launch.common.rank;
                for (int role = 0; role < TUTTI_ROLE_COUNT; role++)
                    reading.descriptor.references[role] = own[role * workers];
            }
            tutti_operands operands =
                operands_resolve(launch, rank, reading.descriptor.references,
                                 reading.descriptor.memory[TUTTI_ROLE_SCALAR] != TUTTI_MEMORY_NONE);
            operands.extents = tutti_slot_extents(slot, launch.common.workers);
            launch.common.operands[rank] = operands;
        }
        if (!__syncthreads_and(agrees))
            return false;
    }
    return true;
}

/* Lists this worker's swaps of an uneven copy, which is an all-to-all with some empty blocks. False in a
 * thread that finds any block's two ends to differ in length. */
__device__ inline bool extents_admit(const tutti_collective_launch &launch)
{
    const tutti_operands *table = launch.common.operands;
    int ranks = launch.common.board.ranks;
    bool agrees = true;
    auto move_of = [&](const tutti_step &step) {
        const tutti_operands &source = table[step.first_source], &dest = table[step.first_dest];
        auto sent = board_read<tutti_extent>(&source.extents[step.send_block]);
        auto received = board_read<tutti_extent>(&dest.extents[ranks + step.recv_block]);
        if (sent.bytes != received.bytes) {
            tutti_refusal refusal = { { launch.signature, launch.signature },
                                      { launch.sequence, launch.sequence },
                                      { step.first_source, step.first_dest } };
            refusal.signatures[0].count = sent.bytes;
            refusal.signatures[1].count = received.bytes;
            board_refuse(launch.common, refusal);
            agrees = false;
        }
        return sent.bytes ? tutti_cuda_move{ source.send + sent.offset_bytes,
                                             dest.recv + received.offset_bytes, sent.bytes }
                          : tutti_cuda_move{};
    };
    swaps_list(launch.common, [&](auto add) {
        for (int index = threadIdx.x; index < tutti_swap_count(ranks); index += TUTTI_BLOCK_THREADS) {
            StepPair pair(launch, index);
            tutti_cuda_move there = move_of(pair.steps[0]);
            tutti_cuda_move back = pair.count == 2 ? move_of(pair.steps[1]) : tutti_cuda_move{};
            if (index % launch.common.workers == launch.common.rank)
                add(there, back);
        }
    });
    return agrees;
}

/* Brings a reduction's listed blocks across the bus. Ranks whose signatures agree have the same. */
__device__ inline bool blocks_admit(const tutti_collective_launch &launch)
{
    const tutti_extent *extents = launch.common.operands[launch.common.rank].extents;
    if (launch.signature.kind == TUTTI_REDUCE_SCATTER_V)
        for (int rank = threadIdx.x; rank < launch.common.board.ranks; rank += TUTTI_BLOCK_THREADS)
            launch.common.blocks[rank] = board_read<tutti_extent>(&extents[rank]);
    return true;
}

#endif
