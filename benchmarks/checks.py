"""The data checks on faults that were put into real sets, and the time that the report adds.

labels  5% of 1,000 labels flipped: the flipped ones among the first 50 suspects
copies  re-encoded and resized copies of test images, put into the training split
boxes   5% of the boxes deleted: those that `inspect` finds, and its other finds
time    whole processes of `train` from a warm cache, with and without the report
"""

import random
import resource
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import mean

import cv2
import numpy as np
from measuring import parser, row, timed
from PIL import Image
from protocol import SETS, detection_split, labeled, link_classes, write_yolo

import fewlabel
from fewlabel.boxes.overlap import pairwise_iou

WITHOUT_REPORT = """
import sys, types
page = types.SimpleNamespace(html=lambda *_: b"", findings=(), without_images=lambda: page)
sys.modules["fewlabel.report.training_page"] = types.SimpleNamespace(training_page=lambda *_: page)
"""
COMMAND = "from fewlabel.cli.main import main; main()"


def labels(data, given):
    row("Set", "Flipped in the first 50", "Each seed", "With the true class", "Called wrong, clean")
    for name in given.sets:
        classes = labeled(data / name / "train", None, 0)
        images = [(path, label) for label, paths in classes.items() for path in paths]
        found, named, clean = [], [], None
        for seed in range(given.first_seed, given.first_seed + given.seeds):
            chance = random.Random(seed)
            truth = dict(chance.sample(images, 1000))
            flipped = {
                path: chance.choice([label for label in classes if label != truth[path]])
                for path in chance.sample(list(truth), 50)
            }
            wanted = {f"{label}/{own_name(path)}": truth[path] for path, label in flipped.items()}
            suspects = checks_of(truth | flipped).wrong_labels[:50]
            found.append(sum(suspect.name in wanted for suspect in suspects))
            named.append(sum(wanted.get(suspect.name) == suspect.likely for suspect in suspects))
            clean = checks_of(truth).probably_wrong if clean is None else clean
        row(name, float(mean(found)), ", ".join(map(str, found)), float(mean(named)), clean)


def own_name(path):
    """Classes may share file names."""
    return f"{path.parent.name}-{path.name}"


def checks_of(label_of):
    with tempfile.TemporaryDirectory() as scratch:
        for path, label in label_of.items():
            Path(scratch, label).mkdir(exist_ok=True)
            Path(scratch, label, own_name(path)).symlink_to(path.resolve())
        return fewlabel.inspect(scratch).checks


def resized(image, chance):
    scale = chance.choice([0.5, 0.75, 0.9, 1.25, 2])
    return round(image.width * scale), round(image.height * scale)


def by_pillow(resize, suffix):
    def save(image, path, chance):
        if resize:
            image = image.resize(resized(image, chance), chance.choice(list(Image.Resampling)))
        image.save(path.with_suffix(suffix), quality=chance.randint(60, 95))

    return save


def by_opencv(suffix):
    def save(image, path, chance):
        method = chance.choice([cv2.INTER_LINEAR, cv2.INTER_AREA, cv2.INTER_CUBIC])
        pixels = np.asarray(image.convert("RGB"))[..., ::-1]
        pixels = cv2.resize(pixels, resized(image, chance), interpolation=method)
        quality = [cv2.IMWRITE_JPEG_QUALITY, chance.randint(60, 95)] * (suffix == ".jpg")
        cv2.imwrite(str(path.with_suffix(suffix)), pixels, quality)

    return save


KINDS = {
    "JPEG": by_pillow(False, ".jpg"),
    "WebP": by_pillow(False, ".webp"),
    "resized PNG": by_pillow(True, ".png"),
    "resized JPEG": by_pillow(True, ".jpg"),
    "OpenCV PNG": by_opencv(".png"),
    "OpenCV JPEG": by_opencv(".jpg"),
}


def copies(data, given, each=50):
    row("Set", *(f"{kind} %" for kind in KINDS), "All %", "Distinct images flagged %")
    for name in given.sets:
        chance = random.Random(given.first_seed)
        with tempfile.TemporaryDirectory() as scratch:
            for split in ("train", "test"):
                link_classes(labeled(data / name / split, None, 0), Path(scratch, split))
            distinct = sorted(Path(scratch).glob("*/*/*"))
            tests = [path for path in distinct if path.parts[-3] == "test"]
            originals = chance.sample(tests, each * len(KINDS))
            for number, path in enumerate(originals):
                target = Path(scratch, "train", path.parent.name, f"copy{number}")
                with Image.open(path) as image:
                    list(KINDS.values())[number // each](image, target, chance)
            checks = fewlabel.inspect(scratch, check_images=0).checks
            found, flagged = np.zeros(len(originals)), 0
            for twins in checks.leaks + checks.duplicates:
                paths = [Path(scratch, name) for name in twins.names]
                made = [int(path.stem[4:]) for path in paths if path.stem.startswith("copy")]
                found[[number for number in made if originals[number] in paths]] = 100
                flagged += (len(paths) - len(made)) * (len(paths) - len(made) > 1)
        shares = found.reshape(-1, each).mean(1)
        row(name, *shares, found.mean(), f"{100 * flagged / len(distinct):.2f}")


def boxes(data, given):
    row("Set", "Boxes deleted", "Found", "With their class", "Other finds")
    for name in ("bccd", "chess", "aquarium"):
        dataset, samples, _ = detection_split(data / name, given.images)
        chance = np.random.default_rng(given.first_seed)
        deleted, thinned = {}, []
        for sample in samples:
            gone = chance.random(len(sample.annotation)) < 0.05
            deleted[sample.source.name] = sample.annotation[gone]
            thinned.append(replace(sample, target=sample.annotation[~gone]))
        with tempfile.TemporaryDirectory() as scratch:
            checks = fewlabel.inspect(write_yolo(thinned, dataset.classes, Path(scratch))).checks
        found, others = {}, 0
        for missing in checks.missing_boxes:
            gone = deleted[Path(missing.name).name]
            overlaps = pairwise_iou(np.array([missing.box]), gone.boxes)[0]
            if overlaps.max(initial=0) >= 0.3:
                best = overlaps.argmax()
                found.setdefault((missing.name, best), gone.labels[best] == missing.likely)
            else:
                others += 1
        row(name, sum(map(len, deleted.values())), len(found), sum(found.values()), others)


def time(data, given):
    row("Set", "Labels a class", "Seconds without", "With", "Added %", "Added % of CPU time")
    for name in given.sets:
        for k in (10, None):
            with tempfile.TemporaryDirectory() as scratch:
                train = link_classes(labeled(data / name / "train", k, 0), Path(scratch, "train"))
                command = ("train", train, "--test", data / name / "test", "--overwrite")
                command += ("-o", Path(scratch, "model"))
                seconds(COMMAND, *command)  # warms the cache
                runs = [
                    [seconds(start + COMMAND, *command) for start in (WITHOUT_REPORT, "")]
                    for _ in range(given.seeds)
                ]
            without, added = np.median(runs, axis=0)
            shares = 100 * (added / without - 1)
            row(name, k or "all", f"{without[0]:.2f}", f"{added[0]:.2f}", *shares)


def seconds(code, *arguments):
    """On the clock, and of the processors."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall, _ = timed(sys.executable, "-c", code, *arguments)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def main():
    measures = {measure.__name__: measure for measure in (labels, copies, boxes, time)}
    arguments = parser(__doc__)
    arguments.add_argument("--only", nargs="+", choices=measures, default=list(measures))
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--first-seed", type=int, default=0)
    arguments.add_argument("--images", type=int, default=100, help="of each detection set")
    given = arguments.parse_args()
    for name in given.only:
        measures[name](given.data / "datasets", given)


if __name__ == "__main__":
    main()
