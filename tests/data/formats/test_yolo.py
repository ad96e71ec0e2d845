"""YOLO's configs and longer rows, and KITTI's rows, which look like them."""

import json

import numpy as np
import pytest

from fewlabel.data.formats.yolo_rows import kind_of_rows
from fewlabel.data.read import read_dataset
from fewlabel.errors import FewlabelError

ROW = "1 0.5 0.5 0.2 0.2"
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))


@pytest.fixture
def make(tree):
    def write(files):
        files = {"fit/labels/a.txt": ROW, "check/labels/b.txt": ROW} | files
        root = tree("fit/images/a.jpg", "check/images/b.jpg", *files)
        for name, text in files.items():
            (root / name).write_text(text)
        return root

    return write


def noted(*names):
    return json.dumps({"categories": [{"id": i, "name": name} for i, name in enumerate(names)]})


@pytest.mark.parametrize("given", ["", "data.yaml"])
@pytest.mark.parametrize(
    ("text", "files", "classes"),
    [
        ("nc: 3", {}, ["0", "1", "2"]),
        ("nc: 2", {"classes.txt": "cat\ndog"}, ["cat", "dog"]),
        ("nc: 2", {"notes.json": noted("cat", "dog")}, ["cat", "dog"]),
        ("names: [007, 010, 1.10, no, 1e3]", {}, ["007", "010", "1.10", "no", "1e3"]),
        ("n: &n {0: cat, 1: dog}\nnames: *n\ntest: null", {}, ["cat", "dog"]),
    ],
)
def test_classes_and_splits_of_a_yaml(make, given, text, files, classes):
    root = make(files | {"data.yaml": f"train: fit/images\nval: check/images\n{text}"})
    dataset = read_dataset([root / given])
    assert (dataset.classes, len(dataset.train), len(dataset.val)) == (classes, 1, 1)
    assert {file.name for file in dataset.label_files} == {"a.txt", "b.txt", "data.yaml", *files}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"classes.txt": "cat\ndog", "notes.json": noted("dog", "cat")}, "classes.txt and .*notes"),
        ({"data.yaml": "names: [cat, dog]", "classes.txt": "dog\ncat"}, "yaml and .*classes.txt"),
        ({"data.yaml": "nc: 1"}, "the class 1 is not in"),
        ({"data.yaml": BOMB + "names: *a40"}, "YAML aliases"),
        ({"data.yaml": "names: " + "[" * 100_000}, "nested too deeply"),
    ],
)
def test_faulty_configs(make, files, message):
    with pytest.raises(FewlabelError, match=message):
        read_dataset([make(files)])


@pytest.mark.parametrize("points", ["0.45 0.45 0.55 0.55", "0.45 0.45 2 0 0 0", "0.45 0.5 0 0"])
def test_keypoints_follow_a_box(make, notes, points):
    root = make(dict.fromkeys(["fit/labels/a.txt", "check/labels/b.txt"], f"{ROW} {points}"))
    for sample in read_dataset([root]).train:
        assert np.allclose(sample.annotation.boxes, [[0.4, 0.4, 0.6, 0.6]])
    assert any("keypoints" in note and "polygon" in note for note in notes)


@pytest.mark.parametrize("count", [4, 6, 17])
def test_random_polygons_and_poses_are_told_apart(count):
    random = np.random.default_rng(count)
    for _ in range(30):
        sizes = random.uniform(0.03, 0.6, (10, 1, 2))
        centres = random.uniform(sizes / 2, 1 - sizes / 2)
        angles = random.uniform(0, 7, (10, 1)) + np.arange(count) * 2 * np.pi / count
        outline = centres + sizes / 2 * np.stack([np.cos(angles), np.sin(angles)], axis=2)
        joints = centres + sizes * random.uniform(-0.5, 0.5, (10, count, 2))
        pose = np.concatenate([centres, sizes, joints], axis=1)
        assert kind_of_rows(outline.reshape(10, -1).astype(str).tolist()) != "keypoints"
        assert kind_of_rows(pose.reshape(10, -1).astype(str).tolist()) == "keypoints"


def test_kitti(tree):
    root = tree(*(f"{split}/image_2/0.png" for split in ("training", "testing")))
    root = tree("training/label_2/0.txt", "training/calib/0.txt")
    (root / "training/calib/0.txt").write_text("P0:" + " 7.07e+02" * 12)
    (root / "training/label_2/0.txt").write_text(
        "Car 0.00 0 -1.58 20.00 10.00 60.00 40.00 1.65 1.67 3.64 -0.65 1.71 46.70 -1.59\n"
        "DontCare -1 -1 -10 5.00 6.00 9.00 9.00 -1 -1 -1 -1000 -1000 -1000 -10\n"
    )
    dataset = read_dataset([root])
    (sample,) = dataset.labeled
    assert (sample.name, sample.labels) == ("training/image_2/0.png", ("Car",))
    assert sample.annotation.boxes.tolist() == [[20, 10, 60, 40]]
