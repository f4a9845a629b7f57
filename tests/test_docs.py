"""The examples of the docs, the demo and the benchmark all run."""

import re
import subprocess
import sys

import pytest

from examples import demo
from tests.docs import PAGES, ROOT, pages_with_examples, run_examples


@pytest.mark.parametrize(
    "page", pages_with_examples(needing_tensorflow=False), ids=lambda page: page.name
)
def test_examples(page):
    run_examples(page)


def anchors(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_demo_shows_nan_beside_ours_and_then_learns(capsys):
    demo.show_differences()
    lines = capsys.readouterr().out.splitlines()
    assert any("PyTorch" in line and "nan" in line for line in lines)
    assert not any("tfgrad_torch" in line and "nan" in line for line in lines)
    demo.train()
    assert float(capsys.readouterr().out.split()[-1]) > 0.95


def test_the_benchmark_runs_and_its_peer_agrees_with_us(tmp_path):
    left_out = ("compiled", "torch_scatter", "TensorFlow", "XLA")
    command = [
        *(sys.executable, "-m", "benchmarks.race", "--shrink=128", "--rounds=1", "--budget=0"),
        *(
            "--suite=common",
            "--suite=peers",
            "--suite=small",
            "--suite=skewed",
            f"--chart={tmp_path / 'chart.png'}",
        ),
        *(f"--without={peer}" for peer in left_out),
    ]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "| segment_prod, flat |" in output and "geometric mean" in output
    assert (tmp_path / "chart.png").stat().st_size > 0
