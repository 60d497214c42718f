/* backend.cpp: each method of c10d::Backend as calls of the C API, and the Python module.
 *
 * It is the only translation unit, since each would spend seconds on PyTorch's headers. Where later releases
 * have renamed a method, their new one forwards to the old one. */
#include <pybind11/chrono.h>
#include <torch/csrc/utils/pybind.h>

#include "ranks.hpp"

namespace tutti
{

using c10d::OpType;
using Lists = std::vector<Tensors>;

template <typename Item> static Item &only(std::vector<Item> &items)
{
    TORCH_CHECK_NOT_IMPLEMENTED(items.size() == 1, "tutti: a call with ", items.size(),
                                " tensors or lists for one rank is not supported");
    return items[0];
}

static void require_elements(const at::Tensor &tensor, int64_t due, const char *role)
{
    TORCH_CHECK_VALUE(tensor.numel() == due, "tutti: ", role, " has ", tensor.numel(),
                      " elements, but needs ", due);
}

static void require_pairs(size_t outputs, size_t inputs)
{
    TORCH_CHECK_VALUE(outputs == inputs, "tutti: the call has ", outputs, " outputs for ", inputs, " inputs");
}

class Backend : public c10d::Backend
{
  public:
    Backend(const c10::intrusive_ptr<c10d::Store> &store, int rank, int size, Milliseconds timeout)
        : c10d::Backend(rank, size), options_(c10::make_intrusive<Options>("tutti", timeout)),
          ranks_(std::make_shared<Ranks>(store, rank, size, timeout))
    {
    }

    /* ---- Reductions ---- */

    WorkPointer allreduce(Tensors &tensors, const c10d::AllreduceOptions &options) override
    {
        only(tensors);
        return reduce_all(OpType::ALLREDUCE, tensors, options);
    }

    WorkPointer allreduce_coalesced(Tensors &tensors, const c10d::AllreduceCoalescedOptions &options) override
    {
        return reduce_all(OpType::ALLREDUCE_COALESCED, tensors, options);
    }

    WorkPointer reduce(Tensors &tensors, const c10d::ReduceOptions &options) override
    {
        Operands operands;
        int root = checked_root(options.rootRank);
        Buffer both = operands.take(only(tensors), UPDATE);
        Reduction reduction(options.reduceOp, tensors[0].scalar_type());
        return ranks_->run({ OpType::REDUCE, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            reduction.apply(comm, both.type, [&](ncclRedOp_t op) {
                ncclReduce(both.data, both.data, both.count, both.type, op, root, comm, stream);
            });
        });
    }

    /* The blocks lie apart and may differ in length, so each is reduced to its rank. */
    WorkPointer reduce_scatter(Tensors &outputs, Lists &lists,
                               const c10d::ReduceScatterOptions &options) override
    {
        Operands operands;
        Operands::require_one_for_each(only(lists).size(), size_);
        require_elements(only(outputs), lists[0][rank_].numel(), "the output");
        Buffer to = operands.take(outputs[0], WRITE);
        c10::SmallVector<Buffer, 8> blocks;
        for (const at::Tensor &input : lists[0]) {
            Operands::require_type(input, outputs[0]);
            blocks.push_back(int(blocks.size()) == rank_ ? operands.take_input(input, outputs[0])
                                                         : operands.take(input, READ));
        }
        Reduction reduction(options.reduceOp, outputs[0].scalar_type());
        return ranks_->run({ OpType::REDUCE_SCATTER, options }, operands,
                           [&](ncclComm_t comm, cudaStream_t stream) {
                               reduction.apply(comm, to.type, [&](ncclRedOp_t op) {
                                   for (int root = 0; root < size_; root++)
                                       ncclReduce(blocks[root].data, to.data, blocks[root].count, to.type, op,
                                                  root, comm, stream);
                               });
                           });
    }

    WorkPointer _reduce_scatter_base(at::Tensor &output, at::Tensor &input,
                                     const c10d::ReduceScatterOptions &options) override
    {
        return scatter_reductions(OpType::_REDUCE_SCATTER_BASE, output, input, options);
    }

    WorkPointer reduce_scatter_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                const c10d::ReduceScatterOptions &options) override
    {
        return scatter_reductions(OpType::COALESCED, outputs, inputs, options);
    }

    /* ---- Copies ---- */

    WorkPointer broadcast(Tensors &tensors, const c10d::BroadcastOptions &options) override
    {
        Operands operands;
        int root = checked_root(options.rootRank);
        Buffer both = operands.take(only(tensors), rank_ == root ? READ : WRITE);
        if (options.asyncOp)
            operands.results = tensors;
        return ranks_->run({ OpType::BROADCAST, options }, operands,
                           [&](ncclComm_t comm, cudaStream_t stream) {
                               ncclBroadcast(both.data, both.data, both.count, both.type, root, comm, stream);
                           });
    }

    WorkPointer allgather(Lists &lists, Tensors &inputs, const c10d::AllgatherOptions &options) override
    {
        only(inputs);
        return gather_into_lists(OpType::ALLGATHER, lists, inputs, options);
    }

    /* It has a list for each rank, of an output for each input. */
    WorkPointer allgather_coalesced(Lists &by_rank, Tensors &inputs,
                                    const c10d::AllgatherOptions &options) override
    {
        Lists by_input(inputs.size());
        for (const Tensors &outputs : by_rank) {
            require_pairs(outputs.size(), inputs.size());
            for (size_t i = 0; i < inputs.size(); i++)
                by_input[i].push_back(outputs[i]);
        }
        return gather_into_lists(OpType::ALLGATHER_COALESCED, by_input, inputs, options);
    }

    WorkPointer _allgather_base(at::Tensor &output, at::Tensor &input,
                                const c10d::AllgatherOptions &options) override
    {
        return gather_into_tensors(OpType::_ALLGATHER_BASE, output, input, options);
    }

    WorkPointer allgather_into_tensor_coalesced(Tensors &outputs, Tensors &inputs,
                                                const c10d::AllgatherOptions &options) override
    {
        return gather_into_tensors(OpType::COALESCED, outputs, inputs, options);
    }

    WorkPointer gather(Lists &lists, Tensors &inputs, const c10d::GatherOptions &options) override
    {
        Operands operands;
        int root = checked_root(options.rootRank);
        const at::Tensor &input = only(inputs);
        Blocks to = rank_ == root ? operands.take(only(lists), WRITE, input, size_) : Blocks();
        Buffer from = rank_ == root ? operands.take_input(input, lists[0][root]) : operands.take(input, READ);
        return ranks_->run({ OpType::GATHER, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            tutti_gather_v(from.data, from.count, to.base, to.counts.data(), to.displacements.data(),
                           from.type, root, comm, stream);
        });
    }

    /* NOLINTNEXTLINE(clang-diagnostic-inconsistent-missing-override): 2.11 has no such method to override */
    WorkPointer gather_into_tensor(at::Tensor &output, at::Tensor &input, const c10d::GatherOptions &options)
    {
        Operands operands;
        int root = checked_root(options.rootRank);
        if (rank_ == root)
            require_elements(output, input.numel() * size_, "the output");
        char *to = rank_ == root ? operands.take(output, WRITE).data : nullptr;
        Buffer from = rank_ == root ? operands.take_input(input, output, -rank_ * input.numel())
                                    : operands.take(input, READ);
        return ranks_->run({ OpType::GATHER, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            ncclGather(from.data, to, from.count, from.type, root, comm, stream);
        });
    }

    WorkPointer scatter(Tensors &outputs, Lists &lists, const c10d::ScatterOptions &options) override
    {
        Operands operands;
        int root = checked_root(options.rootRank);
        Buffer to = operands.take(only(outputs), WRITE);
        Blocks from =
            rank_ == root ? operands.take(only(lists), READ, outputs[0], size_, outputs, root) : Blocks();
        return ranks_->run({ OpType::SCATTER, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            tutti_scatter_v(from.base, from.counts.data(), from.displacements.data(), to.data, to.count,
                            to.type, root, comm, stream);
        });
    }

    WorkPointer alltoall(Tensors &outputs, Tensors &inputs, const c10d::AllToAllOptions &options) override
    {
        Operands operands;
        Operands::require_one_for_each(inputs.size(), size_);
        Blocks to = operands.take(outputs, WRITE, inputs[0], size_);
        Blocks from = operands.take(inputs, READ, inputs[0], size_, outputs);
        return exchange({ OpType::ALLTOALL, options }, operands, from, to,
                        Element(inputs[0].scalar_type()).type);
    }

    WorkPointer alltoall_base(at::Tensor &output, at::Tensor &input, std::vector<int64_t> &output_rows,
                              std::vector<int64_t> &input_rows, const c10d::AllToAllOptions &options) override
    {
        Operands operands;
        Manner manner(OpType::ALLTOALL_BASE, options);
        bool is_even = output_rows.empty() && input_rows.empty();
        Operands::require_type(input, output);
        Buffer to = operands.take(output, WRITE);
        Buffer from = is_even ? operands.take_input(input, output) : operands.take(input, READ);
        Blocks sent = split_rows(input, from, input_rows), received = split_rows(output, to, output_rows);
        if (!is_even)
            return exchange(manner, operands, sent, received, from.type);
        require_elements(output, input.numel(), "the output");
        return ranks_->run(manner, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            ncclAlltoAll(from.data, to.data, sent.counts[0], from.type, comm, stream);
        });
    }

    /* ---- Barriers, sends and receives, which are the host rank's ---- */

    WorkPointer barrier(const c10d::BarrierOptions &options) override
    {
        Operands none;
        ranks_->await_gpu();
        return ranks_->run({ OpType::BARRIER, options }, none,
                           [](ncclComm_t comm, cudaStream_t stream) { tutti_barrier(comm, stream); });
    }

    /* Every rank's error names all that are missing. */
    void monitoredBarrier(const c10d::BarrierOptions &options, bool /* wait_all_ranks */) override
    {
        c10d::BarrierOptions blocking = options;
        blocking.asyncOp = false;
        blocking.timeout = options.timeout.count() ? options.timeout : Milliseconds(1);
        barrier(blocking);
    }

    WorkPointer send(Tensors &tensors, int peer, int tag) override
    {
        return ranks_->transfer(OpType::SEND, only(tensors), peer, tag);
    }

    WorkPointer recv(Tensors &tensors, int peer, int tag) override
    {
        return ranks_->transfer(OpType::RECV, only(tensors), checked_root(peer), tag);
    }

    WorkPointer recvAnysource(Tensors &tensors, int tag) override
    {
        return ranks_->transfer(OpType::RECVANYSOURCE, only(tensors), TUTTI_ANY_RANK, tag);
    }

    /* ---- The group ---- */

    const std::string getBackendName() const override
    {
        return "tutti";
    }

    c10::intrusive_ptr<Options> getBackendOptions() override
    {
        return c10::make_intrusive<Options>(*options_);
    }

    void setTimeout(Milliseconds timeout) override
    {
        options_->timeout = timeout;
        ranks_->set_timeout(timeout);
    }

    void setSequenceNumberForGroup() override
    {
    }

    uint64_t getSequenceNumberForGroup() override
    {
        return ranks_->collectives();
    }

    bool supportsSplitting() const override
    {
        return true;
    }

    /* The new group's members meet through its store, as those of any other do. */
    c10::intrusive_ptr<c10d::Backend> split(const c10::intrusive_ptr<c10d::Store> &store,
                                            const std::vector<int> &ranks,
                                            const c10::intrusive_ptr<Options> &options) override
    {
        auto own = std::find(ranks.begin(), ranks.end(), rank_);
        if (own == ranks.end())
            return {};
        return c10::make_intrusive<Backend>(store, int(own - ranks.begin()), int(ranks.size()),
                                            options->timeout);
    }

    void shutdown() override
    {
        ranks_->shut_down();
    }

    void abort() override
    {
        ranks_->leave(true);
    }

  private:
    struct Pair {
        Buffer to, from;
    };

    int checked_root(int64_t rank) const
    {
        TORCH_CHECK_VALUE(rank >= 0 && rank < size_, "tutti: rank ", rank, " is not in this group of ",
                          size_);
        return int(rank);
    }

    /* With no rows given, all ranks get as many. */
    Blocks split_rows(const at::Tensor &tensor, Buffer buffer, const std::vector<int64_t> &rows) const
    {
        c10d::checkSplitSizes(rows, tensor, size_);
        size_t row = tensor.size(0) ? buffer.count / tensor.size(0) : 0, start = 0;
        Blocks blocks;
        blocks.base = buffer.data;
        for (int rank = 0; rank < size_; rank++) {
            TORCH_CHECK_VALUE(rows.empty() || rows[rank] >= 0, "tutti: a split size is ", rows[rank]);
            blocks.counts.push_back(rows.empty() ? buffer.count / size_ : rows[rank] * row);
            blocks.displacements.push_back(std::exchange(start, start + blocks.counts.back()));
        }
        return blocks;
    }

    WorkPointer exchange(Manner manner, Operands &operands, const Blocks &from, const Blocks &to,
                         ncclDataType_t type)
    {
        return ranks_->run(manner, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            ncclAlltoAllv(from.base, from.counts.data(), from.displacements.data(), to.base, to.counts.data(),
                          to.displacements.data(), type, comm, stream);
        });
    }

    WorkPointer reduce_all(OpType type, const Tensors &tensors, const c10d::AllreduceOptions &options)
    {
        Operands operands;
        c10::SmallVector<std::pair<Buffer, Reduction>, 1> parts;
        for (const at::Tensor &tensor : tensors)
            parts.emplace_back(operands.take(tensor, UPDATE),
                               Reduction(options.reduceOp, tensor.scalar_type()));
        return ranks_->run({ type, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            for (const auto &part : parts) {
                Buffer both = part.first;
                part.second.apply(comm, both.type, [&](ncclRedOp_t op) {
                    ncclAllReduce(both.data, both.data, both.count, both.type, op, comm, stream);
                });
            }
        });
    }

    WorkPointer scatter_reductions(OpType type, at::TensorList outputs, at::TensorList inputs,
                                   const c10d::ReduceScatterOptions &options)
    {
        Operands operands;
        c10::SmallVector<std::pair<Pair, Reduction>, 1> parts;
        require_pairs(outputs.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            require_elements(inputs[i], outputs[i].numel() * size_, "the input");
            parts.emplace_back(Pair{ operands.take(outputs[i], WRITE),
                                     operands.take_input(inputs[i], outputs[i], rank_ * outputs[i].numel()) },
                               Reduction(options.reduceOp, inputs[i].scalar_type()));
        }
        return ranks_->run({ type, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            for (const auto &part : parts) {
                Buffer to = part.first.to, from = part.first.from;
                part.second.apply(comm, to.type, [&](ncclRedOp_t op) {
                    ncclReduceScatter(from.data, to.data, to.count, to.type, op, comm, stream);
                });
            }
        });
    }

    WorkPointer gather_into_tensors(OpType type, at::TensorList outputs, at::TensorList inputs,
                                    const c10d::AllgatherOptions &options)
    {
        Operands operands;
        c10::SmallVector<Pair, 1> pairs;
        require_pairs(outputs.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            require_elements(outputs[i], inputs[i].numel() * size_, "the output");
            pairs.push_back({ operands.take(outputs[i], WRITE),
                              operands.take_input(inputs[i], outputs[i], -rank_ * inputs[i].numel()) });
        }
        return ranks_->run({ type, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            for (const Pair &pair : pairs)
                ncclAllGather(pair.from.data, pair.to.data, pair.from.count, pair.from.type, comm, stream);
        });
    }

    WorkPointer gather_into_lists(OpType type, const Lists &lists, const Tensors &inputs,
                                  const c10d::AllgatherOptions &options)
    {
        Operands operands;
        c10::SmallVector<std::pair<Blocks, Buffer>, 1> parts;
        require_pairs(lists.size(), inputs.size());
        for (size_t i = 0; i < inputs.size(); i++) {
            Blocks to = operands.take(lists[i], WRITE, inputs[i], size_);
            parts.emplace_back(std::move(to), operands.take_input(inputs[i], lists[i][rank_]));
            require_elements(lists[i][rank_], inputs[i].numel(), "this rank's own output");
        }
        return ranks_->run({ type, options }, operands, [&](ncclComm_t comm, cudaStream_t stream) {
            for (const auto &[to, from] : parts)
                tutti_all_gather_v(from.data, to.base, to.counts.data(), to.displacements.data(), from.type,
                                   comm, stream);
        });
    }

    c10::intrusive_ptr<Options> options_;
    std::shared_ptr<Ranks> ranks_;
};

} // namespace tutti

PYBIND11_MODULE(tutti_backend, module)
{
    using tutti::Backend;
    py::module_::import("atexit").attr("register")(
        py::cpp_function(tutti::Request::end_callbacks, py::call_guard<py::gil_scoped_release>()));
    /* torch.distributed asks a backend that can split for the last two. */
    py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "Backend")
        .def(py::init([](const c10::intrusive_ptr<c10d::Store> &store, int rank, int size,
                         tutti::Milliseconds timeout) {
            py::gil_scoped_release released;
            return c10::make_intrusive<Backend>(store, rank, size, timeout);
        }))
        .def_property_readonly("options", [](const Backend &) { return py::none(); })
        .def("perform_nocolor_split", [](const Backend &, const py::object & /* device */) {});
}
