"""The data and the options with which the contract test runs the multi-label task."""

from pathlib import Path

from made_up_labels import write_labeled

BACKBONE = Path(__file__).parents[2] / "fixtures/format-2/darknet-classifier"
METHODS = {"auto": {"backbone": BACKBONE, "unlabeled": "pool"}, "probe": {"backbone": BACKBONE}}
JOBS = {"distill": {"student": BACKBONE, "epochs": 3}}
JSON_KEYS = {"labels", "scores"}


def write_data(folder):
    """Write `train`, `test` and an unlabeled `pool`."""
    write_labeled(folder / "train", 24)
    write_labeled(folder / "test", 24, first_seed=100)
    (write_labeled(folder / "pool", 24, first_seed=200) / "labels.csv").unlink()
