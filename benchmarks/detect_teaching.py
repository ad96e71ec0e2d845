"""What teaching does for a detector: a pool, distilling and extending, as whole processes.

A pool is the rest of a set's training images. One teacher, and one old model, serve every seed.
"""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from measuring import FEWLABEL, core_seconds, parser, row, timed
from protocol import detection_split, write_yolo

POOLS = {"bccd20": ("bccd", 20), "aquarium50": ("aquarium", 50)}
ROWS = (*POOLS, "distill", "extend")
NEW_CLASS, NEW_IMAGES = "Platelets", 50


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS)
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments.add_argument("--work", type=Path, help="keep the models here, and use those it has")
    given = arguments.parse_args()
    row("Row", "Seed", "Measure", "Before", "After", "Seconds", "Core-seconds")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(given.data / "datasets", given.work or Path(scratch))
        for seed in given.seeds:
            for name in given.rows:
                run = bench.pool(name, seed) if name in POOLS else getattr(bench, name)(seed)
                for measure, before, after in run:
                    row(name, seed, measure, before, after, *bench.times)


class Bench:
    def __init__(self, datasets, work):
        self.datasets, self.work, self.times = datasets, work, ("", "")

    def pool(self, name, seed):
        dataset, labeled, scored = detection_split(self.datasets / POOLS[name][0], POOLS[name][1])
        taken = {sample.name for sample in labeled}
        rest = self.images(f"{name}-pool", [s for s in dataset.train if s.name not in taken])
        data = self.labels(f"{name}-labeled", labeled, dataset.classes)
        test = self.labels(f"{name}-scored", scored, dataset.classes)
        model = self.model(
            f"{name}-{seed}", "train", data, "--unlabeled", rest, "--test", test, "--seed", seed
        )
        use = history(model)["pool"]
        saved = use["with_pool" if use["kept"] else "labels_only"]
        measure = "AP" if use["kept"] else "AP, the labels-only model being kept"
        yield measure, 100 * use["labels_only"]["value"], 100 * saved["value"]

    def distill(self, seed):
        classes, train, test = self.bccd()
        teacher = self.model("teacher", "train", self.labels("all", train, classes))
        images = self.images("all-images", train)
        model = self.model(
            f"student-{seed}", "distill", teacher, images, "--test", test, "--seed", seed
        )
        sides = [history(model)["distillation"][side] for side in ("teacher", "student")]
        yield "AP50", *(100 * side["score"]["value"] for side in sides)
        yield "Images a second", *(side["images_a_second"] for side in sides)

    def extend(self, seed):
        """The old model never saw the new images. Full labels are those of the same images."""
        classes, train, test = self.bccd()
        few, rest = train[:NEW_IMAGES], train[NEW_IMAGES:]
        old_classes = [name for name in classes if name != NEW_CLASS]
        old = self.model("old", "train", self.labels("old-labels", rest, old_classes))
        full = self.model(f"full-{seed}", "train", self.labels("few", few, classes), "--seed", seed)
        figures = json.loads(timed(*FEWLABEL, "evaluate", full, test, "--json")[1])["classes"]
        from_full = next(each["ap50"] for each in figures if each["name"] == NEW_CLASS)
        data = self.labels("new-labels", few, [NEW_CLASS])
        model = self.model(
            f"extended-{seed}", "train", data, "--extend", old, "--test", test, "--seed", seed
        )
        for change in history(model)["extension"]["classes"]:
            is_new = change["name"] == NEW_CLASS
            measure = f"AP50 of {change['name']}{', against full labels' * is_new}"
            yield measure, 100 * (from_full if is_new else change["old"]), 100 * change["new"]

    def bccd(self):
        dataset, train, scored = detection_split(self.datasets / "bccd", 205)
        return dataset.classes, train, self.labels("bccd-scored", scored, dataset.classes)

    def labels(self, name, samples, classes):
        """With the boxes of these classes only."""

        def trimmed(sample):
            rows = [row for row, label in enumerate(sample.labels) if label in classes]
            return replace(sample, target=sample.annotation[rows])

        folder = self.work / name
        return folder if folder.exists() else write_yolo(map(trimmed, samples), classes, folder)

    def images(self, name, samples):
        if not (folder := self.work / name).exists():
            folder.mkdir(parents=True)
            for sample in samples:
                (folder / sample.source.name).symlink_to(sample.source.resolve())
        return folder

    def model(self, name, *command):
        folder, self.times = self.work / name, ("", "")
        if not folder.exists():
            before = core_seconds()
            seconds, _ = timed(*FEWLABEL, *command, "-o", folder)
            self.times = seconds, core_seconds() - before
        return folder


def history(model):
    return json.loads((model / "model.json").read_bytes())["training"]


if __name__ == "__main__":
    main()
