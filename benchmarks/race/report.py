"""Turns timings into Markdown tables, a line for each target, and a chart."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .cases import EVERY_PEER, POINTWISE, SCATTER, Case


@dataclass
class Result:
    case: Case
    seconds: dict[str, float]
    peak_bytes: dict[str, int]

    def lead(self, peers: Iterable[str] = EVERY_PEER[1:-1]) -> float:
        """How many times faster we are than the best of `peers`."""
        return min(self.seconds[p] for p in peers if p in self.seconds) / self.seconds["ours"]

    def ms(self, peer: str) -> str:
        if peer not in self.seconds:
            return ""
        value = 1e3 * self.seconds[peer]
        return f"{value:.1f}" if value < 100 else f"{value:.0f}"

    def peaks(self) -> str:
        return " / ".join(f"{self.peak_bytes[peer] / 2**20:.0f}" for peer in ("ours", "eager"))


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines) + "\n"


def target(text: str, figure: float, limit: float, *, at_most: bool = False) -> str:
    met = figure <= limit if at_most else figure >= limit
    bound = "at most" if at_most else "at least"
    return f"- {text}: {figure:.2f}× (target: {bound} {limit:g}×; {'met' if met else 'MISSED'})"


def _leads(text: str, leads: list[float], worst: float, mean: float) -> list[str]:
    if not leads:
        return []
    return [
        target(f"{text}, smallest lead", min(leads), worst),
        target(f"{text}, geometric mean", statistics.geometric_mean(leads), mean),
    ]


def _memory(results: list[Result]) -> str:
    worst = max(results, key=lambda r: r.peak_bytes["ours"] / r.peak_bytes["eager"])
    ours, eager = worst.peak_bytes["ours"], worst.peak_bytes["eager"]
    text = f"Peak memory over eager's, at worst ({worst.case.label}; {ours - eager:+,} bytes)"
    return target(text, ours / eager, 1, at_most=True)


def _peers(results: list[Result]) -> list[str]:
    header = ["case", *EVERY_PEER, "lead", "MiB, ours / eager"]
    rows = [[r.case.label, *map(r.ms, EVERY_PEER), f"{r.lead():.2f}×", r.peaks()] for r in results]

    def leads(ops: Sequence[str], *peers: str) -> list[float]:
        return [r.lead(peers) if peers else r.lead() for r in results if r.case.op in ops]

    core = leads((*POINTWISE, "dynamic_stitch", "segment_prod"), "eager", "TensorFlow")
    return [
        table(header, rows),
        *_leads("The twelve scatter and gather cases", leads(SCATTER), 1, 3),
        *_leads("The five pointwise ops", leads(POINTWISE), 0.95, 1.1),
        *_leads("Those five, stitch and `segment_prod`, over eager and TensorFlow", core, 1, 2.5),
        _memory(results),
    ]


def _small(results: list[Result]) -> list[str]:
    rows = [
        [
            r.case.op,
            *(f"{1e6 * r.seconds[p]:.0f}" for p in ("ours", "eager")),
            f"{1 / r.lead():.2f}×",
        ]
        for r in results
    ]
    worst = max(1 / r.lead() for r in results)
    return [
        table(["op", "ours, µs", "eager, µs", "ours / eager"], rows),
        target("Time over eager's, at worst", worst, 1.5, at_most=True),
    ]


def _fusion(results: list[Result]) -> list[str]:
    (result,) = results
    names = {
        "ours compiled": "ours, compiled",
        "compiled": "plain PyTorch, compiled",
        "ours": "ours, eager",
    }
    ratio = result.seconds["ours compiled"] / result.seconds["compiled"]
    return [
        table(["chain", "ms"], [[name, result.ms(peer)] for peer, name in names.items()]),
        target("Time over plain PyTorch's, both compiled", ratio, 1.1, at_most=True),
    ]


def _cliffs(results: list[Result]) -> list[str]:
    """A row for each variant and a column for each op; a cell holds the wide and flat leads."""
    cells: dict[str, dict[str, list[str]]] = {}
    for r in results:
        row = cells.setdefault(r.case.variant or f"width {r.case.width}", {})
        row.setdefault(r.case.op, []).append(f"{r.lead():.1f}")
    tables = [
        table(
            ["lead over eager", *ops],
            [
                [variant, *(" / ".join(row.get(op, [])) for op in ops)]
                for variant, row in cells.items()
                if row.keys() & set(ops)
            ],
        )
        for ops in (SCATTER, POINTWISE)
    ]
    worst = min(results, key=Result.lead)
    return [
        *tables,
        target(f"Smallest lead ({worst.case.label})", worst.lead(), 1),
        _memory(results),
    ]


def _scaling(results: list[Result]) -> list[str]:
    rows, ratios = [], []
    for base, large in zip(results[::2], results[1::2], strict=True):
        ours, copy = (large.seconds[p] / base.seconds[p] / 10 for p in ("ours", "copy"))
        ratios.append(ours / copy)
        rows.append(
            [base.case.label, large.ms("ours"), *(f"{x:.2f}×" for x in (ours, copy, ours / copy))]
        )
    return [
        table(["case", "ours, ms", "our growth per byte", "the copy's", "ours / the copy's"], rows),
        target("Growth over the copy's, at worst", max(ratios), 1.5, at_most=True),
    ]


_SECTIONS = {
    "peers": ("Against every peer", _peers),
    "small": ("Eight elements", _small),
    "fusion": ("Under torch.compile", _fusion),
    "cliffs": ("Other shapes", _cliffs),
    "scaling": ("Ten times the size", _scaling),
}


def section(suite: str, results: list[Result]) -> str:
    title, write = _SECTIONS[suite]
    return "\n".join([f"## {title}\n", *write(results), ""])


def draw_chart(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = [r for r in results if r.case.op in SCATTER + POINTWISE][::-1]
    figure = Figure(figsize=(8, 6), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(EVERY_PEER[1:], "osD^v|", strict=True):
        points = [
            (r.seconds[peer] / r.seconds["ours"], i)
            for i, r in enumerate(shown)
            if peer in r.seconds
        ]
        axes.plot([x for x, _ in points], [y for _, y in points], marker, label=peer)
    axes.axvline(1, color="black", label="tfgrad_torch")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(shown)), [r.case.label for r in shown])
    axes.set_xlabel("time for forward plus backward, relative to tfgrad_torch (right is slower)")
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=90)
