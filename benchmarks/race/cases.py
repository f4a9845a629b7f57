"""What is timed, on the CPU and on a GPU: the cases, their seeded inputs, and their suites."""

from dataclasses import dataclass, replace

import numpy as np

from .model_ops import MODEL_OPS, SMALL, Array, Rng, Shape, zipf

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
ZIPF = "Zipf ids"


@dataclass(frozen=True)
class Case:
    op: str
    width: int = FLAT
    variant: str = ""
    elements: int = ELEMENTS
    # That of the first input of one of `MODEL_OPS`, for which the three above mean nothing.
    shape: Shape = ()

    @property
    def family(self) -> str:
        return MODEL_OPS[self.op].family if self.shape else ""

    def scaled(self, times: float) -> "Case":
        if self.shape:
            rows = max(int(self.shape[0] * times), 2 if len(self.shape) > 2 else 16)
            return replace(self, shape=(rows, *self.shape[1:]))
        return replace(self, elements=max(int(self.elements * times), 8))

    @property
    def is_pointwise(self) -> bool:
        return self.op in (*POINTWISE, *MORE_POINTWISE, "chain")

    @property
    def label(self) -> str:
        if self.shape:
            return f"{self.op}, {'×'.join(map(str, self.shape))}"
        shape = {WIDE: "wide", FLAT: "flat"}.get(self.width, f"width {self.width}")
        return ", ".join(filter(None, [self.op, "" if self.is_pointwise else shape, self.variant]))


@dataclass
class Inputs:
    """`data` is differentiated; `ids` is not. `size` counts segments, parts or stitched rows."""

    data: list[Array]
    ids: list[Array]
    size: int = 0


def _ids(case: Case, rng: Rng, size: int, count: int) -> Array:
    return zipf(rng, size, count) if case.variant == ZIPF else rng.integers(size, size=count)


def make_inputs(case: Case) -> Inputs:
    rng = np.random.default_rng(0)
    if case.shape:
        return Inputs(*MODEL_OPS[case.op].draw(rng, case.shape))

    def values(*shape: int) -> Array:
        # Near 1, so that long products neither overflow nor sink into subnormals.
        spread = 1e-3 if case.variant in ("one huge segment", ZIPF) else 0.5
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
        return Inputs([values(rows, *row)], [_ids(case, rng, parts, rows)], parts)
    if case.op == "dynamic_stitch":
        targets = np.arange(rows)
        if case.variant == "shuffled":
            targets = rng.permutation(rows)
        elif case.variant in ("many duplicates", ZIPF):
            targets = _ids(case, rng, rows // 4, rows)
        indices = [targets[m::parts].copy() for m in range(parts)]
        # Rows that share a target are equal, since the peers do not promise which one wins.
        table = values(int(targets.max()) + 1, *row)
        return Inputs([table[index] for index in indices], indices, len(table))

    size = 4 * rows if case.variant == "mostly empty" else max(rows // 16, 2)
    ids = _ids(case, rng, size, rows)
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


def _of_families(*families: str) -> list[Case]:
    chosen = {name: op for name, op in MODEL_OPS.items() if op.family in families}
    return [Case(name, shape=shape) for name, op in chosen.items() for shape in op.shapes]


COMMON = _of_families(
    *("gathers", "scatters", "top_k", "pointwise", "reductions", "norms", "scans"),
    "cross-entropies",
)
BAGS = _of_families("bags")
SKEWED = _both_shapes(SCATTER, ZIPF) + _of_families("skewed")
HEADLINE = _both_shapes(SCATTER) + [Case(op) for op in POINTWISE]
KERNELS = HEADLINE + _both_shapes(MORE_SCATTER) + [Case(op) for op in MORE_POINTWISE]
EVERY_PEER = ("ours", "eager", "compiled", "torch_scatter", "TensorFlow", "XLA", "copy")

# Each suite's cases, and who runs them.
SUITES: dict[str, tuple[list[Case], tuple[str, ...]]] = {
    "common": (COMMON, ("ours", "eager", "TensorFlow")),
    "common-small": (
        # A row of 32 has no 40 largest.
        [Case(op, shape=SMALL) for op in dict.fromkeys(c.op for c in COMMON) if op != "top_k 40"],
        ("ours", "eager"),
    ),
    "bags": (BAGS, ("ours", "eager", "TensorFlow")),
    "skewed": (SKEWED, ("ours", "eager", "torch_scatter", "TensorFlow")),
    "windows": (_of_families("windows"), ("ours", "eager", "eager NCHW")),
    "random": (_of_families("random"), ("ours", "eager")),
    "peers": (KERNELS, EVERY_PEER),
    "small": ([Case(op, elements=8) for op in POINTWISE + SCATTER], ("ours", "eager")),
    "fusion": ([Case("chain")], ("ours compiled", "compiled", "ours")),
    "cliffs": (_cliffs(), ("ours", "eager")),
    "scaling": (
        [sized for case in HEADLINE for sized in (case, replace(case, elements=10 * ELEMENTS))],
        ("ours", "copy"),
    ),
}

GPU_CASES = [
    *KERNELS,
    Case("div_no_nan", variant="row operand"),
    Case("xlogy", variant="bfloat16"),
    *_both_shapes(MOVES[:1], "shuffled"),
    *_both_shapes(("segment_sum", "unsorted_segment_sum"), "one huge segment"),
    *SKEWED,
    *{case.op: case for case in COMMON + BAGS}.values(),
    Case("top_k 40", shape=(ELEMENTS,)),  # One long row, as in retrieval.
]
