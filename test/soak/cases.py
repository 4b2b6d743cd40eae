"""Short runs of the stress program. docs/testing.md has the long ones."""

from runner import Case, full_tier, internal
from transfer.lanes import across_hosts, over_ucx

SOAK = ["test/soak/soak", "seed=1"]
GPU = [*SOAK, "messages=20000", "kinds=host,pinned,device,device,pool,vmm"]

HOST = Case("host", [*SOAK, "messages=200000"], 4)
HOST_THREADS = Case("host-threads", [*SOAK, "messages=100000", "threads=3"], 2)
DEVICE = Case("device", GPU, 3, needs=["gpu"])
DEVICE_THREADS = Case("device-threads", [*GPU, "threads=2"], 2, needs=["gpu"])
COLLECTIVES = Case(
    "collectives", [*SOAK, "messages=12000", "laps=4", "coll=5", "kinds=host,device"], 3, needs=["gpu"]
)

CASES = [
    HOST_THREADS,
    DEVICE,
    COLLECTIVES,
    *internal(
        HOST,
        full_tier(DEVICE_THREADS),
        over_ucx(HOST_THREADS),
        full_tier(over_ucx(DEVICE)),
        across_hosts(HOST),
    ),
]
