"""Every kind of training and prediction, briefly, on a given device."""

from pathlib import Path

import numpy as np
from made_up import write_classes
from painted import SMALL, write_scenes

import fewlabel

MODELS = Path(__file__).parent / "fixtures/format-2"
TINY = {"pretrained": False, "size": 32, "epochs": 1}


def predict(device, folder):
    for kind in ("probe", "darknet-classifier", "darknet-detector", "dense", "tiled"):
        expected, found = (
            fewlabel.load(MODELS / kind, precision="float32", device=each).predict(
                MODELS / "scene.png", threshold=0.01
            )[0]
            for each in ("cpu", device)
        )
        assert np.allclose(_surest(found), _surest(expected), atol=2e-3), kind


def classify(device, folder):
    data, pool = write_classes(folder / "data", 6), write_classes(folder / "pool", 6, 50)
    start = MODELS / "darknet-classifier"
    model = fewlabel.train(data, unlabeled=pool, backbone=start, device=device).model
    yield model
    yield fewlabel.train(data, backbone="test_vit", device=device, **TINY).model
    options = {"method": "self-train", "backbone": start, "epochs": 1}
    yield fewlabel.train(data, unlabeled=pool, device=device, **options).model
    yield fewlabel.distill(model, pool, student="test_resnet", device=device, **TINY).model


def detect(device, folder):
    data = write_scenes(folder / "boxes", range(10))
    pool = write_scenes(folder / "scenes", range(10, 22), classes=())
    yield fewlabel.train(data, unlabeled=pool, epochs=0.5, device=device, **SMALL).model
    yield fewlabel.train(data, epochs=0.1, device=device, **SMALL | {"backbone": "test_vit"}).model
    student = TINY | {"student": "test_resnet", "epochs": 0.2}
    yield fewlabel.distill(MODELS / "dense", pool, device=device, **student).model
    for method, start in (("yolo", "darknet-detector"), ("rcnn", "darknet-classifier")):
        options = {"method": method, "backbone": MODELS / start, "epochs": 1}
        yield fewlabel.train(data, device=device, **options).model


def run(job, device, folder):
    """What was trained on the device must answer on the CPU."""
    for model in globals()[job](device, Path(folder)) or ():
        assert model.manifest.training["plan"]["device"] == device
        assert model.predict(MODELS / "scene.png")[0].error is None


def _surest(prediction):
    return prediction.confidence or max(box.confidence for box in prediction.detections)
