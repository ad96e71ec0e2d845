"""How often the interval of AP50 misses the AP50 of very many images, for simulated detectors."""

import argparse
from dataclasses import dataclass

import numpy as np
from measuring import row

from fewlabel.tasks.detect.metrics.ap_interval import ap_interval
from fewlabel.tasks.detect.metrics.average_precision import PrecisionRecallCurves
from fewlabel.tasks.detect.metrics.matching import HIT, MISS, ClassMatches

_BOXES_AN_IMAGE, _VERY_MANY = 3, 20_000


@dataclass(frozen=True)
class Detector:
    """Its scores are normal, with a spread of 1."""

    recall: float
    lead: float  # of a hit's score over a false alarm's
    false_alarms: float  # for each box
    by_image: float = 0  # the spread of an image's difficulty
    by_class: float = 0  # the worst class's loss of lead
    unlabeled: float = 0  # objects that are found but have no box, for each box

    def curves(
        self, classes: int, boxes: int, random: np.random.Generator
    ) -> tuple[PrecisionRecallCurves, int]:
        """Return its curves on a new set with `boxes` a class, and the number of images."""
        images = max(4, classes * boxes // _BOXES_AN_IMAGE)
        ease, matches = self.by_image * random.normal(size=images), []
        for lead in self.lead - np.linspace(0, self.by_class, classes):
            true = random.integers(images, size=boxes)
            odds = self.recall / (1 - self.recall) * np.exp(ease[true])
            hits = true[random.random(boxes) < odds / (1 + odds)]
            false, unlabeled = (
                random.integers(images, size=random.poisson(rate * boxes))
                for rate in (self.false_alarms, self.unlabeled)
            )
            places = np.concatenate([hits, false, unlabeled])
            means = np.concatenate(
                [lead + ease[hits], -ease[false] / 2, lead + 1 + ease[unlabeled]]
            )
            scores = random.normal(means)
            order = np.argsort(-scores)
            outcomes = np.where(order < len(hits), HIT, MISS)[:, None]
            counts = np.bincount(true, minlength=images)
            matches.append(ClassMatches(scores[order], places[order], 0 * order, outcomes, counts))
        return PrecisionRecallCurves(matches, 0, 100), images


DETECTORS = {
    "weak": Detector(0.6, 0.8, 5),
    "middling": Detector(0.8, 1.5, 3),
    "strong": Detector(0.95, 3, 1),
    "nearly perfect": Detector(0.99, 4.5, 0.5),
    "hard images": Detector(0.85, 2, 3, by_image=1.2),
    "uneven classes": Detector(0.9, 3, 4, by_class=3),
    "missing labels": Detector(0.9, 3, 1, unlabeled=0.2),
}


def main() -> None:
    command = argparse.ArgumentParser(description=__doc__)
    command.add_argument("--sets", type=int, default=200)
    sets, sizes = command.parse_args().sets, (2, 4, 10, 20, 100)
    print("In a cell: intervals wholly above and wholly below the truth, in 100; the mean width.")
    row("Detector", "Classes", "True AP50", *(f"{boxes} boxes a class" for boxes in sizes))
    for name, detector in DETECTORS.items():
        for classes in (1, 3, 10):
            random, cells = np.random.default_rng(classes), []
            curves, images = detector.curves(classes, _VERY_MANY, random)
            truth = curves.aps(np.ones(images, np.int64)).mean()
            for boxes in sizes:
                drawn = (detector.curves(classes, boxes, random) for _ in range(sets))
                low, high = np.array([ap_interval(c, np.arange(n)) for c, n in drawn]).T
                figures = (low > truth).mean(), (high < truth).mean(), (high - low).mean()
                cells.append("{:.1f}, {:.1f}; {:.0f}".format(*(100 * f for f in figures)))
            row(name, classes, 100 * truth, *cells)


if __name__ == "__main__":
    main()
