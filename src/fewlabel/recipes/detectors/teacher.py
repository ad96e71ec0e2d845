"""A detector as a teacher. It works offline, so it may take a second look at each image."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import BACKGROUND
from fewlabel.data.dataset import Sample
from fewlabel.data.images import UnreadableImage
from fewlabel.data.preprocess import Prepared
from fewlabel.detect.fusion import fuse
from fewlabel.detect.pseudo_boxes import as_annotation, joined, sure_and_unsure
from fewlabel.progress import track
from fewlabel.recipes.detectors.coverage import Coverage
from fewlabel.recipes.detectors.job import Job
from fewlabel.recipes.outcome import PseudoLabel
from fewlabel.recipes.pool import Pool
from fewlabel.runtime.detection import detections
from fewlabel.runtime.engine import Engine, Outputs
from fewlabel.runtime.manifest import Suppression
from fewlabel.runtime.model import Model
from fewlabel.teaching.thresholds import class_thresholds

T = TypeVar("T")

_DOUBT = 0.6  # the share of its threshold from which a box is not background
_LOWEST = 0.6  # the share of the bar to which a hard class's threshold may fall
_FEWEST = 10  # images that are answered, whatever the time


@dataclass(frozen=True)
class Page:
    """An image, with the boxes that are known so far."""

    sample: Sample
    missing: frozenset[int]  # the classes that nobody has looked for in it
    given: tuple[PseudoLabel, ...] = ()  # those of its boxes that come from a teacher
    spare: bool = False  # held out until the last steps


def labeled_pages(job: Job, covered: Coverage) -> list[Page]:
    """Return the job's labeled images, which miss the classes that their labels do not cover."""
    everything = frozenset(range(len(job.classes)))
    return [
        Page(sample, everything - covered[sample.name], spare=spare)
        for samples, spare in ((job.train, False), (job.spare, True))
        for sample in samples
    ]


def blank_pages(pool: Pool, classes: int) -> list[Page]:
    missing = frozenset(range(classes))
    return [Page(replace(sample, annotation=BACKGROUND), missing) for sample in pool.samples]


@dataclass(frozen=True)
class Teacher:
    looks: list[tuple[Model, Engine]]
    # The confidence from which its surest class is taught lies in this range, where it finds the
    # usual number of objects an image.
    bars: tuple[float, float]
    usual: float = 0
    # A student learns the confidences too, and so the ranking. They are stretched to reach 1 at
    # this multiple of a class's threshold, so that a timid teacher makes a bolder student.
    certain: float = math.inf

    def fill(self, pages: list[Page], classes: Sequence[str], until: float) -> list[Page]:
        """The pages, with its boxes of their missing classes; without those not reached in time."""
        known = frozenset(range(len(self.looks[0][0].manifest.classes)))
        rows = [row for row, page in enumerate(pages) if page.missing & known]
        answers = self._answers([pages[row].sample for row in rows], until)
        if not answers:
            return pages
        confidences = np.concatenate([found.confidences for found in answers])
        class_ids = np.concatenate([found.class_ids for found in answers])
        surest = np.sort(confidences)[::-1][: 1 + round(self.usual * len(answers))]
        bar = float(np.clip(surest.min(initial=1), *self.bars))
        bars = class_thresholds(confidences, class_ids, len(known), bar, _LOWEST * bar)
        filled = list(pages)
        for row, found in zip(rows, answers, strict=False):
            page, given = pages[row], pages[row].sample.annotation
            assert given is not None
            wanted = found[np.isin(found.class_ids, list(page.missing))]
            sure, unsure = sure_and_unsure(wanted, bars, _DOUBT, given.boxes[~given.ignored])
            added = (
                as_annotation(sure, classes, certain_from=np.minimum(1, self.certain * bars)),
                as_annotation(unsure, classes, ignored=True),
            )
            sample = replace(page.sample, annotation=joined(given, *added))
            labels = (*page.given, *PseudoLabel.of_boxes(page.sample, sure))
            filled[row] = Page(sample, page.missing - known, labels, page.spare)
        return [page for page in filled if not page.missing & known]

    def _answers(self, samples: list[Sample], until: float) -> list[Detections]:
        sources, floor = [sample.source for sample in samples], _DOUBT * _LOWEST * self.bars[0] / 2
        streams = (detections(model, engine, sources, floor) for model, engine in self.looks)
        overlap = (self.looks[0][0].manifest.suppression or Suppression()).overlap
        answers = []
        rows = zip(samples, *streams, strict=True)
        for sample, *results in track(rows, "Pseudo-labeling", len(samples)):
            looks = []
            for _, result in results:
                if isinstance(result, UnreadableImage):
                    raise sample.changed(result)
                looks.append(result.detections)
            answers.append(fuse(looks, overlap))
            if len(answers) >= _FEWEST and time.monotonic() > until:
                break
        return answers


@dataclass(frozen=True)
class Mirrored:
    """A detector's engine that looks at each input in a mirror."""

    engine: Engine

    @property
    def name(self) -> str:
        return self.engine.name

    def run(
        self, items: Iterable[T], load: Callable[[T], Prepared], *, repeatable: bool = False
    ) -> Iterator[tuple[T, Outputs | UnreadableImage]]:
        def mirrored(item: T) -> Prepared:
            prepared = load(item)
            return replace(prepared, pixels=np.ascontiguousarray(prepared.pixels[:, ::-1]))

        for item, outputs in self.engine.run(items, mirrored, repeatable=repeatable):
            if isinstance(outputs, Outputs):
                boxes, scores = outputs.arrays
                x1, y1, x2, y2 = boxes.T
                boxes = np.column_stack([1 - x2, y1, 1 - x1, y2])
                outputs = replace(outputs, arrays=[boxes, scores])
            yield item, outputs
