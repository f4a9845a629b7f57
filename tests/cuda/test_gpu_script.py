"""The verdicts of benchmarks/gpu. `make rehearse-gpu` goes through a whole run of it."""

import sys

import pytest
import torch

from benchmarks.gpu import measure, report, stages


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


def test_the_table_marks_each_missed_target():
    met = report.Times(ours=100, copy=80, eager=300, compiled=101)
    missed = report.Times(ours=100, copy=79, eager=50, compiled=100)
    rows = [report.Row("wide", True, met, missed), report.Row("narrow", False, missed, met)]
    rows = [report.Row.from_json(row.to_json()) for row in rows]
    lines = report.table([stages.Outcome("tests", False, "1 failed")], rows).splitlines()
    assert [" ".join(line.split()) for line in (lines[0], *lines[-2:])] == [
        "tests FAILED 1 failed",
        "wide 100 80% 3.00× 1.01× 100 79%* 0.50×* 1.00×*",
        "narrow 100 79% 0.50×* 1.00×* 100 80% 3.00× 1.01×",
    ]


@pytest.mark.parametrize("wrong", [1.1, torch.nan])
def test_a_wrong_result_is_not_timed(wrong):
    with pytest.raises(AssertionError, match="differs"):
        measure.check_agreement(lambda: [torch.full((4,), wrong)], lambda: [torch.ones(4)])
