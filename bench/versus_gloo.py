"""Times torch.distributed on CPU tensors with Tutti and Gloo in the same processes, and prints Markdown.

usage: tutti run -n 2 python bench/versus_gloo.py [OPTIONS]
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from cpu_models import ddp_step, decoder_token
from tables import size_text, table, time_text
from torch_calls import Step, Traits, collectives, compare, idle_group, start

SIZES = [64, 4 << 10, 64 << 10, 1 << 20, 64 << 20]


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

    start()
    groups = [dist.new_group(backend=name) for name in ("tutti", "gloo")]
    measure = functools.partial(compare, rounds=options.rounds, round_us=20e3)

    for name in options.types:
        traits = Traits(getattr(torch, name))
        rows = [["µs (Gloo's over Tutti's)", *map(size_text, options.sizes)]]
        for collective in options.collectives or [
            call for call in collectives(None, 0, traits) if call != "barrier"
        ]:
            rows.append([collective])
            for size in options.sizes:
                tutti_us, gloo_us = measure(
                    [collectives(group, size, traits)[collective]() for group in groups]
                )
                rows[-1].append(cell(tutti_us, gloo_us, target_of(size)))
        report(name, rows)

    if not options.no_models:
        groups.append(idle_group())
        others: dict[str, Callable[[Any], Step]] = {
            "barrier": lambda group: lambda _: dist.barrier(group),
            "all_reduce of 64 B": lambda group: collectives(group, 64, Traits())["all_reduce"](),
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
