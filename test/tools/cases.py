"""smipc-bench, smipc-info, smipc-links, contrib/compare and the totals of the counters."""

from runner import internal
from tools import bench_cases, compare_cases, info_cases, links_cases
from tools import host_cases, side_cases, totals_cases

ALL = [*bench_cases.CASES, *info_cases.CASES, *links_cases.CASES, *compare_cases.CASES,
       *side_cases.CASES, *host_cases.CASES]
FACING_MPI = ("bench-host", "bench-gpu", "bench-queued", "info-without-gpu", "compare-real-launches",
              "bench-one-sided", "bench-types", "bench-without-16-bit-types")

CASES = [
    *totals_cases.CASES,
    *(case for case in ALL if case.name in FACING_MPI),
    *internal(*(case for case in ALL if case.name not in FACING_MPI)),
]
