"""Times a sweep's cells through torch.distributed, on Tutti and Gloo in the same processes, and prints CSV.

usage: tutti run -n RANKS python torch_cells.py cpu|cuda SECONDS CELLS
On CUDA tensors Tutti is the library under the `nccl` backend.
A cell's floor is the longer of a copy of what a rank gets, and the same call on PyTorch's backend that does
not communicate. That one returns a work object for every call, so Tutti may be below it.
"""

from __future__ import annotations

import statistics
import sys
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch_calls import Step, Traits, collectives, compare, idle_group, start, time_calls

ROUNDS = 5
# A call on a list of tensors is the one whose blocks may be uneven.
CALLS = {
    "allreduce": "all_reduce",
    "reduce-scatter": "reduce_scatter_tensor",
    "reduce-scatterv": "reduce_scatter",
    "allgather": "all_gather_into_tensor",
    "allgatherv": "all_gather",
    "alltoall": "all_to_all_single",
    "alltoallv": "all_to_all",
    "ping-pong": "send_recv",
}
OPERATORS = {"sum": "SUM", "prod": "PRODUCT", "max": "MAX", "min": "MIN"}


def show(line: str) -> None:
    if dist.get_rank() == 0:
        print(line, flush=True)


def traits_of(words: list[str]) -> Traits:
    types = [getattr(torch, word) for word in words if isinstance(getattr(torch, word, None), torch.dtype)]
    operator = next((OPERATORS[word] for word in words if word in OPERATORS), "SUM")
    dtype = types[0] if types else torch.float32
    return Traits(dtype, getattr(dist.ReduceOp, operator), "unaligned" in words, "non-blocking" in words)


def copy_alone(operation: str, size: int) -> Step:
    """In a rooted reduction or a gather only the root gets anything, and in a ping-pong one of two."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    turns = {"reduce": ranks, "gather": ranks, "ping-pong": 2}.get(operation, 1)
    source = torch.ones(size // ranks if operation == "scatter" else size, dtype=torch.uint8)
    target = torch.empty_like(source)
    return lambda call: call % turns == rank % turns and target.copy_(source)


def time_lifetime(backend: str, prefix: str) -> None:
    """Its first call makes a group connect."""
    groups: list[Any] = []

    def create(_: int) -> None:
        groups.append(dist.new_group(backend=backend))
        dist.all_reduce(torch.zeros(1), group=groups[-1])

    for name, step in (("init", create), ("destroy", lambda _: dist.destroy_process_group(groups.pop()))):
        show(f"# {prefix}{name}_ms: {statistics.median(time_calls(step, 1) for _ in range(ROUNDS)) / 1000}")


def main(device: str, seconds: str, path: str) -> None:
    backend = "tutti" if device == "cpu" else "nccl"
    start("tutti" if device == "cpu" else "gloo")
    torch.set_default_device(device if device != "cpu" else None)
    time_lifetime(backend, "")
    time_lifetime("gloo", "peer_")
    groups = [dist.new_group(backend=backend), dist.new_group(backend="gloo"), idle_group()]
    show("operation,size,tutti_us,peer_us,ratio,floor_us,traits")
    for operation, size, *words in map(str.split, Path(path).read_text().splitlines()):
        name, traits = CALLS.get(operation, operation), traits_of(words)
        steps = [collectives(group, int(size), traits)[name]() for group in groups]
        steps.append(copy_alone(operation, int(size)))
        own_us, peer_us, *floors_us = compare(steps, ROUNDS, float(seconds) * 1e6 / 2 / ROUNDS)
        show(f"{operation},{size},{own_us},{peer_us},{peer_us / own_us},{max(floors_us)},{' '.join(words)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
