"""Turns timings into Markdown tables, a line for each target, and a chart."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .cases import EVERY_PEER, POINTWISE, SCATTER, Case

# The peers whose memory is measured.
WEIGHED = ("ours", "eager", "eager NCHW")


@dataclass
class Result:
    case: Case
    seconds: dict[str, float]
    peak_bytes: dict[str, int]

    def lead(self, peers: Iterable[str] = (*EVERY_PEER[1:-1], "eager NCHW")) -> float:
        """How many times faster we are than the best of `peers`."""
        return min(self.seconds[p] for p in peers if p in self.seconds) / self.seconds["ours"]

    def ms(self, peer: str) -> str:
        if peer not in self.seconds:
            return ""
        value = 1e3 * self.seconds[peer]
        return f"{value:.{3 if value < 1 else 1 if value < 100 else 0}f}"

    def peaks(self) -> str:
        return " / ".join(f"{peak / 2**20:.0f}" for peak in self.peak_bytes.values())

    def memory_ratio(self) -> float:
        """Our peak over the least of the others'."""
        ours, *others = self.peak_bytes.values()
        return ours / min(others)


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


def _memory(results: list[Result], limit: float = 1) -> str:
    worst = max(results, key=Result.memory_ratio)
    text = f"Peak memory over eager's, at worst ({worst.case.label})"
    return target(text, worst.memory_ratio(), limit, at_most=True)


def times_table(results: Sequence[Result], title: str = "case") -> str:
    """A row for each case and a column for each peer. The GPU's report is made of these too."""
    peers = list(dict.fromkeys(peer for r in results for peer in r.seconds))
    header = [f"{title}, ms", *peers, "lead"]
    rows = [[r.case.label, *map(r.ms, peers), f"{r.lead():.2f}×"] for r in results]
    if not results[0].peak_bytes:
        return table(header, rows)
    weighed = [[*row, r.peaks()] for row, r in zip(rows, results, strict=True)]
    return table([*header, "MiB, ours / eager"], weighed)


def _by_family(results: list[Result]) -> str:
    leads: dict[str, list[float]] = {}
    for r in results:
        leads.setdefault(r.case.family, []).append(r.lead())
    rows = [
        [family, str(len(some)), f"{statistics.geometric_mean(some):.2f}×", f"{min(some):.2f}×"]
        for family, some in leads.items()
    ]
    return table(["family", "cases", "lead", "smallest"], rows)


def _common(results: list[Result]) -> list[str]:
    leads = _leads("All cases", [r.lead() for r in results], 1, 1.5)
    return [times_table(results), _by_family(results), *leads, _memory(results)]


def _bags(results: list[Result]) -> list[str]:
    return [times_table(results), *_leads("All cases", [r.lead() for r in results], 1, 1.5)]


def _windows(results: list[Result]) -> list[str]:
    worst = max(1 / r.lead() for r in results)
    time = target("Time over the better layout's, at worst", worst, 1.1, at_most=True)
    return [times_table(results), time, _memory(results, 1.1)]


def _none_behind(results: list[Result]) -> list[str]:
    return [times_table(results), target("Smallest lead", min(r.lead() for r in results), 1)]


def _peers(results: list[Result]) -> list[str]:
    def leads(ops: Sequence[str], *peers: str) -> list[float]:
        return [r.lead(peers) if peers else r.lead() for r in results if r.case.op in ops]

    core = leads((*POINTWISE, "dynamic_stitch", "segment_prod"), "eager", "TensorFlow")
    return [
        times_table(results),
        *_leads("The twelve scatter and gather cases", leads(SCATTER), 1, 4.5),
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
    ratios = [1 / r.lead() for r in results]
    mean = statistics.geometric_mean(ratios)
    return [
        table(["op", "ours, µs", "eager, µs", "ours / eager"], rows),
        target("Time over eager's, geometric mean", mean, 1.2, at_most=True),
        target("Time over eager's, at worst", max(ratios), 1.5, at_most=True),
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
    "common": ("The common ops", _common),
    "common-small": ("The common ops on 256 × 32", _small),
    "bags": ("Sums of looked-up rows", _bags),
    "skewed": ("Zipf-distributed ids", _none_behind),
    "windows": ("Convolutions and pools", _windows),
    "random": ("Random numbers", _none_behind),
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

    leads: dict[str, list[float]] = {}
    for r in results:
        leads.setdefault(r.case.op, []).append(r.lead())
    ops = sorted(leads, key=lambda op: statistics.geometric_mean(leads[op]))
    figure = Figure(figsize=(8, 7.5), layout="constrained")
    axes = figure.subplots()
    for peer, name, marker in (("eager", "eager PyTorch", "o"), ("TensorFlow", "tf.function", "^")):
        timed = [r for r in results if peer in r.seconds]
        places = [ops.index(r.case.op) for r in timed]
        axes.plot([r.lead([peer]) for r in timed], places, marker, label=name, alpha=0.8)
    axes.axvline(1, color="black", label="tfgrad_torch")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_yticks(range(len(ops)), ops)
    axes.set_xlabel("time for forward plus backward, over ours (left of the line, we lose)")
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside upper center", ncols=3)
    figure.savefig(path, dpi=90)
