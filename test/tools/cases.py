"""smipc-bench, smipc-info and contrib/compare."""

from tools import bench_cases, compare_cases, info_cases

CASES = [*bench_cases.CASES, *info_cases.CASES, *compare_cases.CASES]
