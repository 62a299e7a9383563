"""Prints the CPU seconds of a run of introgan-plus on each benchmark, without FID."""

import sys
import time

from clgen_bench import run

profile, *benchmarks = sys.argv[1:]
for benchmark in benchmarks:
    input()
    settings, start = {"iterations": 10, "evaluations": 1, "fid.extractor": "none"}, time.process_time()
    run(benchmark, "introgan-plus", profile=profile, settings=settings, device="cpu", out=f"{time.time_ns()}")
    print(time.process_time() - start, flush=True)
