"""smipc.buffer and the 16-bit types in mpi4py's calls, on three ranks."""

from __future__ import annotations

import gc
import weakref

import libraries
import smipc
from common import MPI, WORLD, np, raises, run

library = libraries.chosen()
rank, size = WORLD.rank, WORLD.size


def rounds_once() -> None:
    """Adding 1 to the large number changes nothing in 16 bits; adding 2 does."""
    for dtype, large in {"float16": 2048, "bfloat16": 256}.items():
        if dtype == "float16" or library.has_bfloat16:
            mine = np.where(np.arange(999) % size == rank, large, 1)
            send, total = library.array(mine, dtype), library.array(0 * mine, dtype)
            WORLD.Allreduce(smipc.buffer(send), smipc.buffer(total))
            WORLD.Iallreduce(MPI.IN_PLACE, smipc.buffer(send)).Wait()
            assert (library.values(total) == large + 2).all()
            assert (library.values(send) == large + 2).all()


def named_types() -> None:
    for datatype, one, three in ((smipc.FLOAT16, 0x3C00, 0x4200), (smipc.BFLOAT16, 0x3F80, 0x4040)):
        assert datatype.is_predefined and datatype.size == 2
        bits = library.array([one] * 5, "int16")
        WORLD.Allreduce(MPI.IN_PLACE, [smipc.buffer(bits).memory, datatype])
        assert (library.values(bits) == three).all()
    with raises(AttributeError, "FLOAT8"):
        _ = smipc.FLOAT8


def every_dtype() -> None:
    integers = ["int8", "int16", "int32", "int64", "uint8"]
    for dtype in [*integers, "float16", "float32", "float64", "complex64", "complex128"]:
        array = library.array([[rank, 7]] * 2, dtype)
        WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(array))
        assert library.values(array).tolist() == [[3, 21]] * 2, dtype
    truths = library.array([rank == 1, False], "bool")
    WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(truths), MPI.LOR)
    assert library.values(truths).tolist() == [True, False]


def shapes() -> None:
    gathered = library.array([0] * size, "float16")
    WORLD.Allgather(smipc.buffer(library.array(rank + 0.5, "float16")), smipc.buffer(gathered))
    assert library.values(gathered).tolist() == [0.5, 1.5, 2.5]
    WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(library.array([], "float16")))
    memory, datatype = smipc.buffer(gathered)
    mine = smipc.buffer(library.array([rank] * rank, "float16"))
    WORLD.Allgatherv(mine, [memory, range(size), None, datatype])
    assert library.values(gathered).tolist() == [1, 2, 2]


def views() -> None:
    if isinstance(library, libraries.Driver):
        return
    matrix = library.array(np.ones((3, 4)), "float16")
    WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(matrix[1:].T))
    assert library.values(matrix).tolist() == [[1] * 4, [3] * 4, [3] * 4]


def slices() -> None:
    cube = np.arange(120).reshape(4, 5, 6)
    indices = [np.s_[1:-1, 1:-1, 1], np.s_[:, 2], np.s_[::2, 1::3, 1:4], np.s_[1, 2, ::5]]
    if not isinstance(library, libraries.Torch):
        indices.append(np.s_[::-1, 1, 4:0:-2])
    for dtype in ("float16", "float64"):
        for index in indices:
            source, target = library.array(cube + rank, dtype), library.array(0 * cube, dtype)
            packed, expected = library.array(0 * cube[index].ravel(), dtype), 0 * cube
            for into in (target[index], packed):
                sent, received = smipc.buffer(source[index]), smipc.buffer(into)
                WORLD.Sendrecv(sent, (rank + 1) % size, recvbuf=received)
                WORLD.Barrier()
            expected[index] = cube[index] + (rank - 1) % size
            assert (library.values(target) == expected).all(), index
            assert (library.values(packed) == expected[index].ravel()).all(), index


def slice_types_are_freed() -> None:
    """One that the program holds stays good, however many others have been made since."""
    row = np.arange(6000.0)
    held = smipc.buffer(row[:4:2])
    first = weakref.ref(smipc.buffer(row[:4:3]).datatype)
    for length in range(2, 1500):
        smipc.buffer(row[: 4 * length : 4])
    assert first() is None
    MPI.COMM_SELF.Sendrecv(held, 0, recvbuf=row[-2:])
    assert row[-2:].tolist() == [0, 2]


def dlpack() -> None:
    if isinstance(library, libraries.Driver):
        return
    for dtype in ["int8", "float16", "complex64", *["bfloat16"] * library.has_bfloat16]:
        matrix = library.array([[rank, 1]] * 3, dtype)
        WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(libraries.OnlyDLPack(matrix[1:])))
        WORLD.Bcast(smipc.buffer(libraries.OnlyDLPack(matrix[:, 0])), root=2)
        assert library.values(matrix).tolist() == [[2, 1], [3, 3], [3, 3]], dtype
    is_held = libraries.watch(matrix)
    described = smipc.buffer(libraries.OnlyDLPack(matrix))
    del matrix
    assert is_held()
    del described
    assert not is_held()


def counters() -> None:
    earlier = smipc.counters()
    MPI.COMM_SELF.Sendrecv(np.zeros(5), 0, recvbuf=np.zeros(5))
    assert smipc.counters()["self_bytes"] == earlier["self_bytes"] + 2 * 40
    WORLD.Sendrecv(np.zeros(5), (rank + 1) % size, recvbuf=np.zeros(5))
    assert smipc.counters()["eager_messages"] >= earlier["eager_messages"] + 2
    assert earlier["stream_launches"] == 0


def request_holds_array() -> None:
    array = library.array([rank] * 50000, "float16")
    is_held = libraries.watch(array)
    request = WORLD.Isend(smipc.buffer(array), (rank + 1) % size)
    del array
    gc.collect()
    assert is_held()
    received = library.array([0] * 50000, "float16")
    WORLD.Recv(smipc.buffer(received), (rank - 1) % size)
    request.Wait()
    assert (library.values(received) == (rank - 1) % size).all()
    del request
    assert not is_held()


def numpy_corners() -> None:
    total = np.zeros(1, "float16")
    WORLD.Allreduce(smipc.buffer(np.float16(1.5)), smipc.buffer(total))
    assert total[0] == 4.5
    total.flags.writeable = False
    with raises(BufferError, "writable"):
        WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(total))
    for dtype, text in {">f4": "big-endian", "O": "objects", "M8[s]": "no datatype"}.items():
        with raises(TypeError, text):
            smipc.buffer(np.zeros(2, dtype))
    with raises(TypeError, "not list"):
        smipc.buffer([1.0])
    with raises(ValueError, "overlap"):
        smipc.buffer(np.broadcast_to(np.zeros(2), (2, 2)))
    with raises(TypeError, "masked"):
        smipc.buffer(np.ma.masked_array([1.0, 2.0], [True, False]))


def torch_corners() -> None:
    if not isinstance(library, libraries.Torch):
        return
    values = np.arange(24).reshape(1, 2, 3, 4)
    weights = library.array(values, "bfloat16").to(memory_format=library.torch.channels_last)
    library.values(weights)  # waits for the copy
    WORLD.Allreduce(MPI.IN_PLACE, smipc.buffer(weights.requires_grad_()))
    assert (library.values(weights) == 3 * values).all()
    with raises(ValueError, "resolve_conj"):
        smipc.buffer(library.array([1j], "complex64").conj())
    with raises(TypeError, "meta"):
        smipc.buffer(library.torch.empty(2, device="meta"))
    with raises(TypeError, "sparse"):
        smipc.buffer(library.torch.eye(2).to_sparse())


run(
    rounds_once,
    named_types,
    every_dtype,
    shapes,
    views,
    slices,
    slice_types_are_freed,
    dlpack,
    counters,
    request_holds_array,
    numpy_corners,
    torch_corners,
)
