"""Communicators of host ranks."""

from __future__ import annotations

import atexit
import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_void_p, sizeof
from typing import Literal

from ._arrays import BOOL, NO_BUFFER, Array, Buffer, buffer_of
from ._library import DEFAULT_RANK, HOST_RANK, IN_PROGRESS, UniqueId, check, library

ANY_RANK = -1
Op = Literal["sum", "prod", "max", "min", "avg", "and", "or", "xor"]

_LOGICAL, _BITWISE = 0x7FFF0000, 0x7FFF0003
_OPS = {
    "sum": 0,
    "prod": 1,
    "max": 2,
    "min": 3,
    "avg": 4,
    "and": _BITWISE,
    "or": _BITWISE + 1,
    "xor": _BITWISE + 2,
}
_SLICE_MS = 50  # between which Python handles signals


def unique_id() -> bytes:
    """What ranks that no launcher has started need to meet. Treat it as a password."""
    made = UniqueId()
    check(library().ncclGetUniqueId(byref(made)))
    return bytes(made)


def _operator(op: Op, buffer: Buffer) -> int:
    if op not in _OPS:
        raise ValueError(f"op is {op!r}, but must be one of {', '.join(_OPS)}")
    return _OPS[op] - (_BITWISE - _LOGICAL if buffer.type == BOOL and _OPS[op] >= _BITWISE else 0)


def _int(name: str, value: int) -> int:
    """ctypes would cut a larger one short."""
    if c_int(value).value != value:
        raise ValueError(f"{name} is {value}, which does not fit in 32 bits")
    return value


def _require_blocks(whole: Buffer, whole_name: str, block: Buffer, blocks: int) -> None:
    if whole.type != block.type:
        raise TypeError("the array and out have different types")
    if whole.elements != block.elements * blocks:
        raise ValueError(f"{whole_name} has {whole.elements} elements, but needs {block.elements * blocks}")


@contextlib.contextmanager
def _host_ranks() -> Iterator[None]:
    check(library().tutti_rank_kind_set(HOST_RANK))
    try:
        yield
    finally:
        library().tutti_rank_kind_set(DEFAULT_RANK)


class Request:
    """A call that is under way. Its arrays are Tutti's until it is over."""

    def __init__(self, *buffers: Buffer) -> None:
        self._buffers: tuple[Buffer, ...] = buffers
        self._ticket, self._library = c_void_p(), library()

    def __del__(self) -> None:
        self._library.tutti_ticket_free(self._ticket)

    def _poll(self, wait_ms: int = 0) -> int:
        return int(self._library.tutti_ticket_wait(self._ticket, wait_ms))

    def test(self) -> bool:
        """Whether it is over. Raises its error if it has failed."""
        result = self._poll()
        if result != IN_PROGRESS:
            check(result)
        return result != IN_PROGRESS

    def wait(self) -> int:
        """Returns the rank at the other end."""
        while (result := self._poll(_SLICE_MS)) == IN_PROGRESS:
            pass
        self._buffers = ()
        check(result)
        return int(self._library.tutti_ticket_peer(self._ticket))


class Communicator:
    """One rank of a group. All ranks make the same collectives in the same order, and each returns when this
    rank's part is done. A wait releases the GIL, and Ctrl-C ends it."""

    def __init__(self, handle: c_void_p) -> None:
        """Use from_env() or join()."""
        self._handle, self._library = handle, library()
        self._lock = threading.Lock()
        self._requests: list[Request] = []  # keeps the arrays of those that may not be over
        self._sweep_at = 16
        rank, size = c_int(), c_int()
        check(self._library.ncclCommUserRank(handle, byref(rank)))
        check(self._library.ncclCommCount(handle, byref(size)))
        self.rank: int = rank.value
        self.size: int = size.value
        _open.add(self)

    @classmethod
    def from_env(cls) -> Communicator:
        """Of the processes that `tutti run`, torchrun, mpirun or srun has started, or else of this one."""
        handle = c_void_p()
        with _host_ranks():
            check(library().tutti_comm_from_env(byref(handle)))
        return cls(handle)

    @classmethod
    def join(cls, id: bytes, rank: int, size: int) -> Communicator:
        """Of `size` callers that have the same result of unique_id()."""
        if len(id) != sizeof(UniqueId):
            raise ValueError(f"id has {len(id)} bytes, and not the {sizeof(UniqueId)} bytes of unique_id()")
        handle, meeting = c_void_p(), UniqueId.from_buffer_copy(id)
        with _host_ranks():
            check(library().ncclCommInitRank(byref(handle), _int("size", size), meeting, _int("rank", rank)))
        return cls(handle)

    def split(self, color: int | None, key: int = 0) -> Communicator | None:
        """Of the ranks that give the same color, ordered by key. With None this rank joins none."""
        handle, number = c_void_p(), -1 if color is None else _int("color", color)
        with self._lock:
            check(self._library.ncclCommSplit(self._comm(), number, _int("key", key), byref(handle), None))
        return type(self)(handle) if handle else None

    def set_timeout(self, seconds: float | None) -> None:
        """Takes the place of TUTTI_TIMEOUT. None is never."""
        if seconds is not None and not 0 < seconds < 1e12:
            raise ValueError(f"seconds is {seconds}, but must be above 0 and below 1e12, or None")
        check(self._library.tutti_comm_set_timeout(self._comm(), math.ceil((seconds or 0) * 1000)))

    def close(self) -> None:
        """Waits for no other rank, and fails the calls that are not over."""
        handle, self._handle = self._handle, c_void_p()
        is_busy = any(request._poll() == IN_PROGRESS for request in self._requests)
        check((self._library.ncclCommAbort if is_busy else self._library.ncclCommDestroy)(handle))
        self._requests.clear()
        _open.discard(self)

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def barrier(self) -> None:
        self._run(self._library.tutti_barrier, ())

    def all_reduce(self, array: Array, op: Op = "sum", *, out: Array | None = None) -> None:
        """In place, unless there is an `out`."""
        source, dest = self._in_place_or(array, out, writes=True)
        self._run(self._library.ncclAllReduce, (source, dest), source, _operator(op, source))

    def reduce(self, array: Array, op: Op = "sum", *, root: int = 0, out: Array | None = None) -> None:
        """The same, with the result at the root alone."""
        source, dest = self._in_place_or(array, out, writes=self.rank == root)
        self._run(self._library.ncclReduce, (source, dest), source, _operator(op, source), _int("root", root))

    def broadcast(self, array: Array, *, root: int = 0) -> None:
        both = buffer_of(array, "the array", writes=self.rank != root)
        self._run(self._library.ncclBroadcast, (both, both), both, _int("root", root))

    def all_gather(self, array: Array, out: Array) -> None:
        """`out` gets all ranks' arrays, end to end."""
        source, dest = buffer_of(array, "the array", writes=False), buffer_of(out, "out", writes=True)
        _require_blocks(dest, "out", source, self.size)
        self._run(self._library.ncclAllGather, (source, dest), source)

    def gather(self, array: Array, out: Array | None, *, root: int = 0) -> None:
        """The same, with `out` used at the root alone."""
        source = buffer_of(array, "the array", writes=False)
        dest = self._at_root(out, "out", source, root)
        self._run(self._library.ncclGather, (source, dest), source, root)

    def scatter(self, array: Array | None, out: Array, *, root: int = 0) -> None:
        """Rank r gets part r of the root's array."""
        dest = buffer_of(out, "out", writes=True)
        source = self._at_root(array, "the array", dest, root)
        self._run(self._library.ncclScatter, (source, dest), dest, root)

    def reduce_scatter(self, array: Array, out: Array, op: Op = "sum") -> None:
        """Rank r gets part r of the reduction."""
        source, dest = buffer_of(array, "the array", writes=False), buffer_of(out, "out", writes=True)
        _require_blocks(source, "the array", dest, self.size)
        self._run(self._library.ncclReduceScatter, (source, dest), dest, _operator(op, dest))

    def all_to_all(self, array: Array, *, out: Array | None = None) -> None:
        """Rank r gets part r of every rank's array. In place, unless there is an `out`."""
        source, dest = self._in_place_or(array, out, writes=True)
        if source.elements % self.size:
            raise ValueError(
                f"the array has {source.elements} elements, which {self.size} ranks cannot share"
            )
        block = source._replace(elements=source.elements // self.size)
        self._run(self._library.ncclAlltoAll, (source, dest), block)

    def isend(self, array: Array, peer: int, *, tag: int = 0) -> Request:
        return self._transfer(
            self._library.tutti_tagged_send, buffer_of(array, "the array", writes=False), peer, tag
        )

    def irecv(self, array: Array, peer: int = ANY_RANK, *, tag: int = 0) -> Request:
        """Gets the first message with this tag, which must have as many elements, of the same type."""
        return self._transfer(
            self._library.tutti_tagged_recv, buffer_of(array, "the array", writes=True), peer, tag
        )

    def send(self, array: Array, peer: int, *, tag: int = 0) -> None:
        self.isend(array, peer, tag=tag).wait()

    def recv(self, array: Array, peer: int = ANY_RANK, *, tag: int = 0) -> int:
        """Returns the sender's rank."""
        return self.irecv(array, peer, tag=tag).wait()

    def _comm(self) -> c_void_p:
        if not self._handle:
            raise ValueError("the communicator is closed")
        return self._handle

    @staticmethod
    def _in_place_or(array: Array, out: Array | None, *, writes: bool) -> tuple[Buffer, Buffer]:
        source = buffer_of(array, "the array", writes=writes and out is None)
        dest = source if out is None else buffer_of(out, "out", writes=writes)
        _require_blocks(dest, "out", source, 1)
        return source, dest

    def _at_root(self, array: Array | None, name: str, block: Buffer, root: int) -> Buffer:
        if self.rank != _int("root", root):
            return NO_BUFFER
        if array is None:
            raise ValueError(f"{name} is None at the root")
        whole = buffer_of(array, name, writes=name == "out")
        _require_blocks(whole, name, block, self.size)
        return whole

    def _keep(self, request: Request) -> None:
        """It is kept before it starts, since a signal may raise at any point afterwards."""
        if len(self._requests) >= self._sweep_at:
            self._requests = [kept for kept in self._requests if kept._poll() == IN_PROGRESS]
            self._sweep_at = 2 * len(self._requests) + 16
        self._requests.append(request)

    def _run(
        self, call: Callable[..., int], buffers: tuple[Buffer, ...], block: Buffer | None = None, *more: int
    ) -> None:
        request = Request(*buffers)
        described = (block.elements, block.type) if block else ()
        with self._lock:
            comm = self._comm()
            self._keep(request)
            try:
                self._library.ncclGroupStart()
                call(*(buffer.address for buffer in buffers), *described, *more, comm, None)
            finally:
                result = self._library.tutti_group_post(_SLICE_MS, byref(request._ticket))
            if not request._ticket:
                self._requests.pop()
        check(result)
        if request._ticket:
            request.wait()

    def _transfer(self, call: Callable[..., int], buffer: Buffer, peer: int, tag: int) -> Request:
        request, ends = Request(buffer), (_int("peer", peer), _int("tag", tag))
        with self._lock:
            self._keep(request)
            check(
                call(
                    buffer.address, buffer.elements, buffer.type, *ends, self._comm(), byref(request._ticket)
                )
            )
        return request


# A communicator that the program has dropped may still be writing to its requests' arrays.
_open: set[Communicator] = set()
os.register_at_fork(after_in_child=_open.clear)  # they stay the parent's to close


@atexit.register
def _close_all() -> None:
    """Before Python frees those arrays."""
    for communicator in list(_open):
        communicator.close()
