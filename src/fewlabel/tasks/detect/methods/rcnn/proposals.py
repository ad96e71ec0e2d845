"""Training images with their proposals, and what each region should be taken for."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Self

import numpy as np
from PIL import Image

from fewlabel.boxes.overlap import pairwise_ioa, pairwise_iou
from fewlabel.cache import Table, digest
from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import UnreadableImage
from fewlabel.tasks.detect.methods.rcnn import selective_search
from fewlabel.tasks.detect.methods.rcnn.predict import RegionWarper, deltas_between, moved
from fewlabel.tasks.detect.methods.rcnn.sampling import POSITIVE_IOU
from fewlabel.tasks.detect.targets import boxes_of
from fewlabel.training.images import MEMORY

NEGATIVE_IOU = 0.3  # under which a region does not show an object at all
TRUE_IOU = 0.99  # from which a region is the true box
_JITTER = (0.1, 0.1, 0.2, 0.2)  # the spread of the deltas by which a true box is displaced


@dataclass(frozen=True)
class MatchedRegions:
    """N regions, each matched to the true box that it overlaps most."""

    boxes: np.ndarray  # (N, 4) corners, as fractions of the image
    images: np.ndarray  # (N,)
    overlaps: np.ndarray  # (N, C): the highest IoU in each class; NaN on an ignored object
    deltas: np.ndarray  # (N, 4) to the matched box

    @property
    def classes(self) -> np.ndarray:
        """Return the (N,) classes of the matched boxes."""
        return np.nan_to_num(self.overlaps).argmax(1)

    @property
    def best(self) -> np.ndarray:
        """Return the (N,) IoU with the matched box; NaN where neither positive nor negative."""
        known = np.nan_to_num(self.overlaps).max(1)
        return np.where(known >= POSITIVE_IOU, known, self.overlaps.max(1))

    def __getitem__(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))


def match(
    boxes: np.ndarray, truth: Annotation, classes: Sequence[str], image: int = 0
) -> MatchedRegions:
    """Match `boxes` (N, 4), in the units of `truth`, to the true boxes."""
    ious = pairwise_iou(boxes, truth.boxes)
    # A crowd covers the regions that lie mostly in it, however small they are.
    inside = pairwise_ioa(boxes, truth.boxes) > 0.5
    covered = truth.ignored & (ious >= NEGATIVE_IOU) | truth.crowd & inside
    ious[:, truth.ignored] = 0

    overlaps = np.zeros((len(boxes), len(classes)), np.float32)
    for label in set(truth.labels):
        own = np.array(truth.labels) == label
        highest = ious[:, own].max(1)
        unknown = covered[:, own].any(1) & (highest < POSITIVE_IOU)
        overlaps[:, classes.index(label)] = np.where(unknown, np.nan, highest)
    targets = truth.boxes[ious.argmax(1)] if len(truth) else boxes
    return MatchedRegions(
        boxes, np.full(len(boxes), image), overlaps, deltas_between(boxes, targets)
    )


class ProposalDataset:
    """Training images, kept in memory up to a bound, and their cached proposals."""

    def __init__(
        self, samples: Sequence[Sample], classes: Sequence[str], warper: RegionWarper
    ) -> None:
        self.samples, self.classes, self.warper = samples, classes, warper
        self.picture = lru_cache(max(2, MEMORY // (4 * warper.picture_side**2)))(self._load)
        rule = warper.preprocessing
        settings = warper.regions.side, warper.picture_side, rule.window, rule.colour_profiles
        versions = selective_search.VERSION, selective_search.opencv().__version__
        self._table = Table("proposals", digest(repr((settings, versions))))

    def proposals(self, index: int) -> np.ndarray:
        key, regions = self.samples[index].surveyed.digest, self.warper.regions
        if not (stored := self._table.get([key]).get(key)):
            stored = selective_search.search(self.picture(index), regions.side).tobytes()
            self._table.put({key: stored})
        return np.frombuffer(stored, np.float32).reshape(-1, 4)[: regions.proposals]

    def examples(self, index: int, random: np.random.Generator) -> MatchedRegions:
        """Match the proposals, the true boxes, and a displaced copy of each true box."""
        sample = self.samples[index]
        given, size = boxes_of(sample), (sample.surveyed.width, sample.surveyed.height)
        truth = Annotation(given.boxes / np.tile(size, 2), given.labels, given.ignored, given.crowd)
        objects = truth.boxes[~truth.ignored]
        displaced = moved(objects, random.normal(0, _JITTER, objects.shape)).clip(0, 1)
        boxes = np.concatenate([objects, displaced, self.proposals(index)], dtype=np.float32)
        return match(boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)], truth, self.classes, index)

    def _load(self, index: int) -> Image.Image:
        sample = self.samples[index]
        try:
            return self.warper.picture(sample.source)[0]
        except UnreadableImage as error:
            raise sample.changed(error) from error
