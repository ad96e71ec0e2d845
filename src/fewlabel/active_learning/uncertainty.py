"""What a model makes of each image of a pool, in a few numbers an image."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel.active_learning.selection import SelectedRow
from fewlabel.data.dataset import Sample
from fewlabel.neighbours import unit
from fewlabel.probing.ridge import fit_ridge
from fewlabel.runtime.head import softmax
from fewlabel.runtime.prediction import Output

_BLOCK = 1 << 22  # probabilities held at once
_PENALTY, _LOGIT_SCALE = 0.15, 10


class Uncertainty(ABC):
    """How unsure a model is of each candidate, row by row."""

    @abstractmethod
    def add_images(self, samples: Sequence[Sample], features: np.ndarray) -> None:
        """Predict more candidates."""

    @abstractmethod
    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the `uncertainty` and the `worth` that `select_batch` takes."""

    @abstractmethod
    def reason(self, row: int) -> str | None:
        """Say what the model is unsure of in this image, if anything."""

    @abstractmethod
    def guesses(self, rows: Sequence[int], samples: Sequence[Sample]) -> Sequence[Output | None]:
        """Return the model's answers for the chosen images."""


@dataclass
class MarginUncertainty:
    """A classifier's two best classes for each image."""

    classes: Sequence[str]
    _blocks: list[np.ndarray] = field(default_factory=list)  # (N, 4): two ids, their chances

    def add(self, probabilities: np.ndarray) -> None:
        """Those of more images: (N, classes)."""
        ids = np.argsort(-probabilities, axis=1)[:, [0, min(1, len(self.classes) - 1)]]
        self._blocks.append(np.hstack([ids, np.take_along_axis(probabilities, ids, 1)]))

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The `uncertainty` and the `worth` that `select_batch` takes."""
        *_, first, second = self._table().T
        return 1 - (first - second), np.ones(len(first))

    def guess(self, row: int) -> tuple[str, float]:
        best, _, chance, _ = self._table()[row]
        return self.classes[int(best)], float(chance)

    def reason(self, row: int) -> str | None:
        best, rival, first, second = self._table()[row]
        if best == rival or first - second > 0.5:
            return None
        return f"unsure between {self.classes[int(best)]} and {self.classes[int(rival)]}"

    def _table(self) -> np.ndarray:
        if len(self._blocks) > 1:
            self._blocks = [np.concatenate(self._blocks)]
        return self._blocks[0]


def probe_uncertainty(vectors: np.ndarray, labels: dict[int, str]) -> MarginUncertainty | None:
    """Of a probe fitted to the rows that have `labels`. None until there are two classes.

    It keeps the pool's scaling: `fit_probe` learns its own from the labels, and on short vectors
    guesses much worse until there are dozens.
    """
    classes = sorted(set(labels.values()))
    if len(classes) < 2:
        return None
    index = {name: i for i, name in enumerate(classes)}
    ids = np.array([index[name] for name in labels.values()])
    one_fold = np.zeros(len(ids), int)
    ridge = fit_ridge(unit(vectors[list(labels)]), ids, len(classes), one_fold, _PENALTY)
    uncertainty = MarginUncertainty(classes)
    for block in np.array_split(vectors, 1 + len(vectors) * len(classes) // _BLOCK):
        uncertainty.add(softmax(_LOGIT_SCALE * (unit(block) @ ridge.weight.T + ridge.bias)))
    return uncertainty


def reason_for(pick: SelectedRow, uncertainty: Uncertainty | MarginUncertainty | None) -> str:
    if pick.unusual:
        return "unlike the labeled images: may be a rare or new class"
    if uncertainty and (reason := uncertainty.reason(pick.row)):
        return reason
    if pick.stands_for > 1:
        return f"typical of about {pick.stands_for:,} images"
    return "unlike the other picks"
