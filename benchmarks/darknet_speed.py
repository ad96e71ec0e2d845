"""Image files to boxes, beside OpenCV 4 in the same run."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from measuring import parser, row

import fewlabel
from fewlabel.boxes.overlap import pairwise_iou
from fewlabel.runtime.sessions import has_bf16

THRESHOLD, CONFIDENT = 0.25, 0.5


def opencv_reader(cfg, weights, size):
    """As OpenCV's own detection class does it, with decoding and suppression in C++."""
    model = cv2.dnn.DetectionModel(cv2.dnn.readNetFromDarknet(str(cfg), str(weights)))
    model.setInputParams(1 / 255, size, swapRB=True)
    return lambda files: [model.detect(cv2.imread(str(file)), THRESHOLD, 0.45) for file in files]


def rate(work, files):
    """The best of two passes, after a short one to warm up."""
    work(files[:8])
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        answers = work(files)
        seconds.append(time.perf_counter() - start)
    return len(files) / min(seconds), answers


def same_boxes(exact, reduced):
    """How many of the confident boxes come back, with their class and at an IoU of 0.9."""
    found = []
    for ours, theirs in zip(exact, reduced, strict=True):
        for wanted in (d for d in ours.detections if d.confidence > CONFIDENT):
            boxes = [d.box for d in theirs.detections if d.class_id == wanted.class_id]
            overlaps = pairwise_iou(np.array([wanted.box]), np.array(boxes).reshape(-1, 4))
            found.append(overlaps.max(initial=0) >= 0.9)
    return f"{sum(found)} of {len(found)}"


def models(darknet, scratch):
    real, zoo = darknet / "reference/real", darknet / "reference/zoo"
    for name in ("yolo-fastest-1.1", "yolo-fastest-1.1-xl"):
        yield name, real / name / "model.cfg", real / name / "model.weights", 240
    for name, count in (("yolov4-tiny", 48), ("yolov3", 8)):
        cfg, weights = scratch / f"{name}.cfg", scratch / f"{name}.weights"
        lines = (zoo / name / "model.cfg").read_text().splitlines()
        sides = {"width": "width=416", "height": "height=416"}
        cfg.write_text("\n".join(sides.get(line.split("=")[0].strip(), line) for line in lines))
        maker = [sys.executable, zoo / "make_weights.py", zoo / name / "layout.json", weights]
        subprocess.run(maker, check=True, capture_output=True)
        quieten(cfg, weights, real / "images/dog.jpg")
        yield f"{name} (generated weights)", cfg, weights, count


def quieten(cfg, weights, photo):
    """Generated weights see thousands of objects. Real ones see a few, so lower the objectness."""
    import torch

    from fewlabel.darknet.network import DarknetNetwork
    from fewlabel.darknet.spec import parse_cfg
    from fewlabel.darknet.weights import read_weights, write_weights

    network = DarknetNetwork(parse_cfg(cfg.read_text()))
    read_weights(weights, network)
    pixels = torch.tensor(
        cv2.dnn.blobFromImage(cv2.imread(str(photo)), 1 / 255, (416, 416), swapRB=True)
    )
    with torch.no_grad():
        for (index, head), raw in zip(
            network.spec.heads.items(), network.eval()(pixels), strict=True
        ):
            objectness = slice(4, None, head.classes + 5)
            bias = network.get_parameter(f"layers.{index - 1}.conv.bias")
            bias[objectness] -= raw[0, objectness].max() + 1
    write_weights(weights, network)


def main():
    data = parser(__doc__).parse_args().data
    photos = sorted((data / "darknet/reference/real/images").iterdir())
    photos += sorted((data / "datasets/aquarium").glob("valid/images/*"))[::5]
    photos += sorted((data / "datasets/intel/test/street").iterdir())[:19]
    row("Model", "Engine", "Images a second", "Ratio", "Confident boxes kept")
    with tempfile.TemporaryDirectory() as scratch:
        for name, cfg, weights, count in models(data / "darknet", Path(scratch)):
            files = (photos * 9)[:count]
            model = fewlabel.import_darknet(cfg, weights)
            rule = model.manifest.preprocessing
            peer, _ = rate(opencv_reader(cfg, weights, (rule.width, rule.height)), files)
            row(name, f"OpenCV {cv2.__version__}", peer, "", "")
            exact = None
            for precision in ["float32", *["bf16"] * has_bf16(), "int8"]:
                predictor = fewlabel.Predictor(model.model, precision)
                ours, answers = rate(predictor.predict, files)
                exact = exact or answers
                kept = same_boxes(exact[: len(photos)], answers[: len(photos)])
                row("", predictor.engine.name, ours, f"{ours / peer:.2f}", kept)


if __name__ == "__main__":
    main()
