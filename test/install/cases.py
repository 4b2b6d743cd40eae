"""Building, installing and launching, as a user does them."""

import os

from runner import Case

from . import (
    conda,
    configure,
    detection,
    launcher,
    mismatch,
    mps,
    packages,
    plugin,
    site_mpi,
    smipc_exec,
    users,
    wrappers,
)

# The cases that configure smipc anew are slow. This variable asks for them without --full.
SLOW = not os.environ.get("SMIPC_TEST_PACKAGES")

CASES = [
    *(Case(f"smipc-run/{test.__name__}", function=test) for test in launcher.TESTS),
    # real_daemon knows its server by name, and the others' mocks have that name too.
    *(Case(f"smipc-run/mps/{test.__name__}", function=test, lock="mps") for test in mps.TESTS),
    Case("smipc-run/mps/standard_input", function=mps.standard_input, needs=["stdin"], lock="mps"),
    Case("smipc-run/mps/real_daemon", function=mps.real_daemon, needs=["real"], lock="mps"),
    *(Case(f"smipc-exec/{test.__name__}", function=test) for test in smipc_exec.TESTS),
    Case("smipc-exec/slurm", function=smipc_exec.under_slurm, full=True),
    *users.cases(),
    *(Case(f"plugin/{test.__name__}", function=test) for test in plugin.TESTS),
    Case("plugin/foreign_open_mpi", function=plugin.foreign_open_mpi, needs=["foreign"]),
    *(Case(f"mismatch/{test.__name__}", function=test) for test in mismatch.TESTS),
    *(Case(f"wrappers/{test.__name__}", function=test) for test in wrappers.TESTS),
    Case("detection/memory_kinds", function=detection.memory_kinds, needs=["gpu"]),
    Case("detection/plain_mpirun", function=detection.memory_kinds_under_mpirun, needs=["gpu"]),
    Case("detection/no_driver", function=detection.memory_kinds_without_driver, needs=["fake"]),
    Case("detection/ompi_info", function=detection.ompi_info),
    Case("detection/julia", function=detection.julia),
    *(Case(f"site-mpi/{test.__name__}", function=test) for test in site_mpi.TESTS),
    Case("site-mpi/debug_headers", function=site_mpi.debug_headers, timeout=900, full=True),
    Case("site-mpi/tarball", function=site_mpi.tarball, needs=["site"], timeout=1800, full=True),
    *(Case(f"configure/{test.__name__}", function=test, full=SLOW) for test in configure.TESTS),
    *(
        Case(f"package/{test.__name__}", function=test, timeout=1800, lock="package", full=SLOW)
        for test in packages.TESTS
    ),
    Case("mismatch/pypi", function=mismatch.pypi, needs=["conda"], timeout=600),
    Case(
        "conda/package",
        function=conda.package,
        needs=["conda", "gpu"],
        timeout=3600,
        lock="package",
    ),
]
