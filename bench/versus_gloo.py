"""Times torch.distributed on CPU tensors with Tutti and Gloo in the same processes, and prints Markdown.

usage: tutti run -n 2 python bench/versus_gloo.py [OPTIONS]
"""

from __future__ import annotations

import argparse
import functools
import os
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from cpu_models import ddp_step, decoder_token
from tables import size_text, table, time_text

Step = Callable[[int], object]  # takes the number of the call
SIZES = [64, 4 << 10, 64 << 10, 1 << 20, 64 << 20]


def collectives(group: Any, size: int, dtype: Any) -> dict[str, Callable[[], Step]]:
    """`size` is of a call's largest tensor or list. The root changes with each call, so none runs ahead."""
    rank, ranks = dist.get_rank(), dist.get_world_size()

    def whole() -> Any:
        return torch.zeros(size // dtype.itemsize, dtype=dtype)

    def part() -> Any:
        return torch.zeros(size // dtype.itemsize // ranks, dtype=dtype)

    def parts() -> Any:
        return [part() for _ in range(ranks)]

    def rootless(function: Any, *arguments: Any) -> Step:
        return lambda _: function(*arguments, group=group)

    def rooted(function: Any, tensor: Any) -> Step:
        return lambda call: function(tensor, call % ranks, group=group)

    def listed(function: Any, tensor: Any, tensors: Any) -> Step:
        return lambda call: function(tensor, tensors if call % ranks == rank else None, call % ranks, group)

    def ping_pong(tensor: Any) -> Step:
        return lambda call: (dist.send if call % 2 == rank % 2 else dist.recv)(tensor, rank ^ 1, group)

    gather_single = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    scatter_single = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    return {
        "all_reduce": lambda: rootless(dist.all_reduce, whole()),
        "reduce": lambda: rooted(dist.reduce, whole()),
        "broadcast": lambda: rooted(dist.broadcast, whole()),
        "all_gather": lambda: rootless(dist.all_gather, parts(), part()),
        "all_gather_into_tensor": lambda: rootless(gather_single, whole(), part()),
        "reduce_scatter": lambda: rootless(dist.reduce_scatter, part(), parts()),
        "reduce_scatter_tensor": lambda: rootless(scatter_single, part(), whole()),
        "gather": lambda: listed(dist.gather, part(), parts()),
        "scatter": lambda: listed(dist.scatter, part(), parts()),
        "all_to_all": lambda: rootless(dist.all_to_all, parts(), parts()),
        "all_to_all_single": lambda: rootless(dist.all_to_all_single, whole(), whole()),
        "send_recv": lambda: ping_pong(whole()),
    }


def time_calls(step: Step, calls: int) -> float:
    """Microseconds for each, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for call in range(calls):
        step(call)
    taken = torch.tensor(time.perf_counter() - start, dtype=torch.float64)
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


def cell(tutti_us: float, gloo_us: float, target: float = 0) -> str:
    """A ratio that misses its target is bold."""
    ratio = f"{int(gloo_us / tutti_us * 10) / 10}x"
    return f"{time_text(tutti_us)} ({ratio if gloo_us >= target * tutti_us else f'**{ratio}**'})"


def target_of(size: int) -> float:
    return 10 if size <= 64 << 10 else 3 if size >= 64 << 20 else 2


def report(title: str, rows: Sequence[Sequence[str]]) -> None:
    if dist.get_rank() == 0:
        print(f"### {dist.get_world_size()} ranks, {title}\n\n{table(rows)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--types", nargs="*", default=["float32", "bfloat16"], help="none for no collectives")
    parser.add_argument("--collectives", nargs="+", help="by default all")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="in bytes")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--no-models", action="store_true", help="leave out the barrier, the floor and the models"
    )
    options = parser.parse_args()

    # Where cores are few, Gloo's threads otherwise preempt each other, and it takes up to ten times as long.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", FutureWarning)
    dist.init_process_group("tutti")
    if dist.get_world_size() % 2:
        parser.error("it needs an even number of ranks")
    groups = [dist.new_group(backend=name) for name in ("tutti", "gloo")]
    measure = functools.partial(compare, rounds=options.rounds, round_us=20e3)

    for name in options.types:
        dtype = getattr(torch, name)
        rows = [["µs (Gloo's over Tutti's)", *map(size_text, options.sizes)]]
        for collective in options.collectives or collectives(None, 0, dtype):
            rows.append([collective])
            for size in options.sizes:
                tutti_us, gloo_us = measure(
                    [collectives(group, size, dtype)[collective]() for group in groups]
                )
                rows[-1].append(cell(tutti_us, gloo_us, target_of(size)))
        report(name, rows)

    if not options.no_models:
        # It registers PyTorch's backend that does nothing, which shows what the wrappers alone take.
        import torch.testing._internal.distributed.fake_pg as _fake  # noqa: F401

        groups.append(dist.new_group(backend="fake"))
        others: dict[str, Callable[[Any], Step]] = {
            "barrier": lambda group: lambda _: dist.barrier(group),
            "all_reduce of 64 B": lambda group: collectives(group, 64, torch.float32)["all_reduce"](),
            "DDP step": ddp_step,
            "Tensor-parallel token": decoder_token,
        }
        rows = [["µs", "Tutti", "Gloo", "No communication"]]
        for name, make in others.items():
            tutti_us, gloo_us, idle_us = measure([make(group) for group in groups], round_us=300e3)
            rows.append([name, cell(tutti_us, gloo_us), time_text(gloo_us), time_text(idle_us)])
        report("programs", rows)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
