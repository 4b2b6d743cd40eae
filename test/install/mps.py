"""smipc-run --mps. All but the last case use a mock of NVIDIA's control program."""

from __future__ import annotations

import contextlib
import json
import os
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from runner import NONZERO, Context, check
from runner.case import Settings, Word
from runner.process import Process

from .common import MPIRUN_OPTIONS, STATS, copy_tree, remote_launch, transfer, write_script

CONTROL = "nvidia-cuda-mps-control"
PIPES = "CUDA_MPS_PIPE_DIRECTORY"
# MOCK_FAULT is one of: refuses, dies and hangs at the start; busy, when told to quit.
MOCK = r"""
pipes=${CUDA_MPS_PIPE_DIRECTORY:-/nonexistent}
case $1 in
-d)
    printf %s "$pipes" > "$MOCK/pipes"
    printf %s "${CUDA_VISIBLE_DEVICES-unset}" > "$MOCK/devices"
    stat -c %a "$pipes" "$CUDA_MPS_LOG_DIRECTORY" "$pipes/.." > "$MOCK/modes"
    case $MOCK_FAULT in
    refuses) echo "the mock refuses" >&2; exit 1 ;;
    dies) echo "the mock died" > "$CUDA_MPS_LOG_DIRECTORY/control.log"; exit 0 ;;
    esac
    setsid "$0" -f &
    echo $! > "$MOCK/daemon"
    until [ -e "$pipes/control" ]; do sleep 0.01; done
    [ "$MOCK_FAULT" != hangs ] || exec sleep 600
    ;;
-f)
    [ "$MOCK_FAULT" != busy ] || trap '' TERM
    touch "$pipes/control"
    while [ -d "$MOCK" ] && [ ! -e "$MOCK/quit" ]; do sleep 0.02; done
    ;;
*)
    read -r request
    [ -e "$pipes/control" ] || { echo "Cannot find MPS control daemon process"; exit 1; }
    [ "$request" = quit ] || exit 0
    [ "$MOCK_FAULT" != busy ] || exec sleep 600
    touch "$MOCK/quit"
esac
"""
WAITING_RANK = 'trap "echo got USR1" USR1; echo ready; while :; do sleep 0.05; done'
RECORDER = """
import signal
awaited = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("ready", flush=True)
number = None
while number != signal.SIGTERM:
    number = signal.sigwait(awaited)
    print(signal.Signals(number).name, flush=True)
raise SystemExit(42)
"""


def is_alive(pid: int) -> bool:
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())  # a zombie's is empty
    except OSError:
        return False


def eventually(context: Context, condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + context.case.timeout * context.setup.timeout_scale
    while not condition():
        check(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.02)


def job(context: Context, *program: Word) -> list[Word]:
    return [context.setup.smipc_run, "--mps", *MPIRUN_OPTIONS, "-n", 1, *program]


class Mock:
    """What the mock noted during one job."""

    def __init__(self, context: Context, **settings: Word | None) -> None:
        self.notes = context.tmp / f"mock{len(list(context.tmp.glob('mock*')))}"
        write_script(self.notes / CONTROL, MOCK)
        self.env: Settings = {
            "PATH": f"{self.notes}:{os.environ['PATH']}",
            "MOCK": self.notes,
            PIPES: None,
            **settings,
        }

    def has(self, name: str) -> bool:
        return (self.notes / name).exists()

    def read(self, name: str) -> str:
        return (self.notes / name).read_text()

    def is_removed(self) -> bool:
        running = self.has("daemon") and is_alive(int(self.read("daemon")))
        return not running and not Path(self.read("pipes")).parent.exists()

    def require_clean_end(self) -> None:
        check(self.has("quit"), "the daemon was not told to quit")
        check(self.is_removed(), "the daemon or its directory is left")


@contextlib.contextmanager
def waiting_job(context: Context, mock: Mock, *wrapper: Word) -> Iterator[Process]:
    process = context.start([*wrapper, *job(context, "sh", "-c", WAITING_RANK)], env=mock.env)
    eventually(context, lambda: "ready" in process.output(), "the rank runs")
    yield process
    # Before Context.finish, which would kill them.
    eventually(context, lambda: not process.members(), "the job's processes have ended")


def serves_the_job(context: Context) -> None:
    mock = Mock(context)
    rank = f'test -e "${PIPES}/control" && printf "[%s]" "$@"; exit 42'
    context.run(
        job(context, "sh", "-c", rank, "sh", "--mps", "a $b"),
        env=mock.env,
        status=42,
        expect=[r"^\[--mps\]\[a \$b\]"],
        reject=["smipc-run:"],
    )
    check(mock.read("modes").split() == ["700"] * 3, f"the modes are {mock.read('modes')}")
    mock.require_clean_end()


def standard_input(context: Context) -> None:
    mock = Mock(context)
    words = job(context, "cat")
    context.run(["sh", "-c", 'echo input | "$@"', "sh", *words], env=mock.env, expect=["^input$"])
    mock.require_clean_end()


def option_of_the_program(context: Context) -> None:
    mock = Mock(context)
    context.run(["echo", "--mps"], 1, env=mock.env, expect=["^--mps$"])
    check(not mock.has("pipes"), "a daemon was started")


def mpirun_fails(context: Context) -> None:
    mock = Mock(context)
    context.run(job(context, "--no-such-option"), env=mock.env, status=NONZERO)
    mock.require_clean_end()


def signals(context: Context) -> None:
    """The ranks end too: mpirun would abandon them if a signal reached it twice."""
    for send, number in (
        (os.kill, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        (os.kill, signal.SIGHUP),
        (os.killpg, signal.SIGINT),
    ):
        mock = Mock(context)
        # As after & in a script.
        ignoring = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"] if send is os.kill else []
        with waiting_job(context, mock, "env", "--default-signal", *ignoring) as process:
            send(process.pid, number)
            check(process.wait(context.case.timeout), f"no failure after {number.name}")
            mock.require_clean_end()


def signal_for_the_ranks(context: Context) -> None:
    mock = Mock(context)
    with waiting_job(context, mock) as process:
        os.killpg(process.pid, signal.SIGUSR1)
        eventually(context, lambda: "got USR1" in process.output(), "the rank has the signal")
        check(not mock.has("quit"), "the daemon ended before the job")
        os.kill(process.pid, signal.SIGTERM)
    count = process.output().count("got USR1")
    check(count == 1, f"the rank got the signal {count} times")
    mock.require_clean_end()


def signals_at_once(context: Context) -> None:
    """Each arrives once, whether it is sent to smipc-run or to its group."""
    mock = Mock(context)
    write_script(mock.notes / "mpirun", f'exec "{sys.executable}" -c "$RECORDER"')
    smipc_run = copy_tree(context, "recording")
    script = smipc_run.read_text()
    smipc_run.write_text(re.sub("(?m)^mpirun=.*", f"mpirun='{mock.notes}/mpirun'", script))
    process = context.start([smipc_run, "--mps"], env={**mock.env, "RECORDER": RECORDER})
    eventually(context, lambda: "ready" in process.output(), "mpirun's stand-in runs")
    expected: list[str] = []

    def have_arrived() -> bool:
        return process.output().count("SIGALRM") == expected.count("SIGALRM")

    for first, second in [(os.kill, os.kill), (os.killpg, os.kill), (os.kill, os.killpg)] * 2:
        first(process.pid, signal.SIGUSR1)
        second(process.pid, signal.SIGUSR2)
        # Signals are taken in the order of their numbers, so this one shows that all is settled.
        os.kill(process.pid, signal.SIGALRM)
        expected += ["SIGUSR1", "SIGUSR2", "SIGALRM"]
        eventually(context, have_arrived, "the signals have arrived")
    os.kill(process.pid, signal.SIGTERM)
    got = re.findall(r"SIG\w+", context.finish(process).require(42).output)
    check(sorted(got) == sorted([*expected, "SIGTERM"]), f"mpirun got {got}")
    mock.require_clean_end()


def killed(context: Context) -> None:
    mock = Mock(context)
    with waiting_job(context, mock) as process:
        os.kill(process.pid, signal.SIGKILL)
        eventually(context, mock.is_removed, "the daemon is removed")
    mock.require_clean_end()

    mock = Mock(context)
    with waiting_job(context, mock) as process:
        process.kill()
        eventually(context, mock.is_removed, "the daemon is removed")
    mock.require_clean_end()


def daemon_will_not_quit(context: Context) -> None:
    mock = Mock(context, MOCK_FAULT="busy", SMIPC_MPS_TIMEOUT=2)
    context.run(job(context, "true"), env=mock.env)
    check(mock.has("daemon") and mock.is_removed(), "the daemon or its directory is left")


def daemon_will_not_start(context: Context) -> None:
    for fault, cause in (("refuses", ["mock refuses"]), ("dies", ["mock died"]), ("hangs", [])):
        mock = Mock(context, MOCK_FAULT=fault, SMIPC_MPS_TIMEOUT=2)
        expect = [*cause, "did not start", "omit --mps"]
        context.run(job(context, "touch", "ran"), env=mock.env, status=1, expect=expect)
        check(mock.is_removed() and not (context.tmp / "ran").exists(), f"when it {fault}")
    mock = Mock(context, SMIPC_MPS_TIMEOUT="soon")
    context.run(job(context, "true"), env=mock.env, status=1, expect=["SMIPC_MPS_TIMEOUT takes"])


def no_control_program(context: Context) -> None:
    folder = context.tmp / "bin"
    script = 'mkdir "$0" && for p; do ln -s "$(command -v "$p")" "$0"; done'
    context.run(["sh", "-c", script, folder, "bash", "env", "readlink"])
    expect = [f"needs {CONTROL}.*PATH"]
    context.run(job(context, "true"), env={"PATH": folder}, status=1, expect=expect)


def daemon_of_the_user(context: Context) -> None:
    theirs = context.tmp / "theirs"
    theirs.mkdir()
    show = job(context, "printenv", PIPES)

    def require_private_daemon() -> None:
        mock = Mock(context, CUDA_MPS_PIPE_DIRECTORY=theirs)
        context.run(show, env=mock.env, expect=[r"/smipc-mps\.\w+/pipe$"])
        mock.require_clean_end()

    require_private_daemon()
    (theirs / "control").touch()
    mock = Mock(context, CUDA_MPS_PIPE_DIRECTORY=theirs)
    context.run(show, env=mock.env, expect=["already running", "/theirs$"])
    check(not mock.has("pipes") and not mock.has("quit"), "the daemon was not left alone")
    if os.geteuid() == 0:
        os.chown(theirs / "control", 1, 1)
        require_private_daemon()


def visible_devices(context: Context) -> None:
    for devices, of_daemon in (("2,0", "unset"), ("GPU-8932f937,GPU-1", "GPU-8932f937,GPU-1")):
        mock = Mock(context, CUDA_VISIBLE_DEVICES=devices)
        show = job(context, "printenv", "CUDA_VISIBLE_DEVICES")
        context.run(show, env=mock.env, expect=[f"^{devices}$"])
        check(mock.read("devices") == of_daemon, f"the daemon had {mock.read('devices')}")


def long_tmpdir(context: Context) -> None:
    folder = context.tmp / ("long" * 25)
    folder.mkdir()
    mock = Mock(context, TMPDIR=folder)
    context.run([context.setup.smipc_run, "--mps", "--version"], env=mock.env)
    check(len(f"{mock.read('pipes')}/control_privileged") < 108, "no socket fits that path")
    mock.require_clean_end()


def remote_node(context: Context) -> None:
    mock = Mock(context)
    report = f'echo "$OMPI_MCA_pml ${{{PIPES}-without}}"'
    words = job(context, *remote_launch(context), "sh", "-c", report)
    context.run(words, env=mock.env, expect=["^smipc without$"])
    mock.require_clean_end()


def real_daemon(context: Context) -> None:
    for program in (CONTROL, "pgrep"):
        context.need_program(program)
    env: Settings = {PIPES: context.tmp}  # no daemon is there, whatever else the node runs
    rank = f'printf %s "${PIPES}" > pipes; "$0" -f json > report; pgrep -n nvidia-cuda-mps > pid'
    context.run(job(context, "sh", "-c", rank, context.bin / "smipc-info"), env=env)
    check(not Path((context.tmp / "pipes").read_text()).parent.exists(), "the directory is left")
    check(not is_alive(int((context.tmp / "pid").read_text())), "the server still runs")
    mps = json.loads((context.tmp / "report").read_text())["checks"]["mps"]
    check(mps["status"] == "ok", str(mps))

    words = [context.setup.smipc_run, "--mps", *transfer(context), "memory=device:device"]
    context.run(words, env=env, mca=STATS, expect=[r"ipc_messages [1-9]"])


TESTS = [
    serves_the_job,
    option_of_the_program,
    mpirun_fails,
    signals,
    signal_for_the_ranks,
    signals_at_once,
    killed,
    daemon_will_not_quit,
    daemon_will_not_start,
    no_control_program,
    daemon_of_the_user,
    visible_devices,
    long_tmpdir,
    remote_node,
]
