"""Arrays with gaps between their elements, and the datatypes that describe them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mpi4py import MPI


class _OwnedDatatype(MPI.Datatype):
    """Freed with its last reference. A call that still uses it has one of its own inside MPI."""

    def __del__(self) -> None:
        if self and not MPI.Is_finalized():
            self.Free()


class Gaps(NamedTuple):
    axes: tuple[tuple[int, int], ...]  # the length and the stride in bytes, innermost first
    origin: int  # of the first element, which a negative stride puts above the lowest
    extent: int
    item_size: int

    def datatype(self, element: MPI.Datatype) -> MPI.Datatype:
        """One of it covers the array, from its lowest address."""
        axes, run = list(self.axes), 1
        if axes[0][1] == self.item_size:
            run = axes.pop(0)[0]
        parts = [element.Create_contiguous(run)]
        for length, stride in axes:
            parts.append(parts[-1].Create_hvector(length, 1, stride))
        if self.origin != 0:
            parts.append(parts[-1].Create_hindexed([1], [self.origin]))
        whole = _OwnedDatatype(parts[-1].Create_resized(0, self.extent).Commit())
        for part in parts:
            part.Free()
        return whole


def gaps_of(shape: Sequence[int], strides: Sequence[int], item_size: int) -> Gaps | None:
    """None for a dense array. The axes may lie in any order, as in a transpose."""
    if 0 in shape:
        return None
    axes = [(length, stride) for length, stride in zip(shape, strides) if length > 1]
    axes.sort(key=lambda axis: abs(axis[1]))
    extent, origin, is_dense = item_size, 0, True
    for length, stride in axes:
        if abs(stride) < extent:
            raise ValueError(
                "the array's elements are not contiguous, and may overlap; pass a contiguous copy"
            )
        is_dense &= stride == extent
        extent += (length - 1) * abs(stride)
        origin += (length - 1) * max(-stride, 0)
    return None if is_dense else Gaps(tuple(axes), origin, extent, item_size)
