import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.runtime.head import Head
from fewlabel.store.folder import load_model, save_model


@pytest.fixture
def folder(colour_model, tmp_path):
    return shutil.copytree(colour_model, tmp_path / "model")


@pytest.fixture
def other(colour_model):
    """A model whose manifest and weights both differ."""
    model = load_model(colour_model)
    head = Head(tuple((weight[:2], bias[:2]) for weight, bias in model.head.layers))
    return replace(model.with_manifest(classes=("a", "b")), head=head)


def test_a_model_is_replaced_only_with_leave_and_the_users_files_stay(folder, other):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(FewlabelError, match="--overwrite"):
        save_model(other, folder)
    save_model(other, folder, overwrite=True)
    assert load_model(folder).manifest.classes == ("a", "b")
    assert {path.name for path in folder.iterdir()} >= {"model.json", "notes.txt"}


def test_a_folder_of_other_things_is_never_written_to(colours, other):
    with pytest.raises(FewlabelError, match="not a model folder"):
        save_model(other, colours, overwrite=True)


def test_a_full_disk_names_the_folder(folder, other, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError) as caught:
        save_model(other, folder, overwrite=True)
    assert caught.value.filename == str(folder)


@pytest.mark.parametrize("failing_step", range(6))
def test_a_save_that_stops_at_any_step_leaves_a_whole_model(
    folder, other, monkeypatch, failing_step
):
    old, steps = load_model(folder), iter(range(99))

    def failing(real):
        def call(*arguments):
            if next(steps) == failing_step:
                raise OSError("No space left on device")
            return real(*arguments)

        return call

    with monkeypatch.context() as patch:
        for name in ("write_bytes", "rename", "replace", "rmdir"):
            patch.setattr(Path, name, failing(getattr(Path, name)))
        with pytest.raises(OSError, match="No space"):
            save_model(other, folder, overwrite=True)
    found = load_model(folder)
    expected = other if found.manifest == other.manifest else old
    assert np.array_equal(found.head.layers[0][0], expected.head.layers[0][0])
    save_model(old, folder, overwrite=True)
    assert load_model(folder).manifest == old.manifest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "Upgrade fewlabel"),
        ({"classes": ["one"]}, "do not fit"),
        ({"task": "sing"}, "not valid: task"),
        ({"preprocessing": {"width": 100_000, "height": 9}}, "over the limit"),
    ],
)
def test_a_wrong_manifest_is_named(folder, change, message):
    content = json.loads((folder / "model.json").read_bytes())
    (folder / "model.json").write_text(json.dumps(content | change))
    with pytest.raises(FewlabelError, match=message):
        load_model(folder)


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
def test_a_file_cut_short_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:300])
    with pytest.raises(FewlabelError, match=r"not valid|damaged"):
        load_model(folder)
