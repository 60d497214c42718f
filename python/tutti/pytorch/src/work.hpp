/* work.hpp: calls that are under way, as c10d::Work. */
#pragma once

#include <c10/core/Event.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "operands.hpp"

namespace tutti
{

using Future = c10::ivalue::Future;

inline c10::intrusive_ptr<Future> make_future(std::vector<c10::Device> devices = {})
{
    return c10::make_intrusive<Future>(c10::ListType::ofTensors(), std::move(devices));
}

[[noreturn]] inline void give_up_waiting(Milliseconds timeout)
{
    fail(c10::str("the operation is still under way after the wait's timeout of ", timeout.count(), " ms"));
}

class Request;
using Requests = std::vector<std::weak_ptr<Request>>;

/* A host rank's ticket and its tensors, which stay until it is over. Any thread may call. */
class Request : public std::enable_shared_from_this<Request>
{
  public:
    /* Once it is over, the `earlier` ones have delivered their results too. */
    Request(Operands operands, tutti_ticket_t ticket, Requests earlier = {})
        : operands_(std::move(operands)), ticket_(ticket), earlier_(std::move(earlier))
    {
        for (const at::Tensor &tensor : operands_.held())
            storages_.push_back(tensor.storage());
    }

    Request(const Request &) = delete;

    ~Request()
    {
        tutti_ticket_free(ticket_);
    }

    /* Whether it is over within that time. */
    bool poll(Milliseconds patience = {})
    {
        ncclResult_t result = tutti_ticket_wait(ticket_, patience.count());
        if (result != ncclInProgress)
            settle(result);
        return result != ncclInProgress;
    }

    /* Throws only for a signal or the timeout. */
    void await(Milliseconds timeout = kNoTimeout)
    {
        bool is_limited = timeout.count() > 0;
        Clock::time_point started = is_limited ? Clock::now() : Clock::time_point();
        for (Milliseconds left = is_limited ? timeout : SLICE; !poll(std::min(left, SLICE));) {
            was_left_ = true;
            handle_signals();
            if (is_limited)
                left = timeout - std::chrono::duration_cast<Milliseconds>(Clock::now() - started);
            if (left.count() <= 0)
                give_up_waiting(timeout);
            was_left_ = false;
        }
    }

    /* Whether it is not over, and a wait for it has been given up. */
    bool was_left()
    {
        return was_left_ && !poll();
    }

    std::exception_ptr error()
    {
        std::lock_guard lock(mutex_);
        return error_;
    }

    const Tensors &results() const
    {
        return operands_.results;
    }

    int peer() const
    {
        return tutti_ticket_peer(ticket_);
    }

    c10::intrusive_ptr<Future> future()
    {
        /* No other thread would complete it. */
        if (is_in_callback || is_exiting)
            await();
        std::unique_lock lock(mutex_);
        if (future_)
            return future_;
        future_ = make_future();
        bool was_settled = is_settled_;
        lock.unlock();
        if (was_settled)
            complete_future();
        else
            see_through();
        return future_;
    }

    /* Has it finished, and kept alive until then, without anyone waiting. */
    void see_through()
    {
        if (poll() || is_seen_through_.exchange(true))
            return;
        auto holder = std::make_unique<std::shared_ptr<Request>>(shared_from_this());
        check(tutti_ticket_notify(ticket_, call_back, holder.get()));
        static_cast<void>(holder.release());
    }

    /* Once Python finalizes, it kills a thread that asks for the GIL, as to run a callback or free a tensor.
     */
    static void end_callbacks()
    {
        is_exiting = true;
        poll_until(std::chrono::seconds(2), [] { return running_callbacks == 0; });
    }

  private:
    static void call_back(void *holder)
    {
        running_callbacks++;
        if (!is_exiting) {
            std::unique_ptr<std::shared_ptr<Request>> request(
                static_cast<std::shared_ptr<Request> *>(holder));
            bool was_in_callback = std::exchange(is_in_callback, true);
            (*request)->poll();
            is_in_callback = was_in_callback;
        }
        running_callbacks--;
    }

    void settle(ncclResult_t result)
    {
        for (size_t i = 0; result == ncclSuccess && !is_settled_ && i < earlier_.size(); i++)
            if (std::shared_ptr<Request> request = earlier_[i].lock())
                request->poll();
        std::unique_lock lock(mutex_);
        bool is_first = !is_settled_.exchange(true), has_future = future_.defined();
        try {
            if (is_first) {
                check(result);
                operands_.copy_back();
            }
        } catch (const std::exception &) {
            error_ = std::current_exception();
        }
        lock.unlock();
        if (has_future)
            is_first ? complete_future() : future_->wait();
    }

    void complete_future()
    {
        error_ ? future_->setError(error_) : future_->markCompleted(c10::IValue(operands_.results));
    }

    static inline thread_local bool is_in_callback;
    static inline std::atomic<int> running_callbacks;
    static inline std::atomic<bool> is_exiting;

    Operands operands_;
    c10::SmallVector<c10::Storage, 2> storages_; /* a tensor lets go of its own if its `data` is assigned */
    tutti_ticket_t ticket_;
    const Requests earlier_;
    std::atomic<bool> is_seen_through_ = false, was_left_ = false, is_settled_ = false;
    std::mutex mutex_;
    std::exception_ptr error_;
    c10::intrusive_ptr<Future> future_;
};

class HostWork : public c10d::Work
{
  public:
    HostWork(int rank, c10d::OpType type, std::shared_ptr<Request> request)
        : Work(rank, type), request_(std::move(request))
    {
    }

    ~HostWork() override
    {
        try {
            request_->see_through();
        } catch (const std::exception &) {
            static_cast<void>(new std::shared_ptr(request_)); /* Tutti may still write to the tensors */
        }
    }

    bool isCompleted() override
    {
        return request_->poll();
    }

    bool isSuccess() const override
    {
        return !exception();
    }

    std::exception_ptr exception() const override
    {
        return request_->poll() ? request_->error() : nullptr;
    }

    int sourceRank() const override
    {
        return request_->peer();
    }

    Tensors result() override
    {
        TORCH_CHECK(request_->poll(), "tutti: the work has to be completed before result() is called");
        return request_->results();
    }

    bool wait(Milliseconds timeout) override
    {
        request_->await(timeout);
        if (std::exception_ptr error = request_->error())
            std::rethrow_exception(error);
        synchronize(); /* takes it out of torch.compile's registry */
        return true;
    }

    c10::intrusive_ptr<Future> getFuture() override
    {
        return request_->future();
    }

  private:
    std::shared_ptr<Request> request_;
};

/* What has been queued on a CUDA stream so far. `check_health` throws once the communicator has failed. */
class StreamWork : public c10d::Work
{
  public:
    StreamWork(int rank, c10d::OpType type, c10::Stream stream, const Tensors &results,
               std::function<void()> check_health)
        : Work(rank, type), device_(stream.device()), future_(make_future({ device_ })),
          check_health_(std::move(check_health))
    {
        c10::StreamGuard guard(stream);
        event_.record(stream);
        future_->markCompleted(c10::IValue(results));
    }

    bool isCompleted() override
    {
        return exception() || event_.query();
    }

    bool isSuccess() const override
    {
        return !exception();
    }

    std::exception_ptr exception() const override
    {
        try {
            check_health_();
        } catch (const std::exception &) {
            return std::current_exception();
        }
        return nullptr;
    }

    Tensors result() override
    {
        return future_->value().toTensorVector();
    }

    void synchronize() override
    {
        event_.block(c10::impl::VirtualGuardImpl(at::kCUDA).getStream(device_));
    }

    /* As with NCCL, the current stream waits, and only with a timeout does the caller. */
    bool wait(Milliseconds timeout) override
    {
        if (timeout.count() > 0 && !poll_until(timeout, [this] { return isCompleted(); }))
            give_up_waiting(timeout);
        check_health_();
        synchronize();
        return true;
    }

    c10::intrusive_ptr<Future> getFuture() override
    {
        return future_;
    }

  private:
    at::Device device_;
    c10::Event event_{ at::kCUDA };
    c10::intrusive_ptr<Future> future_;
    std::function<void()> check_health_;
};

} // namespace tutti
