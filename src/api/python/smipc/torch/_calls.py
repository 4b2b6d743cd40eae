"""One operation of a process group: its tensors, and the MPI calls that it makes on them.

MPI_Iname and MPIX_Name_enqueue have the same arguments, so one description serves both devices.
"""

# mypy: disable-error-code="import-not-found"
from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Sequence
from ctypes import c_void_p
from typing import Any, TypeVar

import torch
from mpi4py import MPI

from .._arrays import datatype_named
from .._messages import c_int, int_array

# The most elements that one call gets, where an operation can be divided.
PIECE = 1 << 30

_Class = TypeVar("_Class")
_IN_PLACE = c_void_p(int(MPI.IN_PLACE))
_UNITS = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}
_ARITHMETIC = {"SUM": MPI.SUM, "PRODUCT": MPI.PROD, "MIN": MPI.MIN, "MAX": MPI.MAX}
_BITWISE = {"BAND": MPI.BAND, "BOR": MPI.BOR, "BXOR": MPI.BXOR}
_FOR_INTEGERS = {**_ARITHMETIC, **_BITWISE, "AVG": MPI.SUM}
_FOR_FLOATS = {**_ARITHMETIC, "AVG": MPI.SUM, "PREMUL_SUM": MPI.SUM}
_FOR_COMPLEX = {"SUM": MPI.SUM, "AVG": MPI.SUM, "PREMUL_SUM": MPI.SUM}
_FOR_BOOLEANS = dict.fromkeys(("SUM", "MAX", "BOR"), MPI.LOR)
_FOR_BOOLEANS.update(dict.fromkeys(("PRODUCT", "MIN", "BAND"), MPI.LAND), BXOR=MPI.LXOR)
_OPERATORS = {
    "bool": _FOR_BOOLEANS,
    **{f"{sign}int{bits}": _FOR_INTEGERS for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **dict.fromkeys(("float16", "bfloat16", "float32", "float64"), _FOR_FLOATS),
    **dict.fromkeys(("complex64", "complex128"), _FOR_COMPLEX),
}
_handles: dict[tuple[Any, Any], tuple[c_void_p, c_void_p, str]] = {}


def uncompiled(kind: type[_Class]) -> type[_Class]:
    """torch.compile would try to trace the methods that PyTorch calls from a compiled model."""
    for name, method in list(vars(kind).items()):
        if inspect.isfunction(method) and (name[0] != "_" or name.endswith(("_base", "del__"))):
            setattr(kind, name, torch.compiler.disable(method))
    return kind


def plain(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor, if MPI can reach its elements."""
    if type(tensor) is not torch.Tensor:
        if hasattr(tensor, "trigger_wait"):  # the result of a functional collective
            return plain(tensor.trigger_wait())
        if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
            raise TypeError(f"smipc takes no {type(tensor).__name__}; pass its local tensor")
    if tensor.layout is not torch.strided or not (tensor.is_cuda or tensor.is_cpu):
        raise TypeError(f"smipc takes no {tensor.layout} tensor on {tensor.device}")
    return tensor


def address(tensor: torch.Tensor, first: int = 0) -> c_void_p:
    return c_void_p(tensor.data_ptr() + first * tensor.element_size())


def unit(tensor: torch.Tensor) -> c_void_p:
    """A datatype that moves the elements, whatever they mean."""
    return c_void_p(MPI._handleof(datatype_named(_UNITS[tensor.element_size()])))


def count(tensor: torch.Tensor) -> int:
    return c_int(tensor.numel(), "number of elements")


def _is_flat(tensor: torch.Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


def _overlap(one: torch.Tensor, other: torch.Tensor) -> bool:
    return bool(-one.nbytes < one.data_ptr() - other.data_ptr() < other.nbytes)


def _sizes(tensors: Sequence[torch.Tensor]) -> list[int]:
    return [tensor.numel() for tensor in tensors]


def _blocks(tensor: torch.Tensor, sizes: Sequence[int]) -> tuple[Any, ...]:
    places = [0, *itertools.accumulate(sizes)][:-1]
    counts = int_array(sizes, "count", len(sizes))
    return address(tensor), counts, int_array(places, "displacement", len(sizes)), unit(tensor)


def _whole(tensor: torch.Tensor) -> tuple[Any, ...]:
    return address(tensor), count(tensor), unit(tensor)


def _require_size(tensor: torch.Tensor, elements: int) -> None:
    if tensor.numel() != elements:
        raise ValueError(f"a tensor has {tensor.numel()} elements, but the call needs {elements}")


class Operation:
    """Its methods only plan. A lane then makes the `calls`, and does finish() behind them.

    On a GPU all of that happens on the side stream, which thus owns the temporary tensors.
    """

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size
        self.calls: list[tuple[str, tuple[Any, ...]]] = []
        self.afterwards: list[Callable[[], object]] = []
        self._temporaries: list[torch.Tensor] = []

    def _temporary(self, tensor: torch.Tensor) -> torch.Tensor:
        self._temporaries.append(tensor)
        return tensor

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        return self._temporary(tensor.data.clone(memory_format=torch.contiguous_format))

    def _stand_in(self, tensor: torch.Tensor) -> torch.Tensor:
        other = self._temporary(tensor.data.new_empty(tensor.shape))
        self.afterwards.append(lambda: tensor.data.copy_(other))
        return other

    def source(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if _is_flat(tensor) else self._copy(tensor)

    def target(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if _is_flat(tensor) else self._stand_in(tensor)

    def _updated(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor if _is_flat(tensor) else self._stand_in(tensor).copy_(tensor.data)

    def _apart(self, output: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        """MPI forbids a target that overlaps the source."""
        return self._stand_in(output) if _overlap(output, source) else self.target(output)

    def _require_each(self, items: Sequence[object]) -> None:
        if len(items) != self.size:
            raise ValueError(f"a list has {len(items)} entries for {self.size} ranks")

    def _joined(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        self._require_each(tensors)
        return self._temporary(torch.cat([tensor.data.reshape(-1) for tensor in tensors]))

    def _divided(self, tensors: Sequence[torch.Tensor]) -> torch.Tensor:
        self._require_each(tensors)
        whole = self._temporary(tensors[0].data.new_empty(sum(_sizes(tensors))))

        def divide() -> None:
            for tensor, part in zip(tensors, whole.split(_sizes(tensors))):
                tensor.data.copy_(part.view(tensor.shape))

        self.afterwards.append(divide)
        return whole

    def _require_root(self, root: int) -> None:
        if not 0 <= root < self.size:
            raise ValueError(f"a group of {self.size} has no rank {root}")

    def _arithmetic(self, dtype: torch.dtype, op: Any) -> tuple[c_void_p, c_void_p, Any, bool]:
        """The datatype, the operator, a factor for the operands, and whether to divide the sum."""
        key = dtype, getattr(op, "op", op)
        if key not in _handles:
            name, kind = str(dtype).removeprefix("torch."), key[1].name
            if kind not in _OPERATORS.get(name, ()):
                raise NotImplementedError(f"smipc has no ReduceOp.{kind} for {dtype}")
            pair = datatype_named(name), _OPERATORS[name][kind]
            _handles[key] = c_void_p(MPI._handleof(pair[0])), c_void_p(MPI._handleof(pair[1])), kind
        datatype, operator, kind = _handles[key]
        if kind == "PREMUL_SUM":
            return datatype, operator, op.__getstate__()[1], False
        if kind == "AVG" and dtype is torch.float16:  # the sum may overflow where the mean does not
            return datatype, operator, 1 / self.size, False
        return datatype, operator, None, kind == "AVG"

    def _average(self, total: torch.Tensor) -> None:
        """It comes before any copy from a stand-in."""
        rounding = None if total.is_floating_point() or total.is_complex() else "trunc"
        self.afterwards.insert(0, lambda: total.data.div_(self.size, rounding_mode=rounding))

    def reduce(self, tensor: torch.Tensor, op: Any, root: int | None = None) -> None:
        """Without a root, all ranks get the result."""
        datatype, operator, factor, divides = self._arithmetic(tensor.dtype, op)
        has_result = root is None or root == self.rank
        if root is not None:
            self._require_root(root)
        if has_result:
            data = self._updated(tensor)
        else:
            data = self.source(tensor) if factor is None else self._copy(tensor)
        if factor is not None:
            data.data.mul_(factor)
        name, rest = ("Allreduce", ()) if root is None else ("Reduce", (root,))
        for first in range(0, data.numel(), PIECE):
            place, length = address(data, first), min(PIECE, data.numel() - first)
            buffers = (_IN_PLACE, place) if has_result else (place, None)
            self.calls.append((name, (*buffers, length, datatype, operator, *rest)))
        if divides and has_result:
            self._average(data)

    def _reduce_scatter(
        self, name: str, output: torch.Tensor, source: torch.Tensor, counts: Any, op: Any
    ) -> None:
        datatype, operator, factor, divides = self._arithmetic(output.dtype, op)
        if factor is not None:
            source = self._copy(source).mul_(factor)
        target = self._apart(output, source)
        self.calls.append((name, (address(source), address(target), counts, datatype, operator)))
        if divides:
            self._average(target)

    def reduce_scatter(self, output: torch.Tensor, tensor: torch.Tensor, op: Any) -> None:
        _require_size(tensor, output.numel() * self.size)
        self._reduce_scatter("Reduce_scatter_block", output, self.source(tensor), count(output), op)

    def reduce_scatter_list(
        self, output: torch.Tensor, inputs: Sequence[torch.Tensor], op: Any
    ) -> None:
        source = self._joined(inputs)
        _require_size(output, inputs[self.rank].numel())
        counts = int_array(_sizes(inputs), "count", self.size)
        self._reduce_scatter("Reduce_scatter", output, source, counts, op)

    def broadcast(self, tensor: torch.Tensor, root: int) -> None:
        self._require_root(root)
        data = self.source(tensor) if root == self.rank else self.target(tensor)
        for first in range(0, data.numel(), PIECE):
            length = min(PIECE, data.numel() - first)
            self.calls.append(("Bcast", (address(data, first), length, unit(data), root)))

    def allgather(self, output: torch.Tensor, tensor: torch.Tensor) -> None:
        _require_size(output, tensor.numel() * self.size)
        source = self.source(tensor)
        place, *block = _whole(source)
        if _is_flat(output) and source.data_ptr() == output.data_ptr() + self.rank * source.nbytes:
            place, target = _IN_PLACE, output
        else:
            target = self._apart(output, source)
        self.calls.append(("Allgather", (place, *block, address(target), *block)))

    def allgather_list(self, outputs: Sequence[torch.Tensor], tensor: torch.Tensor) -> None:
        blocks = _blocks(self._divided(outputs), _sizes(outputs))
        _require_size(tensor, outputs[self.rank].numel())
        self.calls.append(("Allgatherv", (*_whole(self.source(tensor)), *blocks)))

    def _at_root(
        self, join: Any, tensors: Sequence[torch.Tensor], own: torch.Tensor, root: int
    ) -> tuple[Any, ...]:
        self._require_root(root)
        if root != self.rank:
            return None, 0, unit(own)
        for tensor in tensors:
            _require_size(tensor, own.numel())
        return address(join(tensors)), count(own), unit(own)

    def gather(self, outputs: Sequence[torch.Tensor], tensor: torch.Tensor, root: int) -> None:
        blocks = self._at_root(self._divided, outputs, tensor, root)
        self.calls.append(("Gather", (*_whole(self.source(tensor)), *blocks, root)))

    def scatter(self, output: torch.Tensor, inputs: Sequence[torch.Tensor], root: int) -> None:
        blocks = self._at_root(self._joined, inputs, output, root)
        self.calls.append(("Scatter", (*blocks, *_whole(self.target(output)), root)))

    def _split(self, tensor: torch.Tensor, rows: Sequence[int]) -> list[int]:
        """The elements for each rank. Without `rows` the first dimension is divided evenly."""
        rows = rows or [len(tensor) // self.size] * self.size
        self._require_each(rows)
        if sum(rows) != len(tensor) or min(rows) < 0:
            raise ValueError(f"{len(tensor)} rows cannot be split into {list(rows)}")
        return [each * tensor.shape[1:].numel() for each in rows]

    def alltoall(
        self,
        output: torch.Tensor,
        tensor: torch.Tensor,
        output_rows: Sequence[int],
        input_rows: Sequence[int],
    ) -> None:
        sent, received = self._split(tensor, input_rows), self._split(output, output_rows)
        source = self.source(tensor)
        target = self._apart(output, source)
        self.calls.append(("Alltoallv", (*_blocks(source, sent), *_blocks(target, received))))

    def alltoall_list(
        self, outputs: Sequence[torch.Tensor], inputs: Sequence[torch.Tensor]
    ) -> None:
        sent = _blocks(self._joined(inputs), _sizes(inputs))
        self.calls.append(("Alltoallv", (*sent, *_blocks(self._divided(outputs), _sizes(outputs)))))

    def message(self, name: str, tensor: torch.Tensor, peer: int, tag: int) -> None:
        data = self.source(tensor) if name == "Isend" else self.target(tensor)
        self.calls.append((name, (*_whole(data), peer, tag)))

    def finish(self) -> None:
        for step in self.afterwards:
            step()
        self.afterwards.clear()  # they refer to this object, which would outlive its use
        self._temporaries.clear()
