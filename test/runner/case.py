"""A test case, and the context in which it runs."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Union

from .process import Process, interrupted
from .setup import ORDINARY_UID, Setup, as_ordinary_user

SKIP_STATUS = 77
NONZERO = -1000  # as an expected status: any failure

Word = Union[str, int, Path]
Settings = Mapping[str, Union[Word, None]]  # None removes a setting


class Skip(Exception):
    """The case cannot run here, for the reason given."""


class Failure(Exception):
    """The case found a fault."""


def check(condition: object, message: str) -> None:
    if not condition:
        raise Failure(message)


@dataclass(frozen=True)
class Case:
    """Either `command` or `function`. Words and values may hold @BUILD@, @SOURCE@ and @TMP@."""

    name: str
    command: Sequence[Word] = ()  # a first word such as test/x/y is in the build tree
    ranks: int = 0  # 0: a plain command, without smipc-run
    function: Callable[[Context], None] | None = None
    mca: Settings = field(default_factory=dict)
    env: Settings = field(default_factory=dict)
    mpirun_args: Sequence[Word] = ()
    needs: Sequence[str] = ()  # such as gpu, real or ompi5; Setup.lacks has them all
    status: int = 0
    expect: Sequence[str] = ()  # regular expressions that the output must hold
    reject: Sequence[str] = ()  # and those that it must not
    timeout: float = 120  # seconds, for each command
    lock: str | None = None  # cases with the same lock never run at once
    full: bool = False  # belongs to the tier of --full
    faces_mpi: bool = True  # False: another version of Open MPI would add little to the result
    sanitizer: str | None = None  # address or thread: runs on that sanitized build
    ordinary_user: bool = False  # its jobs run without privileges, and with ulimit -n 1024

    @property
    def fits_any_gpu(self) -> bool:
        """Whether it uses the GPU, and not the fake driver in particular."""
        return not self.sanitizer and bool({"gpu", "real"} & {*self.needs})


def full_tier(case: Case) -> Case:
    return replace(case, full=True)


def on_true_gpus(case: Case) -> Case:
    """For a case that --apart would mislead. Its GPUs have no link, so their DMA needs room."""
    return replace(case, needs=[*case.needs, "true-gpus"])


def internal(*cases: Case) -> list[Case]:
    """The cases, marked as being about smipc's own workings and not its dealings with Open MPI."""
    return [replace(case, faces_mpi=False) for case in cases]


@dataclass(frozen=True)
class Result:
    status: int
    output: str

    def require(
        self, status: int | None = 0, expect: Sequence[str] = (), reject: Sequence[str] = ()
    ) -> Result:
        """Fails or skips the case unless the command ended as described. None: any status."""
        if self.status == SKIP_STATUS and status != SKIP_STATUS:
            reason = re.search(r"SKIP: (.*)", self.output)
            if reason is not None or self.output.strip():
                raise Skip(reason[1] if reason else self.output.strip().splitlines()[-1])
        if status == NONZERO:
            check(self.status != 0, "exit status 0, expected a failure")
        elif status is not None:
            check(self.status == status, f"exit status {self.status}, expected {status}")
        for pattern in expect:
            check(re.search(pattern, self.output, re.MULTILINE), f"no /{pattern}/ in the output")
        for pattern in reject:
            check(not re.search(pattern, self.output, re.MULTILINE), f"/{pattern}/ in the output")
        return self

    def counter(self, name: str, rank: int | None = None) -> int:
        """What pml_smipc_stats=1 printed for one rank, or the sum over all."""
        who = r"\d+" if rank is None else rank
        return sum(map(int, re.findall(rf"smipc: rank {who}: {name} (\d+)", self.output)))


class Context:
    """What a case's function is given. Every command gets the case's `mca` and `env`."""

    def __init__(self, setup: Setup, case: Case, tmp: Path) -> None:
        self.setup = setup
        self.case = case
        self.build = setup.build
        self.source = setup.source
        self.bin = setup.smipc_run.parent
        self.gpu = setup.gpu
        self.tmp = tmp  # the working directory, removed afterwards
        self._processes: list[Process] = []

    def expand(self, word: Word) -> str:
        places = {"@BUILD@": self.build, "@SOURCE@": self.source, "@TMP@": self.tmp}
        return re.sub("|".join(places), lambda found: str(places[found[0]]), str(word))

    def words(self, command: Sequence[Word]) -> list[str]:
        program, *arguments = map(self.expand, command)
        return [str(self.build / program) if "/" in program else program, *arguments]

    def settings(self, mca: Settings | None, env: Settings | None) -> dict[str, str | None]:
        """The variables that a command's environment gains or loses."""
        parameters: Settings = {
            "mpi_yield_when_idle": 1,  # other cases run beside this one
            "btl_vader_backing_directory": self.tmp,  # a killed job leaves these files
            "btl_sm_backing_directory": self.tmp,
            **self.case.mca,
            **(mca or {}),
        }
        merged: Settings = {
            "TMPDIR": self.tmp,
            **self.setup.environment(parameters.get("pml_smipc_lanes") == "ucx"),
            **{f"OMPI_MCA_{name}": value for name, value in parameters.items()},
            **self.case.env,
            **(env or {}),
        }
        return {k: None if value is None else self.expand(value) for k, value in merged.items()}

    def launcher(self, ranks: int) -> list[Word]:
        """The start of an mpirun command line."""
        options = ["--oversubscribe", "--bind-to", "none", "-n", str(ranks)]
        return [*self.setup.launcher, *options, *self.case.mpirun_args]

    def start(
        self,
        command: Sequence[Word],
        ranks: int = 0,
        *,
        mca: Settings | None = None,
        env: Settings | None = None,
        mpirun_args: Sequence[Word] = (),
        cwd: Path | None = None,
    ) -> Process:
        """Starts a command, under smipc-run if `ranks` is given. It ends with the case."""
        words = self.words(command)
        if ranks:
            words = [*map(self.expand, [*self.launcher(ranks), *mpirun_args]), *words]
        inherited = dict(os.environ)
        if ranks and self.case.ordinary_user:
            if os.geteuid() == 0:
                os.chown(self.tmp, ORDINARY_UID, ORDINARY_UID)
                # The uid has no account, in which PyTorch would look for a name.
                inherited |= {"HOME": str(self.tmp), "USER": "ordinary"}
            words = [*as_ordinary_user(), *words]
        merged = {**inherited, **self.settings(mca, env)}
        environment = {name: value for name, value in merged.items() if value is not None}
        words = [*self.setup.wrapper, *words]
        self._processes.append(Process(words, environment, cwd or self.tmp))
        return self._processes[-1]

    def finish(self, process: Process) -> Result:
        timeout = self.case.timeout * self.setup.timeout_scale
        status = process.wait(timeout)
        if status is None and self.gpu == "real":
            process.cancel()
        process.kill()
        if status is None and interrupted.is_set():
            raise Skip("the run was interrupted")
        if status is None:
            raise Failure(f"still running after {timeout:g} s")
        return Result(status, process.output())

    def run(
        self,
        command: Sequence[Word],
        ranks: int = 0,
        *,
        mca: Settings | None = None,
        env: Settings | None = None,
        mpirun_args: Sequence[Word] = (),
        cwd: Path | None = None,
        status: int | None = 0,
        expect: Sequence[str] = (),
        reject: Sequence[str] = (),
    ) -> Result:
        """start, finish and Result.require in one."""
        process = self.start(command, ranks, mca=mca, env=env, mpirun_args=mpirun_args, cwd=cwd)
        return self.finish(process).require(status, expect, reject)

    def need_program(self, name: str) -> None:
        if shutil.which(name) is None:
            raise Skip(f"{name} is not installed")

    def close(self) -> str:
        """Ends whatever still runs, and returns every command with its output."""
        transcript = ""
        for process in self._processes:
            transcript += f"$ {shlex.join(process.command)}\n{process.output()}"
            process.close()
        return transcript
