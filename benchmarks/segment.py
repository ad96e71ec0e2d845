"""Masks from five images: the score, the score from scribbles, and the time against a script.

The peers' scores were measured once by the same protocol; only the script's time is measured here.
Times are CPU seconds, so run it on one core: taskset -c 0 python benchmarks/segment.py DATA --times
"""

import math
import random
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import parser, row
from PIL import Image, ImageDraw

import fewlabel
from fewlabel.data.masks.mask import UNLABELED, class_ids
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey

# The better of logistic regression on DINOv2's patches, and a random forest on filters.
PEERS = {"camvid": 43.2, "leaves": 75.2, "membranes": 66.1}
IMAGES, SCRIBBLED = 5, 0.02


def scribbles(ids: np.ndarray, seed: int) -> np.ndarray:
    """Strokes 3 px wide. Each starts in a class drawn evenly, and ends where it would leave it."""
    chance, result = np.random.default_rng(seed), np.full_like(ids, UNLABELED)
    inside = [np.argwhere(ids == i) for i in np.setdiff1d(ids, UNLABELED)]
    while (result != UNLABELED).mean() < SCRIBBLED:
        y, x = start = chance.choice(inside[chance.integers(len(inside))])
        angles = chance.uniform(0, 2 * math.pi) + chance.normal(0, 0.1, 100).cumsum()
        path = (start + np.stack([np.sin(angles), np.cos(angles)], 1).cumsum(0)).astype(int)
        path = path.clip(0, np.subtract(ids.shape, 1))
        path = path[np.cumprod(ids[*path.T] == ids[y, x]).astype(bool)]
        stroke = Image.new("1", ids.shape[::-1])
        ImageDraw.Draw(stroke).line([(x, y), *map(tuple, path[:, ::-1].tolist())], 1, 3)
        result[np.asarray(stroke) & (ids == ids[y, x])] = ids[y, x]
    return result


def write_set(folder: Path, samples, classes, scribbled: bool = False) -> Path:
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number, sample in enumerate(samples):
        (folder / "images" / sample.source.name).symlink_to(sample.source.resolve())
        ids = class_ids(sample, classes)
        mask = Image.fromarray(scribbles(ids, number) if scribbled else ids)
        mask.save(folder / "masks" / f"{sample.source.stem}.png")
    (folder / "classes.txt").write_text("\n".join(f"class_{i}" for i in range(len(classes))))
    return folder


def mean_iou(model, samples, classes) -> float:
    """The mean IoU over all classes, at full size."""
    count = len(classes)
    confusion = np.zeros((count, count), int)
    for sample, answer in zip(samples, model.predict([s.source for s in samples]), strict=True):
        truth = class_ids(sample, classes).astype(int)
        pairs = (truth * count + answer.mask)[truth != UNLABELED]
        confusion += np.bincount(pairs, minlength=count**2).reshape(count, count)
    hits = confusion.diagonal()
    return 100 * float(np.mean(hits / np.maximum(1, confusion.sum(0) + confusion.sum(1) - hits)))


def script_seconds(paths: list[Path], classes: int) -> float:
    """The CPU time for an image of a linear layer on 1,024 of DINOv2's patches, enlarged."""
    import timm
    import torch
    from torch.nn import functional

    net = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=448
    ).eval()
    layer, times = torch.nn.Linear(384, classes), []
    for path in paths:
        start, image = time.process_time(), Image.open(path).convert("RGB")
        pixels = torch.tensor(np.array(image.resize((448, 448)))).permute(2, 0, 1)[None] / 255
        with torch.inference_mode():
            logits = layer(net.forward_features(pixels)[:, 1:]).mT.reshape(1, classes, 32, 32)
            functional.interpolate(logits, image.size[::-1], mode="bilinear").argmax(1)
        times.append(time.process_time() - start)
    return float(np.median(times))


def print_times(data: Path, work: Path) -> None:
    dataset = survey(read_dataset([data / "datasets/membranes"])).dataset  # 512 px
    folder = write_set(
        work / "timed", random.Random(0).sample(dataset.train, IMAGES), dataset.classes
    )
    start = time.process_time()
    model = fewlabel.train(folder, None).model
    row("training, with imports, scoring and compiling", f"{time.process_time() - start:.0f} s")
    paths, times = [sample.source for sample in dataset.test], []
    for path in paths:
        start = time.process_time()
        list(model.predict([path]))
        times.append(time.process_time() - start)
    ours, script = np.median(times), script_seconds(paths[:5], len(dataset.classes))
    row("predicting", f"{ours:.2f} s", f"the script: {script:.2f} s", f"{ours / script:.2f} of it")


def print_scores(options, work: Path) -> None:
    row("set", "seed", "labels", "mean IoU", "its own estimate", "peer")
    scores: dict[tuple[bool, str], list[float]] = {}
    for name in options.sets:
        dataset = survey(read_dataset([options.data / "datasets" / name])).dataset
        for seed in options.seeds:
            chosen = random.Random(seed).sample(dataset.train, IMAGES)
            others = [sample for sample in dataset.train if sample not in chosen]
            scored = random.Random(0).sample(others, 10) if options.tuning else dataset.test
            pool = (
                [sample.source for sample in others if sample not in scored]
                if options.pool
                else None
            )
            for scribbled in (labels == "scribbles" for labels in options.labels):
                folder = write_set(
                    work / f"{name}{seed}{scribbled}", chosen, dataset.classes, scribbled
                )
                trained = fewlabel.train(folder, None, unlabeled=pool)
                score, own = mean_iou(trained.model, scored, dataset.classes), trained.score
                scores.setdefault((scribbled, name), []).append(score)
                low, high = own.interval or (math.nan, math.nan)
                estimate = (
                    f"{100 * (own.value or math.nan):.1f} ({100 * low:.1f} to {100 * high:.1f})"
                )
                row(name, seed, "scribbles" if scribbled else "masks", score, estimate, PEERS[name])
    if "masks" in options.labels:
        errors = sum(100 - np.mean(scores[False, name]) for name in options.sets)
        row(
            "errors, as a share of the peers'",
            f"{errors / sum(100 - PEERS[n] for n in options.sets):.2f}",
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=list(PEERS))
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments.add_argument("--labels", nargs="+", default=["masks", "scribbles"])
    arguments.add_argument(
        "--pool", action="store_true", help="the other training images, unlabeled"
    )
    arguments.add_argument("--tuning", action="store_true", help="score 10 other training images")
    arguments.add_argument("--times", action="store_true")
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        if given.times:
            print_times(given.data, Path(temporary))
        else:
            print_scores(given, Path(temporary))
