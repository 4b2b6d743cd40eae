"""smipc-info: each check passes where it should, and fails alone when its call does."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path
from typing import Any

from runner import Case, Context, check
from runner.case import Settings

from .bench_cases import expect

GPU_CHECKS = ("driver", "peer-access", "pinning", "ipc")


def info(context: Context, env: Settings | None = None,
         program: Path | None = None) -> dict[str, Any]:
    """Runs it, and checks what holds for any report."""
    program = program or context.bin / "smipc-info"
    result = context.run(["sh", "-c", '"$0" -f json > report', program], env=env, status=None)
    report = dict(json.loads((context.tmp / "report").read_text(encoding="utf-8")))
    checks = report["checks"].values()
    expect(result.status, int(any(entry["status"] == "failed" for entry in checks)))
    for entry in checks:
        check(entry["status"] in ("ok", "failed", "absent", "skipped") and entry["detail"],
              str(entry))
        expect(entry["remedy"] is not None, entry["status"] in ("failed", "absent"))
    return report


def statuses(report: dict[str, Any], names: tuple[str, ...]) -> list[str]:
    return [report["checks"][name]["status"] for name in names]


def fails_with(report: dict[str, Any], name: str, words: str) -> None:
    entry = report["checks"][name]
    check(entry["status"] == "failed" and words in entry["detail"], f"{name}: {entry}")


def without_gpu(context: Context) -> None:
    """First with no driver, unless the machine has one; then with a driver that sees no GPU."""
    hidden: Settings = {"CUDA_VISIBLE_DEVICES": ""}
    for env in ({**hidden, "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH")}, hidden):
        report = info(context, env)
        expect(statuses(report, ("open-mpi", "plugin", "shared-memory", "ucx")), ["ok"] * 4)
        expect(statuses(report, GPU_CHECKS), ["absent", "skipped", "skipped", "skipped"])
        expect(statuses(report, ("mps",)), ["skipped"])
        expect(report["gpus"], [])
        expect(report["open_mpi"]["version"], report["build"]["open_mpi"])
        expect(report["build"]["cuda"] is not None, context.setup.cuda)
    context.run([context.bin / "smipc-info"], env=hidden, status=None,
                expect=[r"^  plugin +ok ", r"^  driver +absent ", "remedy: +Only host memory"])


def with_gpu(context: Context) -> None:
    report = info(context)
    expect(statuses(report, ("driver", "pinning", "ipc", "hooks")), ["ok"] * 4)
    gpu = report["gpus"][0]
    check(gpu["name"] and gpu["memory_bytes"] > 0 and report["driver"]["cuda"], str(report))
    expect([len(group) for group in gpu["uuid"].split("-")], [8, 4, 4, 4, 12])


def peer_access(context: Context) -> None:
    for access, status, peers in ((1, "ok", [[1, 2], [0, 2], [0, 1]]), (0, "absent", [[]] * 3)):
        report = info(context, {"FAKECUDA_DEVICES": 3, "FAKECUDA_PEER_ACCESS": access})
        expect(report["checks"]["peer-access"]["status"], status)
        expect([gpu["peers"] for gpu in report["gpus"]], peers)


def mps(context: Context) -> None:
    for running, status in ((1, "ok"), (None, "absent")):
        env: Settings = {"FAKECUDA_MPS": running}
        expect(statuses(info(context, env), ("mps",)), [status])
        text = context.run([context.bin / "smipc-info"], env=env, status=None,
                           expect=[f"^  mps +{status} "]).output
        expect("smipc-run --mps" in " ".join(text.split()), not running)


def hooks(context: Context) -> None:
    for failing, status in ((None, "ok"), ("cuGetProcAddress", "absent")):
        expect(statuses(info(context, {"FAKECUDA_FAIL": failing}), ("hooks",)), [status])


def failing_driver(context: Context) -> None:
    for call, name, expected in (
        ("cuInit", "driver", ["failed", "skipped", "skipped", "skipped"]),
        ("cuDevicePrimaryCtxRetain", "driver", ["failed", "skipped", "skipped", "skipped"]),
        ("cuDeviceCanAccessPeer", "peer-access", ["ok", "failed", "ok", "ok"]),
        ("cuMemHostRegister", "pinning", ["ok", "ok", "failed", "ok"]),
        ("cuIpcGetMemHandle", "ipc", ["ok", "ok", "ok", "failed"]),
        ("cuIpcOpenMemHandle", "ipc", ["ok", "ok", "ok", "failed"]),
    ):
        report = info(context, {"FAKECUDA_FAIL": call, "FAKECUDA_DEVICES": 2})
        expect(statuses(report, GPU_CHECKS), expected)
        fails_with(report, name, f"{call}: CUDA_ERROR_UNKNOWN")


def failing_host(context: Context) -> None:
    for call, name, words in (("memfd_create", "shared-memory", "memfd_create: Operation not"),
                              ("process_vm_readv", "single-copy", "readv: Operation not"),
                              ("crash", "single-copy", "did not finish: Killed")):
        report = info(context, {"LD_PRELOAD": "@BUILD@/test/tools/.libs/deny.so", "DENY": call,
                                "CUDA_VISIBLE_DEVICES": ""})
        fails_with(report, name, words)
        expect(statuses(report, ("open-mpi",)), ["ok"])
    report = info(context, {"UCX_TLS": "no-such-transport", "CUDA_VISIBLE_DEVICES": ""})
    fails_with(report, "ucx", "does not start")


def awkward_place(context: Context) -> None:
    """A copy without the plugin, in a folder whose name is hard on JSON."""
    name = b'a "b" \\n\n\t %s \xc3\xa9 \xff\xc3 \xed\xa0\x80'
    prefix = context.tmp.resolve() / os.fsdecode(name)
    components = Path(info(context, {"CUDA_VISIBLE_DEVICES": ""})["build"]["components"])
    relative = components.relative_to(context.bin.resolve().parent)
    for folder in (prefix / relative, prefix / "bin"):
        folder.mkdir(parents=True)
    shutil.copy(context.bin / "smipc-info", prefix / "bin")
    link = context.tmp / "link"
    link.symlink_to(prefix / "bin/smipc-info")
    report = info(context, {"CUDA_VISIBLE_DEVICES": ""}, link)
    expect(report["build"]["components"], os.fsencode(prefix / relative).decode(errors="replace"))
    fails_with(report, "plugin", "did not load")


def bad_arguments(context: Context) -> None:
    for argument in ("--format=xml", "--fast", "extra", "--format"):
        context.run([context.bin / "smipc-info", argument], status=2, expect=["smipc-info --help"])


CASES = [
    Case("info-without-gpu", function=without_gpu),
    Case("info-with-gpu", function=with_gpu, needs=["gpu"]),
    Case("info-peer-access", function=peer_access, needs=["fake"]),
    Case("info-mps", function=mps, needs=["fake"]),
    Case("info-hooks", function=hooks, needs=["fake"]),
    Case("info-failing-driver", function=failing_driver, needs=["fake"]),
    Case("info-failing-host", function=failing_host),
    Case("info-awkward-place", function=awkward_place),
    Case("info-bad-arguments", function=bad_arguments),
]
