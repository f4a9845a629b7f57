"""Runs the stages in turn within a time limit, and ends with one table. It needs no network.

Each stage is a process of its own, so that a fault in one loses nothing of the others.
"""

import argparse
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report, stages

STAGES = ("build", "test", "sanitize", "bench")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--cases", default="", help="benchmark only cases with this in their name")
    parser.add_argument("--seconds", type=float, default=560, help="the limit for the whole run")
    parser.add_argument("--build", type=Path, default=stages.ROOT / "build/gpu", help="a folder")
    parser.add_argument("--logs", type=Path, help="a folder; by default, logs/ in that of --build")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="go through every stage on the CPU, on tiny inputs; the figures mean nothing",
    )
    return parser.parse_args()


def main() -> int:
    options = parse_arguments()
    deadline = time.monotonic() + options.seconds
    build = options.build.resolve()
    logs = (options.logs or build / "logs").resolve()
    runner = stages.Runner(logs, build / "libtfgrad.so", options.rehearse)
    outcomes: list[stages.Outcome] = []
    results = logs / "results.jsonl"
    results.write_text("")

    def seconds_left() -> float:
        return max(deadline - time.monotonic(), 1)

    if "build" in options.stages:
        outcomes.append(runner.build(build, seconds_left()))
    if all(outcome.passed for outcome in outcomes):
        # A library without CUDA kernels would pass every test, on the portable ones.
        outcomes.append(runner.probe(seconds_left()))
    if all(outcome.passed for outcome in outcomes):
        checks = [None] * ("test" in options.stages)
        checks_and_tools = [*checks, *stages.SANITIZER_TOOLS * ("sanitize" in options.stages)]
        limit = seconds_left() * (0.45 if "bench" in options.stages else 1)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes += pool.map(lambda tool: runner.test(tool, limit), checks_and_tools)
        if "bench" in options.stages:
            outcomes.append(runner.bench(results, options.cases, seconds_left()))

    rows = [report.Row(**json.loads(line)) for line in results.read_text().splitlines()]
    table = report.table(outcomes, rows)
    (logs / "table.txt").write_text(table + "\n")
    print(f"\n{table}")
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
