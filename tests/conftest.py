import collections
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import torch

from tfgrad_torch._kernels import products, transposes

# What Inductor has cached is not traced again, so each run starts with an empty one.
_inductor_cache = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _inductor_cache.name

from .backends import BACKENDS, NATIVE_BACKENDS  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="run every case of the sampled tests")
    parser.addoption("--most", type=int, default=10**9, help="run no more cases of any one test")
    parser.addoption("--rotation", help="any text, which picks the samples (default: the commit)")


def pytest_configure(config):
    # A worker takes the first process's, since a commit may come between their starts.
    given = getattr(config, "workerinput", {}).get("rotation")
    config.option.rotation = given or config.option.rotation or _commit()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    node.workerinput["rotation"] = node.config.option.rotation


def _commit():
    root = Path(__file__).parents[1]
    if not ((root / ".git").exists() and shutil.which("git")):
        return "none"
    found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=root, capture_output=True, text=True)
    return found.stdout[:7] if found.returncode == 0 else "none"


def pytest_report_header(config):
    return f"samples: --rotation {config.option.rotation}"


def pytest_terminal_summary(terminalreporter, config):
    if terminalreporter.stats.get("failed"):
        terminalreporter.write_line(pytest_report_header(config))  # `-q` hides the header.


def draw(item):
    """A number that is random for each test and rotation."""
    text = f"{item.config.option.rotation} {item.nodeid}"
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "big")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keeps at most `count` cases of a test marked `sampled(count)`, spread evenly over the ops."""
    if config.getoption("--sweep"):
        return
    tests, turns = collections.defaultdict(list), collections.Counter()
    for item in sorted(items, key=draw):
        if hasattr(item, "callspec"):
            counts = [marker.args[0] for marker in item.iter_markers("sampled")]
            op = item.function, str(item.callspec.params.get("op"))
            turns[op] += 1
            tests[item.function, min([*counts, config.getoption("--most")])].append(
                (turns[op], item)
            )
    dropped = {
        item
        for (_, count), cases in tests.items()
        for _, item in sorted(cases, key=lambda case: case[0])[count:]
    }
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


def pytest_unconfigure():
    _inductor_cache.cleanup()


@pytest.fixture(params=BACKENDS, ids=lambda backend: backend.name)
def backend(request):
    """Runs the test on each kind of kernel. Tensors still have to go to `backend.device`."""
    with request.param.context():
        yield request.param


@pytest.fixture(params=NATIVE_BACKENDS, ids=lambda backend: backend.name)
def native_backend(request):
    """Each backend but the portable one, not yet entered."""
    return request.param


@pytest.fixture
def products_of_any_size(monkeypatch):
    """Sends small products down the route of large ones, on any processor with oneDNN."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(products, "_MKL_IS_SLOW", True)
    monkeypatch.setattr(products, "_FEWEST_MULTIPLIES", 1)
    monkeypatch.setattr(products, "_FEWEST_WEIGHTS", 1)
    monkeypatch.setattr(transposes, "_FEWEST_ELEMENTS", 1)
