import os
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from groups import join, on_ranks
from operations import COPIES, REDUCTIONS, SEED, all_gather, all_reduce, all_to_all, compare_with_gloo
from ranks import fork_ranks


@pytest.mark.parametrize("operation", REDUCTIONS + COPIES)
@on_ranks(3)
def test_every_type_and_operator(job, operation):
    compare_with_gloo(operation, dist.new_group(backend="gloo"))


@pytest.mark.parametrize("size", [1, 2, 4])
def test_other_sizes(size):
    def body(job):
        join(job)
        gloo = dist.new_group(backend="gloo")
        for operation in (all_reduce, all_gather, all_to_all):
            compare_with_gloo(operation, gloo, types=[torch.float32, torch.bfloat16, torch.uint8])

    fork_ranks(size, body)


@on_ranks(3)
def test_rounded_sums_are_the_fold_in_rank_order_and_close_to_gloos(job):
    gloo = dist.new_group(backend="gloo")
    for dtype, tolerance in ((torch.float32, 1e-6), (torch.bfloat16, 0.04), (torch.float16, 0.005)):
        inputs = torch.randn(job.size, 100_000, generator=torch.Generator().manual_seed(SEED)).to(dtype)
        ours, theirs = inputs[job.rank].clone(), inputs[job.rank].clone()
        dist.all_reduce(ours)
        dist.all_reduce(theirs, group=gloo)
        assert torch.equal(ours, sum(inputs.float()).to(dtype))
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@on_ranks(3)
def test_objects(job):
    def exchange(group):
        own = {"rank": job.rank, "text": "é" * (40_000 * job.rank)}
        everyone, gathered, broadcast, scattered, passed = [None] * 3, [None] * 3, [own, 5], [None], [None]
        dist.all_gather_object(everyone, own, group)
        dist.gather_object(own, gathered if job.rank == 1 else None, 1, group)
        dist.broadcast_object_list(broadcast, 2, group)
        dist.scatter_object_list(scattered, everyone[::-1], 0, group)
        if job.rank == 2:
            dist.send_object_list([own], 0, group)
        if job.rank == 0:
            assert dist.recv_object_list(passed, 2, group) == 2
        return everyone, gathered, broadcast, scattered, passed

    ours = exchange(None)
    assert [entry["rank"] for entry in ours[0]] == [0, 1, 2]
    assert ours == exchange(dist.new_group(backend="gloo"))


def test_ranks_on_two_machines():
    def body(job):
        os.environ.update(NCCL_HOSTID=str(job.rank % 2), NCCL_SOCKET_IFNAME="lo")
        join(job)
        gloo = dist.new_group(backend="gloo")
        for operation in REDUCTIONS + COPIES:
            compare_with_gloo(operation, gloo, types=[torch.bfloat16, torch.int64])
        assert "tutti-agent\n" in (name.read_text() for name in Path("/proc/self/task").glob("*/comm"))

    fork_ranks(3, body)
