import os
import tempfile

import pytest

# Inductor's cache does not know when our rules change, so each run starts with an empty one.
_inductor_cache = tempfile.TemporaryDirectory()
os.environ["TORCHINDUCTOR_CACHE_DIR"] = _inductor_cache.name

from .backends import BACKENDS, NATIVE_BACKENDS  # noqa: E402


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
