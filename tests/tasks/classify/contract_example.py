"""The data and the options with which the contract test runs the classification task."""

from pathlib import Path

from made_up import write_classes

BACKBONE = Path(__file__).parents[2] / "fixtures/format-2/darknet-classifier"
ON_FEATURES = {"backbone": BACKBONE}
ON_PIXELS = ON_FEATURES | {"epochs": 3}
METHODS = {
    "auto": ON_FEATURES | {"unlabeled": "pool"},
    "probe": ON_FEATURES,
    "finetune": ON_PIXELS,
    "pseudo-label": ON_FEATURES | {"unlabeled": "pool"},
    "self-train": ON_PIXELS | {"unlabeled": "pool"},
}
JOBS = {"extend": {}, "distill": {"student": BACKBONE, "epochs": 3}}
JSON_KEYS = {"label", "confidence", "class_id", "unsure"}


def write_data(folder):
    """Write `train`, `test`, an unlabeled `pool`, and `new` classes."""
    write_classes(folder / "train", 8)
    write_classes(folder / "test", 5, first_seed=100)
    write_classes(folder / "pool", 8, first_seed=200)
    write_classes(folder / "new", 6, colours={"yellow": (220, 210, 40)})
