"""What is compared, and the project's target for each figure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

K = 1 << 10
M = 1 << 20
SWEEP = (8, 64, 512, 4 * K, 16 * K, 64 * K, 256 * K, M, 4 * M, 16 * M)
MPS_SWEEP = (8, 512, 4 * K, 64 * K, M, 16 * M)
SUMS = (8, 4 * K, 256 * K, 4 * M, 16 * M, 256 * M)
PEERS = ("ucx", "ob1", "stock", "mvapich")
COLLECTIVE_PEERS = (*PEERS, "ucc")
NCCL = ("nccl", "nccl-window")
STREAM_PEERS = (*NCCL, "nvshmem")
UNSIZED = ("stencil", "rows", "columns", "cg", "halo", "startup")  # how such tests' names begin
RING_BYTES = 256 * M  # smipc-bench leaves out a ring whose messages hold more
LEVEL = 1 / 1.1  # with a peer, given the noise between launches


class Point(NamedTuple):
    test: str
    memory: str
    size: int
    buffers: int | None = None  # for a test that takes counts, which reports it as its window

    def argument(self) -> str:
        sized = not self.test.startswith(UNSIZED) and self.test != "barrier"
        return (f"{self.test}@{self.memory}" + (f"={self.size}" if sized else "")
                + ("" if self.buffers is None else f"/{self.buffers}"))

    def matches(self, record: dict[str, Any]) -> bool:
        return ((record["test"], record["memory"], record["bytes"]) == self[:3]
                and self.buffers in (None, record.get("window")))


@dataclass(frozen=True)
class Target:
    """peer: at least `bound` times as fast as the peer named, or else the fastest. baseline: at
    most `bound` times the test's own baseline. excess: at most `bound` microseconds over it. time:
    at most `bound` microseconds. device: at least `bound` times as fast as with cudaMalloc memory.
    blocking: at most `bound` times as long as the work's blocking test. synchronized: at least
    `bound` times as fast as that test, or as the baseline if the work names none."""

    bound: float
    smallest: int = 0
    largest: int = 1024 * M
    against: Literal["peer", "baseline", "excess", "time", "device", "blocking",
                     "synchronized"] = "peer"
    peer: str | None = None

    def covers(self, size: int) -> bool:
        return self.smallest <= size <= self.largest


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
    buffers: int | None = None
    # What its launch needs: a thread level, or one visible GPU for each rank.
    setting: Literal["", "funneled", "multiple", "own-gpu"] = ""
    blocking: str | None = None  # the test that does the same by blocking calls
    further: tuple[Target, ...] = ()  # that hold beside the one for each size

    @property
    def mps(self) -> bool:
        return self.subset.startswith("mps-")

    @property
    def gpu(self) -> bool:
        return self.memory != "host"

    def point(self, size: int) -> Point:
        return Point(self.test, self.memory, size, self.buffers)

    def sizes_for(self, transport: str) -> tuple[int, ...]:
        """Without UCC, the peers take up to a second for one large sum of device data."""
        slow = self.gpu and self.test == "allreduce" and transport in PEERS
        return tuple(size for size in self.sizes if not slow or size <= 256 * K)

    def reference(self, target: Target) -> Work | None:
        """The other work of the subject's that a target refers to."""
        if target.against in ("blocking", "synchronized") and self.blocking:
            return replace(self, test=self.blocking)
        return replace(self, memory="device") if target.against == "device" else None

    def target(self, size: int) -> Target | None:
        return next((t for t in self.targets if t.covers(size)), None)


def stencil(subset: str, halo: str, ranks: int, bound: float | None = None) -> Work:
    title = f"Stencil step, {halo}, {ranks} ranks"
    targets = () if bound is None else (Target(bound, against="baseline"),)
    return Work(subset, title, f"stencil-{halo}", "device", (8 * K,), targets, ranks)


def host_collective(test: str) -> Work:
    return Work("host-collectives", f"Host {test}, 4 ranks", test, "host", (8, M),
                (Target(LEVEL),), ranks=4, peers=("stock",))


def ucx_lane(test: str, bound: float) -> Work:
    return Work("ucx-lane", f"Host {test}, UCX lane", test, "host", (8, 64 * K, 4 * M),
                (Target(bound, largest=8), Target(0.95)), subject="smipc-ucx", peers=("stock-ucx",))


def under_mps(work: Work) -> Work:
    return replace(work, subset=f"mps-{work.subset}", title=f"{work.title}, MPS")


def ahead_of_ucc(bound: float) -> tuple[Target, ...]:
    return Target(bound, largest=16 * M, peer="ucc"), Target(1, peer="ucc")


def allreduce(memory: str, sizes: tuple[int, ...], targets: tuple[Target, ...]) -> Work:
    return Work("allreduce", f"Allreduce, {SUMMED[memory]}, 4 ranks", "allreduce", memory, sizes,
                targets, ranks=4, peers=("ucc",))


def started_allreduce(test: str, memory: str, sizes: tuple[int, ...]) -> Work:
    """The peers crash on device memory in these calls, but for UCC's MPI_Iallreduce."""
    name = "Iallreduce" if test == "iallreduce" else "Persistent allreduce"
    return Work("iallreduce", f"{name}, {SUMMED[memory]}, 4 ranks", test, memory, sizes,
                (Target(1.3, against="blocking"),), ranks=4, blocking="allreduce",
                peers=("ucc",) if (test, memory) == ("iallreduce", "device") else ())


def queued_stencil(halo: str, order: str, *targets: Target) -> Work:
    """MVAPICH's calls free their state as they run, so a graph cannot replay them."""
    return Work("enqueue", f"Stencil step, {halo}, {ORDERS[order]}", f"{halo}-{order}", "device",
                (8 * K,), (Target(1, against="synchronized"),), blocking=f"stencil-{halo}",
                further=targets, peers=("mvapich",) if order == "enqueue" else ())


def queued_cg(order: str, bound: float) -> Work:
    return Work("cg", f"Conjugate gradient step, {ORDERS[order]}, 4 ranks", f"cg-{order}", "device",
                (8 * K,), (Target(bound, against="synchronized"),), ranks=4, peers=(),
                blocking="cg")


def one_sided(put: float, puts: float, accumulate: float) -> tuple[Work, ...]:
    """Open MPI's components crash in MPI_Accumulate on device memory."""
    return (
        Work("one-sided", "Put and fence", "put", "device", (24, 4_000_000), (Target(put),)),
        Work("one-sided", "48 puts and fence", "puts", "device", (3000,), (Target(puts),)),
        Work("one-sided", "Accumulate and fence", "accumulate", "device", (400_000,),
             (Target(accumulate, peer="mvapich"),), peers=("mvapich",)),
    )


def with_own_gpu(title: str, test: str, *sizes: int) -> Work:
    peers = COLLECTIVE_PEERS if test == "allreduce" else PEERS
    return Work("own-gpu", f"{title}, one visible GPU", test, "device", sizes, (Target(1),),
                peers=peers, setting="own-gpu")


OVERLAPPED = (8 * K, 1600 * K, 16 * M)
EXPORTABLE = {"vmm-fd": "Exportable VMM", "vmm-split": "VMM in 20 MiB mappings",
              "pool-fd": "Exportable pool"}
ORDERS = {"enqueue": "enqueued", "graph": "in a graph"}
SUMMED = {"device": "cudaMalloc", "vmm-fd": "exportable VMM", "pool": "default pool",
          "vmm": "plain VMM"}

# What a production job does, measured both with MPS and without.
PRODUCTION = (
    Work("overlap", "Exchange beside an 8-block kernel", "exchange-busy", "device",
         (*OVERLAPPED, 160 * M), (Target(1),)),
    Work("overlap", "Exchange beside a full GPU", "exchange-full", "device",
         (*OVERLAPPED, 160 * M)),
    Work("step", "Step with an 8-block kernel", "step-busy", "device", (*OVERLAPPED, 100 * M),
         (Target(0.97),)),
    Work("step", "Step with a full GPU", "step-full", "device", (*OVERLAPPED, 100 * M),
         (Target(0.97),)),
    *(Work("memory", f"{name}, {test}", test, memory, (smallest, 16 * M),
           (Target(0.9, against="device"),), peers=())
      for memory, name in EXPORTABLE.items()
      for test, smallest in (("latency", 8), ("bandwidth", 64 * K))),
    Work("first-send", "Receive from a new allocation", "first-send", "device", (8,),
         (Target(100, against="time"),)),
    # Stock Open MPI reaches it without knowing of CUDA.
    Work("managed", "Managed memory used by the CPU", "touched", "managed-cpu", (64,),
         (Target(0.5),), peers=("stock",)),
    Work("managed", "Managed memory used by kernels", "touched", "managed", (64, M)),
    *(Work("buffers", f"Latency, {count:,} buffers in turn", "buffers", "device", (64 * K,),
           (Target(1),), buffers=count) for count in (4, 1800)),
    *(Work("barrier", f"Barrier, {count:,} live buffers", "barrier-buffers", "device", (64 * K,),
           (Target(2, against="time"),), buffers=count) for count in (0, 100, 1800)),
)


def threaded(title: str, test: str, memory: str, *bounds: tuple[int, float]) -> Work:
    """Each bound is a size and its least ratio against the fastest peer."""
    return Work("threads", f"{title}, {SUMMED[memory]}, MPI_THREAD_MULTIPLE", test, memory,
                tuple(size for size, _ in bounds),
                tuple(Target(ratio, size, size) for size, ratio in bounds), setting="multiple")


def sweep(bound: float) -> tuple[Work, ...]:
    """Where the calls in a graph could fall behind the ordinary ones, which are the baseline."""
    targets = (Target(bound, against="synchronized"),)
    sizes = (8, K, 64 * K, M, 16 * M, 128 * M)
    return (
        *(Work("sweep", f"Kernel and {2 * count} requests in a graph", "ring-graph", "device",
               tuple(size for size in sizes if size * count <= RING_BYTES), targets, peers=(),
               buffers=count) for count in (1, 8, 26, 100)),
        Work("sweep", "Kernel and allreduce in a graph, 4 ranks", "sum-graph", "device", sizes,
             targets, ranks=4, peers=()),
    )


# For MPS only: these peers' kernels poll, so without it each step would wait out a time slice.
GRAPHS = (
    Work("graph", "Latency in a graph", "latency-graph", "device",
         (8, 8 * K, 64 * K, M, 16 * M, 128 * M),
         (Target(1, largest=64 * K, peer="nvshmem"), Target(0.8, largest=M, peer="nvshmem"),
          Target(0.95, peer="nvshmem")), peers=STREAM_PEERS,
         further=tuple(Target(2, largest=64 * K, peer=name) for name in NCCL)),
    Work("graph", "Allreduce in a graph, 4 ranks", "allreduce-graph", "device",
         (8, 64 * K, M, 16 * M, 128 * M), (Target(1),), ranks=4, peers=NCCL),
    Work("graph", "Alltoall in a graph, 4 ranks", "alltoall-graph", "device", (8 * K, 4 * M),
         (Target(1.25, 4 * M),), ranks=4, peers=NCCL),
    *(Work("graph", f"26 neighbours in a graph, 8 ranks of {edge}³", "halo-graph", "device",
           (8 * edge * edge,), (Target(2.5, against="synchronized"),), ranks=8, peers=(),
           buffers=edge) for edge in (32, 64)),
)

SPREADING = tuple(
    Work(test, f"Device {name}, {ranks} ranks", test, "device", (100_000,), ranks=ranks,
         peers=COLLECTIVE_PEERS)
    for test, name in (("bcast", "broadcast"), ("allgather", "allgather")) for ranks in (4, 8))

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
    *(work for halo in ("rows", "columns")
      for work in (queued_stencil(halo, "enqueue", Target(2.5, peer="mvapich")),
                   queued_stencil(halo, "graph"))),
    Work("allreduce", "Device allreduce, 4 ranks", "allreduce", "device",
         (8, 4 * K, 256 * K, 16 * M), (Target(5, largest=8), Target(100, 16 * M)), ranks=4,
         peers=COLLECTIVE_PEERS),
    allreduce("pool", (8, 16 * M), (Target(1, peer="ucc"),)),
    started_allreduce("iallreduce", "device", (8, 16 * M)),
    Work("alltoall", "Device alltoall, 4 ranks", "alltoall", "device", (8, 4 * K, 64 * K, M),
         (Target(8),), ranks=4, peers=COLLECTIVE_PEERS),
    *SPREADING,
    *one_sided(5, 8, 5),
    Work("host", "Host latency", "latency", "host", (8, 64, 512, 4 * K, 64 * K, M),
         (Target(1, largest=4 * K),)),
    Work("host", "Host bandwidth", "bandwidth", "host", (4 * K, 64 * K, M, 4 * M, 16 * M),
         (Target(1.5, M),)),
    Work("rate", "Host message rate, 1 pair", "rate", "host", (8,), (Target(1),)),
    Work("rate", "Host message rate, 8 pairs", "rate", "host", (8,), (Target(1),), ranks=16),
    host_collective("allreduce"),
    host_collective("alltoall"),
    Work("startup", "MPI_Init + MPI_Finalize, 16 ranks", "startup", "host", (0,),
         (Target(LEVEL),), ranks=16, peers=("stock",)),
    ucx_lane("latency", 0.95),
    ucx_lane("bandwidth", 0.9),
    Work("threads", "Host latency, MPI_THREAD_MULTIPLE", "latency", "host", (8,), (Target(0.95),),
         setting="multiple"),
    Work("threads", "MPI_Test beside a busy thread", "poll", "host", (8,), (Target(LEVEL),),
         setting="funneled"),
    Work("host-datatypes", "Host subarray latency", "subarray", "host", (256 * K,),
         (Target(LEVEL),)),
    Work("host-barrier", "Host barrier, 16 ranks", "barrier", "host", (0,), (Target(LEVEL),),
         ranks=16),
    *PRODUCTION,
    *sweep(1 / 1.15),
    with_own_gpu("Device latency", "latency", 8, 64 * K, 16 * M),
    with_own_gpu("Device bandwidth", "bandwidth", 64 * K, 16 * M),
    with_own_gpu("Stencil step, rows", "stencil-rows", 8 * K),
    with_own_gpu("Device allreduce", "allreduce", 8, 16 * M),
    *map(under_mps, (
        Work("latency", "Device latency", "latency", "device", MPS_SWEEP,
             (Target(2.5, largest=8), Target(2, 64 * K, 64 * K), Target(1.3, largest=M))),
        Work("bandwidth", "Device bandwidth", "bandwidth", "device", MPS_SWEEP,
             (Target(15, largest=64 * K), Target(6, M, M))),
        *(replace(stencil("stencil", halo, 2), targets=(Target(8, against="excess"),))
          for halo in ("rows", "columns")),
        *(queued_stencil(halo, order, Target(excess, against="excess"))
          for halo in ("rows", "columns") for order, excess in (("enqueue", 9), ("graph", 6))),
        Work("cg", "Conjugate gradient step, 4 ranks", "cg", "device", (8 * K,), ranks=4, peers=()),
        queued_cg("enqueue", 1),
        queued_cg("graph", 1.5),
        Work("allreduce", "Device allreduce, 4 ranks", "allreduce", "device", SUMS,
             ahead_of_ucc(3), ranks=4, peers=COLLECTIVE_PEERS),
        *(allreduce(memory, SUMS, ahead_of_ucc(2)) for memory in SUMMED if memory != "device"),
        *(started_allreduce(test, memory, SUMS)
          for test in ("iallreduce", "allreduce-init") for memory in SUMMED),
        *SPREADING,
        *one_sided(1, 8, 2),
        threaded("Latency", "latency", "device", (8, 2.5), (64 * K, 2)),
        threaded("Latency", "latency", "vmm-fd", (8, 2), (64 * K, 2)),
        threaded("Latency", "latency", "pool", (8, 1), (64 * K, 1)),
        *(threaded("Exchange beside the default stream", "exchange-default", memory, (8 * K, 1))
          for memory in ("device", "vmm-fd", "pool")),
        *PRODUCTION,
        *GRAPHS,
        *sweep(1),
    )),
)

SUBSETS = tuple(dict.fromkeys(work.subset for work in WORKS))
# Names that stand for several subsets.
FAMILIES = {
    "collectives": {"allreduce", "iallreduce", "alltoall", "bcast", "allgather"},
    "mps-collectives": {"mps-allreduce", "mps-iallreduce", "mps-bcast", "mps-allgather"},
    "mps-streams": {"mps-graph", "mps-sweep"},
    "mps": {work.subset for work in WORKS if work.mps},
    "no-mps": {work.subset for work in WORKS if work.gpu and not work.mps},
    "no-gpu": {work.subset for work in WORKS if not work.gpu} - {"ucx-lane"},
}
DEFAULT_SUBSETS = tuple(name for name in SUBSETS if name not in ("ucx-lane", *FAMILIES["mps"]))
