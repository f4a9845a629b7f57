"""The report that ends a run: each stage's verdict, and the tables that the CPU's report has."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass

from ..race.cases import WIDE, Case
from ..race.report import Result, target, times_table
from .stages import Outcome

TARGET_SHARE_OF_COPY = 0.9


@dataclass
class Row:
    """The seconds of each peer, in each pass."""

    case: Case
    forward: dict[str, float]
    backward: dict[str, float]

    def to_json(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def from_json(cls, line: str) -> "Row":
        (*case, shape), forward, backward = json.loads(line)
        return cls(Case(*case, shape=tuple(shape)), forward, backward)  # type: ignore[misc]


def _section(title: str, results: list[Result]) -> list[str]:
    last = min(results, key=Result.lead)
    lines = ["", times_table(results, title)]
    lines.append(target(f"Smallest lead ({last.case.label})", last.lead(), 1))
    for r in results:
        if "copy" in r.seconds and (r.case.is_pointwise or r.case.width >= WIDE):
            share = r.lead(["copy"])
            if share < TARGET_SHARE_OF_COPY:
                lines.append(
                    target(f"A copy's speed ({r.case.label})", share, TARGET_SHARE_OF_COPY)
                )
    return lines


def table(outcomes: Sequence[Outcome], rows: Sequence[Row]) -> str:
    verdicts = {True: "ok", False: "FAILED", None: "not run"}
    lines = [f"{o.name:11}{verdicts[o.passed]:8}{o.summary}".rstrip() for o in outcomes]
    for title in ("forward", "backward") if rows else ():
        lines += _section(title, [Result(row.case, getattr(row, title), {}) for row in rows])
    return "\n".join(lines)
