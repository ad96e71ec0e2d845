"""The pointing game: how often `explain`'s hottest spot lies in a box of the predicted class.

Each detection set is read as classes: an image's class is the one whose boxes cover the most.
"""

import random
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from measuring import parser, row
from protocol import link_classes

import fewlabel
from fewlabel.data.read import read_dataset
from fewlabel.data.survey import survey


def main_class(sample):
    areas = Counter()
    for label, (x1, y1, x2, y2) in zip(sample.labels, sample.annotation.boxes, strict=True):
        areas[label] += (x2 - x1) * (y2 - y1)
    return areas.most_common(1)[0][0]


def train(samples, each, folder):
    samples = sorted((sample for sample in samples if sample.labels), key=lambda s: s.name)
    random.Random(0).shuffle(samples)
    classes = defaultdict(list)
    for sample in samples:
        classes[main_class(sample)].append(sample.source)
    data = link_classes({name: paths[:each] for name, paths in classes.items()}, folder / "data")
    return fewlabel.train(data).model


def hits(sample, label, point):
    boxes = sample.annotation.boxes[np.array(sample.labels) == label]
    return bool(((boxes[:, :2] <= point) & (point <= boxes[:, 2:])).all(1).any())


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--each", type=int, default=10, help="training images of each class")
    arguments.add_argument("--models", type=Path, help="a folder with trained NAME-m models")
    options = arguments.parse_args()
    row("Set", "Images", "Class is there", "Hit", "Hit, if there", "Centre", "CPU s an image")
    for name in ("aquarium", "aerial"):
        dataset = survey(read_dataset([options.data / "datasets" / name])).dataset
        test = [sample for sample in dataset.test or dataset.val if sample.labels]
        with tempfile.TemporaryDirectory() as folder:
            saved = options.models and fewlabel.load(options.models / f"{name}-m")
            model = saved or train(dataset.train, options.each, Path(folder))
            start = time.process_time()
            found = fewlabel.explain(model, [sample.source for sample in test], nearest=0)
        seconds, scores = (time.process_time() - start) / len(test), []
        for sample, explanation in zip(test, found, strict=True):
            ((label, peak),) = explanation.peaks.items()
            centre = np.divide(explanation.prediction.size, 2)
            spots = (hits(sample, label, np.array(point)) for point in (peak, centre))
            scores.append((label in sample.labels, *spots))
        there, hit, central = (100 * np.mean(scores, 0)).tolist()
        row(name, len(test), there, hit, 100 * hit / there, central, f"{seconds:.2f}")


if __name__ == "__main__":
    main()
