"""The table that ends a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from .stages import Outcome

TARGET_SHARE_OF_COPY = 0.8


@dataclass
class Row:
    """One pass of one case. Times are in microseconds."""

    name: str
    has_bandwidth_target: bool
    ours: float
    copy: float
    eager: float
    compiled: float

    def misses(self) -> list[str]:
        is_slow = self.has_bandwidth_target and self.copy / self.ours < TARGET_SHARE_OF_COPY
        peers = {"eager": self.eager, "compile": self.compiled}
        return ["copy"] * is_slow + [name for name, time in peers.items() if time <= self.ours]


def table(outcomes: Sequence[Outcome], rows: Sequence[Row]) -> str:
    lines = [f"{o.name:11}{'ok' if o.passed else 'FAILED':8}{o.summary}" for o in outcomes]
    if rows:
        lines.append(f"\n{'':44}{'µs':>8}{'of copy':>9}{'vs eager':>10}{'vs compile':>12}  misses")
    lines += [
        f"{row.name:44}{row.ours:8.0f}{row.copy / row.ours:9.0%}{row.eager / row.ours:9.2f}×"
        f"{row.compiled / row.ours:11.2f}×  {', '.join(row.misses())}".rstrip()
        for row in rows
    ]
    return "\n".join(lines)
