"""Polygons and run lengths of each tool give the masks of independent references."""

import base64
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from masked_scenes import masked_scene
from PIL import Image
from pycocotools import mask as coco_masks

from fewlabel.data.masks.mask import class_ids
from fewlabel.data.masks.regions import DrawnMask, Polygon, Region
from fewlabel.data.read import read_dataset
from fewlabel.data.read_options import ReadOptions
from fewlabel.data.survey import survey

# The smaller shape comes first, and still lies on top.
SHAPES = {
    "spot": [(20, 20), (30, 20), (30, 28), (20, 28)],
    "leaf": [(10, 10), (80, 10), (80, 30), (40, 30), (40, 60), (10, 60)],
}
CLASSES = ["background", "spot", "leaf"]
TRUTH = np.zeros((64, 96), np.uint8)
TRUTH[10:30, 10:80] = TRUTH[30:60, 10:40] = 2
TRUTH[20:28, 20:30] = 1


def coco(outline):
    content = {
        "images": [{"id": 1, "file_name": "a.png", "width": 96, "height": 64}],
        "categories": [{"id": i, "name": name} for i, name in enumerate(SHAPES, 1)],
        "annotations": [
            {"id": i, "image_id": 1, "category_id": i, "segmentation": outline(i, points)}
            for i, points in enumerate(SHAPES.values(), 1)
        ],
    }
    return {"annotations.json": json.dumps(content)}


def compressed(class_id, _):
    coded = coco_masks.encode(np.asfortranarray(np.equal(TRUTH, class_id)))
    return coded | {"counts": coded["counts"].decode()}


def labelme(**spot):
    shapes = [{"label": name, "points": points} for name, points in SHAPES.items()]
    shapes[0] |= spot
    return {"a.json": json.dumps({"imagePath": "a.png", "shapes": shapes})}


def white_png(size):
    Image.new("1", size, 1).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def cvat(spot):
    leaf = ";".join(f"{x},{y}" for x, y in SHAPES["leaf"])
    labels = "".join(f"<label><name>{name}</name></label>" for name in SHAPES)
    return {
        "annotations.xml": f"<annotations><meta><task><labels>{labels}</labels></task></meta>"
        f'<image name="a.png" width="96" height="64">{spot}<polygon label="leaf" points="{leaf}"/>'
        "</image></annotations>"
    }


def yolo():
    rows = ([i, *np.divide(points, (96, 64)).ravel()] for i, points in enumerate(SHAPES.values()))
    return {"a.txt": "\n".join(" ".join(map(str, r)) for r in rows), "classes.txt": "spot\nleaf"}


def read(root, files, task="segment"):
    masked_scene(0)[0].save(root / "a.png")
    for name, text in files.items():
        (root / name).write_text(text)
    return survey(read_dataset([root], ReadOptions(task=task))).dataset


@pytest.mark.parametrize(
    "files",
    [
        coco(lambda _, points: [np.ravel(points).tolist()]),
        coco(compressed),
        labelme(),
        labelme(shape_type="rectangle", points=[(30, 28), (20, 20)]),
        labelme(shape_type="mask", points=[(20, 20), (29, 27)], mask=white_png((10, 8))),
        cvat('<box label="spot" xtl="21" ytl="19" xbr="29" ybr="29" rotation="90"/>'),
        cvat('<mask label="spot" left="20" top="19" width="10" height="9" rle="10, 80"/>'),
        yolo(),
    ],
)
def test_every_format_gives_the_same_mask(tmp_path, files):
    dataset = read(tmp_path, files)
    assert (dataset.task, dataset.classes[0]) == ("segment", "background")
    np.testing.assert_array_equal(class_ids(dataset.train[0], CLASSES), TRUTH)
    assert read(tmp_path, files, task=None).task == "detect"


def test_boxes_alone_are_no_masks(tmp_path):
    assert read(tmp_path, {"a.txt": "0 0.5 0.5 0.2 0.2"}).task == "detect"


def test_labelmes_ignored_shapes_are_unlabeled(tmp_path):
    (sample,) = read(tmp_path, labelme(label="__ignore__")).train
    np.testing.assert_array_equal(class_ids(sample, CLASSES), np.uint8([0, 255, 2])[TRUTH])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(3, 9))
def test_a_polygon_holds_the_pixels_round_which_it_winds(seed, corners):
    points = np.random.default_rng(seed).uniform(-10, 50, (corners, 2))
    drawn = DrawnMask.of([Region("a", Polygon(points))]).indices((40, 30))
    rows, columns = np.mgrid[:30, :40] + 0.5
    rays = points @ (1, 1j) - (columns + 1j * rows)[..., None]
    turns = np.angle(np.roll(rays, 1, -1) / rays).sum(-1) / (2 * np.pi)
    np.testing.assert_array_equal(drawn, turns.round() % 2)
