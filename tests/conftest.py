import os
import tempfile

import pytest

# Before opweave is imported. Subprocesses inherit both.
_cache = tempfile.TemporaryDirectory(prefix="opweave-tests-")
os.environ["OPWEAVE_CACHE_DIR"] = _cache.name
os.environ["OPWEAVE_VERIFY"] = "1"
for _name in ("OPWEAVE_FUSE", "OPWEAVE_NUM_THREADS", "OPWEAVE_TARGET", "OPWEAVE_DUMP"):
    os.environ.pop(_name, None)


def pytest_unconfigure():
    _cache.cleanup()


@pytest.fixture(params=["fused", "unfused", "reference"])
def each_path(request):
    """Runs the test on each of the ways that a graph can be executed."""
    import opweave as ow

    settings = {"fused": {"fuse": "always"}, "unfused": {"fuse": "never"}, "reference": {"device": "reference"}}
    with ow.context(**settings[request.param]):
        yield request.param
