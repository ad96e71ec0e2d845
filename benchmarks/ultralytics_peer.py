"""The detection peer's times. Give a YOLO folder and the epochs.

Its time does not depend on its weights, so the quicker of two epochs is scaled up.
With `--predict SIZE WEIGHTS IMAGES` it only predicts. If WEIGHTS is missing it is made, of the
network that it is named after.
Ultralytics is AGPL and no dependency of ours: install it apart, or put it on PYTHONPATH.
"""

import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path

TIMED_EPOCHS = 2


def keep_offline(settings):
    os.environ.update(YOLO_OFFLINE="true", YOLO_CONFIG_DIR=str(settings), YOLO_AUTOINSTALL="false")


def predict(size, weights, images):
    keep_offline(weights.parent)
    import ultralytics

    if not weights.exists():
        ultralytics.YOLO(f"{weights.stem}.yaml").save(weights)
    for result in ultralytics.YOLO(weights).predict(images, imgsz=size, verbose=False, stream=True):
        print(result.path, len(result))


def main(folder, epochs, scratch):
    keep_offline(scratch)
    os.environ["OMP_NUM_THREADS"] = str(threads := os.cpu_count())
    import numpy as np
    import torch
    import ultralytics

    (ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()  # or it would fetch one
    names = (folder / "classes.txt").read_text().splitlines()
    data = {"path": str(folder), "train": "images", "val": "images", "names": names}
    (scratch / "data.yaml").write_text(json.dumps(data))
    model, starts, ends = ultralytics.YOLO("yolov5n.yaml"), [], []

    def begin(_):
        torch.set_num_threads(threads)  # it takes one less
        starts.append((time.perf_counter(), time.process_time()))

    def end(_):
        ends.append((time.perf_counter(), time.process_time()))
        if len(ends) == TIMED_EPOCHS:
            raise StopIteration

    model.add_callback("on_train_epoch_start", begin)
    model.add_callback("on_train_epoch_end", end)
    recipe = {"imgsz": 448, "batch": 8, "nbs": 8, "cache": True, "val": False, "plots": False}
    with contextlib.suppress(StopIteration):
        model.train(
            data=scratch / "data.yaml", epochs=epochs, project=scratch, save=False, **recipe
        )
    seconds, core_seconds = epochs * np.subtract(ends, starts).min(0)
    return {"seconds": seconds, "core-seconds": core_seconds}


if __name__ == "__main__" and sys.argv[1] == "--predict":
    predict(int(sys.argv[2]), *map(Path, sys.argv[3:]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary, contextlib.redirect_stdout(sys.stderr):
        result = main(Path(sys.argv[1]), int(sys.argv[2]), Path(temporary))
    print(json.dumps(result))
