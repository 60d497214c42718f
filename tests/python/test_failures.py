import signal
import time
from datetime import timedelta

import pytest
import torch
import torch._dynamo  # which functional collectives would import in each rank
import torch.distributed as dist
from groups import join, on_ranks
from programs import run, tutti_run
from ranks import die, fork_ranks, press_ctrl_c_soon
from torch.distributed import _functional_collectives as functional

SHORT = timedelta(seconds=0.3)


def fails(message):
    return pytest.raises(dist.DistBackendError, match=message)


WAITS = {
    "blocking": lambda: dist.all_reduce(torch.ones(2)),
    "work": lambda: dist.all_reduce(torch.ones(2), async_op=True).wait(),
    "receive": lambda: dist.recv(torch.ones(2), 1),
    "send": lambda: dist.send(torch.ones(1_000_000), 1),
    "barrier": dist.barrier,
    "functional": lambda: functional.all_reduce(torch.ones(2), "sum", dist.group.WORLD).wait(),
}


@pytest.mark.parametrize("wait", WAITS)
@on_ranks(3, killed=[1])
def test_a_dead_rank_is_named(job, wait):
    job.meet()
    if job.rank == 1:
        die()
    with fails("rank 1 .* has exited or been killed"):
        WAITS[wait]()
    with fails("rank 1"):
        dist.barrier()


@on_ranks(2, killed=[1])
def test_a_future_and_ddp_get_the_error(job):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    loss = model(torch.ones(2)).sum()
    future = dist.all_reduce(torch.ones(2), async_op=True).get_future() if job.rank == 0 else None
    job.meet()
    if job.rank == 1:
        die()
    with pytest.raises(RuntimeError, match=r"rank 1 .* has exited or been killed"):
        future.wait()
    with pytest.raises(RuntimeError, match=r"rank 1 .* has exited or been killed"):
        loss.backward()


@pytest.mark.parametrize(
    ("other", "shown"),
    [
        (lambda: dist.all_reduce(torch.ones(5)), "count 5, float32"),
        (lambda: dist.all_reduce(torch.ones(4).int()), "count 4, int32"),
        (lambda: dist.all_reduce(torch.ones(4), dist.ReduceOp.MAX), "float32, max"),
        (dist.barrier, "tutti_barrier"),
    ],
)
@on_ranks(2)
def test_a_mismatched_rank_is_named(job, other, shown):
    with fails(f"ranks disagree .*rank 1 called .*{shown}"):
        other() if job.rank else dist.all_reduce(torch.ones(4))
    job.meet()


@on_ranks(2)
def test_a_mismatched_message_shows_both_calls(job):
    if job.rank == 0:
        dist.send(torch.ones(5), 1)
    else:
        with fails("a send and its receive disagree.*count 5.*count 4"):
            dist.recv(torch.ones(4), 0)


@pytest.mark.parametrize("wait", ["blocking", "receive", "send"])
@on_ranks(2)
def test_the_groups_timeout_names_the_late_rank(job, wait):
    dist.group.WORLD.set_timeout(SHORT)
    if job.rank == 0:
        with fails(r"rank 1 is \S+ s late"):
            WAITS[wait]()
    job.meet()


@pytest.mark.parametrize("absent", [0, 1])
def test_a_rank_that_never_joins_is_named(absent):
    def body(job):
        if job.rank != absent:
            with fails(f"rank {absent} .*has not joined"):
                join(job, seconds=0.3)

    fork_ranks(2, body)


@on_ranks(4)
def test_a_monitored_barrier_names_all_that_are_missing(job):
    job.meet()
    if job.rank in (0, 2):
        with fails("rank 1, rank 3 did not call tutti_barrier"):
            dist.monitored_barrier(timeout=timedelta(seconds=1), wait_all_ranks=True)
    job.meet()


@on_ranks(2)
def test_a_wait_that_times_out_can_be_tried_again(job):
    if job.rank == 1:
        job.meet()
    work = dist.all_reduce(tensor := torch.ones(2), async_op=True)
    if job.rank == 0:
        with fails("still under way"):
            work.wait(timedelta(milliseconds=80))
        job.meet()
    assert work.wait() and tensor.eq(2).all()


@pytest.mark.parametrize("wait", WAITS)
@on_ranks(2, seconds=600)
def test_ctrl_c_ends_a_wait_and_the_group_can_be_destroyed(job, wait):
    if job.rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            WAITS[wait]()
        if wait == "work":  # which can never run, being behind the one that was given up
            dist.barrier(async_op=True)
        dist.destroy_process_group(dist.group.WORLD)
        job.size = 1
        join(job)
    job.meet()


@on_ranks(2)
def test_an_interrupted_collective_goes_on(job):
    tensor = torch.ones(2)
    if job.rank == 0:
        press_ctrl_c_soon()
        with pytest.raises(KeyboardInterrupt):
            dist.all_reduce(tensor)
    job.meet()
    if job.rank == 1:
        dist.all_reduce(tensor)
    dist.barrier()
    assert tensor.eq(2).all()


@pytest.mark.parametrize("waiter", [0, 1])
def test_ctrl_c_ends_an_init(waiter):
    def body(job):
        if job.rank == waiter:
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                join(job)

    fork_ranks(2, body)


@on_ranks(2)
def test_an_abort_ends_pending_work(job):
    group = dist.new_group()
    if job.rank == 0:
        work = dist.barrier(group, async_op=True)
        time.sleep(0.01)
        group.abort()
        with fails("aborted"):
            work.wait()
        with fails("destroyed or aborted"):
            dist.barrier(group)
    job.meet()


LEAVER = """
import os, signal, threading, torch, torch.distributed as dist
dist.init_process_group("tutti")
if dist.get_rank() == 1:
    try:
        dist.recv(torch.ones(1), 0)
    except dist.DistBackendError as error:
        print(error)
else:
    dist.irecv(torch.ones(4)[::2], 1).get_future().then(lambda _: None)
    kept = dist.all_reduce(torch.ones(2), async_op=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    dist.barrier()
"""


def test_python_exits_cleanly_with_work_left():
    printed = run(*tutti_run(2, "--keep-going"), "-c", LEAVER, status=128 + signal.SIGINT)
    assert "KeyboardInterrupt" in printed and "tutti: rank 0 (pid" in printed and "terminate" not in printed
