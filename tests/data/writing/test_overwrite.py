"""The rule on overwriting, through every writer."""

import errno
import os
import shutil
from pathlib import Path

import pytest
from made_up import picture

import fewlabel
from fewlabel import FewlabelError

MODELS = Path(__file__).parents[2] / "fixtures/format-2"


def predicting(kind, format=None):
    return lambda images, output, **options: fewlabel.predict_to(
        MODELS / kind, images, output, format=format, **options
    )


def exporting(_, output, **options):
    fewlabel.export(MODELS / "darknet-classifier", output, **options)


def inspecting(images, output, **options):
    fewlabel.inspect(images, output, check_images=0, **options)


def evaluating(images, output, **options):
    fewlabel.evaluate(MODELS / "own-module", {"red": [images]}, output, **options)


def suggesting(images, output, **options):
    fewlabel.suggest(images, 2, model=MODELS / "own-module", output=output, **options)


def saving(_, output, **options):
    fewlabel.load(MODELS / "pool-and-recall").save(output, **options)


WRITERS = {  # the output, one of its files, and the writer
    "table": ("a.csv", "a.csv", predicting("own-module")),
    "jsonl": ("a.jsonl", "a.jsonl", predicting("own-module")),
    "pictures": ("a", "a/0.png.jpg", predicting("own-module")),
    "boxes": ("a.csv", "a.csv", predicting("darknet-detector")),
    "counts": ("a.csv", "a.csv", predicting("darknet-detector", "counts")),
    "coco": ("a.json", "a.json", predicting("darknet-detector")),
    "yolo": ("a", "a/data.yaml", predicting("darknet-detector", "yolo")),
    "onnx": ("a.onnx", "a.onnx", exporting),
    "pth": ("a.pth", "a.pth.json", exporting),
    "darknet": ("a.weights", "a.names", exporting),
    "inspect": ("a.html", "a.html", inspecting),
    "evaluate": ("a.html", "a.html", evaluating),
    "batch": ("a", "a/suggestions.csv", suggesting),
    "model": ("a", "a/report.html", saving),
}


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(3):
        picture((200, 90 * number, 40), number).save(tmp_path / f"in/{number}.png")
    return tmp_path / "in"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(("output", "file", "write"), WRITERS.values(), ids=WRITERS)
def test_only_an_unchanged_output_is_replaced(images, tmp_path, output, file, write):
    write(images, tmp_path / "first" / output)
    with pytest.raises(FewlabelError, match="pass `overwrite=True`"):
        write(images, tmp_path / "first" / output)
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    write(images, moved / output, overwrite=True)
    assert all(path.name.startswith("a") for path in moved.iterdir())

    edited, status = moved / file, (moved / file).stat()
    edited.write_bytes(edited.read_bytes()[:-1] + b"!")
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    before = contents(moved)
    with pytest.raises(FewlabelError, match="has changed since"):
        write(images, moved / output, overwrite=True)
    assert contents(moved) == before


def test_our_file_is_known_without_the_cache_or_without_fine_times(images, tmp_path, monkeypatch):
    write, output = predicting("own-module"), tmp_path / "a.csv"
    write(images, output)
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path / "empty-cache"))
    write(images / "0.png", output, overwrite=True)
    os.utime(output, (10**9, 10**9))
    write(images, output, overwrite=True)
    assert len(output.read_text().splitlines()) == 4


@pytest.mark.parametrize("write", [inspecting, evaluating])
def test_no_report_with_pictures_goes_into_a_model_folder(images, tmp_path, write):
    saving(None, tmp_path / "model")
    with pytest.raises(FewlabelError, match="is a model folder"):
        write(images, tmp_path / "model/report.html", overwrite=True)


def test_the_users_weights_are_not_taken_for_our_equal_export(tmp_path):
    exporting(None, tmp_path / "ours.weights")
    theirs = shutil.copyfile(tmp_path / "ours.weights", tmp_path / "theirs.weights")
    with pytest.raises(FewlabelError, match="not written by fewlabel"):
        exporting(None, theirs, overwrite=True)


@pytest.mark.parametrize("name", ["table", "pictures", "yolo"])
def test_an_edit_during_the_run_is_kept(images, tmp_path, name):
    output, file, write = WRITERS[name]
    write(images, tmp_path / output)

    def editing(predictions):
        (tmp_path / file).write_text("mine")
        yield from predictions

    with pytest.raises(FewlabelError, match="has changed since"):
        write(images, tmp_path / output, overwrite=True, watch=editing)
    assert (tmp_path / file).read_text() == "mine"


@pytest.mark.parametrize(
    ("name", "inside"), [("pictures", ""), ("yolo", "images"), ("batch", "images")]
)
def test_an_input_is_never_replaced(images, tmp_path, name, inside):
    write, output = WRITERS[name][2], tmp_path / "a"
    write(images, output)
    before = contents(output)
    (tmp_path / "link").symlink_to(output / inside)
    with pytest.raises(FewlabelError, match="this run reads"):
        write(tmp_path / "link", output, overwrite=True)
    assert contents(output) == before


def test_a_link_to_our_file_stays_a_link(images, tmp_path):
    write, link = predicting("own-module"), tmp_path / "latest.csv"
    write(images / "0.png", tmp_path / "a.csv")
    link.symlink_to("a.csv")
    write(images, link, overwrite=True)
    assert link.is_symlink() and len((tmp_path / "a.csv").read_text().splitlines()) == 4


def test_a_full_disk_names_the_folder_of_labels(images, tmp_path, monkeypatch):
    def full(source, copy):
        raise OSError(errno.ENOSPC, "No space left on device", str(source), None, str(copy))

    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(OSError) as caught:
        WRITERS["yolo"][2](images, tmp_path / "a")
    assert caught.value.filename == str(tmp_path / "a")
    assert list(tmp_path.iterdir()) == [images]
