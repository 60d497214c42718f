/* ranks.hpp: one member of a process group: a host rank and, from its first CUDA collective, a GPU rank. */
#pragma once

#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "work.hpp"

namespace tutti
{

using WorkPointer = c10::intrusive_ptr<c10d::Work>;

/* How c10d wants a collective run. A timeout that is not positive is the group's. */
struct Manner {
    c10d::OpType type;
    bool is_async;
    Milliseconds timeout;

    template <typename Options>
    Manner(c10d::OpType kind, const Options &options)
        : type(kind), is_async(options.asyncOp), timeout(options.timeout)
    {
    }
};

using Calls = c10::function_ref<void(ncclComm_t, cudaStream_t)>;

class Ranks : public std::enable_shared_from_this<Ranks>
{
  public:
    Ranks(c10::intrusive_ptr<c10d::Store> store, int rank, int size, Milliseconds timeout)
        : store_(std::move(store)), rank_(rank), size_(size), timeout_(timeout), host_(join(TUTTI_RANK_HOST))
    {
    }

    Ranks(const Ranks &) = delete;

    ~Ranks()
    {
        leave(any_of(requests_, [](Request &request) { return !request.poll(); }));
    }

    /* Makes `calls` as one group. Without `is_async` there is nothing left to wait for, and no work. */
    WorkPointer run(Manner manner, Operands &operands, Calls calls)
    {
        return operands.device().is_cpu() ? run_on_host(manner, operands, calls)
                                          : run_on_gpu(manner, operands, calls);
    }

    WorkPointer transfer(c10d::OpType type, const at::Tensor &tensor, int peer, int tag)
    {
        bool sends = type == c10d::OpType::SEND;
        Operands operands(true);
        Buffer buffer = operands.take(tensor, sends ? READ : WRITE);
        tutti_ticket_t ticket;
        check(sends ? tutti_tagged_send(buffer.data, buffer.count, buffer.type, peer, tag, host(), &ticket)
                    : tutti_tagged_recv(buffer.data, buffer.count, buffer.type, peer, tag, host(), &ticket));
        return c10::make_intrusive<HostWork>(rank_, type,
                                             std::make_shared<Request>(std::move(operands), ticket));
    }

    /* Waits for the CUDA collectives on the current stream, and the asynchronous ones. */
    void await_gpu()
    {
        if (!gpu_)
            return;
        for (c10::Stream stream : { cuda().getStream(side_stream_->device()), *side_stream_ }) {
            c10::Event event(at::kCUDA);
            event.record(stream);
            poll_until(kNoTimeout, [&] { return check_gpu(), event.query(); });
        }
        check_gpu();
    }

    uint64_t collectives() const
    {
        return collectives_;
    }

    void set_timeout(Milliseconds timeout)
    {
        timeout_ = timeout;
        for (ncclComm_t comm : { host_.load(), gpu_.load() })
            if (comm)
                apply_timeout(comm);
    }

    /* Lets asynchronous calls finish, unless the program has given up waiting for them. */
    void shut_down()
    {
        Requests requests = (std::lock_guard(mutex_), requests_);
        bool aborts = any_of(requests, [](Request &request) { return request.was_left(); });
        if (!aborts)
            any_of(requests, [](Request &request) { return request.await(), false; });
        leave(aborts);
    }

    void leave(bool aborts)
    {
        for (ncclComm_t comm : { gpu_.exchange(nullptr), host_.exchange(nullptr) })
            aborts ? ncclCommAbort(comm) : ncclCommDestroy(comm);
    }

  private:
    static c10::impl::VirtualGuardImpl cuda()
    {
        return c10::impl::VirtualGuardImpl(at::kCUDA);
    }

    static bool any_of(const Requests &requests, c10::function_ref<bool(Request &)> holds)
    {
        return std::ranges::any_of(requests, [=](const std::weak_ptr<Request> &weak) {
            std::shared_ptr<Request> request = weak.lock();
            return request && holds(*request);
        });
    }

    ncclComm_t host() const
    {
        ncclComm_t comm = host_;
        if (!comm)
            fail("the process group has been destroyed or aborted");
        return comm;
    }

    /* TUTTI_TIMEOUT counts unless the program has chosen a timeout. */
    void apply_timeout(ncclComm_t comm) const
    {
        if (timeout_.load() != kBackendDefaultTimeout || !getenv("TUTTI_TIMEOUT"))
            check(tutti_comm_set_timeout(comm, timeout_.load().count()));
    }

    /* Each rank removes its copy, since a later group of the same name may use the same store. */
    ncclUniqueId share_id(const char *purpose)
    {
        ncclUniqueId id;
        auto key_of = [&](int rank) { return c10::str("tutti/", purpose, "/", rank); };
        if (rank_ == 0) {
            check(ncclGetUniqueId(&id));
            for (int rank = 1; rank < size_; rank++)
                store_->set(key_of(rank),
                            std::vector<uint8_t>(std::begin(id.internal), std::end(id.internal)));
            return id;
        }
        std::string key = key_of(rank_);
        if (!poll_until(timeout_, [&] { return store_->check({ key }); }))
            fail(c10::str("rank 0 has not joined within the timeout of ", timeout_.load().count(), " ms"));
        std::vector<uint8_t> bytes = store_->get(key);
        bytes.resize(sizeof id);
        std::memcpy(&id, bytes.data(), sizeof id);
        store_->deleteKey(key);
        return id;
    }

    ncclComm_t join(tutti_rank_kind kind)
    {
        ncclUniqueId id = share_id(kind == TUTTI_RANK_HOST ? "host" : "gpu");
        ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
        config.blocking = 0;
        ncclComm_t comm;
        check(tutti_rank_kind_set(kind));
        ncclResult_t result = ncclCommInitRankConfig(&comm, size_, id, rank_, &config);
        check(result == ncclInProgress ? ncclSuccess : result);
        std::unique_ptr<ncclComm, decltype(&ncclCommAbort)> unfinished(comm, ncclCommAbort);
        apply_timeout(comm);
        poll_until(kNoTimeout,
                   [&] { return check(ncclCommGetAsyncError(comm, &result)), result != ncclInProgress; });
        check(result);
        return unfinished.release();
    }

    WorkPointer run_on_host(Manner manner, Operands &operands, Calls calls)
    {
        /* Most blocking calls end within this, for which they keep other threads' calls waiting. */
        constexpr int64_t FIRST_WAIT_MS = 2;
        tutti_ticket_t ticket;
        std::unique_lock lock(mutex_);
        issue(calls, host(), nullptr);
        check(tutti_group_post(manner.is_async ? 0 : FIRST_WAIT_MS, &ticket));
        bool is_barrier = manner.type == c10d::OpType::BARRIER;
        if (is_barrier || requests_.size() == requests_.capacity())
            std::erase_if(requests_, [](const std::weak_ptr<Request> &weak) { return weak.expired(); });
        Requests earlier = is_barrier ? requests_ : Requests();
        if (!ticket && !manner.is_async && earlier.empty()) {
            lock.unlock();
            operands.copy_back();
            return {};
        }
        auto request = std::make_shared<Request>(std::move(operands), ticket, std::move(earlier));
        requests_.push_back(request);
        lock.unlock();
        auto work = c10::make_intrusive<HostWork>(rank_, manner.type, std::move(request));
        if (manner.timeout.count() > 0)
            check(tutti_ticket_set_timeout(ticket, manner.timeout.count()));
        if (manner.is_async)
            return work;
        work->wait(kNoTimeout);
        return {};
    }

    /* A blocking call goes on the current stream, and an asynchronous one on a stream beside it. */
    WorkPointer run_on_gpu(Manner manner, Operands &operands, Calls calls)
    {
        at::Device device = operands.device();
        c10::Stream current = cuda().getStream(device);
        c10::StreamGuard guard(current);
        std::lock_guard lock(mutex_);
        host();
        if (!gpu_) {
            side_stream_ = cuda().getStreamFromGlobalPool(device, false);
            gpu_ = join(TUTTI_RANK_GPU);
        }
        TORCH_CHECK_NOT_IMPLEMENTED(side_stream_->device() == device, "tutti: a rank that has used ",
                                    side_stream_->device(), " in a group is not supported on ", device,
                                    " too");
        if (manner.is_async) {
            c10::Event ready(at::kCUDA);
            ready.record(current);
            ready.block(*side_stream_);
            guard.reset_stream(*side_stream_);
            for (const at::Tensor &tensor : operands.held())
                cuda().recordDataPtrOnStream(tensor.storage().data_ptr(), *side_stream_);
        }
        issue(calls, gpu_, static_cast<cudaStream_t>(guard.current_stream().native_handle()));
        if (ncclResult_t result = ncclGroupEnd(); result != ncclSuccess)
            check_gpu(), check(result);
        operands.copy_back();
        if (!manner.is_async)
            return {};
        return c10::make_intrusive<StreamWork>(rank_, manner.type, *side_stream_, operands.results,
                                               [self = shared_from_this()] { self->check_gpu(); });
    }

    /* Starts a group, which remembers its calls' failures until it ends. */
    void issue(Calls calls, ncclComm_t comm, cudaStream_t stream)
    {
        check(ncclGroupStart());
        collectives_++;
        calls(comm, stream);
    }

    /* A failed operation holds its stream until the communicator is revoked. */
    void check_gpu()
    {
        std::lock_guard lock(gpu_failure_mutex_);
        ncclComm_t comm = gpu_;
        ncclResult_t result = ncclSuccess;
        if (comm && gpu_failure_.empty() && ncclCommGetAsyncError(comm, &result) == ncclSuccess &&
            result != ncclSuccess) {
            gpu_failure_ = ncclGetLastError(comm);
            ncclCommRevoke(comm, NCCL_REVOKE_DEFAULT);
        }
        if (!gpu_failure_.empty())
            fail(gpu_failure_);
    }

    c10::intrusive_ptr<c10d::Store> store_;
    int rank_, size_;
    std::atomic<Milliseconds> timeout_;
    std::atomic<ncclComm_t> host_, gpu_ = nullptr;
    std::atomic<uint64_t> collectives_ = 0;
    std::mutex mutex_;  /* one thread at a time makes collectives */
    Requests requests_; /* of collectives, in order. One that is not over never expires */
    std::optional<c10::Stream> side_stream_; /* set before `gpu_` */
    std::mutex gpu_failure_mutex_;
    std::string gpu_failure_;
};

} // namespace tutti
