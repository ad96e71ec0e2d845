import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=50, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FEWLABEL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data: `datasets/` and `darknet/`."""
    folder = os.environ.get("FEWLABEL_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set FEWLABEL_DATA to the folder of test data")
    return Path(folder).resolve()
