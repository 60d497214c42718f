"""The calls of torch.distributed and their timing on several backends in turn."""

from __future__ import annotations

import os
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

Step = Callable[[int], object]  # takes the number of the call


@dataclass(frozen=True)
class Traits:
    dtype: Any = torch.float32
    op: Any = dist.ReduceOp.SUM
    is_unaligned: bool = False
    is_non_blocking: bool = False  # each call is started, and then waited for


def start(backend: str = "tutti") -> None:
    # Where cores are few, Gloo's threads otherwise preempt each other, and it takes up to ten times as long.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", FutureWarning)
    dist.init_process_group(backend)


def idle_group() -> Any:
    """Of PyTorch's backend that does not communicate, which shows what the wrappers alone take."""
    import torch.testing._internal.distributed.fake_pg as _registers_it  # noqa: F401

    return dist.new_group(backend="fake")


def collectives(group: Any, size: int, traits: Traits) -> dict[str, Callable[[], Step]]:
    """`size` is of a call's largest tensor or list. The root changes with each call, so none runs ahead."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    elements = max(size // traits.dtype.itemsize, 1)

    def filled(count: int = elements) -> Any:
        """Not with zeros, which some processors write to memory twice as fast."""
        return torch.ones(count + traits.is_unaligned, dtype=traits.dtype)[int(traits.is_unaligned) :]

    def part(blocks: int = 1) -> Any:
        return filled(max(elements // ranks, 1) * blocks)

    def parts() -> Any:
        return [part() for _ in range(ranks)]

    def finished(function: Any) -> Any:
        if not traits.is_non_blocking:
            return function
        return lambda *arguments, group: function(*arguments, group=group, async_op=True).wait()

    def rootless(function: Any, *arguments: Any) -> Step:
        function = finished(function)
        return lambda _: function(*arguments, group=group)

    def rooted(function: Any, tensor: Any, *arguments: Any) -> Step:
        function = finished(function)
        return lambda call: function(tensor, call % ranks, *arguments, group=group)

    def listed(function: Any, tensor: Any, tensors: Any) -> Step:
        function = finished(function)
        return lambda call: function(
            tensor, tensors if call % ranks == rank else None, call % ranks, group=group
        )

    def ping_pong(tensor: Any) -> Step:
        """With an odd number of ranks, the last sits out."""
        if rank ^ 1 == ranks:
            return lambda _: None
        if traits.is_non_blocking:
            return lambda call: (dist.irecv, dist.isend)[call % 2 == rank % 2](tensor, rank ^ 1, group).wait()
        return lambda call: (dist.send if call % 2 == rank % 2 else dist.recv)(tensor, rank ^ 1, group)

    gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    return {
        "all_reduce": lambda: rootless(dist.all_reduce, filled(), traits.op),
        "reduce": lambda: rooted(dist.reduce, filled(), traits.op),
        "broadcast": lambda: rooted(dist.broadcast, filled()),
        "all_gather": lambda: rootless(dist.all_gather, parts(), part()),
        "all_gather_into_tensor": lambda: rootless(gather_single, part(ranks), part()),
        "reduce_scatter": lambda: rootless(dist.reduce_scatter, part(), parts(), traits.op),
        "reduce_scatter_tensor": lambda: rootless(scatter_single, part(), part(ranks), traits.op),
        "gather": lambda: listed(dist.gather, part(), parts()),
        "scatter": lambda: listed(dist.scatter, part(), parts()),
        "all_to_all": lambda: rootless(dist.all_to_all, parts(), parts()),
        "all_to_all_single": lambda: rootless(dist.all_to_all_single, part(ranks), part(ranks)),
        "send_recv": lambda: ping_pong(filled()),
        "barrier": lambda: rootless(dist.barrier),
    }


def synchronize() -> None:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def time_calls(step: Step, calls: int) -> float:
    """Microseconds for each, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for call in range(calls):
        step(call)
    synchronize()
    taken = torch.tensor(time.perf_counter() - start, dtype=torch.float64, device="cpu")
    dist.all_reduce(taken, dist.ReduceOp.MAX)
    return float(taken) / calls * 1e6


def compare(steps: Sequence[Step], rounds: int, round_us: float) -> list[float]:
    """The median of each one's rounds. They take turns, after a warm-up that chooses the number of calls."""
    ranks = dist.get_world_size()
    warm_us = [min(time_calls(step, ranks) for _ in range(2)) for step in steps]
    calls = [ranks * max(1, int(round_us / ranks / each)) for each in warm_us]
    times = [
        [time_calls(step, count) for step, count in zip(steps, calls, strict=True)] for _ in range(rounds)
    ]
    return [statistics.median(column) for column in zip(*times, strict=True)]
