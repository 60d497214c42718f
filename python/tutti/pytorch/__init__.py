"""The "tutti" backend of torch.distributed. PyTorch finds it through the package's entry points."""

from __future__ import annotations

import functools
import re
from datetime import timedelta
from typing import Any

NAME = "tutti"


def register() -> None:
    """Makes the name known. Nothing is loaded or built before the first group is made."""
    import torch.distributed as dist

    dist.Backend.register_backend(NAME, _create, devices=["cpu", "cuda"])
    _admit_to_monitored_barrier(dist)


def on_import() -> None:
    """Runs in every `import torch`, for the releases that do not call register() when they meet the name.

    Those choose the default of a group such as "cpu:gloo" differently once any backend is registered. So
    here too that waits until the name is used, and the hook that notices it is all that others get.
    """
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "_ensure_backend_registered"):
        return
    configure = dist.BackendConfig.__init__

    @functools.wraps(configure)
    def register_and_configure(self: Any, backend: str) -> None:
        if NAME in re.split("[:,]", str(backend).lower()):
            dist.BackendConfig.__init__ = configure
            register()
        configure(self, backend)

    dist.BackendConfig.__init__ = register_and_configure
    dist.Backend.backend_list.append(NAME)


def _create(store: Any, rank: int, size: int, timeout: timedelta) -> Any:
    from . import extension

    return extension.load().Backend(store, rank, size, timeout)


def _admit_to_monitored_barrier(dist: Any) -> None:
    """Older releases, such as 2.11, refuse every backend but Gloo before they would ask it."""
    original = dist.monitored_barrier
    if "GLOO" not in original.__code__.co_names:
        return

    @functools.wraps(original)
    def monitored_barrier(group: Any = None, timeout: Any = None, wait_all_ranks: bool = False) -> Any:
        if dist.get_rank(group) < 0 or f"cpu:{NAME}" not in dist.get_backend_config(group):
            return original(group, timeout, wait_all_ranks)
        limit = timedelta(seconds=timeout) if isinstance(timeout, float) else timeout
        return (group or dist.group.WORLD).monitored_barrier(
            dist.default_pg_timeout if limit is None else limit, wait_all_ranks=wait_all_ranks
        )

    dist.monitored_barrier = dist.distributed_c10d.monitored_barrier = monitored_barrier
