import collections
import os
import tempfile
import zlib

import pytest

# What Inductor has cached is not traced again, so each run starts with an empty one.
_inductor_cache = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _inductor_cache.name

from .backends import BACKENDS, NATIVE_BACKENDS  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--sweep", action="store_true", help="run every case of the sampled tests")
    parser.addoption("--most", type=int, default=10**9, help="run no more cases of any one test")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Keeps at most `count` cases of a test marked `sampled(count)`, spread evenly over the ops."""
    if config.getoption("--sweep"):
        return
    tests, turns = collections.defaultdict(list), collections.Counter()
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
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
