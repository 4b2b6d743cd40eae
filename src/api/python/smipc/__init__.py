"""smipc's additions to MPI, for mpi4py programs that smipc-run or smipc-exec starts."""

from __future__ import annotations

from mpi4py import MPI

from ._arrays import Buffer, buffer
from ._library import counters, sixteen_bit_type
from ._partitioned import PartitionedRequest, Precv_init, Psend_init, include_dir
from ._requests import PersistentStreamRequest, StreamRequest
from ._streams import StreamComm

__all__ = [
    "BFLOAT16",
    "FLOAT16",
    "Buffer",
    "PartitionedRequest",
    "PersistentStreamRequest",
    "Precv_init",
    "Psend_init",
    "StreamComm",
    "StreamRequest",
    "buffer",
    "counters",
    "include_dir",
]

FLOAT16: MPI.Datatype
BFLOAT16: MPI.Datatype


def __getattr__(name: str) -> MPI.Datatype:
    """The datatypes exist only after MPI_Init, which a program may put off."""
    if name in ("FLOAT16", "BFLOAT16"):
        return sixteen_bit_type(name.lower())
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
