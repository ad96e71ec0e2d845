"""The data and the options with which the contract test runs the detection task."""

from pathlib import Path

from painted import write_scenes

MODELS = Path(__file__).parents[2] / "fixtures/format-2"
DENSE = {"backbone": MODELS / "darknet-classifier", "size": 64, "epochs": 0.2}
METHODS = {
    "auto": DENSE,
    "yolo": {"backbone": MODELS / "darknet-detector", "epochs": 4},
    "rcnn": {"backbone": MODELS / "darknet-classifier", "epochs": 8},
    "pseudo-label": DENSE | {"unlabeled": "pool"},
    "self-train": DENSE | {"unlabeled": "pool", "rounds": 1},
}
JOBS = {
    "extend": {"epochs": 0.2},
    "distill": {"student": MODELS / "darknet-classifier", "size": 64, "epochs": 0.2},
}
JSON_KEYS = {"detections", "unsure"}
NO_ONNX = {"rcnn"}


def write_data(folder):
    """Write `train`, `test`, an unlabeled `pool`, and `new` classes."""
    write_scenes(folder / "train", range(10))
    write_scenes(folder / "test", range(100, 106))
    write_scenes(folder / "pool", range(200, 210), classes=())
    boxes = (
        write_scenes(folder / "new", range(300, 308), classes=("red",), mixed=True) / "boxes.csv"
    )
    boxes.write_text(boxes.read_text().replace("red", "crimson"))
