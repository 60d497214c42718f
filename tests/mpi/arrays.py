"""mpi4py's collectives on the arrays of NumPy or CuPy. usage: arrays.py numpy|cupy"""

import importlib
import sys

from mpi4py import MPI

xp = importlib.import_module(sys.argv[1])
comm = MPI.COMM_WORLD
rank, ranks = comm.rank, comm.size


def block(owner, count, dtype="f4"):
    return (xp.arange(count) % 7 + owner).astype(dtype)


def run(name, blocks, *arguments, **options):
    if blocks:
        getattr(comm, name)(*arguments, **options)
    else:
        getattr(comm, "I" + name.lower())(*arguments, **options).Wait()


def check(name, found, expected):
    assert bool((found == expected).all()), f"{name} on rank {rank}"


def check_reductions(count, blocks):
    for dtype in ("f4", "f8", "i2", "u8", "c16"):
        result = xp.zeros(count, dtype)
        run("Allreduce", blocks, block(rank, count, dtype), result)
        check("Allreduce", result, sum(block(peer, count, dtype) for peer in range(ranks)))
    result = block(rank, count)
    run("Scan", blocks, MPI.IN_PLACE, result)
    check("Scan", result, sum(block(peer, count) for peer in range(rank + 1)))
    run("Reduce", blocks, block(rank, count), result, op=MPI.MAX, root=1)
    check("Reduce", result[: count * (rank == 1)], block(ranks - 1, count * (rank == 1)))
    run("Reduce_scatter_block", blocks, xp.tile(block(rank, count), ranks), result, op=MPI.MIN)
    check("Reduce_scatter_block", result, block(0, count))


def check_copies(count, blocks):
    everyones = xp.concatenate([block(peer, count) for peer in range(ranks)])
    one, result = block(rank, count), xp.zeros_like(everyones)
    run("Allgather", blocks, one, result)
    check("Allgather", result, everyones)
    run("Alltoall", blocks, everyones, result)
    check("Alltoall", result, xp.tile(one, ranks))
    run("Bcast", blocks, one, root=1)
    check("Bcast", one, block(1, count))

    counts = [count - peer % 2 for peer in range(ranks)]
    run(
        "Scatterv",
        blocks,
        [everyones, (counts, [count * peer for peer in range(ranks)])],
        one[: counts[rank]],
    )
    check("Scatterv", one[: counts[rank]], block(rank, counts[rank]))
    run("Allgatherv", blocks, one[: counts[rank]], [result, counts])
    check("Allgatherv", result[: sum(counts)], xp.concatenate([block(*each) for each in enumerate(counts)]))


comm.Barrier()
for count in (3, 300_000):
    for blocks in (True, False):
        check_reductions(count, blocks)
        check_copies(count, blocks)
assert comm.allgather({"rank": rank}) == [{"rank": peer} for peer in range(ranks)]
if rank == 0:
    print(f"{sys.argv[1]} passed")
