import logging
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings
from made_up import QUICK, write_classes

import fewlabel
from fewlabel.progress import log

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


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """Three classes in `train/` and `test/`. Tests only read it."""
    folder = tmp_path_factory.mktemp("colours")
    write_classes(folder / "train", 8)
    write_classes(folder / "test", 5, first_seed=100)
    return folder


@pytest.fixture(scope="session")
def colour_model(colours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "colours"
    fewlabel.train(colours, folder, **QUICK)
    return folder


@pytest.fixture
def notes():
    """The lines that fewlabel says on stderr."""
    lines = []
    handler = logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    yield lines
    log.removeHandler(handler)


@pytest.fixture(scope="session")
def hub():
    """For tests that download pretrained backbones."""
    import huggingface_hub

    try:
        huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except Exception as error:
        pytest.skip(f"the model hub is out of reach: {error}")


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    flags = (
        *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
        *("--disable-component-update", "--disable-sync"),
    )
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        opened = playwright.chromium.launch(executable_path=program, args=flags)
        yield opened
        opened.close()
