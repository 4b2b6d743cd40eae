"""The raw results: every launch, with what smipc-bench reported or why it did not."""

from __future__ import annotations

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from .plan import Work
from .transports import SIDE_B

SCHEMA = 1


def replace_file(path: Path, text: str) -> None:
    """In one step, so that a run that is killed leaves a whole file."""
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


@dataclass
class Launch:
    transport: str
    ranks: int
    mps: bool
    command: list[str]
    environment: dict[str, str]  # what was added to the caller's
    log: str
    status: int | None = None  # None after a timeout
    seconds: float = 0
    mpi: str | None = None  # None if the job ended before MPI_Init returned
    # smipc-bench's records; a point without a figure has test, memory, bytes and "failure".
    results: list[dict[str, Any]] = field(default_factory=list)
    setting: str = ""  # as in Work


@dataclass(frozen=True)
class Figure:
    value: float
    unit: str
    baseline: float | None


@dataclass
class Results:
    date: str
    cpu: str
    gpu: str | None
    info: dict[str, Any]  # smipc-info's report
    notes: list[str] = field(default_factory=list)
    launches: list[Launch] = field(default_factory=list)

    def save(self, path: Path) -> None:
        replace_file(path, json.dumps({"schema": SCHEMA, **asdict(self)}, indent=1) + "\n")

    def extend(self, other: Results) -> None:
        self.gpu = self.gpu or other.gpu
        self.notes += [note for note in other.notes if note not in self.notes]
        self.launches += other.launches

    @staticmethod
    def load(path: Path) -> Results:
        try:
            fields = json.loads(path.read_text())
            if fields.pop("schema") != SCHEMA:
                raise ValueError(f"its schema is not {SCHEMA}")
            fields["launches"] = [Launch(**launch) for launch in fields["launches"]]
            return Results(**fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise OSError(f"{path} is not a results.json of compare: {error}") from error

    @property
    def has_sides(self) -> bool:
        """Whether it is an A/B comparison."""
        return any(launch.transport.endswith(SIDE_B) for launch in self.launches)

    def records(self, work: Work, size: int, transport: str) -> list[dict[str, Any]]:
        """One for each round."""
        return [
            record
            for launch in self.launches
            if (launch.transport, launch.ranks, launch.mps, launch.setting)
            == (transport, work.ranks, work.mps, work.setting)
            for record in launch.results
            if work.point(size).matches(record)
        ]

    def outcome(self, work: Work, size: int, transport: str) -> Figure | str | None:
        """The median over the rounds; a failure in any of them; None if it was never tried."""
        records = self.records(work, size, transport)
        if not records:
            return None
        failure = next(filter(None, map(failure_of, records)), None)
        if failure is not None:
            return failure
        baselines = [record["baseline"] for record in records if record["baseline"] is not None]
        return Figure(statistics.median(record["median"] for record in records),
                      records[0]["unit"], statistics.median(baselines) if baselines else None)

    def figure(self, work: Work, size: int, transport: str) -> Figure | None:
        outcome = self.outcome(work, size, transport)
        return outcome if isinstance(outcome, Figure) else None

    def advantage(self, work: Work, size: int, only: str | None = None) -> float | None:
        """How many times as fast smipc is as one peer, or as the fastest that gave a figure."""
        own = self.figure(work, size, work.subject)
        peers = [f.value for peer in ([only] if only else work.peers)
                 if (f := self.figure(work, size, peer))]
        if own is None or not peers:
            return None
        return min(peers) / own.value if own.unit == "us" else own.value / max(peers)


def failure_of(record: dict[str, Any]) -> str | None:
    if "failure" in record:
        return str(record["failure"])
    return None if record["verified"] else "wrong data"
