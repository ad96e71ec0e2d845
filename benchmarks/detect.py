"""AP and time of `fewlabel train` on each row of the detection protocol, as whole processes.

Options that this script does not know go to `train`.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

from measuring import FEWLABEL, parser, row, timed
from protocol import detection_split, write_yolo

import fewlabel

# The set, its labeled images, and the peer's epochs.
ROWS = {
    "bccd205": ("bccd", 205, 25),
    "bccd20": ("bccd", 20, 100),
    "aquarium50": ("aquarium", 50, 60),
    "chess50": ("chess", 50, 60),
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", nargs="+", default=list(ROWS), choices=list(ROWS))
    arguments.add_argument("--peer", action="store_true", help="time Ultralytics too")
    arguments.add_argument("--cache", type=Path, help="share this cache; else it starts empty")
    given, options = arguments.parse_known_args()
    row(
        "Row",
        "AP50",
        "AP",
        "Seconds",
        "Images a second",
        "Peer's seconds",
        "Peer's images a second",
    )
    for name in given.rows:
        with tempfile.TemporaryDirectory() as scratch:
            row(name, *measure(*ROWS[name], given, options, Path(scratch)))


def measure(name, count, epochs, given, options, scratch):
    dataset, train, scored = detection_split(given.data / "datasets" / name, count)
    train = write_yolo(train, dataset.classes, scratch / "labeled")
    scored = write_yolo(scored, dataset.classes, scratch / "scored")
    model, cache = scratch / "model", given.cache or scratch / "cache"
    seconds, _ = timed(*FEWLABEL, "train", train, "-o", model, *options, cache=cache)
    figures = json.loads(timed(*FEWLABEL, "evaluate", model, scored, "--json", cache=cache)[1])
    os.environ["FEWLABEL_CACHE"] = str(cache)
    predictor, files = fewlabel.load(model), sorted((scored / "images").iterdir())
    predictor.predict(files[:8])
    start = time.perf_counter()
    rate = len(predictor.predict(files)) / (time.perf_counter() - start)
    peer = {"seconds": "", "rate": ""}
    if given.peer:
        script = Path(__file__).with_name("ultralytics_peer.py")
        peer = json.loads(timed(sys.executable, script, train, epochs, scored / "images")[1])
    aps = (f"{100 * figures[name]:.2f}" for name in ("ap50", "ap"))
    return *aps, seconds, rate, peer["seconds"], peer["rate"]


if __name__ == "__main__":
    main()
