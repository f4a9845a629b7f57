"""Runs the stages in turn within a time limit, and ends with one table. It needs no network.

Each stage is a process of its own, so that a fault in one loses nothing of the others.
"""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import report, stages

STAGES = ("build", "test", "sanitize", "bench")
MOST_COMPILERS = 8


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=(*STAGES, "profile"), default=STAGES)
    parser.add_argument("--cases", default="", help="a regular expression for the cases to time")
    parser.add_argument("--seconds", type=float, default=560, help="the limit for the whole run")
    parser.add_argument("--build", type=Path, default=stages.ROOT / "build/gpu", help="a folder")
    parser.add_argument("--logs", type=Path, help="a folder; by default, logs/ in that of --build")
    parser.add_argument(
        "--rehearse",
        action="store_true",
        help="go through every stage on the CPU, on tiny inputs; the figures mean nothing",
    )
    return parser.parse_args()


def run_side_by_side(
    runner: stages.Runner, options: argparse.Namespace, seconds: float
) -> list[stages.Outcome]:
    """All that is not timed: the checks, and filling torch.compile's cache for the benchmark."""
    cores = os.cpu_count() or 1
    compilers = min(max(cores // 2, 1), MOST_COMPILERS) * ("bench" in options.stages)
    with ThreadPoolExecutor(cores) as pool:
        checks = []
        if "test" in options.stages:
            checks += [pool.submit(runner.test, name, seconds) for name in stages.SUITES]
        if "sanitize" in options.stages:
            checks += [pool.submit(runner.sanitize, t, seconds) for t in stages.SANITIZER_TOOLS]
        # Their outcomes do not count: the benchmark compiles whatever they leave.
        for i in range(compilers):
            share = [f"--cases={options.cases}", "--share", str(i), str(compilers)]
            pool.submit(runner.measure, f"compile-{i}", "compile", share, seconds)
    return [check.result() for check in checks]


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
        outcomes.append(runner.measure("machine", "probe", [], seconds_left()))
    if all(outcome.passed for outcome in outcomes):
        limit = seconds_left() * (0.6 if "bench" in options.stages else 1)
        outcomes += run_side_by_side(runner, options, limit)
        cases = f"--cases={options.cases}"
        if "bench" in options.stages:
            arguments = [cases, f"--results={results}"]
            outcomes.append(runner.measure("benchmark", "time", arguments, seconds_left()))
        if "profile" in options.stages:
            outcomes.append(runner.measure("profile", "profile", [cases], seconds_left()))

    rows = [report.Row.from_json(line) for line in results.read_text().splitlines()]
    table = report.table(outcomes, rows)
    (logs / "table.txt").write_text(table + "\n")
    print(f"\n{table}")
    return 0 if all(outcome.passed is not False for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
