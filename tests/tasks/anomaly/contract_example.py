"""The data and the options with which the contract test runs the anomaly task."""

from made_up_parts import TINY, write_parts

METHODS = {"auto": TINY}
JOBS = {}
JSON_KEYS = {"score", "anomalous", "peak"}


def write_data(folder):
    """Write good parts in `train`, and good and stained ones in `test`."""
    write_parts(folder / "train/good", range(8))
    write_parts(folder / "test/good", range(100, 105))
    write_parts(folder / "test/stain", range(200, 205), stained=True)
