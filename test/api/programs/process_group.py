"""The calls of torch.distributed on the smipc back end. The argument is cpu or cuda."""

from __future__ import annotations

import sys
from datetime import timedelta

from common import MPI, WORLD, need, raises, run

torch = need("torch")
dist = need("torch.distributed")
calls = need("smipc.torch._calls")
Op = dist.ReduceOp

if not dist.is_initialized():
    dist.init_process_group("smipc")
rank, size = dist.get_rank(), dist.get_world_size()
after, before = (rank + 1) % size, (rank - 1) % size
everyone = range(size)
device = torch.device(sys.argv[1])
if device.type == "cuda":
    device = torch.device("cuda", rank % torch.cuda.device_count())
    torch.cuda.set_device(device)


def tensor(values: object, dtype: object = torch.float32) -> torch.Tensor:
    return torch.tensor(values).to(dtype).to(device)


def zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, device=device)


def ranks_of_mpi() -> None:
    assert (rank, size) == (WORLD.rank, WORLD.size) and dist.get_backend() == "smipc"
    assert dist.group.WORLD.name() == "smipc"


def messages_around_the_first_collective() -> None:
    """On a GPU that collective changes how messages travel, here between their two ends."""
    group = dist.new_group()
    first, second, total = zeros(3), zeros(3), tensor([1])
    early = [tensor([1, 2, 3]), tensor([4, 5, 6])]
    works = []
    if rank == 0:
        works = [dist.isend(early[0], 1, group), dist.irecv(first, 1, group)]
    dist.all_reduce(total, group=group)
    if rank == 0:
        works.append(dist.isend(early[1], 1, group))
    if rank == 1:
        works = [dist.irecv(each, 0, group) for each in (first, second)]
        works.append(dist.isend(early[0], 0, group))
    for work in works:
        work.wait()
    assert first.tolist() == ([1, 2, 3] if rank < 2 else [0] * 3)
    assert second.tolist() == ([4, 5, 6] if rank == 1 else [0] * 3)
    dist.destroy_process_group(group)
    with raises(RuntimeError, "destroyed"):
        group.allreduce([total])


def operators() -> None:
    numbers = torch.arange(1.0, size + 1)
    results = {"SUM": numbers.sum(), "PRODUCT": numbers.prod(), "AVG": numbers.mean()}
    results.update(MIN=numbers.min(), MAX=numbers.max())
    for dtype in (torch.float32, torch.float64, torch.bfloat16, torch.int64, torch.uint8):
        for name, expected in results.items():
            mine = tensor([rank + 1] * 5, dtype)
            dist.all_reduce(mine, getattr(Op, name))
            assert mine.tolist() == [expected.to(dtype).item()] * 5, (dtype, name, mine)
    bits, truths = tensor([1 << rank], torch.int32), tensor([rank == 1, 0, 1], torch.bool)
    scaled, large = tensor([4.0]), tensor([49152.0], torch.float16)
    complex_sum = tensor([1 + 2j], torch.complex64)
    dist.all_reduce(bits, Op.BOR)
    dist.all_reduce(truths)
    dist.all_reduce(scaled, dist._make_nccl_premul_sum(0.25))
    dist.all_reduce(large, Op.AVG)
    dist.all_reduce(complex_sum)
    assert bits.item() == 2**size - 1 and truths.tolist() == [True, False, True]
    assert scaled.item() == size and large.item() == 49152
    assert complex_sum.item() == size * (1 + 2j)


def large_and_in_pieces() -> None:
    ramp = torch.arange(300_000.0, device=device)
    for calls.PIECE in (70_001, 1 << 30):
        mine, spread = ramp.clone(), ramp * rank
        dist.all_reduce(mine)
        dist.broadcast(spread, 1)
        assert torch.equal(mine, ramp * size) and torch.equal(spread, ramp)


def with_a_root() -> None:
    mine, part = tensor([rank + 1, 2]), zeros(2)
    gathered = [zeros(2) for _ in everyone]
    dist.gather(mine, gathered if rank == 1 else None, 1)
    dist.scatter(part, gathered[::-1] if rank == 1 else None, 1)
    dist.reduce(mine, 1, Op.AVG)
    assert part.tolist() == [size - rank, 2]
    assert mine.tolist() == [(size + 1) / 2 if rank == 1 else rank + 1, 2]


def gathers() -> None:
    whole, in_place = zeros(size, 2), tensor([rank] * size, torch.bfloat16)
    uneven = [zeros(peer) for peer in everyone]
    dist.all_gather_into_tensor(whole, tensor([rank, 7]))
    dist.all_gather_into_tensor(in_place, in_place[rank : rank + 1])
    dist.all_gather(uneven, tensor([rank] * rank))
    assert whole.tolist() == [[peer, 7] for peer in everyone]
    assert in_place.tolist() == list(everyone)
    assert [each.tolist() for each in uneven] == [[peer] * peer for peer in everyone]


def scattered_sums() -> None:
    ramp = torch.arange(2.0 * size, device=device)
    mean, own, uneven = zeros(2), ramp.clone(), zeros(rank + 1)
    dist.reduce_scatter_tensor(mean, ramp, Op.AVG)
    dist.reduce_scatter_tensor(own[2 * rank : 2 * rank + 2], own)
    dist.reduce_scatter(uneven, [tensor([peer] * (peer + 1)) for peer in everyone])
    assert mean.tolist() == [2 * rank, 2 * rank + 1]
    assert torch.equal(own[2 * rank : 2 * rank + 2], size * mean)
    assert uneven.tolist() == [size * rank] * (rank + 1)


def all_to_all() -> None:
    even, uneven = zeros(size), zeros(size * rank, 2)
    listed = [zeros(peer) for peer in everyone]
    rows = tensor([[rank, peer] for peer in everyone for _ in range(peer)])
    dist.all_to_all_single(even, tensor([10 * rank + peer for peer in everyone]))
    dist.all_to_all_single(uneven, rows, [rank] * size, list(everyone))
    dist.all_to_all(listed, [tensor([peer] * rank) for peer in everyone])
    assert even.tolist() == [10 * peer + rank for peer in everyone]
    assert uneven.tolist() == [[peer, rank] for peer in everyone for _ in range(rank)]
    assert [each.tolist() for each in listed] == [[rank] * peer for peer in everyone]


def views_and_parameters() -> None:
    """Elements match by their indices, whatever the layout on each rank."""
    ramp = torch.arange(6.0, device=device).view(2, 3)
    mine = torch.nn.Parameter(ramp.T.contiguous().T if rank == 1 else ramp.clone())
    columns = zeros(size, 2)
    dist.all_reduce(mine, Op.AVG)
    dist.all_gather_into_tensor(columns[:, 1], tensor([rank + 1]))
    dist.all_reduce(zeros(0))
    assert torch.equal(mine, ramp) and columns.tolist() == [[0, peer + 1] for peer in everyone]


def futures() -> None:
    tensors = [tensor([each]) for each in range(3)]
    works = [dist.all_reduce(each, async_op=True) for each in tensors]
    dist.all_reduce(tensor([1] * 1000), async_op=True)  # whose tensor nobody else holds
    chained = [work.get_future().then(lambda done: done.value()[0] + 1) for work in works]
    assert [each.wait().item() for each in chained] == [1, size + 1, 2 * size + 1]
    latest = dist.all_reduce(tensors[1], async_op=True)
    assert latest.get_future().wait()[0].item() == size * size
    assert latest.wait(timedelta(minutes=5)) and latest.is_completed()
    dist.barrier()


def messages() -> None:
    """Every rank sends first, and more than any buffer on the way holds."""
    mine, received = tensor([rank]).repeat(200_000), zeros(200_000, 2)
    batch = [dist.P2POp(dist.isend, mine, after), dist.P2POp(dist.irecv, received[:, 1], before)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert (received == tensor([0, before])).all()
    sent = [dist.isend(tensor([tag]), after, tag=tag) for tag in (1, 2)]
    for tag in (2, 1):
        dist.recv(received[0, :1], before, tag=tag)
        assert received[0, 0].item() == tag
    for work in sent:
        work.wait()


def on_the_cpu() -> None:
    objects, number = [None] * size, torch.zeros(1)
    dist.all_gather_object(objects, {"rank": rank})
    assert objects == [{"rank": peer} for peer in everyone]
    dist.broadcast_object_list(objects := [rank, "text"], 1)
    assert objects == [1, "text"]
    late = dist.irecv(number, before, tag=9)
    with raises(dist.DistBackendError, "has not ended"):
        late.wait(timedelta(milliseconds=1))
    dist.barrier()
    dist.send(torch.ones(1), after, tag=9)
    assert late.wait() and number.item() == 1
    sent = dist.isend(torch.ones(1), after)
    assert dist.recv(number) == before and sent.wait()


def subgroups() -> None:
    halves = [dist.new_group(list(range(first, size, 2))) for first in (0, 1)]
    total = tensor([rank])
    dist.all_reduce(total, group=halves[rank % 2])
    assert total.item() == sum(range(rank % 2, size, 2))
    if rank != 0:
        others = dist.new_group(list(range(1, size)), use_local_synchronization=True)
        dist.broadcast(total := tensor([rank]), size - 1, others)
        assert total.item() == size - 1
        dist.destroy_process_group(others)
    dist.destroy_process_group(halves[rank % 2])


def beside_gloo() -> None:
    """Another back end finds its peers through the store."""
    total, group = torch.ones(1), dist.new_group(backend="gloo")
    dist.all_reduce(total, group=group)
    assert total.item() == size


def coalesced() -> None:
    first, second = tensor([1]), tensor([2, 3], torch.int64)
    with dist._coalescing_manager():
        dist.all_reduce(first)
        dist.all_reduce(second)
    assert (first.tolist(), second.tolist()) == ([size], [2 * size, 3 * size])


def functional() -> None:
    collectives, group = need("torch.distributed._functional_collectives"), dist.group.WORLD
    total = collectives.all_reduce(tensor([1] * size), "sum", group)
    dist.all_reduce(total)
    block = collectives.reduce_scatter_tensor(total, "avg", 0, group)
    whole = collectives.all_gather_tensor(block + rank, 0, group)
    turned = collectives.all_to_all_single(whole, None, None, group)
    assert turned.tolist() == [size * size + rank] * size


def refusals() -> None:
    three = zeros(3)
    with raises(NotImplementedError, "ReduceOp.BAND for torch.float32"):
        dist.all_reduce(three, Op.BAND)
    with raises(NotImplementedError, "float8_e5m2"):
        dist.all_reduce(torch.empty(3, dtype=torch.float8_e5m2, device=device))
    with raises(TypeError, "sparse"):
        dist.all_reduce(torch.eye(2).to_sparse())
    with raises(ValueError, f"the call needs {3 * size}"):
        dist.all_gather_into_tensor(three, three)
    with raises(TypeError, "differ in their dtype"):
        dist.reduce_scatter_tensor(three.double(), zeros(3 * size))
    with raises(ValueError, "cannot be split"):
        dist.all_to_all_single(zeros(size + 1), zeros(size + 1))
    with raises(ValueError, f"no rank {size}"):
        dist.broadcast(three, group_src=size)
    with raises(ValueError, "tag -1"):
        dist.send(three, after, tag=-1)
    with raises(NotImplementedError, "all_gather_coalesced"):
        dist.group.WORLD.allgather_coalesced([[three]], [three])


def in_stream_order() -> None:
    """The sum waits for a slow stream, the caller does not, and the memory is not given away."""
    if device.type != "cuda":
        return
    with torch.cuda.stream(torch.cuda.Stream()):
        mine = zeros(1 << 20)
        torch.cuda._sleep(20_000_000)
        work = dist.all_reduce(mine.add_(1), async_op=True)
    work.wait()
    assert (mine == size).all()
    gathered = zeros(size << 20)
    dist.all_gather_into_tensor(gathered, torch.ones(1 << 20, device=device), async_op=True)
    for _ in range(4):
        torch.full((1 << 20,), 7.0, device=device)
    dist.barrier()
    assert (gathered == 1).all()


def in_a_graph() -> None:
    if device.type != "cuda":
        return
    total, graph = tensor([0] * 100), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(total.add_(1))
        dist.all_reduce(total, Op.AVG)
    for _ in range(3):
        graph.replay()
    assert total.tolist() == [size**3 + size**2 + size] * 100


def again() -> None:
    dist.destroy_process_group()
    dist.init_process_group("smipc", device_id=device if device.type == "cuda" else None)
    dist.all_reduce(total := tensor([1]))
    assert total.item() == size and not MPI.Is_finalized()


TESTS = [
    ranks_of_mpi,
    messages_around_the_first_collective,
    operators,
    large_and_in_pieces,
    with_a_root,
    gathers,
    scattered_sums,
    all_to_all,
    views_and_parameters,
    futures,
    messages,
    on_the_cpu,
    beside_gloo,
    subgroups,
    coalesced,
    functional,
    refusals,
    in_stream_order,
    in_a_graph,
    again,
]

if __name__ == "__main__":
    run(*TESTS)
