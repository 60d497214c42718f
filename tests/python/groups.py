"""Ranks with a default process group."""

import functools
import inspect
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import fork_ranks

torch.set_num_threads(1)


def join(job, backend="tutti", seconds=60, **options):
    store = dist.FileStore(f"{job.folder}/store", -1)
    timeout = timedelta(seconds=seconds)
    dist.init_process_group(
        backend, store=store, rank=job.rank, world_size=job.size, timeout=timeout, **options
    )


def on_ranks(size, killed=(), **options):
    """Makes a test of a function whose first argument is the job."""

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            def be_rank(job):
                join(job, **options)
                body(job, **arguments)
                dist.destroy_process_group()

            fork_ranks(size, be_rank, killed)

        test.__signature__ = inspect.Signature(list(inspect.signature(body).parameters.values())[1:])
        return test

    return decorate
