"""Our optimizers against `torch.optim`'s: `python -m benchmarks.optimizers`."""

import statistics
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import tfgrad_torch as tg

from .gradients_overhead import alternate
from .race.report import table, target
from .race.torch_peers import peak_bytes

# Ours with its options, and PyTorch's nearest.
PAIRS: list[tuple[str, dict[str, Any], str, dict[str, Any]]] = [
    ("SGD", {"momentum": 0.9}, "SGD", {"momentum": 0.9}),
    ("Adam", {}, "Adam", {}),
    ("AdamW", {}, "AdamW", {}),
    ("Adagrad", {}, "Adagrad", {}),
    ("RMSprop", {}, "RMSprop", {}),
    ("Adadelta", {}, "Adadelta", {}),
    ("Adamax", {}, "Adamax", {}),
    ("Nadam", {}, "NAdam", {}),
]
FUSED = ("SGD", "Adam", "AdamW", "Adagrad")
# The shapes of a ResNet18, of six Transformer layers, and of a small perceptron.
MODELS: dict[str, list[tuple[int, ...]]] = {
    "ResNet18": [s for c in (64, 128, 256, 512) for s in [(c, c, 3, 3), (c,), (c,)] * 4],
    "Transformer": [*[(256, 256), (256,)] * 4, (1024, 256), (1024,), (256, 1024), *[(256,)] * 5]
    * 6,
    "perceptron": [(784, 256), (256,), (256, 128), (128,), (128, 10), (10,)],
}


def medians(calls: Mapping[str, Callable[[], object]], rounds: int = 21) -> dict[str, float]:
    return {name: statistics.median(times) for name, times in alternate(calls, rounds).items()}


def weights_with_gradients(shapes: list[tuple[int, ...]]) -> list[Tensor]:
    weights = [torch.randn(shape, requires_grad=True) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    return weights


def dense_steps() -> None:
    rows, leads = [], {"fused": [], "foreach": []}  # type: ignore[var-annotated]
    for model, shapes in MODELS.items():
        for name, options, peer, peer_options in PAIRS:
            ours = getattr(tg.keras.optimizers, name)(weights_with_gradients(shapes), **options)
            calls = {"ours": ours.step}
            for way in ("foreach", "fused")[: 1 + (peer in FUSED)]:
                weights = weights_with_gradients(shapes)
                calls[way] = getattr(torch.optim, peer)(weights, **peer_options, **{way: True}).step
            times = medians(calls, 301 if model == "perceptron" else 21)
            leads[way].append(times[way] / times["ours"])
            cells = [f"{1e3 * times[k]:.2f}" if k in times else "" for k in ("ours", *leads)]
            rows.append([f"{name}, {model}", *cells, f"{leads[way][-1]:.2f}×"])
    print(table(["dense step, ms", "ours", *leads, "lead"], rows))
    print(target("Over `fused=True`, at worst", min(leads["fused"]), 0.9))
    print(target("Over `foreach=True` where nothing is fused, at worst", min(leads["foreach"]), 2))


def sparse_step(rows: int, make: Any, look_up: Any = tg.nn.embedding_lookup) -> Callable[[], None]:
    weight, ids = torch.randn(rows, 32, requires_grad=True), torch.randint(rows, (8192,))
    upstream = torch.randn(8192, 32)
    optimizer = make([weight])

    def step() -> None:
        optimizer.zero_grad()
        look_up(weight, ids).backward(upstream)
        optimizer.step()

    return step


def sparse_steps() -> None:
    calls = {}
    for rows in (10**5, 10**6):
        calls[f"ours {rows}"] = sparse_step(rows, tg.keras.optimizers.Adagrad)
        calls[f"peer {rows}"] = sparse_step(
            rows, torch.optim.Adagrad, lambda w, i: F.embedding(i, w, sparse=True)
        )
    times = medians(calls, 101)
    sizes = [(rows, times[f"ours {rows}"], times[f"peer {rows}"]) for rows in (10**5, 10**6)]
    lines = [
        [
            f"{n:,} × 32",
            f"{1e3 * ours:.2f}",
            f"{1e3 * peer:.2f}",
            f"{peak_bytes(calls[f'ours {n}']) / 2**20:.1f}",
        ]
        for n, ours, peer in sizes
    ]
    print("\n" + table(["8,192 ids and Adagrad, ms", "ours", "PyTorch", "our peak, MiB"], lines))
    print(target("Ten times the table", sizes[1][1] / sizes[0][1], 2, at_most=True))
    print(target("Over PyTorch's, at worst", min(peer / ours for _, ours, peer in sizes), 1.5))


def adam_on_a_table() -> None:
    """Adam moves every row, named or not. Keras 3's also squares repeated rows one by one."""
    homes = {"default": tg.keras.optimizers, "Keras 3": tg.compat("2.22").keras.optimizers}
    times = medians({name: sparse_step(500_000, home.Adam) for name, home in homes.items()})
    cells = [f"{1e3 * seconds:.2f}" for seconds in times.values()]
    print("\n" + table(["8,192 ids and Adam, ms", *homes], [["500,000 × 32", *cells]]))
    ratio = times["Keras 3"] / times["default"]
    print(target("Keras 3's time over the default's", ratio, 1.5, at_most=True))


if __name__ == "__main__":
    dense_steps()
    sparse_steps()
    adam_on_a_table()
