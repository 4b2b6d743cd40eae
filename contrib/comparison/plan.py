"""What is compared, and the project's target for each figure."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

K = 1 << 10
M = 1 << 20
SWEEP = (8, 64, 512, 4 * K, 16 * K, 64 * K, 256 * K, M, 4 * M, 16 * M)
PEERS = ("ucx", "ob1", "stock")


class Point(NamedTuple):
    test: str
    memory: str
    size: int

    def argument(self) -> str:
        sized = not self.test.startswith(("stencil", "startup"))
        return f"{self.test}@{self.memory}" + (f"={self.size}" if sized else "")


@dataclass(frozen=True)
class Target:
    """peer: at least `bound` times as fast as the faster peer. baseline: at most `bound` times
    the test's own baseline. device: at least `bound` of the figure for cudaMalloc memory."""

    bound: float
    smallest: int = 0
    largest: int = 16 * M
    against: Literal["peer", "baseline", "device"] = "peer"


@dataclass(frozen=True)
class Work:
    subset: str
    title: str
    test: str
    memory: str
    sizes: tuple[int, ...]
    targets: tuple[Target, ...] = ()
    ranks: int = 2
    subject: str = "smipc"
    peers: tuple[str, ...] = PEERS

    @property
    def mps(self) -> bool:
        return self.subset == "mps"

    @property
    def gpu(self) -> bool:
        return self.memory != "host"

    def point(self, size: int) -> Point:
        return Point(self.test, self.memory, size)

    def target(self, size: int) -> Target | None:
        return next((t for t in self.targets if t.smallest <= size <= t.largest), None)


def stencil(subset: str, halo: str, ranks: int, bound: float | None = None) -> Work:
    title = f"Stencil step, {halo}, {ranks} ranks" + (", MPS" if subset == "mps" else "")
    targets = () if bound is None else (Target(bound, against="baseline"),)
    return Work(subset, title, f"stencil-{halo}", "device", (8 * K,), targets, ranks)


def host_collective(test: str) -> Work:
    return Work("host-collectives", f"Host {test}, 4 ranks", test, "host", (8, M),
                (Target(1 / 1.1),), ranks=4, peers=("stock",))


def ucx_lane(test: str, bound: float) -> Work:
    return Work("ucx-lane", f"Host {test}, UCX lane", test, "host", (8, 64 * K, 4 * M),
                (Target(bound),), subject="smipc-ucx", peers=("stock-ucx",))


FLOOR = Work("latency", "Bare CUDA IPC copy", "ipc-copy", "device", SWEEP, peers=())

WORKS = (
    Work("latency", "Device latency", "latency", "device", SWEEP,
         (Target(10, largest=M), Target(6, 16 * M))),
    FLOOR,
    Work("bandwidth", "Device bandwidth", "bandwidth", "device", SWEEP,
         (Target(15, largest=64 * K), Target(6, M, M), Target(1.1, 16 * M))),
    Work("bandwidth", "Device bandwidth, both ways", "bibandwidth", "device", (64 * K, 16 * M)),
    Work("bandwidth", "Pool memory bandwidth", "bandwidth", "pool", (16 * M,),
         (Target(1 / 3, against="device"),), peers=()),
    Work("bandwidth", "VMM memory bandwidth", "bandwidth", "vmm", (16 * M,),
         (Target(1 / 3, against="device"),), peers=()),
    Work("mixed", "Host to device and back", "latency", "host:device", (8, 64 * K, 16 * M),
         (Target(1, largest=8), Target(3, 16 * M))),
    # 4096 pieces of 8 bytes, 16 apart: what osu_latency -D vect:16:8 sends at 64 KiB.
    Work("datatypes", "Vector type latency", "vector", "device", (32 * K,), (Target(1000),)),
    # The peers copy piece by piece, and would take seconds for one message.
    Work("datatypes", "Indexed type latency, 100,000 pieces", "indexed", "device", (800_000,),
         (Target(3, against="baseline"),), peers=()),
    stencil("stencil", "rows", 2, 1.15),
    stencil("stencil", "columns", 2, 1.15),
    stencil("stencil", "rows", 4, 1.3),
    stencil("stencil", "columns", 4, 1.3),
    Work("collectives", "Device allreduce, 4 ranks", "allreduce", "device",
         (8, 4 * K, 256 * K, 16 * M), (Target(5, largest=8), Target(100, 16 * M)), ranks=4),
    Work("collectives", "Device alltoall, 4 ranks", "alltoall", "device", (8, 4 * K, 64 * K, M),
         (Target(8),), ranks=4),
    Work("host", "Host latency", "latency", "host", (8, 64, 512, 4 * K, 64 * K, M),
         (Target(1, largest=4 * K),)),
    Work("host", "Host bandwidth", "bandwidth", "host", (4 * K, 64 * K, M, 4 * M, 16 * M),
         (Target(1.5, M),)),
    Work("rate", "Host message rate, 1 pair", "rate", "host", (8,), (Target(1),)),
    Work("rate", "Host message rate, 8 pairs", "rate", "host", (8,), (Target(1),), ranks=16),
    host_collective("allreduce"),
    host_collective("alltoall"),
    Work("startup", "MPI_Init + MPI_Finalize, 16 ranks", "startup", "host", (0,),
         (Target(1 / 1.1),), ranks=16, peers=("stock",)),
    ucx_lane("latency", 1 / 1.15),
    ucx_lane("bandwidth", 0.85),
    Work("mps", "Device latency, MPS", "latency", "device", (8, 512, 4 * K, 64 * K, M, 16 * M),
         (Target(1.3, largest=M),)),
    Work("mps", "Device bandwidth, MPS", "bandwidth", "device", (4 * K, 64 * K, M, 16 * M)),
    stencil("mps", "rows", 2),
)

SUBSETS = tuple(dict.fromkeys(work.subset for work in WORKS))
DEFAULT_SUBSETS = tuple(name for name in SUBSETS if name not in ("ucx-lane", "mps"))
