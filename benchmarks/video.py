"""The speed of `predict` on a 720p video and on a live source, beside that on other input.

The video pans over real photos. Give a student as MODEL: a heavier model hides the decoding.
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from measuring import parser, row
from PIL import Image

import fewlabel
from fewlabel.data.images.preprocess import prepare
from fewlabel.data.video.writer import write_video

SIZE, RATE, PHOTOS = (1280, 720), 30, 8


def panning(photos):
    """Yield a second of frames for each photo."""
    for photo in photos:
        wide = Image.open(photo).convert("RGB").resize((SIZE[0] + 4 * RATE, SIZE[1]))
        for step in range(RATE):
            yield wide.crop((4 * step, 0, 4 * step + SIZE[0], SIZE[1]))


def rate(work):
    """Return the images a second of the best of three runs, after one that warms up."""
    rates = []
    for _ in range(4):
        start = time.perf_counter()
        count = sum(1 for _ in work())
        rates.append(count / (time.perf_counter() - start))
    return max(rates[1:])


def main():
    options = parser(__doc__)
    options.add_argument("model", type=Path)
    arguments = options.parse_args()
    photos = sorted((arguments.data / "datasets" / "aquarium").rglob("*.jpg"))[:PHOTOS]
    model = fewlabel.load(arguments.model)
    load = partial(prepare, preprocessing=model.manifest.preprocessing)
    with tempfile.TemporaryDirectory() as scratch:
        clip, folder = Path(scratch) / "clip.mp4", Path(scratch) / "frames"
        write_video(clip, ((i / RATE, frame) for i, frame in enumerate(panning(photos))), RATE)
        frames = [np.asarray(frame) for frame in panning(photos)]
        prepared = list(map(load, frames))
        folder.mkdir()
        for index, frame in enumerate(frames):
            Image.fromarray(frame).save(folder / f"{index}.jpg", quality=90)
        work = {
            "The engine, on frames at its input size": lambda: model.engine.run(
                prepared, lambda image: image
            ),
            "The engine, on decoded 720p frames": lambda: model.engine.run(frames, load),
            "`predict`, on the video": lambda: model.stream(clip),
            "`predict`, on a folder of the frames": lambda: model.stream(folder),
            "`stream`, one array at a time": lambda: model.stream(iter(frames)),
        }
        row("Input", "Images a second")
        for name, each in work.items():
            row(name, rate(each))


if __name__ == "__main__":
    main()
