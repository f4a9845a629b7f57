"""What is timed: the cases, their seeded inputs, and the suites that group them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]

POINTWISE = ("div_no_nan", "mul_no_nan", "xdivy", "xlogy", "nextafter")
MORE_POINTWISE = ("xlog1py", "reciprocal_no_nan")
MOVES = ("dynamic_stitch", "dynamic_partition")
SCATTER = (*MOVES, "segment_prod", "segment_max", "unsorted_segment_sum", "unsorted_segment_max")
MORE_SCATTER = (
    *("segment_sum", "segment_mean", "segment_min", "unsorted_segment_mean"),
    *("unsorted_segment_sqrt_n", "unsorted_segment_prod", "unsorted_segment_min"),
)
ELEMENTS = 2**22
WIDE, FLAT = 64, 1


@dataclass(frozen=True)
class Case:
    op: str
    width: int = FLAT
    variant: str = ""
    elements: int = ELEMENTS

    @property
    def is_pointwise(self) -> bool:
        return self.op in (*POINTWISE, *MORE_POINTWISE, "chain")

    @property
    def label(self) -> str:
        shape = {WIDE: "wide", FLAT: "flat"}.get(self.width, f"width {self.width}")
        return ", ".join(filter(None, [self.op, "" if self.is_pointwise else shape, self.variant]))


@dataclass
class Inputs:
    """`data` is differentiated; `ids` is not. `size` counts segments, parts or stitched rows."""

    data: list[Array]
    ids: list[Array]
    size: int = 0


def make_inputs(case: Case) -> Inputs:
    rng = np.random.default_rng(0)

    def values(*shape: int) -> Array:
        # Near 1, so that long products neither overflow nor sink into subnormals.
        spread = 1e-3 if case.variant == "one huge segment" else 0.5
        return np.exp(spread * (rng.random(shape, dtype=np.float32) - 0.5))

    if case.is_pointwise:
        shape = (case.elements // 64, 64) if case.elements >= 64 else (case.elements,)
        y_shape = {"scalar operand": (), "row operand": shape[1:]}.get(case.variant, shape)
        x, y = values(*shape), np.asarray(values(*y_shape))
        guard = y if case.op in ("div_no_nan", "mul_no_nan") and y.ndim else x
        if case.op != "chain":
            guard[rng.random(guard.shape) < 0.1] = 0
        return Inputs([x] if case.op == "reciprocal_no_nan" else [x, y], [])

    rows, row = case.elements // case.width, () if case.width == FLAT else (case.width,)
    parts = 1000 if case.variant == "1,000 parts" else min(8, rows // 4)
    if case.op == "dynamic_partition":
        return Inputs([values(rows, *row)], [rng.integers(parts, size=rows)], parts)
    if case.op == "dynamic_stitch":
        targets = np.arange(rows)
        if case.variant == "shuffled":
            targets = rng.permutation(rows)
        elif case.variant == "many duplicates":
            targets = rng.integers(rows // 4, size=rows)
        indices = [targets[m::parts].copy() for m in range(parts)]
        # Rows that share a target are equal, since the peers do not promise which one wins.
        table = values(int(targets.max()) + 1, *row)
        return Inputs([table[index] for index in indices], indices, len(table))

    size = 4 * rows if case.variant == "mostly empty" else max(rows // 16, 2)
    ids = rng.integers(size, size=rows)
    if case.variant == "one huge segment":
        ids[rng.random(rows) < 0.5] = size // 2
    if case.variant != "mostly empty":
        ids[:size] = rng.permutation(size)  # Peers differ on the value of an empty segment.
    data = values(rows, *row)
    if case.variant == "many duplicates":
        data = data.round(1)
    return Inputs([data], [ids if case.op.startswith("unsorted") else np.sort(ids)], size)


def _both_shapes(ops: tuple[str, ...], variant: str = "") -> list[Case]:
    return [Case(op, width, variant) for op in ops for width in (WIDE, FLAT)]


def _cliffs() -> list[Case]:
    segments = SCATTER[len(MOVES) :]
    cases = [Case(op, width) for width in (3, 17, 1024) for op in SCATTER]
    cases += _both_shapes(segments, "one huge segment") + _both_shapes(segments, "mostly empty")
    cases += _both_shapes(MOVES, "1,000 parts") + _both_shapes(MOVES[:1], "shuffled")
    cases += _both_shapes((MOVES[0], "segment_max", "unsorted_segment_max"), "many duplicates")
    cases += _both_shapes(SCATTER, "int32 ids")
    for variant in ("float64", "bfloat16", "strided", "expanded gradient"):
        cases += _both_shapes(SCATTER, variant) + [Case(op, variant=variant) for op in POINTWISE]
    for variant in ("scalar operand", "row operand"):
        cases += [Case(op, variant=variant) for op in POINTWISE]
    return cases


HEADLINE = _both_shapes(SCATTER) + [Case(op) for op in POINTWISE]
EVERY_PEER = ("ours", "eager", "compiled", "torch_scatter", "TensorFlow", "XLA", "copy")

# Each suite's cases, and who runs them.
SUITES: dict[str, tuple[list[Case], tuple[str, ...]]] = {
    "peers": (
        HEADLINE + _both_shapes(MORE_SCATTER) + [Case(op) for op in MORE_POINTWISE],
        EVERY_PEER,
    ),
    "small": ([Case(op, elements=8) for op in POINTWISE + SCATTER], ("ours", "eager")),
    "fusion": ([Case("chain")], ("ours compiled", "compiled", "ours")),
    "cliffs": (_cliffs(), ("ours", "eager")),
    "scaling": (
        [sized for case in HEADLINE for sized in (case, replace(case, elements=10 * ELEMENTS))],
        ("ours", "copy"),
    ),
}
