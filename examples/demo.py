"""Shows the usual PyTorch spellings going wrong beside ours, then trains a model through ours."""

from collections.abc import Callable

import torch
from torch import Tensor

import tfgrad_torch as tg

Function = Callable[[Tensor], Tensor]


def compare(title: str, values: list[float], usual: Function, ours: Function) -> None:
    print(f"{title}, at x = {values}")
    for label, function in (("PyTorch", usual), ("tfgrad_torch", ours)):
        x = torch.tensor(values, requires_grad=True)
        y = function(x).sum()
        (gradient,) = torch.autograd.grad(y, x)
        print(
            f"  {label:13} sum {y.item():<8.4g} gradient {[round(g, 3) for g in gradient.tolist()]}"
        )


def show_differences() -> None:
    compare(
        "1 / x, or 0 where x is 0",
        [2.0, 0.0],
        lambda x: torch.where(x == 0, 0, 1 / x),
        lambda x: tg.div_no_nan(1, x),
    )
    compare("x log x", [0.5, 0.0], lambda x: torch.xlogy(x, x), lambda x: tg.xlogy(x, x))
    same = torch.tensor([0, 0])
    compare(
        "The maximum of a segment",
        [0.0, -1.0],
        lambda x: torch.zeros(1).scatter_reduce(0, same, x, "amax", include_self=False),
        lambda x: tg.segment_max(x, same),
    )
    compare(
        "Two writes to one row, of which the last wins",
        [5.0, 7.0],
        lambda x: torch.zeros(1).index_put((same,), x),
        lambda x: tg.dynamic_stitch([same], [x]),
    )


def train() -> None:
    """A noisy-OR model: a bag of points is positive if any point is; only bags have labels."""
    torch.manual_seed(0)
    bags = torch.randint(256, (1024,)).sort().values
    points = torch.randn(1024, 2)
    is_hit = (points.sum(1) > 1.2).float()
    labels = tg.segment_max(is_hit, bags, num_segments=256)
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.2)

    print("\nLearning which points are hits from the labels of their bags")
    for step in range(201):
        misses = torch.sigmoid(-model(points)).squeeze(1)
        # An empty bag has a product of exactly 1, so the loss meets 0·log 0 at every step.
        all_miss = tg.segment_prod(misses, bags, num_segments=256)
        loss = -(tg.xlogy(labels, 1 - all_miss) + tg.xlogy(1 - labels, all_miss)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            accuracy = ((misses < 0.5) == is_hit).float().mean()
            print(f"  step {step:3}  loss {loss.item():.4f}  accuracy {accuracy.item():.3f}")


if __name__ == "__main__":
    show_differences()
    train()
