"""A model that learns while a person labels. Each task that the page serves has one."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from fewlabel.active_learning.uncertainty import Uncertainty
from fewlabel.data.dataset import Sample
from fewlabel.data.images.bit_depth import Window
from fewlabel.pipeline.config import BackboneConfig, RunConfig

_FOLDS = 20


@dataclass(frozen=True)
class Mark:
    """One class in an image, with its box if the task has boxes."""

    label: str
    box: tuple[float, float, float, float] | None = None  # x1, y1, x2, y2 of the upright image
    notes: dict[str, str] = field(default_factory=dict)  # the user's own cells in its row


Marks: TypeAlias = tuple[Mark, ...]


def marks_of(sample: Sample) -> Marks:
    """Return the labels of a surveyed sample as marks. A crowd is no one object, and has none."""
    if (found := sample.annotation) is None:
        return tuple(map(Mark, sample.labels))
    found = found[~found.crowd]
    corners = found.boxes.astype(float).round(2).tolist()
    return tuple(Mark(label, tuple(box)) for label, box in zip(found.labels, corners, strict=True))


@dataclass(frozen=True)
class Proposal:
    """A model's answer for one image."""

    marks: Marks
    confidence: float
    faint: Marks = ()  # too unsure to show unasked; like `marks`, the surest first


@dataclass(frozen=True)
class Examples:
    """The embedded images, and what is known of them. Images go by their rows."""

    samples: Sequence[Sample]
    vectors: np.ndarray
    classes: Sequence[str]
    marks: Mapping[int, Marks]  # those that were drawn at random come first
    name_scores: np.ndarray | None = None  # (N, classes): how well each image fits each name
    rejected: Mapping[int, Collection[str]] = field(default_factory=dict)  # classes it is not
    window: Window | None = None

    @property
    def folds(self) -> np.ndarray:
        """Return a fold for each of `marks`, which spreads the random images over the folds."""
        return np.arange(len(self.marks)) % _FOLDS


class OnlineModel(ABC):
    """It is fitted again after each answer. One thread at a time uses it."""

    # A slow model is fitted in the background, and is asked about a few images only.
    is_slow: ClassVar[bool] = False
    wants_more = False  # whether another `fit` to the same examples would improve it

    def __init__(self, backbone: BackboneConfig, run: RunConfig) -> None:
        self.backbone, self.run = backbone, run

    @abstractmethod
    def fit(self, examples: Examples) -> bool:
        """Learn the examples, and tell whether they were enough to guess from."""

    @abstractmethod
    def propose(self, rows: Sequence[int]) -> list[Proposal]:
        """Guess the answers for these images."""

    @abstractmethod
    def uncertainty(self, rows: Sequence[int]) -> Uncertainty:
        """Return how unsure it is of these images, in their order."""

    def held_out(self) -> Mapping[int, Proposal]:
        """Return its guesses for labeled images as if it had not learned them, if it can."""
        return {}

    def agreement(self, guess: Marks, answer: Marks) -> float:
        """Return how right a guess is, from 0 to 1."""
        return float({mark.label for mark in guess} == {mark.label for mark in answer})
