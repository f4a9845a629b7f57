"""What the gradient policies cost: `python -m benchmarks.gradients_overhead`."""

import functools
import statistics
import time
from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

import tfgrad_torch as tg

from .race.report import target

LAYERS = 100


def alternate(calls: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, list[float]]:
    """The seconds of each call in each round. The order rotates, so that drift hits all alike."""
    names = list(calls)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    for name in names:
        calls[name]()  # Warms up.
    for index in range(rounds):
        first = index % len(names)
        for name in names[first:] + names[:first]:
            start = time.perf_counter()
            calls[name]()
            seconds[name].append(time.perf_counter() - start)
    return seconds


def backward_pass(width: int, batch: int, rounds: int) -> None:
    model = nn.Sequential()
    for _ in range(LAYERS):
        layer = nn.Linear(width, width)
        # Keeps the gradients out of the subnormal range, where arithmetic is slow.
        nn.init.orthogonal_(layer.weight)
        model.append(layer).append(nn.Tanh())
    parameters = list(model.parameters())
    with tg.GradientTape(persistent=True) as tape:
        loss = model(torch.randn(batch, width)).square().mean()
    seconds = alternate(
        {
            "torch.autograd.grad": lambda: torch.autograd.grad(loss, parameters, retain_graph=True),
            "gradients": lambda: tg.gradients(loss, parameters, create_graph=False),
            "GradientTape.gradient": lambda: tape.gradient(loss, parameters),
        },
        rounds,
    )
    print(f"\n{LAYERS} layers of width {width}, batch {batch}: medians of {rounds} rounds")
    for name, times in seconds.items():
        pairs = zip(times, seconds["torch.autograd.grad"], strict=True)
        overhead = statistics.median(ours / plain for ours, plain in pairs) - 1
        print(f"  {name:<22} {statistics.median(times) * 1e3:7.2f} ms  {overhead:+6.1%}")


def loop_and_gradients(turns: int) -> None:
    x, w = torch.ones(4, requires_grad=True), torch.ones(4, requires_grad=True)

    def body(i: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        return i + 1, torch.sin(h) + w

    _, y = tg.while_loop(lambda i, h: i < turns, body, (0, x))
    tg.gradients(y, [x, w], create_graph=False)


def gradients_in_every_turn(turns: int) -> None:
    x, w = torch.ones(4, requires_grad=True), torch.ones(4, requires_grad=True)

    def body(i: Tensor, h: Tensor, w: Tensor) -> tuple[Tensor | None, ...]:
        return i + 1, *tg.gradients(torch.sin(h * w), w), w

    tg.while_loop(lambda i, h, w: i < turns, body, (0, x, w))


def loop_scaling(title: str, loop: Callable[[int], None], rounds: int) -> None:
    counts = (2_500, 5_000, 10_000)
    seconds = alternate({str(n): functools.partial(loop, n) for n in counts}, rounds)
    print(f"\n{title}: medians of {rounds} rounds")
    for turns, times in zip(counts, seconds.values(), strict=True):
        median = statistics.median(times)
        print(f"  {turns:>6} turns {median:7.3f} s  {median / turns * 1e6:6.1f} µs a turn")


def skipped_branch(rounds: int) -> None:
    x = torch.randn(32, 64)
    taken, skipped = (
        nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh()) for _ in range(2)
    )

    def step(choose: Callable[..., Tensor]) -> None:
        taken.zero_grad()
        skipped.zero_grad()
        choose(x.sum() < 1e9, lambda: taken(x), lambda: skipped(x)).sum().backward()

    seconds = alternate(
        {
            "cond": lambda: step(tg.cond),
            "if": lambda: step(lambda pred, one, other: one() if pred else other()),
        },
        rounds,
    )
    ours, plain = (1e3 * statistics.median(times) for times in seconds.values())
    print(f"\ncond around two layers, with backward: {ours:.2f} ms, and an `if` {plain:.2f} ms")
    print(target("Time over the `if`'s", ours / plain, 5, at_most=True))


def main() -> None:
    torch.manual_seed(0)
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
    backward_pass(width=8, batch=4, rounds=300)
    backward_pass(width=64, batch=32, rounds=150)
    backward_pass(width=256, batch=64, rounds=60)
    loop_scaling("while_loop, then gradients", loop_and_gradients, rounds=3)
    loop_scaling("while_loop with gradients in its body", gradients_in_every_turn, rounds=1)
    skipped_branch(rounds=300)


if __name__ == "__main__":
    main()
