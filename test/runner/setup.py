"""The build and the machine that the cases run on."""

from __future__ import annotations

import argparse
import copy
import functools
import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
ORDINARY_UID = 54320  # needs no account
GPU_PROBE = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""
MPI4PY_PROBE = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
print(MPI.get_vendor()[1][0])
"""


@functools.cache
def real_gpus() -> int:
    probe = subprocess.run([sys.executable, "-c", GPU_PROBE], capture_output=True, check=False)
    return int(probe.stdout or 0)


@functools.cache
def fixed_addresses() -> list[str]:
    """Older sanitizers crash at random where the kernel randomizes many address bits."""
    prefix = ["setarch", "--addr-no-randomize"]
    probe = subprocess.run(["env", *prefix, "true"], capture_output=True, check=False)
    return prefix if probe.returncode == 0 else []


def as_ordinary_user() -> list[str]:
    """Goes before a command. Root is exempt from the limit on descriptors in flight."""
    other = ["setpriv", f"--reuid={ORDINARY_UID}", f"--regid={ORDINARY_UID}", "--clear-groups"]
    return ["prlimit", "--nofile=1024", *(other if os.geteuid() == 0 else [])]


@functools.cache
def ordinary_user_can_run(program: Path) -> bool:
    command = ["env", *as_ordinary_user(), "test", "-x", str(program)]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def open_mpi_major(launcher: list[str]) -> int:
    banner = subprocess.run([*launcher, "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"\(Open ?(?:MPI|RTE)\) (\d+)\.", banner.stdout)
    if version is None:
        raise OSError(f"{launcher[0]} --version names no Open MPI: {banner.stdout}{banner.stderr}")
    return int(version[1])


@functools.cache
def open_mpi_of_mpi4py(python: str) -> int | None:
    """The major version of the library that this Python's mpi4py loads, if it has one."""
    probe = subprocess.run(["env", python, "-c", MPI4PY_PROBE], capture_output=True, check=False)
    return int(probe.stdout) if probe.returncode == 0 else None


class Setup:
    def __init__(self, options: argparse.Namespace) -> None:
        self.source = SOURCE
        self.build: Path = options.build.resolve()
        self.smipc_run: Path = (options.smipc_run or self.build / "stage/bin/smipc-run").absolute()
        self.ucx_libraries: Path | None = options.ucx_libraries
        self.timeout_scale: float = options.timeout_scale
        self.wrapper: list[str] = []  # goes before every command
        self.launcher = [str(self.smipc_run)]
        if options.pml:
            self.launcher = ["mpirun", "--mca", "pml", options.pml]
        self.open_mpi = open_mpi_major(self.launcher)
        config = (self.build / "config.h").read_text()
        self.cuda = "#define SMIPC_HAVE_CUDA 1" in config
        self.standard_abi = "#define SMIPC_HAVE_STANDARD_ABI 1" in config
        self.fake_driver = next(self.build.glob("test/fakecuda/**/libcuda.so.1"), None)
        self.gpu: str = options.gpu or self._best_gpu()
        if self.gpu == "fake" and self.fake_driver is None:
            raise OSError(f"{self.build} has no fake driver: it needs a build with CUDA")
        self.mps = self.gpu == "real" and "CUDA_MPS_PIPE_DIRECTORY" in os.environ
        self.apart: int | None = options.apart
        self.apart_library = self.build / "test/apart.so"
        if self.apart:
            if self.gpu != "fake" and not self.mps:
                raise OSError("--apart needs the fake driver, or MPS and CUDA_MPS_PIPE_DIRECTORY")
            if subprocess.call([SOURCE / "contrib/apart/build", self.apart_library]) != 0:
                raise OSError(f"{self.apart_library} could not be built")

    def _best_gpu(self) -> str:
        if self.cuda and real_gpus():
            return "real"
        return "none" if self.fake_driver is None else "fake"

    def sanitized(self, kind: str) -> Setup | None:
        """The same with a plugin from `make stage-sanitized`, if it was made, and no real GPU."""
        other = copy.copy(self)
        other.smipc_run = self.build / f"sanitize-{kind}/stage/bin/smipc-run"
        other.launcher = [str(other.smipc_run)]
        other.wrapper = fixed_addresses()
        if self.gpu == "real":
            other.gpu = "none" if self.fake_driver is None else "fake"
        return other if other.smipc_run.exists() else None

    def lacks(self, need: str) -> str | None:
        """Why a case with this need cannot run, if so."""
        if need.startswith("mpi4py:"):
            found = open_mpi_of_mpi4py(need.removeprefix("mpi4py:"))
            fits = found in (None, self.open_mpi)  # without one, the case itself skips
            return None if fits else f"needs an mpi4py for Open MPI {self.open_mpi}, not {found}"
        if need == "ordinary-user":
            if self.mps and os.geteuid() == 0:
                return "needs a GPU without root's MPS, which serves one user at a time"
            can_run = ordinary_user_can_run(self.smipc_run)
            return None if can_run else "needs prlimit, setpriv, and a build that others can read"
        met, what = {
            "cuda": (self.cuda, "a build with the CUDA Toolkit"),
            "gpu": (self.gpu != "none", "a GPU or the fake driver"),
            "fake": (self.gpu == "fake", "the fake driver"),
            "real": (self.gpu == "real", "a real GPU"),
            "no-mps": (not self.mps, "a GPU without MPS, whose other clients its fault would end"),
            "true-gpus": (not self.apart, "GPUs that are what smipc takes them for"),
            "other-ucx": (self.ucx_libraries is not None, "the option --ucx-libraries"),
            "ompi4": (self.open_mpi == 4, "Open MPI 4"),
            "ompi5": (self.open_mpi >= 5, "Open MPI 5"),
            "ompi6": (self.open_mpi >= 6, "Open MPI 6"),
            "standard-abi": (self.standard_abi, "an Open MPI with libmpi_abi and its headers"),
            "stdin": (self.open_mpi < 6, "an mpirun that forwards its input, unlike Open MPI 6's"),
            "pytorch": (
                all(map(importlib.util.find_spec, ("torch", "mpi4py"))),
                "PyTorch and mpi4py",
            ),
            "site": (
                {"SMIPC_TEST_SITE_MPI", "SMIPC_TEST_SITE_TARBALL"} <= os.environ.keys(),
                "an Open MPI and its source, in SMIPC_TEST_SITE_MPI and SMIPC_TEST_SITE_TARBALL",
            ),
            "source": (
                "SMIPC_TEST_OMPI_SOURCE" in os.environ,
                "a source tree or tarball of Open MPI, in SMIPC_TEST_OMPI_SOURCE",
            ),
            "conda": (
                bool(os.environ.get("SMIPC_TEST_CONDA")),
                "SMIPC_TEST_CONDA=1, since it downloads from PyPI or conda-forge",
            ),
            "foreign": (
                "SMIPC_TEST_FOREIGN_STAGE" in os.environ,
                "a tree built for another Open MPI, in SMIPC_TEST_FOREIGN_STAGE",
            ),
        }[need]
        return None if met else f"needs {what}"

    def environment(self, ucx_lane: bool) -> dict[str, str]:
        variables = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        # hwloc's search for devices takes a third of a short job's time, and no case needs them.
        variables["HWLOC_COMPONENTS"] = "-linuxio,-pci,-opencl,-gl"
        if self.gpu != "real":
            # The fake driver's copies pass through fresh memory, whose page faults are dear.
            variables["GLIBC_TUNABLES"] = os.environ.get("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")
        if self.gpu == "real" and real_gpus() > 1:
            variables["TEST_GPU_PER_RANK"] = "1"
        if self.apart:
            variables["LD_PRELOAD"] = str(self.apart_library)
            variables["APART_RANKS_PER_GPU"] = str(self.apart)
            variables["FAKECUDA_MPS"] = "1"
        folders = []
        if self.gpu == "none":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        if self.gpu == "fake" and self.fake_driver is not None:
            folders.append(str(self.fake_driver.parent))
        if ucx_lane and self.ucx_libraries is not None:
            folders.append(str(self.ucx_libraries.resolve()))
        if folders:
            inherited = os.environ.get("LD_LIBRARY_PATH")
            variables["LD_LIBRARY_PATH"] = ":".join(filter(None, [*folders, inherited]))
        return variables
