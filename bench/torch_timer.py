"""Times Gloo's allreduce for the other benchmarks.

usage: torch_timer.py gloo|gloo-apart RANKS BYTES...
`gloo` reduces GPU tensors, and `gloo-apart` host tensors between the namespaces in TUTTI_TEST_MACHINES.
"""

from __future__ import annotations

import ctypes
import os
import statistics
import sys
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch_calls import synchronize, time_calls


def time_all_reduce(values: torch.Tensor, calls: int) -> float:
    """Microseconds for each, in the median of three rounds."""
    dist.all_reduce(values)
    synchronize()
    return statistics.median(time_calls(lambda _: dist.all_reduce(values), calls) for _ in range(3))


def enter_machine(rank: int, ranks: int) -> None:
    machines, cpus = os.environ["TUTTI_TEST_MACHINES"].split(","), sorted(os.sched_getaffinity(0))
    machine, own_cpus = rank * len(machines) // ranks, max(len(cpus) // len(machines), 1)
    with Path(machines[machine]).open() as network:
        ctypes.CDLL(None).setns(network.fileno(), 0)
    os.sched_setaffinity(0, {cpus[(machine * own_cpus + rank % own_cpus) % len(cpus)]})
    torch.set_num_threads(1)


def time_gloo(rank: int, ranks: int, is_apart: bool, folder: str, sizes: list[int]) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lan0" if is_apart else "lo"
    if is_apart:
        enter_machine(rank, ranks)
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=ranks, rank=rank)
    for size in sizes:
        values = torch.rand(size // 4, device="cpu" if is_apart else "cuda")
        microseconds = time_all_reduce(values, 10 if size <= 1 << 20 else 1)
        if rank == 0:
            print(f"all_reduce,{size},{microseconds:.2f}", flush=True)
    dist.destroy_process_group()


def main(what: str, ranks: str, *sizes: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        arguments = (int(ranks), what == "gloo-apart", folder, [int(size) for size in sizes])
        torch.multiprocessing.start_processes(time_gloo, arguments, int(ranks), start_method="fork")


if __name__ == "__main__":
    main(*sys.argv[1:])
