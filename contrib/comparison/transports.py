"""How to start a job under smipc and under each peer that is installed."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path

LABELS = {
    "smipc": "smipc",
    "ucx": "pml/ucx",
    "ob1": "pml/ob1",
    "stock": "stock ob1",
    "mvapich": "MVAPICH",
    "ucc": "UCC",
    "nccl": "NCCL",
    "nccl-window": "NCCL window",
    "nvshmem": "NVSHMEM",
    "smipc-ucx": "smipc, UCX lane",
    "stock-ucx": "stock pml/ucx",
}
SIDE_B = "-b"  # ends the name of a subject's other side in an A/B comparison


def label(name: str) -> str:
    subject = name.removesuffix(SIDE_B)
    return LABELS.get(subject, subject) + (" B" if name != subject else "")


@dataclass(frozen=True)
class Launcher:
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Transport:
    host: Launcher | None
    gpu: Launcher | None  # None if it would crash on a device pointer
    bench: tuple[str, ...] = ()  # its own build of smipc-bench, and the options that it needs
    hydra: bool = False  # whether MPICH's launcher starts it
    lacks: frozenset[str] = frozenset()  # tests that its smipc-bench is too old for


def apart(transport: Transport, library: Path, ranks_per_gpu: int) -> Transport:
    """The same, with smipc taking each group of ranks for the users of a GPU of their own."""
    subprocess.run([Path(__file__).absolute().parents[1] / "apart/build", library], check=True)
    variables = {"LD_PRELOAD": str(library), "APART_RANKS_PER_GPU": str(ranks_per_gpu)}
    return replace(transport, gpu=transport.gpu and Launcher(
        transport.gpu.command, {**transport.gpu.environment, **variables}))


def across_hosts(transport: Transport) -> Transport:
    """The same, without the settings that keep it within a host."""
    def opened(launcher: Launcher | None) -> Launcher | None:
        if launcher is None:
            return None
        words = [f"{word},tcp" if before == "btl" else word
                 for before, word in zip(["", *launcher.command], launcher.command)]
        return Launcher(words[:1] if transport.hydra else words,
                        {name: value for name, value in launcher.environment.items()
                         if name != "UCX_TLS"})

    return replace(transport, host=opened(transport.host), gpu=opened(transport.gpu))


def mca(**parameters: str) -> list[str]:
    return [word for name, value in parameters.items() for word in ("--mca", name, value)]


class OpenMpi:
    """An installation, with the settings under which its transports are at their best."""

    def __init__(self, mpirun: Path, environment: dict[str, str]) -> None:
        self.mpirun = str(mpirun)
        # smcuda can pin its segment only where that lies on tmpfs.
        self.environment = {**environment, "TMPDIR": "/dev/shm"}
        listing = subprocess.run(
            [mpirun.with_name("ompi_info"), "--parsable"], env={**os.environ, **environment},
            capture_output=True, text=True, errors="replace", timeout=60, check=True).stdout
        self.components = set(re.findall(r"^mca:(\w+:\w+):version", listing, re.MULTILINE))
        self.cuda = "btl:smcuda" in self.components
        self.btls = "self,vader" if "btl:vader" in self.components else "self,sm"

    @staticmethod
    def at(prefix: Path) -> OpenMpi:
        if not (prefix / "bin/mpirun").exists():
            raise OSError(f"{prefix} is not the prefix of an Open MPI: it has no bin/mpirun")
        folders = {"PATH": prefix / "bin", "LD_LIBRARY_PATH": prefix / "lib"}
        return OpenMpi(prefix / "bin/mpirun", {
            name: ":".join(filter(None, [str(folder), os.environ.get(name)]))
            for name, folder in folders.items()})

    def ob1(self) -> Transport:
        host = [self.mpirun, *mca(pml="ob1", btl=self.btls)]
        gpu = [self.mpirun, *mca(pml="ob1", btl=f"{self.btls},smcuda", opal_cuda_support="1")]
        return Transport(Launcher(host, self.environment),
                         Launcher(gpu, self.environment) if self.cuda else None)

    def ucx(self) -> Transport | None:
        if "pml:ucx" not in self.components:
            return None
        command = [self.mpirun,
                   *mca(pml="ucx", pml_ucx_tls="any", pml_ucx_devices="any", btl=self.btls)]
        gpu = Launcher([*command, *mca(opal_cuda_support="1")],
                       {**self.environment, "UCX_TLS": "sm,self,cuda_copy,cuda_ipc"})
        return Transport(Launcher(command, {**self.environment, "UCX_TLS": "sm,self"}),
                         gpu if self.cuda else None)

    def ucc(self) -> Transport | None:
        """Without its CUDA modules, UCC would leave the collectives to pml/ucx."""
        ucx = self.ucx()
        modules = Path(self.mpirun).parent.parent / "lib/ucc"
        if ("coll:ucc" not in self.components or ucx is None or ucx.gpu is None
                or not any(modules.glob("libucc_tl_cuda.so*"))):
            return None
        command = [*ucx.gpu.command, *mca(coll_ucc_enable="1", coll_ucc_priority="100")]
        return Transport(None, Launcher(command, {**ucx.gpu.environment, "UCC_LOG_LEVEL": "error"}))


def mvapich(prefix: Path, bench: Path) -> Transport:
    hydra = prefix / "bin/mpiexec.hydra"
    if not hydra.exists():
        raise OSError(f"{prefix} is not the prefix of an MVAPICH: it has no bin/mpiexec.hydra")
    if not bench.is_file():
        raise OSError(f"{bench} is missing; in smipc's build folder, run make smipc-bench-mpich "
                      "with MPICH_PREFIX set to MVAPICH's prefix")
    command = [str(hydra), "-launcher", "fork"]
    host, gpu = (Launcher(command, {"MVP_ENABLE_GPU": on, "MPIR_CVAR_ENABLE_GPU": on})
                 for on in "01")
    return Transport(host, gpu, (str(bench),), hydra=True)


def stream_peer(name: str, bench: Path, stock: Transport) -> Transport:
    """NCCL or NVSHMEM. The stock Open MPI only starts the ranks, and carries host data."""
    library = name.partition("-")[0]
    if not bench.is_file():
        raise OSError(f"{bench} is missing; in smipc's build folder, run make "
                      f"smipc-bench-{library} with {library.upper()}_PREFIX set")
    launcher = stock.host and replace(
        stock.host, command=[*stock.host.command, *mca(oob_tcp_if_include="lo")])
    return Transport(None, launcher, (str(bench), "--peer", name))


def own_transports(smipc_run: Path) -> dict[str, Transport]:
    smipc = Launcher([str(smipc_run)])
    lane = Launcher([str(smipc_run), *mca(pml_smipc_lanes="ucx")], {"UCX_TLS": "sm,self"})
    return {"smipc": Transport(smipc, smipc), "smipc-ucx": Transport(lane, None)}


def find_transports(smipc_run: Path, mpirun: Path, peers: Path | None) -> dict[str, Transport]:
    """`mpirun` belongs to the Open MPI that smipc was built for; `peers` is another's prefix."""
    stock = OpenMpi(mpirun, {})
    other = OpenMpi.at(peers) if peers else None
    found = {
        **own_transports(smipc_run),
        "ucx": (other or stock).ucx(),
        "ob1": other.ob1() if other else None,
        "stock": stock.ob1(),
        "ucc": other.ucc() if other else None,
        "stock-ucx": stock.ucx(),
    }
    return {name: transport for name, transport in found.items() if transport is not None}
