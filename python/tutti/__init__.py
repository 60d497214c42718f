"""Tutti's collectives, on NumPy arrays and anything else in host memory that has DLPack.

torch.distributed needs none of this: it finds the "tutti" backend by itself.
"""

from ._arrays import Array
from ._communicator import ANY_RANK, Communicator, Op, Request, unique_id
from ._library import Error, prefix, version

__all__ = ["ANY_RANK", "Array", "Communicator", "Error", "Op", "Request", "prefix", "unique_id", "version"]
