"""libsmipc_api, of the installed tree that holds this package."""

from __future__ import annotations

import ctypes
import functools
from pathlib import Path
from typing import Any

# First, so that the library finds the libmpi that mpi4py has loaded.
from mpi4py import MPI

_PATH = Path(__file__).resolve().parents[3] / "libsmipc_api.so.0"


def _load() -> ctypes.CDLL:
    if MPI.get_vendor()[0] != "Open MPI":
        raise ImportError(f"smipc needs an mpi4py for Open MPI, not for {MPI.get_vendor()[0]}")
    try:
        return ctypes.CDLL(str(_PATH))
    except OSError as error:
        raise ImportError(f"{error}. Move an installed tree of smipc only as a whole.") from None


_library = _load()


def function(name: str, *parameters: Any, result: Any = ctypes.c_int) -> Any:
    """A function of the library. Open MPI's handles are pointers."""
    found = _library[name]
    found.argtypes = parameters
    found.restype = result
    return found


@functools.cache
def sixteen_bit_type(name: str) -> MPI.Datatype:
    handle = function(f"smipc_{name}_type", result=ctypes.c_void_p)()
    if handle == MPI._handleof(MPI.DATATYPE_NULL):
        raise RuntimeError(
            f"smipc has no {name} here: it needs MPI to be initialized, in a job that "
            "smipc-run or smipc-exec has started"
        )
    datatype = MPI.Datatype()
    ctypes.c_void_p.from_address(MPI._addressof(datatype)).value = handle
    return datatype
