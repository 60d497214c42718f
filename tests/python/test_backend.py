"""What goes beyond the operations' results: futures, groups, aliasing, threads and forks."""

import gc
import os
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from groups import join, on_ranks
from programs import run
from ranks import fork_ranks
from torch.distributed import ReduceOp
from torch.multiprocessing.reductions import StorageWeakRef
from tutti.pytorch import extension


def own(job, count=4):
    return torch.full((count,), job.rank + 1.0)


@on_ranks(2)
def test_a_future_completes_with_nobody_waiting_for_its_work(job):
    tensor = own(job, 2_000_000).view(1000, 2000).t()
    if job.rank == 1:
        job.meet()
    work = dist.all_reduce(tensor, async_op=True)
    doubled = work.get_future().then(lambda done: done.value()[0] * 2)
    if job.rank == 0:
        assert not work.is_completed() and not doubled.done()
        job.meet()
    del work
    assert doubled.wait().eq(6).all() and tensor.eq(3).all()

    torch._C._distributed_c10d._set_allow_inflight_collective_as_graph_input(True)
    dist.all_reduce(own(job), async_op=True).wait()
    assert torch._C._distributed_c10d._get_work_registry_size() == 0


@on_ranks(2)
def test_a_callback_may_wait_for_another_collective(job):
    def again(done):
        time.sleep(0.05 * job.rank)
        return dist.all_reduce(done.value()[0], async_op=True).get_future().wait()[0]

    time.sleep(0.05 * job.rank)
    assert dist.all_reduce(own(job), async_op=True).get_future().then(again).wait().eq(6).all()


@on_ranks(2)
def test_dropped_work_keeps_its_tensors_and_finishes(job):
    kept = own(job, 1_000_000)
    if job.rank == 1:
        job.meet()
    dist.all_reduce(own(job, 1_000_000), async_op=True)
    dist.all_reduce(kept, async_op=True)
    unawaited = dist.all_reduce(spaced := own(job)[::2], async_op=True)
    emptied = dist.all_reduce(tensor := own(job), async_op=True)
    storage, tensor.data = StorageWeakRef(tensor.untyped_storage()), torch.empty(0)
    gc.collect()
    assert not storage.expired()
    if job.rank == 0:
        job.meet()
    dist.barrier()
    assert kept.eq(3).all() and spaced.eq(3).all() and unawaited.is_completed() and emptied.is_completed()


@on_ranks(2)
def test_a_send_advances_while_its_rank_is_away(job):
    tensor = own(job, 3_000_000)
    work = dist.isend(tensor, 1) if job.rank == 0 else dist.irecv(tensor, 0)
    if job.rank == 1:
        work.wait()
    job.meet()
    assert work.wait() and tensor.eq(1).all()


@on_ranks(3)
def test_batches_of_sends_and_receives(job):
    received = torch.zeros(2, 100_000)
    peers = [(job.rank + 1) % 3, (job.rank + 2) % 3]
    batch = [dist.P2POp(dist.isend, own(job, 100_000), peer) for peer in peers]
    batch += [dist.P2POp(dist.irecv, row, peer) for row, peer in zip(received, peers, strict=True)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert received.eq(torch.tensor(peers)[:, None] + 1).all()


@on_ranks(2)
def test_threads_send_while_another_is_in_collectives(job):
    def converse(tag):
        for turn in range(200):
            if turn % 2 == job.rank:
                dist.send(torch.tensor([tag, turn]), 1 - job.rank, tag=tag)
            else:
                dist.recv(heard := torch.tensor([0, 0]), tag=tag)
                good.append(heard.tolist() == [tag, turn])

    good, threads = [], [threading.Thread(target=converse, args=(tag,)) for tag in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(200):
        dist.all_reduce(tensor := own(job))
        assert tensor.eq(3).all()
    for thread in threads:
        thread.join()
    assert good == [True] * 300


@on_ranks(4)
def test_subgroups(job):
    odd = dist.new_group([1, 3])
    pair, _ = dist.new_subgroups(2)
    dist.all_reduce(paired := own(job), group=pair)
    assert paired.eq(3 if job.rank < 2 else 7).all()
    if job.rank % 2:
        dist.broadcast(tensor := own(job), 3, odd)
        assert tensor.eq(4).all()
        dist.monitored_barrier(odd)
        dist.destroy_process_group(odd)
    dist.monitored_barrier()


def test_a_group_can_be_made_again_on_the_same_store():
    def body(job):
        for _ in range(10):
            join(job)
            unawaited = dist.all_reduce(spaced := own(job)[::2], async_op=True)
            dist.all_reduce(tensor := own(job), async_op=True)
            dist.destroy_process_group()
            assert tensor.eq(6).all() and spaced.eq(6).all() and unawaited.is_completed()

    fork_ranks(3, body)


@pytest.mark.parametrize("backend", ["cpu:tutti", "cpu:tutti,cuda:gloo"])
def test_a_backend_for_each_device(backend):
    def body(job):
        join(job, backend)
        dist.all_reduce(tensor := own(job))
        dist.monitored_barrier()
        dist.barrier()
        assert tensor.eq(3).all() and dist.group.WORLD._get_backend(tensor.device).name() == "tutti"

    fork_ranks(2, body)


def test_gloo_is_as_it_was():
    """In a fresh process, since other imports here register backends too."""
    program = """
import torch.distributed as dist
dist.init_process_group("cpu:gloo", store=dist.HashStore(), rank=0, world_size=1)
default = dist.Backend.default_device_backend_map["cpu"]
print(dist.group.WORLD.name(), default, dist.is_backend_available("tutti"))
assert not hasattr(dist.monitored_barrier, "__wrapped__")
group = dist.new_group(backend="tutti")
dist.monitored_barrier(group)
assert not hasattr(dist.BackendConfig.__init__, "__wrapped__")
"""
    assert "gloo gloo True" in run(sys.executable, "-c", program)


@on_ranks(2)
def test_inputs_may_be_parts_of_outputs(job):
    for part in (0, 1):
        whole = own(job)
        dist.all_gather_into_tensor(whole, whole.chunk(2)[part])
        assert whole.tolist() == [1, 1, 2, 2]
        dist.reduce_scatter_tensor(whole.chunk(2)[part], whole)
        assert whole.chunk(2)[part].eq(2 + 2 * job.rank).all()

        parts = list(own(job).chunk(2))
        dist.all_gather(parts, parts[part])
        assert torch.cat(parts).tolist() == [1, 1, 2, 2]
        dist.scatter(parts[part], parts if job.rank == 0 else None, 0)
        assert parts[part].eq(job.rank + 1).all()
        dist.gather(parts[part], parts if job.rank == 1 else None, 1)
        assert job.rank == 0 or torch.cat(parts).tolist() == [1, 1, 2, 2]
        parts = list((torch.tensor([0, 1]) + 2 * job.rank).chunk(2))
        dist.all_to_all(parts, parts[::-1] if part else parts)
        assert torch.cat(parts).tolist() == [job.rank ^ part, 2 + (job.rank ^ part)]
    dist.all_to_all_single(whole := own(job), whole)
    assert whole.tolist() == [1, 1, 2, 2]
    dist.all_reduce_coalesced([tied := own(job), tied, tied[1:]])
    assert tied.eq(3).all()


@on_ranks(2)
def test_unusual_tensors(job):
    weight = torch.nn.Parameter(own(job, 6).view(2, 3).t())
    with torch.inference_mode():
        inferred = own(job, 6)[::2]
    unaligned = torch.frombuffer(bytearray(17), dtype=torch.float32, offset=1).copy_(own(job))
    for tensor in (weight, inferred, unaligned, torch.tensor(job.rank + 1.0)):
        dist.all_reduce(tensor, async_op=True).get_future().wait()
        assert tensor.eq(3).all()
    negated = (own(job, 1) * 1j).conj().imag  # for which the dispatcher would hand on a copy
    dist.group.WORLD._get_backend(negated.device).allreduce([negated]).wait()
    assert negated.eq(-3).all() and weight._version == 0
    dist.all_reduce(whole_numbers := torch.tensor([1, -1]) * (job.rank + 1), ReduceOp.AVG)
    assert whole_numbers.tolist() == [1, -1]
    dist.broadcast(opaque := own(job).to(torch.float8_e5m2fnuz), 1)
    assert opaque.float().eq(2).all()
    dist.all_gather_into_tensor(whole := torch.zeros(6), own(job, 1).expand(3))
    assert whole.tolist() == [1, 1, 1, 2, 2, 2]


@on_ranks(2)
def test_premultiplied_sums(job):
    for factor in (job.rank + 2.0, torch.tensor([job.rank + 2.0])):
        dist.all_reduce(tensor := own(job).bfloat16(), dist._make_nccl_premul_sum(factor))
        assert tensor.eq(8).all()


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="this PyTorch has no gather_single")
@on_ranks(2)
def test_gathering_into_one_tensor(job):
    dist.gather_single(own(job, 2), whole := torch.zeros(4), 1)
    assert whole.tolist() == ([1, 1, 2, 2] if job.rank else [0] * 4)


@on_ranks(2)
def test_what_is_unsupported_says_so_and_does_no_harm(job):
    refusals = [
        (lambda: dist.all_reduce(own(job).to_sparse()), "sparse.* not supported"),
        (lambda: dist.all_reduce(own(job), ReduceOp.BAND), "ReduceOp.BAND is not supported for Float"),
        (lambda: dist.all_reduce(own(job).bool(), ReduceOp.AVG), "ReduceOp.AVG is not supported for Bool"),
        (lambda: dist.all_reduce(own(job).to(torch.float8_e5m2fnuz)), "not supported for Float8_e5m2fnuz"),
        (lambda: dist.group.WORLD.allreduce([own(job), own(job)]), "2 tensors .* not supported"),
        (lambda: dist.all_gather([own(job)], own(job)), "has 1 tensors, but the group has 2 ranks"),
        (lambda: dist.all_gather_into_tensor(own(job, 9), own(job)), "has 9 elements, but needs 8"),
        (lambda: dist.all_gather_into_tensor(own(job, 8).int(), own(job)), "both Int and Float"),
        (lambda: dist.all_to_all_single(own(job), own(job), [5, -1], [2, 2]), "split size is -1|negative"),
        (lambda: dist.broadcast(own(job), group_src=2), "rank 2 is not in this group"),
    ]
    for call, message in refusals:
        with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
            call()
    dist.all_reduce(tensor := own(job))
    assert tensor.eq(3).all()


class Squares(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        with pytest.raises(dist.DistBackendError, match="belongs to the process that forked"):
            dist.barrier()
        if index >= 6:  # each worker's last
            dist.destroy_process_group()
        return float(index**2)


@on_ranks(2)
def test_forked_loaders_do_no_harm(job):
    pending = dist.irecv(last := torch.zeros(4), 1 - job.rank)
    for _ in range(2):
        total = 0
        for batch in torch.utils.data.DataLoader(Squares(), num_workers=2, multiprocessing_context="fork"):
            dist.all_reduce(batch)
            total += batch.item()
        assert total == 280
    dist.send(own(job), 1 - job.rank)
    assert pending.wait() and last.eq(2 - job.rank).all()


@on_ranks(1)
def test_tuttis_nccl_names_stay_hidden(job):
    symbols = run("nm", "-DP", extension.provide())
    assert "PyInit_tutti_backend T" in symbols
    assert not [line for line in symbols.splitlines() if line.startswith(("nccl", "pnccl", "tutti_"))]
    assert "tutti/lib/libnccl" not in Path(f"/proc/{os.getpid()}/maps").read_text()


@pytest.mark.skipif(torch.__version__ < "2.16", reason="this PyTorch splits only groups that have a GPU")
@on_ranks(4)
def test_splitting(job):
    dist.all_reduce(tensor := own(job), group=dist.split_group(split_ranks=[[0, 3], [1, 2]]))
    assert tensor.eq(5).all()


def test_pytorchs_debugging_aids():
    def body(job):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        join(job)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            dist.all_reduce(tensor := own(job))
            dist.all_reduce(tensor, async_op=True).wait()
        assert tensor.eq(6).all() and "c10d::allreduce_" in {event.name for event in profile.events()}

    fork_ranks(2, body)
