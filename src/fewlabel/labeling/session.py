"""The loop: a batch, a person's answers, a probe on them, the next batch."""

import threading
from collections import Counter
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from PIL import Image

from fewlabel.active_learning.suggestions import select_images
from fewlabel.active_learning.uncertainty import probe_uncertainty
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import decode
from fewlabel.errors import FewlabelError
from fewlabel.labeling.answers import Answer, AnswerFile
from fewlabel.labeling.background_embedder import BackgroundEmbedder, EmbeddedPool

_WINDOW = 20  # answers behind each point of the curve
_LONGEST_NAME = 200


@dataclass(frozen=True)
class BatchItem:
    """An image of the current batch, as the page shows it."""

    name: str
    reason: str
    guess: str = ""
    confidence: float | None = None


class LabelingSession:
    """The state of the page. Images go by their names in `answers`; `earlier` has more labels."""

    def __init__(
        self,
        feed: BackgroundEmbedder,
        answers: AnswerFile,
        earlier: dict[str, str],
        batch_size: int,
        seed: int,
    ) -> None:
        self._feed, self._answers, self._earlier = feed, answers, earlier
        self._batch_size, self._seed = batch_size, seed
        self._batch: list[BatchItem] = []
        self._classes = dict.fromkeys(sorted(set(earlier.values())))  # in a lasting order
        self._shown: dict[str, BatchItem] = {}
        self._lock = threading.Lock()

    def state(self) -> dict[str, Any]:
        """Return all that the page shows, with a new batch if the last one is done."""
        with self._lock:
            finished, pool = self._feed.finished, self._feed.ready
            rows = self._answers.rows
            if pool and all(item.name in rows for item in self._batch):
                self._batch = self._next_batch(pool)
                self._shown |= {item.name: item for item in self._batch}
            counts = Counter([*self._earlier.values(), *(a.label for a in rows.values())])
            skipped = counts.pop("", 0)
            self._classes |= dict.fromkeys(counts)
            return {
                "batch": [
                    vars(item) | {"label": rows[item.name].label if item.name in rows else None}
                    for item in self._batch
                ],
                "classes": [{"name": name, "count": counts[name]} for name in self._classes],
                "saved": len(rows) - skipped,
                "skipped": skipped,
                "curve": self._curve(),
                "embedded": self._feed.done,
                "total": self._feed.total,
                "finished": finished,
                "error": self._feed.error and str(self._feed.error),
                "file": self._answers.path.name,
            }

    def answer(self, name: str, label: str | None) -> None:
        """Save a label, or skip the image for None."""
        if label is not None:
            label = label if label in self._classes else " ".join(label.split())
            if not (0 < len(label) <= _LONGEST_NAME and label.isprintable()):
                raise FewlabelError(f"A class name is 1 to {_LONGEST_NAME} printable characters.")
        with self._lock:
            if name not in self._shown:
                raise FewlabelError("This image has not been suggested. Reload the page.")
            self._answers.put(name, Answer(label or "", self._shown[name].guess))

    def undo(self) -> None:
        """Take the last answer back, and show its image again."""
        with self._lock:
            self._answers.refresh()
            name = next((n for n in reversed(self._answers.rows) if self._sample(n)), None)
            if name is None:
                return
            answer = self._answers.rows[name]
            self._answers.put(name, None)
            item = self._shown.setdefault(name, BatchItem(name, "taken back", answer.guess))
            if item not in self._batch:
                self._batch = [item, *self._batch][: self._batch_size]
            used = {*self._earlier.values(), *(a.label for a in self._answers.rows.values())}
            if answer.label not in used:  # a typing mistake, perhaps
                self._classes.pop(answer.label, None)

    def picture(self, name: str, side: int) -> Image.Image | None:
        if (sample := self._sample(name)) is None:
            return None
        image = decode(sample.source, window=self._feed.window, at_least=(side, side)).image
        image.thumbnail((side, side))
        return image

    def _sample(self, name: str) -> Sample | None:
        """Return an image of the folder, once it is embedded."""
        pool = self._feed.ready
        if pool is None or name not in pool.rows or name in self._earlier:
            return None
        return pool.samples[pool.rows[name]]

    def _next_batch(self, pool: EmbeddedPool) -> list[BatchItem]:
        given = self._earlier | {name: a.label for name, a in self._answers.rows.items()}
        answered = {pool.rows[name]: label for name, label in given.items() if name in pool.rows}
        labels = {row: label for row, label in answered.items() if label}
        uncertainty = probe_uncertainty(pool.vectors, labels)
        # A skipped image counts as covered, or its like would come up next.
        covered = np.isin(np.arange(len(pool.samples)), list(answered))
        count, seed = self._batch_size, self._seed + len(answered)
        images = select_images(
            pool.samples, pool.vectors, count, covered, pool.copies, uncertainty, seed
        )
        return [
            BatchItem(image.sample.name, image.reason, *astuple(image.guess) if image.guess else ())
            for image in images
        ]

    def _curve(self) -> list[float]:
        """Return, after each answer to a guess, the share of the latest guesses that were right."""
        rows = self._answers.rows.values()
        right = np.cumsum([0, *(a.label == a.guess for a in rows if a.label and a.guess)])
        ends = np.arange(1, len(right))
        spans = np.minimum(ends, _WINDOW)
        return ((right[ends] - right[ends - spans]) / spans).round(3).tolist()
