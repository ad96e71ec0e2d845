import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from fewlabel.boxes.detections import Detections
from fewlabel.data.formats.labeled_image import LabeledImage
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.errors import FewlabelError
from fewlabel.tasks.detect.export import write_labels

OUTPUTS = {"voc": "out", "yolo": "out", "coco": "out.json", "csv": "out.csv"}
CLASSES = ["=1+1", "'=1+1", '<b> & "x", y', "고양이", "no", "007"]
NAMES = ["a.jpg", "a.png", "x/a.jpg", "x_a.jpg", "-b c.jpg", "classes.jpg"]
FOUND = Detections([[1, 2, 11, 22], [5, 5, 9, 9]], [0.75, 0.5], [0, 0])
NOTHING = Detections([], [], [])

sides = st.integers(1, 20)
rows = st.lists(st.tuples(sides, sides, sides, sides, st.integers(0, len(CLASSES) - 1)), max_size=3)


def photos(folder, detections):
    """Each has a width of its own, by which its copy is known."""
    images = []
    for width, (name, found) in enumerate(zip(NAMES, detections, strict=False), 50):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (width, 40)).save(folder / name)
        images.append(LabeledImage(folder / name, name, (width, 40), found))
    return images


@pytest.mark.parametrize("format", OUTPUTS)
@settings(max_examples=12)
@given(drawn=st.lists(rows, min_size=len(NAMES), max_size=len(NAMES)))
def test_what_is_written_is_read_back(tmp_path_factory, format, drawn):
    root = tmp_path_factory.mktemp("labels")
    boxes = [[[x, y, x + w, y + h] for x, y, w, h, _ in some] for some in drawn]
    ids = [[row[4] for row in some] for some in drawn]
    found = [Detections(b, [0.5] * len(b), i) for b, i in zip(boxes, ids, strict=True)]
    images = photos(root / "photos", found)
    broken = LabeledImage(root / "bad.jpg", "bad.jpg", (0, 0), NOTHING, "empty file")
    output = root / "results" / OUTPUTS[format]
    write_labels(format, output, [*images, broken], CLASSES)
    result = survey(read_dataset([output]))
    assert not result.unreadable and not result.clipped_boxes
    samples = sorted(result.dataset.train, key=lambda sample: sample.surveyed.width)
    for sample, image in zip(samples, images, strict=True):
        assert sample.labels == tuple(CLASSES[i] for i in image.detections.class_ids)
        assert np.allclose(sample.annotation.boxes, image.detections.boxes, atol=1e-3)


def test_coco_output_keeps_ids_for_pycocotools(tmp_path):
    first, second = photos(tmp_path, [NOTHING, FOUND])
    images = [first, replace(second, image_id=0)]
    write_labels("coco", tmp_path / "o.json", images, ["a", "b"], category_ids={"a": 7})
    coco = COCO(tmp_path / "o.json")
    assert {i: c["name"] for i, c in coco.cats.items()} == {7: "a", 8: "b"}
    assert {i: image["file_name"] for i, image in coco.imgs.items()} == {1: "a.jpg", 0: "a.png"}
    box = coco.imgToAnns[0][0]
    assert (box["bbox"], box["category_id"], box["score"]) == ([1, 2, 10, 20], 7, 0.75)


def test_tables_have_a_row_for_every_image(tmp_path):
    *images, last = photos(tmp_path, [FOUND, NOTHING, NOTHING])
    images.append(replace(last, error="empty file"))
    write_labels("counts", tmp_path / "counts.csv", images, ["=a", "b"])
    write_labels("csv", tmp_path / "boxes.csv", images, ["=a", "b"])

    def table(name):
        lines = (tmp_path / name).read_text("utf-8-sig").splitlines()
        return ["|".join(row) for row in csv.reader(lines)]

    assert table("counts.csv") == [
        "path|'=a|b|total|error|unsure",
        "a.jpg|2|0|2||",
        "a.png|0|0|0||",
        "x/a.jpg||||empty file|",
    ]
    assert table("boxes.csv") == [
        "path|predicted_label|confidence|x1|y1|x2|y2|error|unsure",
        "a.jpg|'=a|0.7500|1.00|2.00|11.00|22.00||",
        "a.jpg|'=a|0.5000|5.00|5.00|9.00|9.00||",
        "a.png||||||||",
        "x/a.jpg|||||||empty file|",
    ]


def test_output_inside_the_data_is_not_read(tmp_path):
    images = photos(tmp_path, [FOUND, FOUND])
    for format, name in (OUTPUTS | {"yolo": "labels", "voc": "Annotations"}).items():
        write_labels(format, tmp_path / name, images, CLASSES)
    write_labels("counts", tmp_path / "counts.csv", images, CLASSES)
    dataset = read_dataset([tmp_path])
    assert [s.name for s in dataset.samples()] == [s.name for s in dataset.unlabeled] == NAMES[:2]


@pytest.mark.parametrize("format", OUTPUTS)
def test_output_is_replaced_only_with_leave_and_only_whole(tmp_path, format):
    images, output = photos(tmp_path / "photos", [FOUND, FOUND]), tmp_path / OUTPUTS[format]

    def failing():
        yield images[0]
        raise KeyboardInterrupt

    write_labels(format, output, images, CLASSES)
    with pytest.raises(FewlabelError, match="overwrite"):
        write_labels(format, output, failing(), CLASSES)
    with pytest.raises(KeyboardInterrupt):
        write_labels(format, output, failing(), CLASSES, overwrite=True)
    assert len(read_dataset([output]).train) == 2
    write_labels(format, output, images[:1], CLASSES, overwrite=True)
    assert len(read_dataset([output]).train) == 1
    assert {path.name for path in tmp_path.iterdir()} == {"photos", output.name}


@pytest.mark.parametrize(
    ("format", "theirs"),
    [
        ("voc", "out/notes.txt"),
        ("yolo", "out/labels/a.txt"),
        ("coco", "out.json"),
        ("csv", "out.csv"),
    ],
)
def test_the_users_files_survive_overwrite(tmp_path, format, theirs):
    images, output = photos(tmp_path / "photos", [FOUND]), tmp_path / OUTPUTS[format]
    write_labels(format, output, images, CLASSES)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(FewlabelError, match="fewlabel"):
        write_labels(format, output, images, CLASSES, overwrite=True)
    assert (tmp_path / theirs).read_text() == "mine"
