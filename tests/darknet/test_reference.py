"""Against the outputs of Darknet's own code."""

import hashlib
import json
import runpy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch

from fewlabel.boxes.suppression import suppress
from fewlabel.darknet.names_file import read_names
from fewlabel.darknet.weights import write_weights
from fewlabel.data.images.preprocess import Preprocessing, boxes_to_source, prepare

DETECTORS = ["yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yolo-fastest-1.1_body"]
ZOO = [
    *("alexnet", "csdarknet53", "darknet19", "darknet53", "densenet201", "resnet50"),
    *("enet-coco", "yolov2", "yolov3", "yolov3-spp", "yolov3-tiny", "yolov4", "yolov4-csp"),
    *("yolov4-tiny", "yolov7-tiny"),
]


def named_outputs(network, image):
    """Our results for one image, under the names of the reference arrays."""
    result = network(image[None])
    if network.spec.kind == "classifier":
        return {"logits": result, "output": network.probabilities(result)}
    if network.spec.kind == "backbone":
        return {"output": result}
    heads = network.spec.heads.values()
    counts = [len(head.anchors) * head.shape.height * head.shape.width for head in heads]
    boxes, scores = (part[0].split(counts) for part in network.decode(result))
    outputs = {}
    for k, raw in enumerate(result):
        low, high = boxes[k].split(2, 1)
        outputs[f"head{k}_raw"] = raw
        outputs[f"head{k}_boxes"] = torch.cat([(low + high) / 2, high - low], 1)
        outputs[f"head{k}_scores"] = scores[k]
        outputs[f"head{k}_best_score"] = scores[k].amax(1)
    return outputs


@pytest.fixture
def golden_error(relative_error):
    def worst(network, folder):
        golden = np.load(folder / "golden.npz")
        ours = named_outputs(network, torch.tensor(golden["input_u8"]) / 255)
        ours.pop("output", None)  # probabilities are tiny here, so the logits are compared
        return max(relative_error(ours[key], golden[key]) for key in ours if key in golden)

    return worst


def written(network, record):
    with TemporaryDirectory() as folder:
        write_weights(path := Path(folder, "x.weights"), network, record)
        return path.read_bytes()


def test_every_miniature_network(reference, load, relative_error, record_property):
    folders = sorted((reference / "layers").iterdir())
    assert len(folders) == 25
    errors = {}
    for folder in folders:
        network, record = load(folder, allow_partial=folder.name == "partial_weights")
        assert written(network, record) == (folder / "model.weights").read_bytes(), folder.name
        if folder.name == "batchnorm_epsilon_pjreddie":  # shows a fault of the C code
            continue
        image = torch.tensor(np.load(folder / "input.npy"))
        ours = named_outputs(network, image)
        for index, output in enumerate(network.outputs_of(image[None], range(len(network.layers)))):
            assert output.shape[1:] == network.spec.layers[index].shape
            ours[f"layer{index:02}"] = output
        for file in folder.glob("*.npy"):
            if not file.stem.endswith(("input", "objectness", "class_probs")):
                errors[folder.name, file.stem] = relative_error(ours[file.stem], np.load(file))
    record_property("error", float(max(errors.values())))
    assert {key: error for key, error in errors.items() if not error < 1e-5} == {}


@pytest.mark.parametrize("name", ZOO)
def test_full_size_architectures(name, reference, load, golden_error, tmp_path, record_property):
    folder, weights = reference / "zoo" / name, tmp_path / "model.weights"
    script = runpy.run_path(str(reference / "zoo" / "make_weights.py"))
    layout = json.loads((folder / "layout.json").read_text())
    with weights.open("wb") as file:
        file.writelines(script["chunks"](layout))
    network, record = load(folder, weights)
    weights.unlink()
    record_property("error", float(error := golden_error(network, folder)))
    assert error < 1e-4
    assert hashlib.sha256(written(network, record)).hexdigest() == layout["sha256"]


@pytest.mark.parametrize("name", DETECTORS)
def test_real_detectors(name, reference, load, golden_error, record_property):
    folder = reference / "real" / name
    network, record = load(folder)
    record_property("error", float(error := golden_error(network, folder)))
    assert error < 5e-4
    assert written(network, record) == (folder / "model.weights").read_bytes()

    fitting = Preprocessing(width=320, height=320, interpolation="darknet")
    for file, entry in json.loads((folder / "detections.json").read_text())["images"].items():
        prepared = prepare(reference / "real" / "images" / file, fitting)
        boxes, scores = network.decode(network(as_batch(prepared)))
        exponent = network.spec.distance_exponent
        found = suppress(
            boxes[0].numpy(), scores[0].numpy(), threshold=0.25, distance_exponent=exponent
        )
        expected = entry["stretch_pillow"]
        assert found.class_ids.tolist() == [row["class_id"] for row in expected]
        assert found.confidences == pytest.approx([row["confidence"] for row in expected], abs=1e-4)
        corners = boxes_to_source(found.boxes, prepared.size, fitting).ravel()
        assert corners == pytest.approx([x for row in expected for x in row["box_xyxy"]], abs=0.02)


def test_real_classifier(reference, load):
    folder = reference / "real" / "tiny-darknet"
    network, record = load(folder)
    assert written(network, record) == (folder / "model.weights").read_bytes()
    names = read_names(folder / "model.names", network.spec.classes)
    fitting = Preprocessing(width=224, height=224, fit="short_side_crop", interpolation="darknet")
    for file, expected in json.loads((folder / "top5.json").read_text()).items():
        images = as_batch(prepare(reference / "real" / "images" / file, fitting))
        best = network.probabilities(network(images))[0].topk(5)
        assert [names[index] for index in best.indices] == [row["class"] for row in expected]
        assert best.values.tolist() == pytest.approx([r["confidence"] for r in expected], abs=1e-4)


def as_batch(prepared):
    return torch.tensor(prepared.pixels).permute(2, 0, 1)[None] / 255
