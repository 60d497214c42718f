/* errors.hpp: Tutti's failures as PyTorch's exceptions, and waits that Ctrl-C can end. */
#pragma once

#include <c10/util/Exception.h>
#include <pybind11/pybind11.h>
#include <tutti.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace tutti
{

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

/* The longest that a wait goes without looking for a signal. */
constexpr Milliseconds SLICE{ 50 };
/* The shortest sleep takes a good part of this, so a younger wait only yields. */
constexpr std::chrono::microseconds AWAKE{ 500 };

[[noreturn]] inline void fail(const std::string &message)
{
    C10_THROW_ERROR(DistBackendError, "tutti: " + message);
}

inline void check(ncclResult_t result)
{
    TORCH_CHECK_VALUE(result != ncclInvalidArgument, "tutti: ", ncclGetLastError(nullptr));
    if (result != ncclSuccess)
        fail(ncclGetLastError(nullptr));
}

/* Runs Python's signal handlers, which belong to the main thread, and throws what they raise. */
inline void handle_signals()
{
    if (gettid() != getpid() || !Py_IsInitialized())
        return;
    pybind11::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0)
        throw pybind11::error_already_set();
}

/* Polls until `is_over()`. Returns false if a `timeout` other than 0 passes first. */
template <typename Condition> bool poll_until(Milliseconds timeout, Condition is_over)
{
    for (Clock::time_point started = Clock::now(), handled = started; !is_over();) {
        Clock::time_point now = Clock::now();
        if (timeout.count() > 0 && std::chrono::duration_cast<Milliseconds>(now - started) >= timeout)
            return false;
        if (now - handled >= SLICE) {
            handled = now;
            handle_signals();
        }
        if (now - started < AWAKE)
            std::this_thread::yield();
        else
            std::this_thread::sleep_for(std::min<Clock::duration>((now - started) / 8, SLICE));
    }
    return true;
}

} // namespace tutti
