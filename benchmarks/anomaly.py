"""Anomaly detection from a few good images, beside a script with AnomalyDINO's rule.

Speed is in images a second of CPU time, so run it on one core: `taskset -c 0`.
"""

import random
import time
from pathlib import Path

import numpy as np
import timm
import torch
from measuring import parser, row
from PIL import Image
from script_peer import BACKBONE
from sklearn.metrics import roc_auc_score

import fewlabel

SETS = ("transistor", "kolektor")
SEEDS = {4: (0, 1, 2), 16: (0,), 48: (0,)}
TIMED = 8  # images


class Script:
    """A patch scores its cosine distance to the nearest good one; an image, its 10 highest."""

    def __init__(self, example: Path, bf16: bool) -> None:
        width, height = Image.open(example).size
        scale = (1024 / (width * height)) ** 0.5
        self.size, self.bf16, self.known = (
            (14 * round(width * scale), 14 * round(height * scale)),
            bf16,
            {},
        )
        self.net = timm.create_model(BACKBONE, pretrained=True, img_size=self.size[::-1]).eval()
        self.mean, self.std = (
            torch.tensor(self.net.pretrained_cfg[key]) for key in ("mean", "std")
        )

    @torch.inference_mode()
    def patches(self, path: Path) -> torch.Tensor:
        if path not in self.known:
            pixels = np.array(Image.open(path).convert("RGB").resize(self.size))
            image = ((torch.tensor(pixels) / 255 - self.mean) / self.std).permute(2, 0, 1)
            with torch.autocast("cpu", enabled=self.bf16):
                tokens = self.net.forward_features(image[None])[0, 1:]
            self.known[path] = torch.nn.functional.normalize(tokens.float())
        return self.known[path]

    def scores(self, good: list[Path], paths: list[Path]) -> list[float]:
        bank = torch.cat([self.patches(path) for path in good])
        distances = (1 - (self.patches(path) @ bank.T).amax(1) for path in paths)
        return [float(each.topk(10).values.mean()) for each in distances]


def split(folder: Path, count: int, seed: int) -> tuple[list[Path], list[Path]]:
    good = random.Random(seed).sample(sorted((folder / "train/good").iterdir()), count)
    return good, sorted((folder / "test").glob("*/*"))


def accuracy(folder: Path, count: int, script: Script | None) -> None:
    ours, theirs = [], []
    for seed in SEEDS[count]:
        good, test = split(folder, count, seed)
        ours.append(fewlabel.train({"good": good}, test=folder / "test").metrics)
        if script:
            defective = [path.parent.name != "good" for path in test]
            theirs.append(roc_auc_score(defective, script.scores(good, test)))
    masks = sum(metrics.masks for metrics in ours)
    row(
        folder.name,
        count,
        100 * np.mean([metrics.auroc for metrics in ours]),
        100 * np.mean(theirs) if script else "-",
        100 * np.mean([metrics.false_alarms.share for metrics in ours]),
        100 * np.mean([metrics.caught.share for metrics in ours]),
        100 * sum(metrics.peaks_on_defect for metrics in ours) / masks if masks else "-",
    )


def speed(folder: Path, count: int) -> None:
    good, test = split(folder, count, 0)
    model, script = fewlabel.train({"good": good}).model, Script(good[0], bf16=False)
    rates = []
    for predict in (model.predict, lambda paths: script.scores(good, paths)):
        predict(test[-TIMED:])  # to warm up
        start = time.process_time()
        predict(test[:TIMED])
        rates.append(TIMED / (time.process_time() - start))
    row(folder.name, count, *rates, rates[0] / rates[1])


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--counts", nargs="*", type=int, default=list(SEEDS), choices=SEEDS)
    arguments.add_argument("--timed-counts", nargs="*", type=int, default=[4, 16])
    arguments.add_argument("--script", choices=("float32", "bf16", "none"), default="float32")
    options = arguments.parse_args()
    folders = [options.data / "datasets" / name for name in options.sets]
    row("Set", "Good images", "AUROC", "Script", "False alarms", "Caught", "Peak within 8 px")
    for folder in folders:
        example, bf16 = split(folder, 1, 0)[0][0], options.script == "bf16"
        script = None if options.script == "none" else Script(example, bf16)
        for count in options.counts:
            accuracy(folder, count, script)
    row("Set", "Good images", "Images a second", "Script", "Ratio")
    for count in options.timed_counts:
        speed(folders[0], count)
