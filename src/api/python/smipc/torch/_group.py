"""The process group: what torch.distributed, DDP, FSDP and DTensor call."""

# mypy: disable-error-code="import-not-found,misc"
from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from mpi4py import MPI

from ._calls import Operation, plain, uncompiled
from ._cuda import CudaLane
from ._host import HostLane

Tensors = list[torch.Tensor]
_Plan = Callable[[Operation], object]

_TAGS = 1 << 22  # doubled, they fit every transport's range
_OTHER_END = {"Isend": "Irecv", "Irecv": "Isend"}
# What PyTorch asks of the object that it expects behind a group.
_TRAITS = SimpleNamespace(
    name=lambda: "smipc",
    supports_splitting=False,
    supports_coalescing=False,
    supports_time_estimate=False,
    supports_tensor_alloc=lambda device: False,
)


def _plain(tensors: Sequence[torch.Tensor]) -> Tensors:
    return [plain(tensor) for tensor in tensors]


def _only(items: Sequence[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"smipc takes one tensor or list for each rank, not {len(items)}")
    return items[0]


def _require_one_dtype(*tensors: torch.Tensor) -> None:
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise TypeError("the tensors of a call differ in their dtype")


def _op(options: Any) -> Any:
    """ProcessGroup's methods also take an operator, or nothing, in place of their options."""
    return dist.ReduceOp.SUM if options is None else getattr(options, "reduceOp", options)


def _root(options: Any) -> int:
    return 0 if options is None else int(getattr(options, "rootRank", options))


def _refusal(name: str) -> Callable[..., NoReturn]:
    def refuse(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"the smipc back end has no {name}")

    return refuse


@uncompiled
class ProcessGroupSmipc(dist.ProcessGroup):
    """Takes CPU and CUDA tensors. init_process_group("smipc") and new_group() make one."""

    def __init__(self, comm: MPI.Intracomm, store: Any) -> None:
        super().__init__(comm.rank, comm.size)
        self._comm = comm
        self._rank, self._size = comm.rank, comm.size
        self._store = store
        self._name = self._description = ""
        self._lock = threading.RLock()
        self._host = HostLane(comm)
        self._cuda: CudaLane | None = None
        # CUDA messages by ordinary calls, for each call, peer and tag: until the group has a side
        # stream those that were made, and then those that the peer's earlier ones still need.
        self._ordinary: Counter[tuple[str, int, int]] = Counter()

    def _require_open(self) -> None:
        if not self._comm:
            raise RuntimeError("the process group has been destroyed")

    def _lane(self, device: int) -> CudaLane:
        """The first use is collective. It is put off so that an idle group takes no GPU memory."""
        if self._cuda is None:
            self._cuda = CudaLane(self._comm, device)
            made = self._ordinary
            for_each: list[dict[tuple[str, int, int], int]] = [{} for _ in range(self._size)]
            for (name, peer, tag), number in made.items():
                for_each[peer][_OTHER_END[name], self._rank, tag] = number
            needed: Counter[tuple[str, int, int]] = Counter()
            for each in self._comm.alltoall(for_each):
                needed.update(each)
            self._ordinary = needed - made
        if self._cuda.side.device != device:
            raise ValueError(f"the group works on cuda:{self._cuda.side.device}, not cuda:{device}")
        return self._cuda

    def _start(self, plan: _Plan, outputs: Tensors, inputs: Sequence[torch.Tensor] = ()) -> Any:
        tensors = [*outputs, *inputs]
        if len(tensors) > 1 and len({tensor.device for tensor in tensors}) > 1:
            raise ValueError("the tensors of a call lie on different devices")
        operation = Operation(self._rank, self._size)
        with self._lock:
            self._require_open()
            if tensors and tensors[0].is_cuda:
                lane = self._lane(tensors[0].get_device())
                return lane.start(operation, plan, tensors, outputs or tensors)
            plan(operation)
            return self._host.start(operation, tensors, outputs)

    def _start_pairs(
        self, step: Callable[..., None], outputs: Tensors, inputs: Tensors, *rest: Any
    ) -> Any:
        outputs, inputs = _plain(outputs), _plain(inputs)
        if len(outputs) != len(inputs):
            raise ValueError(f"{len(outputs)} outputs for {len(inputs)} inputs")

        def plan(it: Operation) -> None:
            for pair in zip(outputs, inputs):
                _require_one_dtype(*pair)
                step(it, *pair, *rest)

        return self._start(plan, outputs, inputs)

    def allreduce(self, tensors: Tensors | torch.Tensor, opts: Any = None, op: Any = None) -> Any:
        tensor = plain(tensors if isinstance(tensors, torch.Tensor) else _only(tensors))
        op = _op(opts if op is None else op)
        return self._start(lambda it: it.reduce(tensor, op), [tensor])

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Any:
        tensors = _plain(tensors)

        def plan(it: Operation) -> None:
            for tensor in tensors:
                it.reduce(tensor, _op(opts))

        return self._start(plan, tensors)

    def reduce(self, tensors: Tensors, opts: Any = None) -> Any:
        tensor = plain(_only(tensors))
        return self._start(lambda it: it.reduce(tensor, _op(opts), _root(opts)), [tensor])

    def broadcast(self, tensors: Tensors | torch.Tensor, opts: Any = None) -> Any:
        tensor = plain(tensors if isinstance(tensors, torch.Tensor) else _only(tensors))
        return self._start(lambda it: it.broadcast(tensor, _root(opts)), [tensor])

    def allgather(
        self, output_tensors: list[Tensors], input_tensors: Tensors, opts: Any = None
    ) -> Any:
        outputs, tensor = _plain(_only(output_tensors)), plain(_only(input_tensors))
        _require_one_dtype(tensor, *outputs)
        return self._start(lambda it: it.allgather_list(outputs, tensor), outputs, [tensor])

    def _allgather_base(self, output: torch.Tensor, input: torch.Tensor, opts: Any = None) -> Any:
        return self._start_pairs(Operation.allgather, [output], [input])

    def allgather_into_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Any:
        return self._start_pairs(Operation.allgather, outputs, inputs)

    def reduce_scatter(
        self, output_tensors: Tensors, input_tensors: list[Tensors], opts: Any = None
    ) -> Any:
        output, inputs = plain(_only(output_tensors)), _plain(_only(input_tensors))
        _require_one_dtype(output, *inputs)
        return self._start(
            lambda it: it.reduce_scatter_list(output, inputs, _op(opts)), [output], inputs
        )

    def _reduce_scatter_base(
        self, output: torch.Tensor, input: torch.Tensor, opts: Any = None
    ) -> Any:
        return self._start_pairs(Operation.reduce_scatter, [output], [input], _op(opts))

    def reduce_scatter_tensor_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Any:
        return self._start_pairs(Operation.reduce_scatter, outputs, inputs, _op(opts))

    def gather(
        self, output_tensors: list[Tensors], input_tensors: Tensors, opts: Any = None
    ) -> Any:
        outputs = _plain(_only(output_tensors)) if output_tensors else []
        tensor = plain(_only(input_tensors))
        _require_one_dtype(tensor, *outputs)
        return self._start(lambda it: it.gather(outputs, tensor, _root(opts)), outputs, [tensor])

    def scatter(
        self, output_tensors: Tensors, input_tensors: list[Tensors], opts: Any = None
    ) -> Any:
        inputs = _plain(_only(input_tensors)) if input_tensors else []
        output = plain(_only(output_tensors))
        _require_one_dtype(output, *inputs)
        return self._start(lambda it: it.scatter(output, inputs, _root(opts)), [output], inputs)

    def alltoall_base(
        self,
        output: torch.Tensor,
        input: torch.Tensor,
        output_split_sizes: Sequence[int],
        input_split_sizes: Sequence[int],
        opts: Any = None,
    ) -> Any:
        rows = list(output_split_sizes), list(input_split_sizes)
        return self._start_pairs(Operation.alltoall, [output], [input], *rows)

    def alltoall(self, output_tensors: Tensors, input_tensors: Tensors, opts: Any = None) -> Any:
        outputs, inputs = _plain(output_tensors), _plain(input_tensors)
        _require_one_dtype(*outputs, *inputs)
        return self._start(lambda it: it.alltoall_list(outputs, inputs), outputs, inputs)

    def barrier(self, opts: Any = None) -> Any:
        """Programs count on it to wait for the GPU too, as NCCL's does."""
        if self._cuda is not None:
            self._cuda.drain()
        return self._start(lambda it: it.calls.append(("Barrier", ())), [])

    def _goes_in_stream(self, key: tuple[str, int, int]) -> bool:
        """Two ranks alone cannot give the group its side stream, and both must go the same way."""
        if self._cuda is not None and key not in self._ordinary:
            return True
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("run one collective of the group before capturing a graph")
        self._ordinary[key] += 1 if self._cuda is None else -1
        if self._ordinary[key] == 0:
            del self._ordinary[key]
        return False

    def _message(self, name: str, tensors: Tensors, peer: int | None, tag: int) -> Any:
        tensor = plain(_only(tensors))
        if peer is None and tensor.is_cuda:
            raise NotImplementedError("the smipc back end has no recv_anysource for CUDA tensors")
        if peer is not None and not 0 <= peer < self._size:
            raise ValueError(f"a group of {self._size} has no rank {peer}")
        if not 0 <= tag < _TAGS:
            raise ValueError(f"the tag {tag} is not between 0 and {_TAGS - 1}")
        # The messages of the two kinds of device do not match each other.
        envelope = MPI.ANY_SOURCE if peer is None else int(peer), 2 * int(tag) + tensor.is_cuda
        operation = Operation(self._rank, self._size)

        def plan(it: Operation) -> None:
            it.message(name, tensor, *envelope)

        with self._lock:
            self._require_open()
            if tensor.is_cuda and self._goes_in_stream((name, *envelope)):
                lane = self._lane(tensor.get_device())
                return lane.start(operation, plan, [tensor], [tensor], is_message=True)
            plan(operation)
            if tensor.is_cuda:
                torch.cuda.current_stream(tensor.get_device()).synchronize()
            return self._host.start(operation, [tensor], [tensor])

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Any:
        return self._message("Isend", tensors, dstRank, tag)

    def recv(self, tensors: Tensors, srcRank: int, tag: int = 0) -> Any:
        return self._message("Irecv", tensors, srcRank, tag)

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Any:
        return self._message("Irecv", tensors, None, tag)

    def shutdown(self) -> None:
        with self._lock:
            if self._comm and not MPI.Is_finalized():
                if self._cuda is not None:
                    self._cuda.close()
                self._host.close()

    allgather_coalesced = _refusal("all_gather_coalesced; use all_gather_into_tensor")
    monitored_barrier = _refusal("monitored_barrier")
    split_group = splitGroup = _refusal("split_group; use new_group")
    merge_remote_group = mergeRemoteGroup = _refusal("merge_remote_group")
    _start_coalescing = _end_coalescing = _refusal("coalescing on a device")
    abort = _refusal("abort; MPI can only end the whole job")

    # PyTorch's own versions of the rest look for an object that only C++ can make.

    def getBackendName(self) -> str:
        return "smipc"

    _get_backend_name = getBackendName

    def _get_backend(self, device: torch.device) -> Any:
        return _TRAITS

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cuda")] * torch.cuda.is_available() + [torch.device("cpu")]

    def get_group_store(self) -> Any:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
