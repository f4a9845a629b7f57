"""Prints the time of a training step of each model, for each way to run it."""

import argparse
import contextlib
import functools
import statistics
import sys
import time
import tracemalloc

import tfgrad_torch as tg

from .by_hand import NETWORKS
from .originals import MODELS, keras, layers
from .runners import BY_HAND, FUNCTION, XLA, Runner, seconds

FORMS = ["flat", "modules"]
Times = dict[str, float]


def in_turns(runners: dict[str, Runner], rounds: int) -> Times:
    """So that a noisy machine slows them alike. The first step of a turn only fills the caches."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            times[name] += [runner.step() for _ in range(3)][1:]
    return {name: statistics.median(taken) for name, taken in times.items()}


def race(name: str, compiled: list[str], rounds: int) -> Times:
    model, batch = MODELS[name]()
    ports = dict.fromkeys([FUNCTION, *[BY_HAND] * (name in NETWORKS), *[XLA] * bool(compiled)])
    for form in FORMS:
        start = time.perf_counter()
        ports[form] = tg.from_tensorflow(model, batch, modules=form == "modules")
        print(f"{name}, {form}: converted in {time.perf_counter() - start:.1f} s", file=sys.stderr)
    ports |= {f"{form}, compiled": ports[form] for form in compiled}
    with contextlib.ExitStack() as stack:
        runners = {}
        for kind, port in ports.items():
            runners[kind] = stack.enter_context(contextlib.closing(Runner(name, kind, batch, port)))
            print(f"{name}, {kind}: first step in {runners[kind].step():.1f} s", file=sys.stderr)
        return in_turns(runners, rounds)


def report(times: dict[str, Times], compiled: list[str]) -> None:
    print("| ms | " + " | ".join(times) + " | geometric mean |")
    print("| --- " + "| ---: " * (len(times) + 1) + "|")
    for kind in dict.fromkeys(kind for each in times.values() for kind in each):
        cells = [f"{each[kind] * 1e3:.0f}" if kind in each else "" for each in times.values()]
        print(f"| {kind} | {' | '.join(cells)} | |")
    pairs = [("flat", FUNCTION), ("modules", FUNCTION), ("modules", BY_HAND)]
    pairs += [(f"{form}, compiled", peer) for form in compiled for peer in (form, XLA)]
    for ours, peer in pairs:
        leads = {name: each[peer] / each[ours] for name, each in times.items() if peer in each}
        if leads:
            cells = [f"{leads[name]:.2f}×" if name in leads else "" for name in times]
            mean = statistics.geometric_mean(leads.values())
            print(f"| lead of {ours} over {peer} | {' | '.join(cells)} | {mean:.2f}× |")


def scaling() -> None:
    print("| layers | converting, s | Python's peak memory, MiB |\n| --- | --- | --- |")
    for depth in (25, 100, 400):
        stack = [
            layer for _ in range(depth) for layer in (layers.Dense(8), layers.BatchNormalization())
        ]
        convert = functools.partial(
            tg.from_tensorflow, keras.Sequential([keras.Input([8]), *stack])
        )
        taken = seconds(convert)
        tracemalloc.start()
        convert()
        print(f"| {len(stack)} | {taken:.1f} | {tracemalloc.get_traced_memory()[1] / 2**20:.0f} |")
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument(
        "--compiled", action="append", default=[], choices=FORMS, help="also torch.compile and XLA"
    )
    parser.add_argument("--scaling", action="store_true", help="only the cost of converting")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if options.scaling:
        scaling()
        return
    times = {name: race(name, options.compiled, options.rounds) for name in options.models}
    report(times, options.compiled)


if __name__ == "__main__":
    main()
