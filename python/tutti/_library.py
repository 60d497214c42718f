"""libtutti, through ctypes. It is loaded on first use, and its names stay out of the global scope."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path

IN_PROGRESS = 7
HOST_RANK, DEFAULT_RANK = 1, 0


class Error(RuntimeError):
    """A failed call, with Tutti's message. `result` is its ncclResult_t."""

    def __init__(self, message: str, result: int = 0) -> None:
        super().__init__(message)
        self.result = result


class UniqueId(ctypes.Structure):
    _fields_ = (("internal", ctypes.c_ubyte * 128),)


_COPY = (c_void_p, c_void_p, c_size_t, c_int)
_END = (c_void_p, c_void_p)  # the communicator, and the stream or the ticket
_TAGGED = (c_void_p, c_size_t, c_int, c_int, c_int, *_END)
_PARAMETERS = {
    "ncclAllGather": (*_COPY, *_END),
    "ncclAllReduce": (*_COPY, c_int, *_END),
    "ncclAlltoAll": (*_COPY, *_END),
    "ncclBroadcast": (*_COPY, c_int, *_END),
    "ncclCommInitRank": (c_void_p, c_int, UniqueId, c_int),
    "ncclCommSplit": (c_void_p, c_int, c_int, c_void_p, c_void_p),
    "ncclGather": (*_COPY, c_int, *_END),
    "ncclReduce": (*_COPY, c_int, c_int, *_END),
    "ncclReduceScatter": (*_COPY, c_int, *_END),
    "ncclScatter": (*_COPY, c_int, *_END),
    "tutti_comm_set_timeout": (c_void_p, c_int64),
    "tutti_group_post": (c_int64, c_void_p),
    "tutti_tagged_recv": _TAGGED,
    "tutti_tagged_send": _TAGGED,
    "tutti_ticket_wait": (c_void_p, c_int64),
}


def prefix() -> Path:
    """The folder with Tutti's bin, include and lib, as for CMAKE_PREFIX_PATH."""
    return Path(__file__).parent


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(prefix() / "lib" / "libtutti.so"), ctypes.RTLD_LOCAL)
    for name, parameters in _PARAMETERS.items():
        getattr(loaded, name).argtypes = parameters
    loaded.ncclGetLastError.restype = loaded.tutti_version.restype = c_char_p
    return loaded


def version() -> str:
    return str(library().tutti_version().decode())


def check(result: int) -> None:
    if result:
        raise Error(library().ncclGetLastError(None).decode(errors="replace"), result)
