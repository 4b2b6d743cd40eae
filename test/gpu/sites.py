"""What differs between sites: a driver that hides MPS, and an ordinary user's limits."""

from __future__ import annotations

import socket

from runner import Case, Context

OLD_DRIVER = {"FAKECUDA_VERSION": 12020, "CUDA_MPS_PIPE_DIRECTORY": "@TMP@/"}
# The fake's kernels are a thread's work, so they need far longer than a GPU's.
PATIENT = {"pml_smipc_tuning": "waiter_timeout=2ms,waiter_linger=1ms,waiter_lifetime=5ms"}


def old_driver_under_mps(context: Context) -> None:
    """A socket stands for the daemon. Once closed, it leaves its file as a killed daemon does."""
    info = [context.bin / "smipc-info"]
    context.run(info, status=None, expect=["MPS is not running"])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as daemon:
        daemon.bind(str(context.tmp / "control"))
        daemon.listen()
        context.run(info, status=None, expect=["MPS is running"])
        context.run(["test/gpu/waiting", "it_serves_where_it_may"], 2, mca=PATIENT)
    context.run(info, status=None, expect=["MPS is not running"])


def shortage(test: str, need: str) -> Case:
    return Case(
        f"ordinary-user/{test}",
        ["test/gpu/shortage", test],
        ranks=2,
        needs=[need],
        expect=["smipc: .*ulimit.-?n"],
        reject=["smipc: (?!.*ulimit.-?n)"],
        ordinary_user=True,
    )


CASES = [
    Case("mps-old-driver", function=old_driver_under_mps, needs=["fake"], env=OLD_DRIVER),
    Case("mps-daemon-agrees-with-driver", ["test/gpu/mps"], ranks=1, needs=["real"]),
    shortage("too_many_in_flight", "gpu"),
    shortage("the_sender_has_none_left", "fake"),
    shortage("the_receiver_has_none_left", "fake"),
]
