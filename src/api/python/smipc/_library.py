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


def untyped_function(name: str) -> Any:
    """Twice as fast to call. A Python int goes as a C int, unchecked, so wrap every pointer."""
    return _library[name]


def check(error: int) -> None:
    if error != MPI.SUCCESS:
        raise MPI.Exception(error)


def _not_running(name: str) -> RuntimeError:
    return RuntimeError(
        f"smipc has no {name} here: it needs MPI to be initialized, in a job that "
        "smipc-run or smipc-exec has started"
    )


@functools.cache
def sixteen_bit_type(name: str) -> MPI.Datatype:
    handle = function(f"smipc_{name}_type", result=ctypes.c_void_p)()
    if handle == MPI._handleof(MPI.DATATYPE_NULL):
        raise _not_running(name)
    datatype = MPI.Datatype()
    ctypes.c_void_p.from_address(MPI._addressof(datatype)).value = handle
    return datatype


def counters() -> dict[str, int]:
    """This rank's counters by name, as pml_smipc_stats would print them now, with those at zero."""
    read = function("smipc_read_counter", ctypes.c_int, ctypes.c_void_p, result=ctypes.c_char_p)
    value = ctypes.c_ulonglong()
    found: dict[str, int] = {}
    while (name := read(len(found), ctypes.byref(value))) is not None:
        found[name.decode()] = value.value
    if not found:
        raise _not_running("counters")
    return found
