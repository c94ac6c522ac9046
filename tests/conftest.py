import gc
from pathlib import Path

import pytest


def pytest_collection_finish():
    """Spares every later garbage collection a walk through torch, Numba and all the tests."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def reference_data():
    """The folder of independent reference results, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data (../shared/data) is absent")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _no_notice_about_compiling():
    """It would land in the output of whichever test first finds the cache cold."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("metaopt.kernels.cache._announce", lambda: None)
        yield
