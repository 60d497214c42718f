"""The MPIs that versus_mpi.c can run against, each with its fastest settings, and how it is run with them."""

from __future__ import annotations

import os
import shlex
import sys
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cells import Run, parse_run
from launching import HERE, PeerError, common_parser, cpu_count, integers, output_of


@dataclass(frozen=True)
class Kind:
    abi: str
    flags: str = ""
    environment: dict[str, str] = field(default_factory=dict)
    crowded_environment: dict[str, str] = field(default_factory=dict)  # with more ranks than CPUs


# No launcher binds ranks, because the benchmark pins them itself, the same way for every peer.
OPEN_MPI = "--allow-run-as-root --oversubscribe --bind-to none"
OVER_UCX = f"{OPEN_MPI} --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any --mca btl ^tcp"
UCX_LOCAL = {"UCX_TLS": "sm,self"}
OPEN_MPI_YIELDS = {"OMPI_MCA_mpi_yield_when_idle": "1"}

KINDS = {
    "openmpi": Kind("openmpi", f"{OPEN_MPI} --mca pml ob1 --mca btl self,vader", {}, OPEN_MPI_YIELDS),
    "openmpi-ucx": Kind("openmpi", OVER_UCX, UCX_LOCAL, OPEN_MPI_YIELDS),
    "openmpi-ucc": Kind(
        "openmpi",
        f"{OVER_UCX} --mca coll_ucc_enable 1 --mca coll_ucc_priority 100",
        UCX_LOCAL,
        OPEN_MPI_YIELDS,
    ),
    "mpich": Kind("mpich", "-iface lo", UCX_LOCAL),
    "intel": Kind(
        "mpich",
        "-iface lo",
        {"I_MPI_FABRICS": "shm", "I_MPI_PIN": "0"},
        {"I_MPI_THREAD_YIELD": "2", "I_MPI_SPIN_COUNT": "1"},
    ),
}
SYSTEM_PREFIX = Path("/usr")
# Of scripts/with_machines.sh.
SUBNET, MACHINE_ADDRESS = "10.1.0.0/24", "10.1.0.{}"


@dataclass(frozen=True)
class Peer:
    name: str
    kind: Kind
    prefix: Path = SYSTEM_PREFIX
    wrapper: tuple[str, ...] = ()  # a command that runs the launcher
    arguments: tuple[str, ...] = ()  # for the benchmark program

    def launcher(self) -> Path:
        """Debian gives each MPI's launcher a suffix, so that they can be installed together."""
        for name in (f"mpiexec.{self.kind.abi}", "mpiexec"):
            if (path := self.prefix / "bin" / name).exists():
                return path
        raise PeerError(f"{self.name}: there is no mpiexec in {self.prefix / 'bin'}")

    def program(self, build: Path) -> Path:
        return build.resolve() / "bench" / f"versus_{self.kind.abi}"

    def require_program(self, build: Path) -> None:
        if not self.program(build).exists():
            raise PeerError(
                f"{self.program(build)} is missing: install {self.kind.abi}'s headers and rebuild"
            )

    def spins_for_ever(self, ranks: int) -> bool:
        return ranks > cpu_count() and not self.kind.crowded_environment

    def environment(self, ranks: int, aliases: str) -> dict[str, str]:
        """`aliases` is an empty folder, which lasts as long as the run."""
        variables = self.kind.environment | (self.kind.crowded_environment if ranks > cpu_count() else {})
        if self.prefix == SYSTEM_PREFIX:
            return variables
        # Debian calls the MPICH ABI's library libmpich, and everyone else libmpi.
        Path(aliases, "libmpich.so.12").symlink_to(self.prefix / "lib" / "libmpi.so.12")
        for name, first in (
            ("LD_LIBRARY_PATH", f"{aliases}:{self.prefix}/lib"),
            ("PATH", f"{self.prefix}/bin"),
        ):
            variables[name] = ":".join(filter(None, (first, os.environ.get(name))))
        return variables | {"I_MPI_ROOT": str(self.prefix)}  # where Intel MPI finds its tuning tables


# ---- Choosing ----


def across_machines(machines: int, ranks: int) -> Peer:
    """Open MPI under scripts/with_machines.sh, with shared memory within a machine and TCP between them."""
    each = -(-ranks // machines)
    hosts = ",".join(f"{MACHINE_ADDRESS.format(machine + 1)}:{each}" for machine in range(machines))
    flags = (
        f"{OPEN_MPI} --host {hosts} --mca pml ob1 --mca btl self,vader,tcp --mca plm_rsh_no_tree_spawn 1 "
        f"--mca btl_tcp_if_include {SUBNET} --mca oob_tcp_if_include {SUBNET} "
        # Ranks in different sessions are scheduled apart, and their yields do not reach each other.
        "--leave-session-attached"
    )
    agent = {"OMPI_MCA_plm_rsh_agent": str(HERE.parent / "scripts" / "on_machine.sh")}
    wire = ("--wire", MACHINE_ADDRESS.format(1)) if machines == 2 else ()
    kind = Kind("openmpi", flags, agent, OPEN_MPI_YIELDS)
    return Peer("openmpi", kind, arguments=("--machines", str(machines), *wire))


def parse_peer(text: str) -> Peer:
    """Reads [NAME=]KIND[:PREFIX]."""
    head, _, prefix = text.partition(":")
    name, _, kind = head.rpartition("=")
    if kind not in KINDS:
        raise PeerError(f"--peer {text}: the kind must be one of {', '.join(KINDS)}")
    peer = Peer(name or kind, KINDS[kind], Path(prefix).resolve() if prefix else SYSTEM_PREFIX)
    peer.launcher()
    return peer


def chosen_peers(options: Namespace) -> list[Peer]:
    if options.peer:
        return [parse_peer(text) for text in options.peer]
    candidates = (Peer(name, KINDS[name]) for name in ("openmpi", "mpich"))
    if peers := [peer for peer in candidates if peer.program(options.build).exists()]:
        return peers
    raise PeerError(
        f"{options.build} has no benchmark program: install Open MPI or MPICH with its headers and rebuild"
    )


def peer_parser(description: str | None, ranks: str, timeout: int) -> ArgumentParser:
    parser = common_parser(description, timeout)
    parser.add_argument(
        "--peer",
        action="append",
        metavar="[NAME=]KIND[:PREFIX]",
        help=f"an MPI installed under PREFIX (/usr); KIND is one of {', '.join(KINDS)}. "
        "May be repeated. By default, the system's Open MPI and MPICH",
    )
    parser.add_argument("--ranks", type=integers, default=ranks, help=f"rank counts ({ranks})")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write every peer's cells to FILE")
    parser.add_argument("arguments", nargs="*", help="after --, options for the program that runs beside MPI")
    return parser


# ---- Running ----


def launch(
    peer: Peer, ranks: int, options: Namespace, arguments: Sequence[str], captures: bool = True
) -> str:
    peer.require_program(options.build)
    layer = ["env", f"LD_PRELOAD={options.build.resolve()}/lib/libtutti_{peer.kind.abi}.so"]
    command = [
        *(*peer.wrapper, peer.launcher(), *peer.kind.flags.split(), "-n", ranks),
        *(layer if {"--layer", "-l"} & set(arguments) else []),
        *(peer.program(options.build), *peer.arguments, *arguments),
    ]
    with tempfile.TemporaryDirectory() as aliases:
        title, environment = f"{peer.name} with {ranks} ranks", peer.environment(ranks, aliases)
        return output_of(title, command, options.timeout, environment, captures)


def measure(peer: Peer, ranks: int, options: Namespace, arguments: Sequence[str]) -> Run:
    print(f"{peer.name}, {ranks} ranks: {shlex.join(arguments)}", file=sys.stderr, flush=True)
    return parse_run(peer.name, ranks, launch(peer, ranks, options, [*arguments, "--csv"]))
