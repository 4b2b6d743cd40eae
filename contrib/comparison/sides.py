"""The two sides of an A/B comparison: builds of smipc, each with settings of its own."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .transports import Launcher, Transport

MCA_PREFIX = "OMPI_MCA_"


def parse_setting(text: str) -> tuple[str, str]:
    """The variable and its value. A name in lower case is that of an MCA parameter."""
    found = re.fullmatch(
        r"\s*(?:(?:--?mca|-x|export)\s+)?([A-Za-z_]\w*)(?:\s*=\s*|\s+(?=\S))(.*?)\s*",
        text,
        re.ASCII | re.DOTALL,
    )
    if found is None:
        raise ValueError(f"{text!r} is not NAME=VALUE, as in pml_smipc_lanes=shm")
    name, value = found[1], re.sub(r"^([\"'])(.*)\1$", r"\2", found[2])
    if re.search(r"[\s,;](--?mca\s|(pml|coll|osc)_smipc_|[A-Z]+_\w+=)", value):
        raise ValueError(f"{text!r} has several settings; give the option once for each")
    return (MCA_PREFIX + name if name.islower() else name), value


def output_of(command: Sequence[str | Path], environment: dict[str, str]) -> str:
    return subprocess.run(
        command,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
        check=True,
    ).stdout


@dataclass(frozen=True)
class Side:
    smipc_run: Path
    bench: Path  # its own, which loads its own libraries
    build: dict[str, str]  # from smipc-info
    settings: dict[str, str]

    def describe(self) -> str:
        words = [f"{name.removeprefix(MCA_PREFIX)}={text}" for name, text in self.settings.items()]
        return f"{self.smipc_run.parents[1]} with {', '.join(words) or 'its defaults'}"

    def check_settings(self) -> None:
        """Open MPI ignores a parameter that it does not know, and the sides would be the same."""
        names = [name[len(MCA_PREFIX) :] for name in self.settings if name.startswith(MCA_PREFIX)]
        if not names:
            return
        ompi_info = [str(Path(self.build["mpirun"]).with_name("ompi_info")), "--all", "--parsable"]
        ours = {f"{MCA_PREFIX}mca_base_component_path": self.build["components"]}
        listing = output_of(ompi_info, {}) + output_of(ompi_info, ours)
        known = re.findall(r"^mca:\w+:\w+:param:(\w+):", listing, re.MULTILINE)
        for name in names:
            if name not in known:
                raise OSError(f"{name} is no parameter of {self.smipc_run.parents[1]} or its MPI")

    def tests(self) -> frozenset[str]:
        text = output_of([self.bench, "--help"], {})
        return frozenset(re.findall(r"^  ([a-z][a-z-]+) ", text, re.MULTILINE))

    def apply(self, transport: Transport, lacks: frozenset[str]) -> Transport:
        def extended(launcher: Launcher | None) -> Launcher | None:
            return launcher and Launcher(launcher.command, launcher.environment | self.settings)

        host, gpu = extended(transport.host), extended(transport.gpu)
        return replace(transport, host=host, gpu=gpu, bench=(str(self.bench),), lacks=lacks)
