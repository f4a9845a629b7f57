"""Times forward plus backward for each case and peer, and prints the tables and the targets."""

import argparse
import contextlib
import platform
import statistics
import sys
import time
from pathlib import Path

import numpy as np

from . import report
from .cases import SUITES, Case
from .model_ops import Array
from .report import Result
from .worker import Worker


def check_agreement(case: Case, peer: str, value: Array, ours: Array) -> None:
    # Peers add in other orders, and some keep a bfloat16 running total.
    tolerance = 0.1 if case.variant == "bfloat16" else 1e-3
    if value.shape != ours.shape or not np.allclose(value, ours, rtol=tolerance, atol=1e-5):
        raise RuntimeError(f"{case.label}: {peer}'s forward value is not ours, so it is not timed")


def race(case: Case, workers: list[Worker], rounds: int, budget: float) -> Result:
    runners, ours = [], None
    for worker in workers:
        has_op, value = worker.ask("prepare", case)
        ours = value if ours is None else ours
        if value is not None:
            check_agreement(case, worker.peer, value, ours)
        runners += [worker] if has_op else []
    times: dict[str, list[float]] = {worker.peer: [] for worker in runners}
    for turn in range(rounds):
        # Alternating rounds give every peer the same share of the machine's moods.
        for worker in runners if turn % 2 == 0 else reversed(runners):
            time.sleep(0.02)  # The last peer's threads are still spinning.
            times[worker.peer].append(worker.ask("seconds", budget))
    peaks = {w.peer: w.ask("peak_bytes") for w in runners if w.peer in report.WEIGHED}
    return Result(case, {peer: statistics.median(some) for peer, some in times.items()}, peaks)


def processor() -> str:
    with contextlib.suppress(OSError, IndexError):
        return (
            Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip("\t: ")
        )
    return platform.processor()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", action="append", choices=list(SUITES), help="default: all")
    parser.add_argument("--match", default="", help="only cases whose label holds this text")
    parser.add_argument("--without", action="append", default=[], help="a peer to leave out")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--budget", type=float, default=0.06, help="seconds for a peer's round")
    parser.add_argument("--shrink", type=int, default=1, help="divide the large sizes by this")
    parser.add_argument("--chart", type=Path, help="write the common suite's chart here")
    args = parser.parse_args()

    workers: dict[str, Worker] = {}
    versions: dict[str, str | None] = {}
    try:
        for suite in args.suite or SUITES:
            cases, peers = SUITES[suite]
            for peer in peers:
                if peer not in workers and peer not in args.without:
                    workers[peer] = Worker(peer)
                    versions[peer] = workers[peer].ask("version")
            present = [workers[peer] for peer in peers if versions.get(peer)]
            results = []
            for case in cases:
                if args.match in case.label:
                    print(f"{suite}: {case.label}", file=sys.stderr)
                    sized = case.scaled(1 / args.shrink)
                    results.append(race(sized, present, args.rounds, args.budget))
            if results:
                print(report.section(suite, results), flush=True)
            if args.chart and suite == "common":
                report.draw_chart(results, args.chart)
    finally:
        for worker in workers.values():
            worker.close()
    found = ", ".join(f"{peer} {version or 'NOT INSTALLED'}" for peer, version in versions.items())
    print(f"{processor()}; {found}")


if __name__ == "__main__":
    main()
