import errno
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from fewlabel import FewlabelError
from fewlabel.runtime.head import Head
from fewlabel.store import folder as store_folder
from fewlabel.store.folder import load_model, save_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASED = sorted(file.parent for file in FIXTURES.glob("format-*/*/model.json"))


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
    with pytest.raises(FewlabelError, match="`overwrite=True`"):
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


@pytest.mark.parametrize("failing_step", range(12))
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


def edit_manifest(folder, edit):
    content = json.loads((folder / "model.json").read_bytes())
    edit(content)
    (folder / "model.json").write_text(json.dumps(content))


@pytest.mark.parametrize("depth", [300, 100_000])
def test_a_deeply_nested_manifest_is_refused(folder, depth):
    text, nested = (folder / "model.json").read_text(), "[" * depth + "]" * depth
    (folder / "model.json").write_text(
        text.replace('"training": {', f'"training": {{"a":{nested},')
    )
    with pytest.raises(FewlabelError, match="nested too deeply"):
        load_model(folder)


def test_an_edited_manifest_loads_but_is_not_replaced(folder, other):
    edit_manifest(folder, lambda content: None)  # only its layout changes
    save_model(other, folder, overwrite=True)
    edit_manifest(folder, lambda content: content.update(classes=["cat", "dog"]))
    with pytest.raises(FewlabelError, match="has changed since"):
        save_model(other, folder, overwrite=True)
    assert load_model(folder).manifest.classes == ("cat", "dog")


@pytest.mark.parametrize("source", RELEASED, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_zeroed_weights_are_refused_in_every_format(source, tmp_path):
    save_model(load_model(source), tmp_path / "new")
    for copy in (shutil.copytree(source, tmp_path / "old"), tmp_path / "new"):
        content = (copy / "model.safetensors").read_bytes()
        zeroed = content[: len(content) * 3 // 4].ljust(len(content), b"\0")
        (copy / "model.safetensors").write_bytes(zeroed)
        with pytest.raises(FewlabelError, match="damaged"):
            load_model(copy)


@pytest.mark.parametrize("name", ["model.safetensors", "graph.onnx"])
def test_one_flipped_bit_is_damage(tmp_path, name):
    save_model(load_model(FIXTURES / "format-2/own-module"), folder := tmp_path / "model")
    content = bytearray((folder / name).read_bytes())
    content[-99] ^= 1
    (folder / name).write_bytes(content)
    with pytest.raises(FewlabelError, match="damaged"):
        load_model(folder)


def test_of_two_saves_at_once_one_wins(colour_model, other, tmp_path):
    models, barrier = [load_model(colour_model), other], threading.Barrier(2)

    def save(model, folder):
        barrier.wait()
        with suppress(FewlabelError):
            save_model(model, folder)
            return model

    with ThreadPoolExecutor(2) as pool:
        for number in range(20):
            folder = tmp_path / str(number)
            (winner,) = filter(None, list(pool.map(save, models, [folder] * 2)))
            assert load_model(folder).key == winner.key


def test_a_saver_keeps_others_out_until_it_is_killed(folder, other):
    code = (
        "import sys, fewlabel, fewlabel.store.folder as f\n"
        "f.flush = lambda _: (print(flush=True), input())\n"
        "fewlabel.load(sys.argv[1]).save(sys.argv[1], overwrite=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, folder], **pipes) as saver:
        saver.stdout.readline()
        with pytest.raises(FewlabelError, match="another run is saving"):
            save_model(other, folder, overwrite=True)
        saver.kill()
    save_model(other, folder, overwrite=True)
    assert {path.name for path in folder.iterdir()} == {
        "model.json",
        "model.safetensors",
        "report.html",
    }


def test_a_reader_sees_one_whole_model_when_a_save_overtakes_it(folder, other, monkeypatch):
    read = store_folder.read_manifest_file

    def read_then_save(path):
        saved = read(path)
        monkeypatch.undo()
        save_model(other, folder, overwrite=True)
        return saved

    monkeypatch.setattr(store_folder, "read_manifest_file", read_then_save)
    found = load_model(folder)
    assert (found.manifest.classes, found.key) == (other.manifest.classes, other.key)
