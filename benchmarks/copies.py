"""Edited copies of real photos: how many are found, at what cost, and the score that remains.

found   edited copies of test images, put into the training split under neutral names
score   cross-validated accuracy of 60 photos with random labels and three edited copies each
time    processor time of the search, on mosaics of real photos
"""

import os
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import parser, row
from PIL import Image, ImageEnhance, ImageOps

import fewlabel
from fewlabel.data.duplicates.edited_copies import find_edited_copies
from fewlabel.data.duplicates.related_images import find_related
from fewlabel.data.files import find_images
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey

SETS = ["clothing", "textures", "leukocytes", "beans", "intel"]


def mirrored(image, chance):
    return ImageOps.mirror(image)


def crop(image, share, across, down):
    width, height = image.size
    left, top = across * share * width, down * share * height
    return image.crop((left, top, left + (1 - share) * width, top + (1 - share) * height))


def brighter(image, chance):
    return ImageEnhance.Brightness(image).enhance(1.15)


def turned(image, chance):
    return image.rotate(chance.uniform(-15, 15), Image.Resampling.BILINEAR)


def combined(image, chance):
    image = image.transpose(chance.choice(list(Image.Transpose)))
    image = crop(image, chance.uniform(0, 0.2), chance.random(), chance.random())
    image = ImageEnhance.Brightness(turned(image, chance)).enhance(chance.uniform(0.8, 1.2))
    return image.resize((256, 256))


EDITS = {
    "Mirrored": mirrored,
    "10% cropped": lambda image, chance: crop(image, 0.1, chance.random(), chance.random()),
    "10% off each side": lambda image, chance: crop(image, 0.2, 0.5, 0.5),
    "15% brighter": brighter,
    "Turned": turned,
    "Combined": combined,
}


def save_edited(path, edit, chance, target):
    with Image.open(path) as image:
        edit(image.convert("RGB"), chance).save(target, quality=chance.randint(70, 95))
    return target


def found(data, given):
    row("Set", *(f"{kind} %" for kind in EDITS), "Own images grouped", "Own images")
    for name in given.sets:
        chance = random.Random(given.seed)
        dataset = survey(read_dataset([data / name])).dataset
        own, shares = dataset.labeled, []
        first = len(dataset.train)
        rows = chance.sample(range(first, len(own)), min(200, len(own) - first))
        for edit in EDITS.values():
            with tempfile.TemporaryDirectory() as scratch:
                paths = [
                    save_edited(own[i].source, edit, chance, Path(scratch, f"{i}.jpg"))
                    for i in rows
                ]
                made = survey(read_dataset([{"copy": paths}])).dataset.train
                made = [replace(s, target=own[i].label) for s, i in zip(made, rows, strict=True)]
                ids = find_related(own + made)
            shares.append(100 * np.mean(ids[rows] == ids[len(own) :]))
        sizes = np.bincount(find_related(own))
        row(name, *shares, sizes[sizes > 1].sum(), len(own))


def score(data, given):
    row("Set", "Accuracy %")
    for name in given.sets:
        chance = random.Random(given.seed)
        photos = chance.sample(sorted(find_images([data / name / "train"])), 60)
        with tempfile.TemporaryDirectory() as scratch:
            for number, path in enumerate(photos):
                (folder := Path(scratch, "ab"[number % 2])).mkdir(exist_ok=True)
                for edit in [lambda image, _: image, *chance.sample(list(EDITS.values()), 3)]:
                    save_edited(path, edit, chance, folder / f"{chance.getrandbits(48)}.jpg")
            trained = fewlabel.train(
                scratch, method="probe", backbone=given.backbone, size=given.size
            )
        row(name, 100 * trained.score.value)


def timing(data, given):
    chance = random.Random(given.seed)
    tiles = [Image.open(path).resize((32, 32)) for path in find_images([data / "intel"])]
    tiles = [np.asarray(tile.convert("RGB")) for tile in tiles]
    row("Images", "Milliseconds an image", "Mirrored crops found %")
    for count in given.counts:
        images = [
            np.vstack([np.hstack(chance.sample(tiles, 2)) for _ in range(2)]) for _ in range(count)
        ]
        crop_of = EDITS["10% cropped"]
        images += [crop_of(Image.fromarray(image[:, ::-1]), chance) for image in images[:100]]
        samples = survey(read_dataset([{"a": images}])).dataset.train
        start = time.process_time()
        ids = find_edited_copies(samples)
        milliseconds = 1000 * (time.process_time() - start) / len(samples)
        row(count, milliseconds, np.sum(ids[:100] == ids[count:]))


if __name__ == "__main__":
    measures = {"found": found, "score": score, "time": timing}
    arguments = parser(__doc__)
    arguments.add_argument("measure", choices=measures)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--counts", nargs="+", type=int, default=[1000, 10_000, 100_000])
    arguments.add_argument("--backbone")
    arguments.add_argument("--size", type=int)
    arguments.add_argument("--seed", type=int, default=1)
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["FEWLABEL_CACHE"] = cache  # so that nothing is remembered from another run
        measures[given.measure](given.data / "datasets", given)
