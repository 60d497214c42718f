/* operands.hpp: one call's tensors, as the buffers, types and operators of the C API. */
#pragma once

#include <c10/core/StreamGuard.h>
#include <torch/csrc/distributed/c10d/Types.hpp>

#include <algorithm>

#include "errors.hpp"

namespace tutti
{

using Tensors = std::vector<at::Tensor>;

/* A complex number is two real ones, as in the rest of torch.distributed. */
inline std::optional<ncclDataType_t> arithmetic_type(at::ScalarType type)
{
    switch (c10::toRealValueType(type)) {
        /* clang-format off */
    case at::kBool: return TUTTI_BOOL;
    case at::kChar: return ncclInt8;
    case at::kByte: return ncclUint8;
    case at::kShort: return TUTTI_INT16;
    case at::kUInt16: return TUTTI_UINT16;
    case at::kInt: return ncclInt32;
    case at::kUInt32: return ncclUint32;
    case at::kLong: return ncclInt64;
    case at::kUInt64: return ncclUint64;
    case at::kFloat8_e4m3fn: return ncclFloat8e4m3;
    case at::kFloat8_e5m2: return ncclFloat8e5m2;
    case at::kHalf: return ncclFloat16;
    case at::kBFloat16: return ncclBfloat16;
    case at::kFloat: return ncclFloat32;
    case at::kDouble: return ncclFloat64;
    default: return std::nullopt;
        /* clang-format on */
    }
}

/* A type that Tutti has no arithmetic for travels as bytes. */
struct Element {
    ncclDataType_t type;
    size_t bytes;

    explicit Element(at::ScalarType scalar)
        : type(arithmetic_type(scalar).value_or(ncclUint8)),
          bytes(arithmetic_type(scalar) ? c10::elementSize(c10::toRealValueType(scalar)) : 1)
    {
    }
};

struct Buffer {
    char *data;
    size_t count;
    ncclDataType_t type;
};

/* A tensor for each rank, as the uneven calls take them. */
struct Blocks {
    char *base = nullptr;
    c10::SmallVector<size_t, 8> counts, displacements;
};

/* An operator for one type. */
class Reduction
{
  public:
    Reduction(const c10d::ReduceOp &op, at::ScalarType type) : op_(translate(op, type))
    {
        if (op.op_ != c10d::ReduceOp::PREMUL_SUM)
            return;
        const auto *given = static_cast<const c10d::NCCLPreMulSumSupplement *>(op.supplement_.get());
        at::Scalar factor =
            given->tensor_factor.defined() ? given->tensor_factor.item() : given->double_factor;
        factor_ = at::scalar_tensor(factor, c10::toRealValueType(type));
    }

    /* Calls `use(op)` inside a group, which remembers any failure. */
    template <typename Use> void apply(ncclComm_t comm, ncclDataType_t type, Use use) const
    {
        ncclRedOp_t op = op_;
        if (factor_.defined())
            ncclRedOpCreatePreMulSum(&op, factor_.data_ptr(), type, ncclScalarHostImmediate, comm);
        use(op);
        if (op != op_)
            ncclRedOpDestroy(op, comm);
    }

  private:
    static ncclRedOp_t translate(c10d::ReduceOp::RedOpType op, at::ScalarType type)
    {
        struct Row {
            const char *name;
            ncclRedOp_t for_numbers, for_bool;
        };
        constexpr ncclRedOp_t NONE = ncclMaxRedOp;
        static const Row rows[] = { { "SUM", ncclSum, TUTTI_LOGICAL_OR },
                                    { "AVG", ncclAvg, NONE },
                                    { "PRODUCT", ncclProd, TUTTI_LOGICAL_AND },
                                    { "MIN", ncclMin, TUTTI_LOGICAL_AND },
                                    { "MAX", ncclMax, TUTTI_LOGICAL_OR },
                                    { "BAND", TUTTI_BITWISE_AND, TUTTI_LOGICAL_AND },
                                    { "BOR", TUTTI_BITWISE_OR, TUTTI_LOGICAL_OR },
                                    { "BXOR", TUTTI_BITWISE_XOR, TUTTI_LOGICAL_XOR },
                                    { "PREMUL_SUM", NONE, NONE } };
        using Op = c10d::ReduceOp;
        TORCH_CHECK_VALUE(op < std::size(rows), "tutti: ReduceOp ", int(op), " is not supported");
        bool is_linear = op == Op::SUM || op == Op::AVG || op == Op::PREMUL_SUM;
        bool is_bitwise = op == Op::BAND || op == Op::BOR || op == Op::BXOR;
        bool is_defined = type == at::kBool           ? rows[op].for_bool != NONE
                          : c10::isComplexType(type)  ? is_linear
                          : c10::isFloatingType(type) ? !is_bitwise
                                                      : op != Op::PREMUL_SUM;
        TORCH_CHECK_TYPE(is_defined && arithmetic_type(type), "tutti: ReduceOp.", rows[op].name,
                         " is not supported for ", type, " tensors");
        return type == at::kBool ? rows[op].for_bool : rows[op].for_numbers;
    }

    ncclRedOp_t op_;
    at::Tensor factor_;
};

enum Access { READ = 1, WRITE = 2, UPDATE = READ | WRITE };

/* Keeps the tensors alive, and has dense stand-ins for those that Tutti cannot use as they are. */
class Operands
{
  public:
    Tensors results;

    /* With `on_host`, CUDA tensors get stand-ins in host memory. */
    explicit Operands(bool on_host = false) : on_host_(on_host)
    {
    }

    /* Where the buffers are. */
    at::Device device() const
    {
        return on_host_ ? at::kCPU : device_.value_or(at::kCPU);
    }

    const c10::SmallVector<at::Tensor, 2> &held() const
    {
        return held_;
    }

    /* Outputs are taken first. An input that overlaps them is copied, unless it starts at `in_place`. */
    Buffer take(const at::Tensor &tensor, Access access, uintptr_t in_place = 0)
    {
        admit(tensor, access);
        Element element(tensor.scalar_type());
        Span span{ address_of(tensor), tensor.nbytes() };
        if (!tensor.is_contiguous() || tensor.is_conj() || tensor.is_neg() || tensor.device() != device() ||
            span.start % element.bytes || (access & READ && outputs_over(span) > (span.start == in_place)))
            stand_in(tensor, at::empty(tensor.sizes(), tensor.options().device(device())), access);
        else if (access & WRITE && span.bytes)
            outputs_.push_back(span);
        return { reinterpret_cast<char *>(address_of(held_.back())), span.bytes / element.bytes,
                 element.type };
    }

    /* The call is in place if `output` starts `offset` elements after the input. */
    Buffer take_input(const at::Tensor &input, const at::Tensor &output, int64_t offset = 0)
    {
        require_type(input, output);
        return take(input, READ, address_of(output) - offset * input.element_size());
    }

    /* On the host the blocks stay where they are. A GPU's peers map one allocation for each buffer. The
     * blocks from rank `first` on may be in place with `outputs`. */
    Blocks take(const Tensors &tensors, Access access, const at::Tensor &model, int ranks,
                at::TensorList outputs = {}, size_t first = 0)
    {
        require_one_for_each(tensors.size(), ranks);
        int64_t total = 0, start = 0;
        for (const at::Tensor &tensor : tensors) {
            require_type(tensor, model);
            total += tensor.numel();
        }
        at::Tensor joined = model.is_cpu() ? at::Tensor() : at::empty({ total }, model.options());
        Blocks blocks;
        for (const at::Tensor &tensor : tensors) {
            if (joined.defined()) {
                admit(tensor, access);
                stand_in(tensor, joined.narrow(0, start, tensor.numel()).view(tensor.sizes()), access);
                start += tensor.numel();
            } else {
                size_t index = blocks.counts.size() - first;
                take(tensor, access, index < outputs.size() ? address_of(outputs[index]) : 0);
            }
            blocks.counts.push_back(tensor.nbytes());
            blocks.displacements.push_back(address_of(held_.back()));
        }
        count_from_lowest(blocks, Element(model.scalar_type()).bytes);
        return blocks;
    }

    /* Once the call's results are there, or on a GPU once it is queued. */
    void copy_back()
    {
        c10::OptionalStreamGuard guard(callers_stream_);
        for (const auto &[tensor, dense] : copies_)
            copy(tensor, dense);
    }

    static void require_one_for_each(size_t tensors, int ranks)
    {
        TORCH_CHECK_VALUE(tensors == size_t(ranks), "tutti: the list has ", tensors,
                          " tensors, but the group has ", ranks, " ranks");
    }

    static void require_type(const at::Tensor &tensor, const at::Tensor &model)
    {
        TORCH_CHECK_TYPE(tensor.scalar_type() == model.scalar_type(), "tutti: one call has both ",
                         model.scalar_type(), " and ", tensor.scalar_type(), " tensors");
    }

  private:
    struct Span {
        uintptr_t start;
        size_t bytes;
    };

    ptrdiff_t outputs_over(Span span) const
    {
        return std::ranges::count_if(outputs_, [=](Span output) {
            return output.start < span.start + span.bytes && span.start < output.start + output.bytes;
        });
    }

    static uintptr_t address_of(const at::Tensor &tensor)
    {
        return reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
    }

    /* Below autograd, as a collective's own writes are. */
    static void copy(const at::Tensor &to, const at::Tensor &from)
    {
        at::AutoDispatchBelowADInplaceOrView guard;
        to.copy_(from);
    }

    /* Turns bytes and addresses into elements and displacements. */
    static void count_from_lowest(Blocks &blocks, size_t element_bytes)
    {
        uintptr_t lowest = UINTPTR_MAX;
        for (size_t i = 0; i < blocks.counts.size(); i++)
            lowest = blocks.counts[i] ? std::min(lowest, blocks.displacements[i]) : lowest;
        blocks.base = lowest == UINTPTR_MAX ? nullptr : reinterpret_cast<char *>(lowest);
        for (size_t i = 0; i < blocks.counts.size(); i++) {
            blocks.counts[i] /= element_bytes;
            blocks.displacements[i] =
                blocks.counts[i] ? (blocks.displacements[i] - lowest) / element_bytes : 0;
        }
    }

    void admit(const at::Tensor &tensor, Access access)
    {
        TORCH_CHECK_NOT_IMPLEMENTED(tensor.layout() == at::kStrided && !tensor.is_nested() &&
                                        !tensor.is_quantized(),
                                    "tutti: sparse, nested and quantized tensors are not supported");
        TORCH_CHECK_NOT_IMPLEMENTED(tensor.is_cpu() || tensor.is_cuda(), "tutti: tensors on ",
                                    tensor.device(), " are not supported");
        TORCH_CHECK_VALUE(!device_ || device_ == tensor.device(), "tutti: one call has tensors on both ",
                          *device_, " and ", tensor.device());
        device_ = tensor.device();
        if (on_host_ && tensor.is_cuda())
            callers_stream_ = c10::impl::VirtualGuardImpl(at::kCUDA).getStream(tensor.device());
        if (access & WRITE) {
            tensor.mutable_data_ptr(); /* gives a lazy clone storage of its own */
            results.push_back(tensor);
        }
        held_.push_back(tensor);
    }

    void stand_in(const at::Tensor &tensor, const at::Tensor &dense, Access access)
    {
        if (access & READ)
            copy(dense, tensor);
        if (access & WRITE)
            copies_.emplace_back(tensor, dense);
        held_.push_back(dense);
    }

    bool on_host_;
    std::optional<at::Device> device_;
    std::optional<c10::Stream> callers_stream_;
    c10::SmallVector<at::Tensor, 2> held_;
    c10::SmallVector<Span, 8> outputs_; /* those without a stand-in */
    std::vector<std::pair<at::Tensor, at::Tensor>> copies_;
};

} // namespace tutti
