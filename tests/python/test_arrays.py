"""The API for NumPy and DLPack."""

import sys

import numpy as np
import pytest
import torch
import tutti
from programs import run
from ranks import die, fork_ranks, press_ctrl_c_soon


def on_communicator(size, body, killed=()):
    def be_rank(job):
        with tutti.Communicator.join(meeting, job.rank, size) as comm:
            body(job, comm)

    meeting = tutti.unique_id()
    fork_ranks(size, be_rank, killed)


def test_collectives_agree_with_numpy():
    ordered = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
    bitwise = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
    operators = {
        "i": ordered | bitwise,
        "u": ordered | bitwise,
        "f": ordered,
        "b": bitwise,
        "c": {"sum": np.add},
    }

    def body(job, comm):
        random, rank = np.random.default_rng(1), comm.rank
        for dtype in map(np.dtype, "?bBhHiIqQefdFD"):
            count, root = random.choice([0, 1, 50, 40_000]), int(random.integers(3))
            everyones = random.integers(4, size=(3, 3, count)).astype(dtype)
            own, whole, part = everyones[rank], np.empty_like(everyones), np.empty(count, dtype)
            for op, function in operators[dtype.kind].items():
                expected = function.reduce(everyones, dtype=dtype)
                comm.all_reduce(array := own.copy(), op)
                assert np.array_equal(array, expected)
                comm.reduce(own, op, root=root, out=(array := own.copy()))
                assert np.array_equal(array, expected if rank == root else own)
                comm.reduce_scatter(own, part, op)
                assert np.array_equal(part, expected[rank])
            comm.broadcast(array := own.copy(), root=root)
            assert np.array_equal(array, everyones[root])
            comm.gather(own, whole if rank == root else None, root=root)
            assert rank != root or np.array_equal(whole, everyones)
            comm.all_gather(own, whole)
            assert np.array_equal(whole, everyones)
            comm.scatter(own if rank == root else None, part, root=root)
            assert np.array_equal(part, everyones[root, rank])
            comm.all_to_all(array := own.copy())
            assert np.array_equal(array, everyones[:, rank])

    on_communicator(3, body)


def test_other_libraries_tags_and_splits():
    def body(job, comm):
        comm.all_reduce(tensor := torch.full((3,), comm.rank, dtype=torch.bfloat16), "avg")
        assert tensor.eq(1).all()
        pair = comm.split(None if comm.rank == 1 else 0, key=-comm.rank)
        if comm.rank == 2:
            for tag in range(40):
                pair.isend(np.full(100_000, tag), 1, tag=tag)
        for tag in reversed(range(40 if comm.rank == 0 else 0)):
            assert pair.recv(array := np.empty(100_000, int), tag=tag) == 0 and (array == tag).all()
        comm.barrier()
        assert (pair is None) == (comm.rank == 1)

    on_communicator(3, body)


def test_bad_arguments_are_refused():
    array, frozen = np.ones(4), np.frombuffer(bytes(32))
    with tutti.Communicator.from_env() as comm:
        for call, error, message in [
            (lambda: comm.all_reduce([1.0]), TypeError, "is a list"),
            (lambda: comm.all_reduce(array[::2]), ValueError, "not contiguous"),
            (lambda: comm.all_reduce(frozen), ValueError, "read-only"),
            (lambda: comm.all_reduce(array, "mean"), ValueError, "must be one of"),
            (lambda: comm.all_reduce(array, "xor"), tutti.Error, "float64 does not take"),
            (lambda: comm.all_gather(array, np.ones(5)), ValueError, "has 5 elements, but needs 4"),
            (lambda: comm.all_gather(array, np.ones(4, "f")), TypeError, "different types"),
            (lambda: comm.gather(array, None), ValueError, "None at the root"),
            (lambda: comm.broadcast(array, root=1), tutti.Error, "root is 1"),
            (lambda: comm.send(array, 1 << 32), ValueError, "32 bits"),
            (lambda: comm.set_timeout(0), ValueError, "above 0"),
            (lambda: comm.join(b"short", 0, 1), ValueError, "128 bytes"),
        ]:
            with pytest.raises(error, match=message):
                call()
        comm.all_reduce(frozen, out=array)
        assert not array.any()
    with pytest.raises(ValueError, match="closed"):
        comm.barrier()


def test_a_forked_child_exits_in_silence():
    program = """
import os, sys, numpy, tutti
comm = tutti.Communicator.from_env()
request = comm.irecv(numpy.ones(1), 0)
if os.fork() == 0:
    sys.exit()
comm.send(numpy.ones(1), 0)
print(os.wait()[1], request.wait())
"""
    assert run(sys.executable, "-W", "ignore", "-c", program) == "0 0\n"


def test_ctrl_c_and_a_timeout():
    def body(job, comm):
        if comm.rank == 0:
            press_ctrl_c_soon()
            with pytest.raises(KeyboardInterrupt):
                comm.all_reduce(np.ones(3))
            comm.set_timeout(0.2)
            with pytest.raises(tutti.Error, match=r"rank 1 is .* late"):
                comm.barrier()
        job.meet()

    on_communicator(2, body)


def test_a_dead_rank_is_named():
    def body(job, comm):
        job.meet()
        if comm.rank == 1:
            die()
        with pytest.raises(tutti.Error, match=r"rank 1 .* has exited or been killed"):
            comm.recv(np.ones(1), 1)

    on_communicator(2, body, killed=[1])
