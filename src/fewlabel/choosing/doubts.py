"""What a model makes of each image of a pool, in a few numbers an image."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewlabel.choosing.picks import Pick
from fewlabel.classify.ridge import fit_ridge
from fewlabel.neighbours import unit
from fewlabel.runtime.head import softmax

_BLOCK = 1 << 22  # probabilities held at once
_PENALTY, _SHARPNESS = 0.15, 10
_RARE = 0.5  # of an even share of the boxes


@dataclass
class ClassDoubts:
    """A classifier's two best classes for each image."""

    classes: Sequence[str]
    _blocks: list[np.ndarray] = field(default_factory=list)  # (N, 4): two ids, their chances

    def add(self, probabilities: np.ndarray) -> None:
        """Those of more images: (N, classes)."""
        ids = np.argsort(-probabilities, axis=1)[:, [0, min(1, len(self.classes) - 1)]]
        self._blocks.append(np.hstack([ids, np.take_along_axis(probabilities, ids, 1)]))

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """The `doubts` and the `worth` that `choose` takes."""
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


@dataclass
class BoxDoubts:
    """A detector's expected number of objects of each class in each image, and its doubt."""

    classes: Sequence[str]
    _counts: list[dict[int, float]] = field(default_factory=list)
    _unsure: list[tuple[float, int]] = field(default_factory=list)  # in all, and of how many boxes

    def __post_init__(self) -> None:
        self._totals = np.zeros(len(self.classes))

    def add(self, class_ids: Sequence[int], confidences: Sequence[float]) -> None:
        """One more image's boxes, the faint ones too."""
        counts = np.bincount(np.array(class_ids, int), confidences, len(self.classes))
        self._totals += counts
        self._counts.append({i: float(counts[i]) for i in set(class_ids)})
        self._unsure.append((sum(4 * c * (1 - c) for c in confidences), len(confidences)))

    def weights(self) -> tuple[np.ndarray, np.ndarray]:
        """An image is worth more for each object, less so the more it has, and most for rare ones.

        One without boxes keeps some worth, since the model may be blind to what it holds.
        """
        unsure, boxes = np.array(self._unsure).T
        worth = np.array([sum(self._shares(counts).values()) for counts in self._counts])
        return (unsure + 0.5) / (boxes + 1), worth + (0.25 * worth.mean() or 1)

    def reason(self, row: int) -> str | None:
        if not (shares := self._shares(self._counts[row])):
            return "the model finds nothing here"
        best = max(shares, key=shares.__getitem__)
        if self._totals[best] < _RARE * self._totals.mean():
            return f"may hold {self.classes[best]}, which is rare"
        unsure = round(self._unsure[row][0])
        return f"unsure of about {unsure} box{'es' * (unsure > 1)}" if unsure else None

    def _shares(self, counts: dict[int, float]) -> dict[int, float]:
        return {i: (count / (self._totals[i] + 1)) ** 0.5 for i, count in counts.items()}


def probe_doubts(vectors: np.ndarray, labels: dict[int, str]) -> ClassDoubts | None:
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
    doubts = ClassDoubts(classes)
    for block in np.array_split(vectors, 1 + len(vectors) * len(classes) // _BLOCK):
        doubts.add(softmax(_SHARPNESS * (unit(block) @ ridge.weight.T + ridge.bias)))
    return doubts


def reason_for(pick: Pick, doubts: ClassDoubts | BoxDoubts | None) -> str:
    if pick.unusual:
        return "unlike the labeled images: may be a rare or new class"
    typical = f"typical of about {pick.stands_for:,} images"
    lone = "unlike the other picks"
    return (doubts and doubts.reason(pick.row)) or (typical if pick.stands_for > 1 else lone)
