"""smipc.StreamComm, on three ranks.

Arrays are made before a test enqueues anything, since an allocation may wait for the GPU.
"""

from __future__ import annotations

import libraries
import smipc
from common import MPI, WORLD, np, raises, run

library = libraries.chosen()
rank, size = WORLD.rank, WORLD.size
after, before = (rank + 1) % size, (rank - 1) % size
stream = library.stream()
comm = smipc.StreamComm(WORLD, stream)


def zeros(count: int, dtype: str = "int32") -> object:
    return library.array(np.zeros(count), dtype)


def values(array: object) -> list[object]:
    return library.values(array).tolist()


def in_stream_order() -> None:
    """A token goes round the ring, with a copy on each rank between receiving and sending."""
    token, sent, received = library.array([7, 8, 9], "int32"), zeros(3), zeros(3)
    status = MPI.Status()
    if rank != 0:
        comm.Recv_enqueue(received, before, 5, status)
    library.assign(stream, sent, received if rank != 0 else token)
    comm.Send_enqueue(sent, after, 5)
    if rank == 0:
        comm.Recv_enqueue(received, before, 5, status)
    comm.synchronize()
    assert values(received) == [7, 8, 9]
    assert (status.source, status.tag, status.Get_count(MPI.INT32_T)) == (before, 5, 3)


def requests() -> None:
    mine = library.array([rank] * 4, "float64")
    for form in ("all", "statuses", "each"):
        first, second = zeros(4, "float64"), zeros(4, "float64")
        started = [comm.Irecv_enqueue(first, before, 1), comm.Irecv_enqueue(second, after, 2)]
        started += [comm.Isend_enqueue(mine, before, 2), comm.Isend_enqueue(mine, after, 1)]
        started += [comm.Isend_enqueue(None, MPI.PROC_NULL)]
        statuses = [MPI.Status() for _ in started]
        if form == "each":
            for request in started:
                comm.Wait_enqueue(request)
        else:
            comm.Waitall_enqueue(started, statuses if form == "statuses" else None)
        comm.synchronize()
        assert (values(first), values(second)) == ([before] * 4, [after] * 4)
        assert form != "statuses" or [status.tag for status in statuses[:2]] == [1, 2]
    comm.Waitall_enqueue([])


def slices() -> None:
    """The later rounds take the quick way, with other views of the same layout."""
    cube = np.arange(120).reshape(4, 5, 6)
    source, target = library.array(cube + rank, "int32"), library.array(0 * cube, "int32")
    gathered, expected = zeros(4 * size), 0 * cube
    for plane in (1, 4, 2):
        receive = comm.Irecv_enqueue(target[1:-1, 1:-1, plane], before)
        comm.Waitall_enqueue([receive, comm.Isend_enqueue(source[1:-1, 1:-1, plane + 1], after)])
        expected[1:-1, 1:-1, plane] = cube[1:-1, 1:-1, plane + 1] + before
    comm.Allgather_enqueue(source[:, 0, 0], gathered)
    comm.synchronize()
    assert values(target) == expected.tolist()
    assert values(gathered) == [30 * row + peer for peer in range(size) for row in range(4)]
    with raises(ValueError, "a reduction needs"):
        comm.Allreduce_enqueue(MPI.IN_PLACE, source[:, 0])
    with raises(ValueError, "several blocks"):
        comm.Alltoall_enqueue(MPI.IN_PLACE, source[:3, 0])
    if isinstance(library, libraries.Torch):
        weights = library.torch.nn.Parameter(zeros(2, "float32"))
        comm.Waitall_enqueue(
            [comm.Irecv_enqueue(zeros(2), rank), comm.Isend_enqueue(weights, rank)]
        )
    with raises(OverflowError, "tag"):
        comm.Isend_enqueue(source[1:-1, 1:-1, 1], after, 1 << 32)


def persistent_requests() -> None:
    """Each round passes every rank's number on, first in the stream and then in a graph."""
    number, scratch, status = library.array([rank], "int32"), [zeros(1)], MPI.Status()
    is_held = libraries.watch(scratch[0])
    with smipc.StreamComm(WORLD, stream) as own:
        pair = [
            own.Recv_init_enqueue(scratch[0], before, 4),
            own.Send_init_enqueue(number, after, 4),
        ]

        def step() -> None:
            own.Startall_enqueue(pair)
            own.Waitall_enqueue(pair)
            library.assign(stream, number, scratch[0])

        for request in pair:
            own.Start_enqueue(request)
        with raises(ValueError, "started already"):
            own.Start_enqueue(pair[0])
        with raises(ValueError, "its wait first"):
            pair[0].Free()
        own.Waitall_enqueue(pair, [status, MPI.Status()])
        step()
        launch = library.capture(stream, step)
        pair[0].Free()
        scratch.clear()
        with raises(ValueError, "own persistent requests"):
            own.Start_enqueue(pair[0])
        for _ in range(3):
            launch()
        own.synchronize()
        assert is_held()
    assert not is_held()
    assert values(number) == [(rank - 4) % size] and (status.source, status.tag) == (before, 4)


def waits_for_the_arrays_stream() -> None:
    """Rank 0 fills an array in a stream that is held up until after the barrier."""
    other = library.stream()
    filled, array, received = ints(1, 2), zeros(2), zeros(2)
    given = libraries.OnlyDLPack(array) if isinstance(library, libraries.Torch) else array
    nothing, gate = zeros(2), zeros(1)
    library.assign(other, array, nothing)
    persistent = comm.Send_init_enqueue(given, 1)

    def start() -> None:
        comm.Start_enqueue(persistent)
        comm.Wait_enqueue(persistent)

    def request() -> None:
        comm.Wait_enqueue(comm.Isend_enqueue(given, 1))

    with smipc.StreamComm(WORLD, other) as held:
        for send in (lambda: comm.Send_enqueue(given, 1), request, request, start):
            library.assign(other, array, nothing)
            held.synchronize()
            if rank == 0:
                held.Recv_enqueue(gate, 1)
                library.assign(other, array, filled)
                with library.working_in(other):
                    send()
            WORLD.Barrier()
            if rank == 1:
                held.Send_enqueue(gate, 0)
                comm.Recv_enqueue(received, 0)
            comm.synchronize()
            assert rank != 1 or values(received) == [1, 2]
    persistent.Free()


def datatypes_and_host_arrays() -> None:
    matrix, column = library.array(np.arange(12) + 100 * rank, "int32"), np.zeros(5, "int32")
    vector = MPI.INT32_T.Create_vector(3, 1, 4).Commit()
    receive = comm.Irecv_enqueue((smipc.buffer(column).memory, 3, MPI.INT32_T), before)
    comm.Waitall_enqueue([receive, comm.Isend_enqueue((matrix, 1, vector), after)])
    comm.synchronize()
    assert column.tolist() == [100 * before + place for place in (0, 4, 8)] + [0, 0]
    with raises(ValueError, "do not fit in 48 bytes"):
        comm.Send_enqueue((matrix, 2, vector), after)
    vector.Free()


def collectives() -> None:
    mine = library.array([10 * rank + peer for peer in range(size)], "int32")
    largest, gathered, transposed = zeros(size), zeros(size * size), zeros(size)
    spread = library.array([rank] * 2, "int32")
    own_block = library.array([rank if peer == rank else -1 for peer in range(size)], "int32")
    dtype, large = ("bfloat16", 256) if library.has_bfloat16 else ("float16", 2048)
    halves = library.array([large if rank == 0 else 1] * 9, dtype)
    comm.Allreduce_enqueue(mine, largest, MPI.MAX)
    comm.Allreduce_enqueue(MPI.IN_PLACE, smipc.buffer(halves))
    comm.Bcast_enqueue(spread, root=1)
    comm.Allgather_enqueue(mine, gathered)
    comm.Allgather_enqueue(MPI.IN_PLACE, own_block)
    comm.Alltoall_enqueue(mine, transposed)
    comm.synchronize()
    assert values(largest) == [20, 21, 22]
    assert values(halves) == [large + 2] * 9
    assert values(spread) == [1, 1]
    assert values(gathered) == [0, 1, 2, 10, 11, 12, 20, 21, 22]
    assert values(own_block) == [0, 1, 2]
    assert values(transposed) == [rank, 10 + rank, 20 + rank]


def ints(*numbers: int) -> object:
    return library.array(list(numbers), "int32")


def sendrecv() -> None:
    mine, received, status = ints(rank, 5), zeros(2), MPI.Status()
    comm.Sendrecv_enqueue(mine, after, 3, received, before, 3, status)
    comm.Barrier_enqueue()
    comm.synchronize()
    assert values(received) == [before, 5] and (status.source, status.tag) == (before, 3)


def with_a_root() -> None:
    mine, row = ints(rank, rank), ints(0, 1, 2, 3, 4, 5)
    gathered, uneven, pair, part = zeros(6), zeros(4), zeros(2), zeros(2)
    comm.Gather_enqueue(mine, gathered if rank == 1 else None, root=1)
    comm.Gatherv_enqueue((mine, rank, MPI.INT32_T), (uneven, [0, 1, 2], [0, 3, 0]), root=1)
    comm.Scatter_enqueue(row if rank == 2 else None, MPI.IN_PLACE if rank == 2 else pair, root=2)
    comm.Scatterv_enqueue((row, [0, 1, 2]), (part, rank, MPI.INT32_T))
    comm.synchronize()
    assert values(gathered) == ([0, 0, 1, 1, 2, 2] if rank == 1 else [0] * 6)
    assert values(uneven) == ([2, 2, 0, 1] if rank == 1 else [0] * 4)
    assert values(pair) == [[0, 1], [2, 3], [0, 0]][rank]
    assert values(part) == [[0, 0], [0, 0], [1, 2]][rank]


def listed_blocks() -> None:
    mine, swapped = (ints(*(10 * rank + peer for peer in range(size))) for _ in range(2))
    gathered, backwards = zeros(6), zeros(size)
    ones, types = [1] * size, [MPI.INT32_T] * size
    comm.Allgatherv_enqueue((mine, rank + 1, MPI.INT32_T), (gathered, [1, 2, 3]))
    comm.Alltoallv_enqueue((mine, ones), (backwards, (ones, [2, 1, 0]), MPI.INT32_T))
    comm.Alltoallw_enqueue(MPI.IN_PLACE, (swapped, ones, [0, 4, 8], types))
    comm.synchronize()
    assert values(gathered) == [0, 10, 11, 20, 21, 22]
    assert values(backwards) == [20 + rank, 10 + rank, rank]
    assert values(swapped) == [rank, 10 + rank, 20 + rank]
    with raises(ValueError, "do not fit"):
        comm.Alltoallv_enqueue((mine, ones), (backwards, ones, [1, 2, 3]))
    with raises(ValueError, "do not fit"):
        comm.Alltoallw_enqueue(MPI.IN_PLACE, (swapped, ones, [0, 4, 9], types))
    with raises(ValueError, "2 counts for 3 blocks"):
        comm.Allgatherv_enqueue(mine, (gathered, [3, 3]))
    with raises(TypeError, "expected (array, counts"):
        comm.Alltoallv_enqueue(mine, backwards)


def reductions() -> None:
    mine, in_place = ints(rank, 1, 2), ints(rank, 1, 2)
    total, block, share = zeros(size), zeros(1), zeros(2)
    comm.Reduce_enqueue(mine, total if rank == 2 else None, root=2)
    comm.Reduce_scatter_block_enqueue(mine, block)
    comm.Reduce_scatter_block_enqueue(MPI.IN_PLACE, in_place, MPI.MAX)
    comm.Reduce_scatter_enqueue(mine, share, [1, 0, 2])
    comm.synchronize()
    assert values(total) == ([3, 3, 6] if rank == 2 else [0] * 3)
    assert values(block) == [[3], [3], [6]][rank]
    assert values(in_place)[0] == [2, 1, 2][rank]
    assert values(share) == [[3, 0], [0, 0], [3, 6]][rank]
    with raises(ValueError, "too short for 4"):
        comm.Reduce_scatter_enqueue(mine, share, [1, 1, 2])


def neighbours() -> None:
    mine = ints(10 * rank, 10 * rank + 1)
    results = [zeros(2) for _ in range(5)]
    one, ones, types = (mine, 1, MPI.INT32_T), [1, 1], [MPI.INT32_T] * 2
    ring = WORLD.Create_cart([size], periods=[True])
    with smipc.StreamComm(ring, stream) as own:
        own.Neighbor_allgather_enqueue(one, results[0])
        own.Neighbor_allgatherv_enqueue(one, (results[1], ones))
        own.Neighbor_alltoall_enqueue(mine, results[2])
        own.Neighbor_alltoallv_enqueue((mine, ones), (results[3], ones))
        own.Neighbor_alltoallw_enqueue(
            (mine, ones, [0, 4], types), (results[4], ones, [0, 4], types)
        )
    ring.Free()
    assert [values(each) for each in results[:2]] == [[10 * before, 10 * after]] * 2
    assert [values(each) for each in results[2:]] == [[10 * before + 1, 10 * after]] * 3
    with raises(ValueError, "no topology"):
        comm.Neighbor_alltoall_enqueue(mine, results[0])


def arrays_live_until_passed() -> None:
    """Rank 0's stream waits for a message that is sent only after the barrier."""
    gate, array = zeros(1), library.array([rank] * 1000, "int32")
    is_held = libraries.watch(array)
    if rank == 0:
        comm.Recv_enqueue(gate, 1)
        comm.Send_enqueue(array, 1)
        del array
        comm.Send_enqueue(None, MPI.PROC_NULL)
        assert is_held()
    WORLD.Barrier()
    if rank == 1:
        comm.Send_enqueue(gate, 0)
        comm.Recv_enqueue(array, 0)
    library.wait(stream)
    comm.Send_enqueue(None, MPI.PROC_NULL)
    assert not is_held() if rank == 0 else values(array) == [0 if rank == 1 else rank] * 1000


def graphs() -> None:
    """Each launch passes every rank's number on, and triples a sum."""
    number, total = library.array([rank], "int32"), library.array([1], "int32")
    scratch = [zeros(1)]
    is_held = libraries.watch(scratch[0])

    def step() -> None:
        receive = own.Irecv_enqueue(scratch[0], before)
        own.Waitall_enqueue([receive, own.Isend_enqueue(number, after)])
        library.assign(stream, number, scratch[0])
        own.Allreduce_enqueue(MPI.IN_PLACE, total)

    def captured() -> None:
        step()
        with raises(RuntimeError, "capturing"):
            own.synchronize()

    with smipc.StreamComm(WORLD, stream) as own:
        launch = library.capture(stream, captured)
        launch()
        step()
        scratch.clear()
        own.synchronize()
        assert is_held()
        for _ in range(5):
            launch()
    assert not is_held()
    assert values(number) == [(rank - 7) % size] and values(total) == [3**7]
    with raises(ValueError, "has been freed"):
        own.Bcast_enqueue(total)
    own.Free()


def beside_a_capture() -> None:
    """Calls on one stream leave the capture of another intact."""
    other = library.stream()
    total, copied = library.array([1], "int32"), zeros(1)

    def work() -> None:
        library.assign(other, copied, total)
        for _ in range(3):
            comm.Allreduce_enqueue(MPI.IN_PLACE, total)

    launch = library.capture(other, work)
    comm.synchronize()
    launch()
    library.wait(other)
    assert values(copied) == [27]


def refused_wait() -> None:
    """A request cannot cross into a capture, and is still good after the attempt."""
    number, received, copied = library.array([rank], "int32"), zeros(1), zeros(1)
    started = [comm.Irecv_enqueue(received, before), comm.Isend_enqueue(number, after)]

    def work() -> None:
        library.assign(stream, copied, number)
        with raises(MPI.Exception, "MPI_ERR_REQUEST"):
            comm.Waitall_enqueue(started)

    library.capture(stream, work)
    comm.Waitall_enqueue(started)
    comm.synchronize()
    assert values(received) == [before]


def truncation() -> None:
    long, short = library.array([1, 2, 3, 4], "int32"), zeros(4)
    receive = comm.Irecv_enqueue((short, 2, MPI.INT32_T), before)
    comm.Waitall_enqueue([receive, comm.Isend_enqueue(long, after)])
    with raises(MPI.Exception, "MPI_ERR_TRUNCATE"):
        comm.synchronize()
    comm.check()
    assert values(short)[2:] == [0, 0]


def refusals() -> None:
    three, four = zeros(3), zeros(4)
    with raises(MPI.Exception, "MPI_ERR_RANK"):
        comm.Send_enqueue(three, size)
    with raises(MPI.Exception, "MPI_ERR_TAG"):
        comm.Isend_enqueue(three, after, -5)
    with raises(OverflowError, "rank"):
        comm.Send_enqueue(three, 1 << 32)
    with raises(ValueError, "negative"):
        comm.Send_enqueue((three, -1, MPI.INT32_T), after)
    with raises(ValueError, "do not fit"):
        comm.Allgather_enqueue((three, 2, MPI.INT32_T), (four, 2, MPI.INT32_T))
    with raises(ValueError, "3 block"):
        comm.Alltoall_enqueue(four, four)
    with raises(ValueError, "12 bytes go into 16"):
        comm.Allreduce_enqueue(three, four)
    with raises(ValueError, "datatype"):
        comm.Allreduce_enqueue(three, (three, MPI.FLOAT))
    with raises(BufferError, "not writable"):
        comm.Recv_enqueue(np.frombuffer(b"1234", "int32"), before)
    with raises(TypeError, "(array, count, datatype)"):
        comm.Bcast_enqueue((three, 3))
    for not_a_stream in ("stream", None, -1):
        with raises(TypeError, "expected a stream"):
            smipc.StreamComm(WORLD, not_a_stream)

    request = comm.Irecv_enqueue(None, MPI.PROC_NULL)
    with raises(ValueError, "not been waited for"):
        comm.Free()
    with raises(ValueError, "each request once"):
        comm.Waitall_enqueue([request, request])
    comm.Wait_enqueue(request)
    with raises(ValueError, "each request once"):
        comm.Wait_enqueue(request)


run(
    in_stream_order,
    requests,
    slices,
    persistent_requests,
    waits_for_the_arrays_stream,
    datatypes_and_host_arrays,
    collectives,
    sendrecv,
    with_a_root,
    listed_blocks,
    reductions,
    neighbours,
    arrays_live_until_passed,
    graphs,
    beside_a_capture,
    refused_wait,
    truncation,
    refusals,
    comm.Free,
)
