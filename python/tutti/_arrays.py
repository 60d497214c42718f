"""Arrays of any library, as the C API's buffers."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple, Protocol


class Array(Protocol):
    """Whatever has DLPack. It has to be in host memory, and dense in row-major order."""

    @property
    def __dlpack__(self) -> Any: ...


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_HOST_DEVICES = (1, 3)  # plain and pinned memory
_READ_ONLY_OR_COPIED = 0b11
# DLPack's code and bits, and the ncclDataType_t.
_TYPES = {
    **{(0, 8): 0, (0, 16): 20, (0, 32): 2, (0, 64): 4},  # signed
    **{(1, 8): 1, (1, 16): 21, (1, 32): 3, (1, 64): 5},  # unsigned
    **{(2, 16): 6, (2, 32): 7, (2, 64): 8, (4, 16): 9, (10, 8): 10, (12, 8): 11},  # floats, bfloat16, fp8
    **{(5, 64): 23, (5, 128): 24, (6, 8): 22},  # complex, bool
}
BOOL = _TYPES[6, 8]

_capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Buffer(NamedTuple):
    address: int
    elements: int
    type: int
    owner: object  # keeps the memory alive


NO_BUFFER = Buffer(0, 0, 0, None)


def _export(array: Array, name: str) -> tuple[object, _Tensor, bool]:
    """The capsule, its tensor, and whether writes reach the array."""
    if not hasattr(array, "__dlpack__"):
        raise TypeError(f"{name} is a {type(array).__name__}, and not an array with DLPack")
    try:
        capsule = array.__dlpack__(max_version=(1, 0))
    except TypeError:  # the protocol's way to tell an exporter from before version 1
        capsule = array.__dlpack__()
    kind = _capsule_name(capsule)
    address = _capsule_pointer(capsule, kind)
    if kind == b"dltensor":
        return capsule, _Tensor.from_address(address), True
    versioned = _VersionedTensor.from_address(address)
    return capsule, versioned.tensor, not versioned.flags & _READ_ONLY_OR_COPIED


def buffer_of(array: Array, name: str, *, writes: bool) -> Buffer:
    capsule, tensor, is_writable = _export(array, name)
    if tensor.device_type not in _HOST_DEVICES:
        raise ValueError(f"{name} is not in host memory")
    if writes and not is_writable:
        raise ValueError(f"{name} is read-only")
    datatype = _TYPES.get((tensor.code, tensor.bits))
    if datatype is None or tensor.lanes != 1:
        raise TypeError(f"{name} has elements of a type that Tutti does not support")
    elements, is_dense, shape, strides = 1, True, tensor.shape, tensor.strides
    for axis in reversed(range(tensor.ndim)):
        is_dense &= not strides or shape[axis] == 1 or strides[axis] == elements
        elements *= shape[axis]
    if elements and not is_dense:
        raise ValueError(f"{name} is not contiguous in row-major order")
    return Buffer((tensor.data or 0) + tensor.byte_offset, elements, datatype, capsule)
