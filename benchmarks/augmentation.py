"""What the data decides about mirroring and recolouring, what that costs, and what it gains.

Ordinary sets should keep both. In the made sets, half of the images of one real class are mirrored,
turned in hue or darkened, and become a second class.
"""

import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from measuring import parser, row
from PIL import Image, ImageEnhance, ImageOps

import fewlabel
from fewlabel.data.files import is_image_name
from fewlabel.data.read_options import ReadOptions
from fewlabel.pipeline.augmentation import AugmentationChoice
from fewlabel.pipeline.config import (
    AugmentationConfig,
    BackboneConfig,
    Config,
    OptimizerConfig,
    RunConfig,
)
from fewlabel.pipeline.splits import load_splits
from fewlabel.progress import log

ORDINARY = (
    *("clothing", "beans", "intel", "cifar10", "textures", "eurosat", "leukocytes", "mnist"),
    *("bccd", "chess", "aquarium", "aerial", "pcb"),
)
TUNE = {"method": "finetune", "backbone": "mobilenetv3_large_100.ra_in1k", "size": 64, "epochs": 8}


def turned_in_hue(image: Image.Image) -> Image.Image:
    """Return the image with its hues turned by 20 degrees."""
    hue, *rest = image.convert("HSV").split()
    return Image.merge("HSV", (hue.point(lambda h: (h + 14) % 256), *rest)).convert("RGB")


def darkened(image: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(image).enhance(0.8)


# The images, their change, and the option that suits it.
MADE = {
    "mirrored 2s": ("mnist/train/2", ImageOps.mirror, "flips"),
    "mirrored streets": ("camvid/train/images", ImageOps.mirror, "flips"),
    "mirrored chess boards": ("chess/train", ImageOps.mirror, "flips"),
    "mirrored transistors": ("transistor/test", ImageOps.mirror, "flips"),
    "hue of leaves": ("beans/train", turned_in_hue, "colour"),
    "hue of cells": ("leukocytes/train", turned_in_hue, "colour"),
    "hue of scenes": ("intel/train/forest", turned_in_hue, "colour"),
    "darker leaves": ("beans/train", darkened, "colour"),
}


def write_set(source: Path, change: Callable[[Image.Image], Image.Image], folder: Path) -> Path:
    """Write up to 40 training and 60 test images of each class. No image is used twice."""
    paths = sorted(path for path in source.rglob("*") if is_image_name(path.name))
    order = np.random.default_rng(0).permutation(len(paths))[:200]
    for number, index in enumerate(order):
        image = Image.open(paths[index]).convert("RGB").resize((128, 128))
        split = "train" if number < min(80, len(order) // 2) else "test"
        place = folder / split / ("plain", "changed")[number % 2]
        place.mkdir(parents=True, exist_ok=True)
        (change(image) if number % 2 else image).save(place / f"{number}.png")
    return folder


def decide(name: str, data: Path) -> None:
    options = AugmentationConfig()
    config = Config(ReadOptions(), BackboneConfig(), OptimizerConfig(), options, RunConfig(), {})
    splits = load_splits([data], None, config)
    train = splits.train
    choice = AugmentationChoice(options, None, 0, splits.window, train.samples, train.groups)
    start = time.process_time()
    reasons = choice.choose().reasons
    seconds = time.process_time() - start
    row(name, f"{seconds:.2f}", " ".join(reasons) or "-", choice.choose(strong=True).colour)


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--train", action="store_true", help="fine-tune on the made sets")
    arguments = command.parse_args()
    datasets = arguments.data / "datasets"
    log.setLevel(logging.ERROR)
    if arguments.train:
        row("Set", "Default", "With the change", "Without it")
    else:
        row("Set", "CPU seconds", "Turned off", "Colour stays on for self-train")
        for name in ORDINARY:
            decide(name, datasets / name)
    for name, (source, change, option) in MADE.items():
        with tempfile.TemporaryDirectory() as folder:
            data = write_set(datasets / source, change, Path(folder))
            if arguments.train:
                runs = (fewlabel.train(data, **TUNE, **{option: on}) for on in (None, True, False))
                row(name, *(100 * run.score.value for run in runs))
            else:
                decide(name, data)


if __name__ == "__main__":
    main()
