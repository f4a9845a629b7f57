"""Importing the package, and what it says when it cannot be imported."""

import subprocess
import sys

import pytest
import torch

import tfgrad_torch as tg
from tfgrad_torch._core import binding, library, torch_internals


def test_a_missing_library(tmp_path):
    with pytest.raises(ImportError, match=r"library is missing: .*gone\.so\. .*pip install -e \."):
        library.load(tmp_path / "gone.so")


def test_a_broken_library(tmp_path):
    (tmp_path / "broken.so").write_text("not a library")
    with pytest.raises(ImportError, match=r"broken\.so does not load: .*Rebuild it"):
        library.load(tmp_path / "broken.so")


def test_an_old_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(ImportError, match=r"needs torch 2\.11 or later, but found 2\.9\.1"):
        library.load()


def test_show_config_says_which_kernel_serves_what(capsys):
    tg.compat("2.22").show_config()
    lines = capsys.readouterr().out.splitlines()
    kernels = {line.split()[0]: line.split()[1:] for line in lines if line}
    has_cuda = "built for" in next(line for line in lines if line.startswith("CUDA kernels"))
    assert kernels["segment_prod"] == ["native", "native" if has_cuda else "portable", "portable"]
    assert kernels["maximum"] == ["portable"] * 3


def test_a_new_process_runs_a_saved_program_without_tensorflow(tmp_path):
    class Module(torch.nn.Module):
        def forward(self, y):
            return tg.segment_max(tg.div_no_nan(1, y), [0, 0, 0])

    torch.export.save(torch.export.export(Module(), (torch.ones(3),)), tmp_path / "saved.pt2")
    script = """
import sys
sys.modules["tensorflow"] = None  # Importing it now raises.
import torch, tfgrad_torch
y = torch.tensor([2.0, 0.0, 2.0], requires_grad=True)
torch.export.load(sys.argv[1]).module()(y).backward()
assert y.grad.tolist() == [-0.125, 0, -0.125]
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "saved.pt2"], check=True)


def test_the_plain_apply_serves_where_the_quick_one_cannot_be_built(monkeypatch):
    def unbuildable(*args):
        raise AttributeError("_backward_cls")

    monkeypatch.setattr(torch_internals, "quick_apply", unbuildable)
    y = torch.tensor([2.0, 0.0], requires_grad=True)
    out = binding.quickest_apply(tg.functions.DivNoNan, None, None)(torch.ones(2), y)
    assert torch.autograd.grad(out.sum(), y)[0].tolist() == [-0.25, 0]
