"""The data and the options with which the contract test runs the segmentation task."""

from pathlib import Path

from masked_scenes import write_masked_scenes

MODEL = Path(__file__).parents[2] / "fixtures/format-2/darknet-classifier"
SMALL = {"size": 64, "epochs": 0.1}
METHODS = {
    "auto": SMALL | {"backbone": MODEL},
    "pseudo-label": SMALL | {"backbone": MODEL, "unlabeled": "pool"},
}
JOBS = {"distill": SMALL | {"student": MODEL}}
JSON_KEYS = {"areas"}


def write_data(folder):
    """Write `train`, `test` and an unlabeled `pool`."""
    write_masked_scenes(folder / "train", range(5))
    write_masked_scenes(folder / "test", range(100, 104))
    write_masked_scenes(folder / "pool", range(200, 206), masks=False)
