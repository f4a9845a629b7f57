"""The verdicts of benchmarks/gpu. `make rehearse-gpu` goes through a whole run of it."""

import sys

import pytest
import torch

from benchmarks.gpu import measure, report, stages
from benchmarks.race.cases import Case


@pytest.mark.parametrize(
    ("program", "seconds", "passed", "summary"),
    [
        ("print('== 3 passed ==')", 60, True, "3 passed"),
        ("raise SystemExit('1 failed')", 60, False, "1 failed"),
        ("import signal; signal.pause()", 0.1, False, "out of time"),
    ],
)
def test_a_stage_ends_with_its_verdict(program, seconds, passed, summary, tmp_path):
    runner = stages.Runner(tmp_path, tmp_path / "libtfgrad.so", rehearses=True)
    outcome = runner.run("stage", [sys.executable, "-S", "-c", program], seconds)
    assert (outcome.passed, outcome.summary.partition(" (")[0]) == (passed, summary)


def test_a_missing_tool_is_a_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(stages, "find_tool", lambda name: None)
    runner = stages.Runner(tmp_path, tmp_path / "libtfgrad.so", rehearses=False)
    assert runner.sanitize("memcheck", 1).summary == "compute-sanitizer was not found"
    assert runner.build(tmp_path, 1) == stages.Outcome("build", False, "cmake was not found")


def test_a_rehearsal_does_not_claim_to_have_sanitized(tmp_path):
    outcome = stages.Runner(tmp_path, tmp_path / "libtfgrad.so", True).sanitize("memcheck", 1)
    assert " ".join(report.table([outcome], []).split()).startswith("memcheck not run")


def test_the_report_names_each_missed_target():
    met = {"ours": 0.100, "eager": 0.300, "compiled": 0.101, "copy": 0.091}
    missed = {"ours": 0.100, "eager": 0.050, "compiled": 0.100, "copy": 0.089}
    wide, flat = Case("segment_sum", 64), Case("segment_sum", 1)
    rows = [report.Row(wide, met, missed), report.Row(flat, met | {"copy": 0.01}, met)]
    rows = [report.Row.from_json(row.to_json()) for row in rows]
    lines = report.table([stages.Outcome("tests", False, "1 failed")], rows).splitlines()
    assert lines[0].split() == ["tests", "FAILED", "1", "failed"]
    assert "| segment_sum, wide | 100 | 300 | 101 | 91.0 | 1.01× |" in lines
    assert [line.partition(" (target")[0] for line in lines if "MISSED" in line] == [
        "- Smallest lead (segment_sum, wide): 0.50×",
        "- A copy's speed (segment_sum, wide): 0.89×",
    ]


@pytest.mark.parametrize("wrong", [1.1, torch.nan])
def test_a_wrong_result_is_not_timed(wrong):
    with pytest.raises(AssertionError, match="differs"):
        measure.check_agreement(lambda: [torch.full((4,), wrong)], lambda: [torch.ones(4)])
