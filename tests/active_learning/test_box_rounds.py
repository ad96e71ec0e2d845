"""Two rounds of suggest, label and train: one in CVAT, one in Label Studio."""

import json
from urllib.parse import unquote
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import fewlabel
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey
from fewlabel.errors import FewlabelError

PAINT = {"lime": (20, 240, 20), "red": (240, 20, 20)}
SMALL = {"backbone": "test_resnet", "pretrained": False, "size": 96, "colour": False, "epochs": 4}
SIZE = (96, 64)


def paint(folder, count):
    """The class and corners of each image's box. Every sixth image is empty."""
    folder.mkdir()
    truth = {}
    for seed in range(count):
        random = np.random.default_rng(seed)
        pixels, name = random.integers(90, 130, (64, 96, 3), np.uint8), list(PAINT)[seed % 2]
        x, y = random.integers(0, (70, 38)).tolist()
        truth[f"shot {seed}.png"] = [(name, [x, y, x + 24, y + 24])] * (seed % 6 > 0)
        if seed % 6:
            pixels[y : y + 24, x : x + 24] = PAINT[name]
        Image.fromarray(pixels).save(folder / f"shot {seed}.png")
    return truth


def work_in_cvat(batch, truth, export):
    """CVAT imports every shape as `file`, and exports every image. The last is left untouched."""
    tree = ElementTree.parse(batch / "cvat.xml").getroot()
    names = [label["name"] for label in json.loads((batch / "cvat_labels.json").read_text())]
    assert {box.get("label") for box in tree.iter("box")} <= set(names)
    labels = "".join(f"<label><name>{name}</name></label>" for name in [*PAINT, names[-1]])
    tree.remove(tree.find("meta"))
    tree.append(ElementTree.fromstring(f"<meta><task><labels>{labels}</labels></task></meta>"))
    *done, untouched = tree.findall("image")
    untouched[0].set("source", "file")
    for image in done:
        image[:] = []
        for name, box in truth[image.get("name")]:
            corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, box), strict=True))
            ElementTree.SubElement(image, "box", corners, label=name, source="manual")
    export.mkdir()
    ElementTree.ElementTree(tree).write(export / "annotations.xml")
    return [image.get("name") for image in done]


def work_in_label_studio(batch, truth, export):
    """The first task with guesses is accepted as it is, and the last task is left alone."""
    tasks, answers = json.loads((batch / "label_studio.json").read_text()), {}
    accepted = next(task for task in tasks if "predictions" in task)
    for task in tasks:
        file = batch.parent / unquote(task["data"]["image"].removeprefix("/data/local-files/?d="))
        assert file.is_file() and "annotations" not in task
        results = []
        for name, box in truth[file.name]:
            x, y, right, bottom = (100 * np.array(box) / (SIZE * 2)).tolist()
            value = {"x": x, "y": y, "width": right - x, "height": bottom - y}
            results.append(
                {"type": "rectanglelabels", "value": value | {"rectanglelabels": [name]}}
            )
        task["annotations"] = []
        if task is accepted:
            task["annotations"], answers[file.name] = task["predictions"], None
        elif task is not tasks[-1]:
            task["annotations"], answers[file.name] = [{"result": results}], truth[file.name]
    export.write_text(json.dumps(tasks))
    return answers


def test_two_rounds(tmp_path, colour_model, notes):
    truth = paint(pool := tmp_path / "pool", 36)
    first, second = tmp_path / "batch1", tmp_path / "batch 2"
    fewlabel.suggest(pool, 14, backbone=colour_model, output=first)
    done = work_in_cvat(first, truth, tmp_path / "export1")
    model = fewlabel.train(tmp_path / "export1", **SMALL).model
    assert model.classes == tuple(PAINT) and len(model.model.learned) == len(done) == 13

    picks = fewlabel.suggest(pool, 22, model=model, backbone=colour_model, output=second)
    guesses = {one.path.name: one.detections for one in picks}
    assert not set(done) & set(guesses) and any(guesses.values())
    tasks = json.loads((second / "label_studio.json").read_text())
    assert ["predictions" in task for task in tasks] == list(map(bool, guesses.values()))
    for untouched in (second, second / "cvat.xml", second / "label_studio.json"):
        with pytest.raises(FewlabelError, match=r"no readable, labeled|only a model's guesses"):
            fewlabel.train(untouched, **SMALL)
    assert any("only a model's guesses" in line for line in notes)
    assert len(read_dataset([tmp_path / "export1", second]).train) == 13

    answers = work_in_label_studio(second, truth, tmp_path / "project-1.json")
    answers |= {name: truth[name] for name in done}
    data = [tmp_path / "export1", tmp_path / "project-1.json"]
    samples = survey(read_dataset(data)).dataset.train
    assert sorted(sample.source.name for sample in samples) == sorted(answers)
    for sample in samples:
        if (expected := answers[sample.source.name]) is None:
            expected = [(found.label, found.box) for found in guesses[sample.source.name]]
        assert list(sample.labels) == [name for name, _ in expected]
        corners = np.reshape([box for _, box in expected], (-1, 4))
        assert np.allclose(sample.annotation.boxes, corners, atol=0.01)
    model = fewlabel.train(data, **SMALL).model
    rest = fewlabel.suggest(pool, 22, model=model, backbone=colour_model)
    assert {one.path.name for one in rest} == set(truth) - set(answers)
