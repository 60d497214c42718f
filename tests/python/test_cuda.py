"""CUDA tensors, with all ranks on the first GPU."""

from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from groups import join, on_ranks
from operations import COPIES, REDUCTIONS, compare_with_gloo
from programs import TRAINING, run, tutti_run
from ranks import die, fork_ranks

# It counts without starting CUDA, which the forked ranks could then not use.
pytestmark = pytest.mark.skipif(not torch.cuda.device_count(), reason="there is no GPU")
GPU = torch.device("cuda", 0)


def late(value):
    """A tensor that gets its value only after a long kernel on the current stream."""
    tensor = torch.zeros(1 << 20, device=GPU)
    torch.cuda._sleep(100_000_000)
    return tensor.add_(value)


@pytest.mark.parametrize("operations", [REDUCTIONS[:3], REDUCTIONS[3:], COPIES])
@on_ranks(3)
def test_every_operation_agrees_with_gloo(job, operations):
    gloo = dist.new_group(backend="gloo")
    for operation in operations:
        compare_with_gloo(operation, gloo, GPU)


@on_ranks(2)
def test_calls_are_ordered_on_the_callers_streams(job):
    first, second = torch.cuda.Stream(), torch.cuda.Stream()
    for _ in range(2):
        with torch.cuda.stream(first):
            dist.all_reduce(blocking := late(1))
            assert blocking.eq(2).all()
            work = dist.all_reduce(waited := late(2)[::2], async_op=True)
            future = (
                dist.all_reduce(late(3), async_op=True).get_future().then(lambda done: done.value()[0] + 1)
            )
            sent = dist.isend(late(4), 1 - job.rank)
        with torch.cuda.stream(second):
            work.wait()
            assert waited.eq(4).all() and future.wait().eq(7).all()
            dist.recv(received := late(0))
            assert received.eq(4).all() and sent.wait()


@on_ranks(2)
def test_a_call_does_not_wait_for_its_peer(job):
    dist.all_reduce(tensor := torch.ones(1000, device=GPU))
    dist.barrier()
    if job.rank == 1:
        job.meet()
    work = dist.all_reduce(tensor, async_op=True)
    dist.all_reduce(tensor)
    if job.rank == 0:
        assert not work.is_completed()
        job.meet()
    assert tensor.eq(8).all() and work.is_completed()


@on_ranks(2, killed=[1])
def test_a_dead_rank_is_named(job):
    dist.all_reduce(tensor := torch.ones(4, device=GPU))
    dist.barrier()
    job.meet()
    if job.rank == 1:
        die()
    with pytest.raises(dist.DistBackendError, match=r"rank 1 .* has exited or been killed"):
        dist.all_reduce(tensor)
        dist.barrier()
    torch.cuda.synchronize()


def test_groups_that_are_bound_to_a_device_split():
    def body(job):
        join(job, device_id=GPU)
        mesh = dist.init_device_mesh("cuda", (2, 1))
        dist.new_group([0])
        dist.all_reduce(tensor := torch.ones(4, device=GPU), group=mesh.get_group(0))
        assert tensor.eq(2).all()
        dist.destroy_process_group()

    fork_ranks(2, body)


@pytest.mark.parametrize("options", [{}, {"device_id": GPU}])
def test_nvidias_nccl_runs_beside_it(options):
    """That takes a GPU for each rank, so its group has one."""

    def body(job):
        join(job, "cpu:tutti,cuda:nccl", **options)
        dist.all_reduce(on_host := torch.ones(4))
        alone = (
            dist.init_device_mesh("cuda", (job.size, 1)).get_group(1) if options else dist.new_subgroups(1)[0]
        )
        dist.all_gather_into_tensor(on_gpu := torch.zeros(4, device=GPU), on_host.to(GPU), alone)
        assert on_gpu.eq(job.size).all() and alone._get_backend(GPU).name() == "nccl"
        libraries = Path("/proc/self/maps").read_text()
        assert "nvidia/nccl/lib/libnccl" in libraries and "tutti/lib/libnccl" not in libraries
        dist.destroy_process_group()

    fork_ranks(1 if options else 2, body)


def test_each_parallelism_follows_a_single_process():
    assert run(*tutti_run(4, "--no-preload"), TRAINING, "cuda:0").count(" follows\n") == 5


def test_python_exits_cleanly_without_destroying_the_group():
    program = """
import torch, torch.distributed as dist
dist.init_process_group("tutti")
dist.all_reduce(tensor := torch.ones(1, device=0))
print(f"sum {int(tensor)}")
kept = dist.all_reduce(tensor, async_op=True)
"""
    assert run(*tutti_run(2, "--no-preload"), "-c", program).count("sum 2") == 2
