"""The table that ends a run."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from .stages import Outcome

TARGET_SHARE_OF_COPY = 0.8


@dataclass
class Times:
    """Of one pass, in microseconds."""

    ours: float
    copy: float
    eager: float
    compiled: float

    def cells(self, has_bandwidth_target: bool) -> str:
        """A star follows each figure that misses its target."""
        share = self.copy / self.ours
        text = f"{self.ours:8.0f}{share:6.0%}"
        text += "*" if has_bandwidth_target and share < TARGET_SHARE_OF_COPY else " "
        for peer in (self.eager, self.compiled):
            text += f"{peer / self.ours:7.2f}×{'*' if peer <= self.ours else ' '}"
        return text


@dataclass
class Row:
    name: str
    has_bandwidth_target: bool
    forward: Times
    backward: Times

    def to_json(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def from_json(cls, line: str) -> "Row":
        name, has_target, forward, backward = json.loads(line)
        return cls(name, has_target, Times(*forward), Times(*backward))


def table(outcomes: Sequence[Outcome], rows: Sequence[Row]) -> str:
    verdicts = {True: "ok", False: "FAILED", None: "not run"}
    lines = [f"{o.name:11}{verdicts[o.passed]:8}{o.summary}" for o in outcomes]
    if rows:
        heads = [f"{label:>8}  copy    eager  compile " for label in ("fwd µs", "bwd µs")]
        lines.append(f"\n{'speed beside each; * is a miss':34}{''.join(heads)}")
    for row in rows:
        cells = [times.cells(row.has_bandwidth_target) for times in (row.forward, row.backward)]
        lines.append(f"{row.name:34}{''.join(cells)}")
    return "\n".join(line.rstrip() for line in lines)
