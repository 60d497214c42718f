"""The interfaces that a sweep times: what each offers, and how it is run beside its peers."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import gpu_peers
import mpi_peers
import shmem_peers
from cells import Run, lifetime_cells, parse_run
from drawing import REDUCTIONS, Offer
from launching import HERE, PeerError, output_of

# For a rank count and a file of cells, gives a measurement for each peer that can run them.
Timer = Callable[[int, Path], Sequence[Callable[[], Run]]]

COPIES = ("allgather", "broadcast", "alltoall", "gather", "scatter")
UNEVEN_COPIES = ("allgatherv", "alltoallv", "gatherv", "scatterv")
MPI_TYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float", "double")
OPERATORS = ("sum", "prod", "max", "min")
# MPI has none of these, so its time for a plainer call of the same size only stands in for a peer's.
OTHER_TYPES, OTHER_OPERATORS = ("half", "bfloat16", "fp8_e4m3", "fp8_e5m2"), ("avg", "mulsum")

API = Offer(
    (*REDUCTIONS, *COPIES, "ping-pong", "sendrecv", *UNEVEN_COPIES),
    MPI_TYPES + OTHER_TYPES,
    OPERATORS + OTHER_OPERATORS,
    ("split 0",),
    manners=("grouped", "streamed", "staggered", "varied"),
    has_skewed_blocks=True,
    has_in_place=True,
    has_bias=True,
)
LAYER = Offer(
    REDUCTIONS + COPIES + UNEVEN_COPIES,
    MPI_TYPES,
    OPERATORS,
    ("split 0", "duplicate 4"),
    manners=("staggered", "varied"),
    has_in_place=True,
    has_skewed_blocks=True,
    has_derived_types=True,
    has_non_blocking=True,
)
SHMEM = Offer(
    ("allreduce", "allgather", "broadcast", "alltoall", "ping-pong", "allgatherv", "put", "get"),
    ("int32", "int64", "float", "double"),
    OPERATORS,
    ("barrier 0", "fetch-add 8"),
    copied_traits=(),
)
TORCH = Offer(
    (*(name for name in REDUCTIONS if name != "scan"), *COPIES, "ping-pong", "allgatherv", "alltoallv"),
    ("int8", "uint8", "int32", "int64", "float", "double", "half", "bfloat16"),
    OPERATORS,
    ("barrier 0",),
    has_non_blocking=True,
)
GPU = Offer(
    ("allreduce", "reduce-scatter", "reduce", *COPIES, "alltoallv", "sendrecv"),
    API.types,
    API.operators,
    (),
    manners=("grouped", "replayed", "interleaved", "awaited"),
    memories=("pinned", "malloc", "managed", "pool"),
    has_in_place=True,
    has_bias=True,
)
# What Gloo can do with CUDA tensors.
GPU_TORCH = replace(TORCH, operations=("allreduce", "reduce-scatter", "reduce", *COPIES), fixed_cells=())


@dataclass(frozen=True)
class Interface:
    title: str
    offer: Offer
    prepare: Callable[[Namespace], Timer]  # raises PeerError, with what is missing
    has_lifetime: bool = True  # an init and a destroy of its own
    traits_beyond_peer: frozenset[str] = frozenset()
    has_long_cells: bool = False  # which are held against a GPU's own copy


def mpi_arguments(options: Namespace, path: Path) -> list[str]:
    return ["--cells", str(path), "-t", str(options.seconds), *options.arguments]


def beside_mpis(options: Namespace, extra: Sequence[str] = ()) -> Timer:
    peers = mpi_peers.chosen_peers(options)
    return lambda ranks, path: [
        partial(mpi_peers.measure, peer, ranks, options, [*extra, *mpi_arguments(options, path)])
        for peer in peers
        if not peer.spins_for_ever(ranks)
    ]


def across_machines(options: Namespace) -> Timer:
    wrapper = (str(HERE.parent / "scripts" / "with_machines.sh"), "0,1")
    mpi_peers.across_machines(2, 2).require_program(options.build)
    machines = output_of(wrapper[0], [*wrapper, "printenv", "TUTTI_TEST_MACHINES"], options.timeout)
    if not machines.startswith("/"):
        raise PeerError("network namespaces are not permitted here, or iproute2 is not installed")
    return lambda ranks, path: [
        partial(
            mpi_peers.measure,
            replace(mpi_peers.across_machines(2, ranks), wrapper=wrapper),
            ranks,
            options,
            mpi_arguments(options, path),
        )
    ]


def beside_open_shmem(options: Namespace) -> Timer:
    shmem_peers.require_peer()
    turns = 3 if options.seconds else 1

    def measure(ranks: int, path: Path) -> Run:
        seconds = options.seconds * len(path.read_text().splitlines()) / 2 / turns
        return shmem_peers.measure(path, ranks, options, turns, seconds)

    return lambda ranks, path: [partial(measure, ranks, path)]


def on_gpu(layout: str, options: Namespace) -> Timer:
    gpu_peers.require_gpu(options)
    return lambda ranks, path: [
        partial(gpu_peers.measure, layout, ranks, path.read_text().splitlines(), options)
    ]


def beside_gloo(device: str, options: Namespace) -> Timer:
    tested = sorted(options.build.glob("python/torch-*/bin/python"))
    python = options.python or (tested[-1] if tested else sys.executable)
    # The tests keep the backend that they have built there.
    cache = {"XDG_CACHE_HOME": str(options.build.resolve() / "python/cache")} if python in tested else {}
    if device == "cuda":
        gpu_peers.require_gpu(options)
    needed = ["torch", "tutti"] if device == "cpu" else ["torch"]
    has_all = f"import importlib.util as u; print(all(map(u.find_spec, {needed})))"
    if output_of(str(python), [python, "-c", has_all], options.timeout).strip() != "True":
        raise PeerError(f"{python} lacks PyTorch or Tutti's package; name another with --python")

    def measure(ranks: int, path: Path) -> Run:
        launch = [options.build / "bin/tutti", "run", "-n", ranks, python]
        command = [*launch, HERE / "torch_cells.py", device, options.seconds, path]
        return parse_run(
            "gloo", ranks, output_of(f"gloo with {ranks} ranks", command, options.timeout, cache)
        )

    return lambda ranks, path: [partial(measure, ranks, path)]


BEYOND_MPI = frozenset({*OTHER_TYPES, *OTHER_OPERATORS, "bias"})
INTERFACES = {
    "api": Interface("The C API", API, beside_mpis, traits_beyond_peer=BEYOND_MPI),
    "allocated": Interface(
        "The C API on buffers of ncclMemAlloc",
        replace(API, fixed_cells=()),
        partial(beside_mpis, extra=["--memory", "nccl"]),
        has_lifetime=False,
        traits_beyond_peer=BEYOND_MPI,
    ),
    "layer": Interface("The MPI layer", LAYER, partial(beside_mpis, extra=["--layer"]), has_lifetime=False),
    "shmem": Interface("OpenSHMEM", SHMEM, beside_open_shmem),
    "torch": Interface("torch.distributed", TORCH, partial(beside_gloo, "cpu")),
    "machines": Interface("The C API on two machines", API, across_machines, traits_beyond_peer=BEYOND_MPI),
    "gpu-group": Interface(
        "GPU ranks in one process", GPU, partial(on_gpu, "one"), False, has_long_cells=True
    ),
    "gpu-processes": Interface(
        "GPU ranks with a process each", GPU, partial(on_gpu, "processes"), False, has_long_cells=True
    ),
    "gpu-torch": Interface("PyTorch's NCCL backend on Tutti", GPU_TORCH, partial(beside_gloo, "cuda")),
}


def run_through(name: str, measurement: Callable[[], Run]) -> Run:
    run = measurement()
    cells = run.cells + (lifetime_cells(run) if INTERFACES[name].has_lifetime else [])
    return replace(run, cells=[replace(cell, interface=name) for cell in cells])
