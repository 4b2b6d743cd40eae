"""smipc-bench, smipc-info, smipc-links and contrib/compare."""

from runner import internal
from tools import bench_cases, compare_cases, info_cases, links_cases

ALL = [*bench_cases.CASES, *info_cases.CASES, *links_cases.CASES, *compare_cases.CASES]
FACING_MPI = ("bench-host", "bench-gpu", "bench-queued", "info-without-gpu", "compare-real-launches")

CASES = [
    *(case for case in ALL if case.name in FACING_MPI),
    *internal(*(case for case in ALL if case.name not in FACING_MPI)),
]
