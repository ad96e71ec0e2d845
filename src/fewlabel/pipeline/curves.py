"""Which images the training curves are measured on, and the record that a model keeps of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.data.images.preprocess import Preprocessing
from fewlabel.pipeline.run import RunContext
from fewlabel.runtime.manifest import Manifest, Record
from fewlabel.training.images import TrainingImages

if TYPE_CHECKING:
    from fewlabel.training.history import HistoryRecorder

HeldOutOn = Literal["validation", "holdout", "test", "teacher"]


class TrainingCurves(Record):
    """Loss and accuracy by epoch. With "teacher", a teacher's answers stand in for the labels."""

    held_out_on: HeldOutOn | None = None
    epochs: tuple[dict[str, float], ...] = ()

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls.model_validate(manifest.training.get("curves") or {})

    def after(self, earlier: "TrainingCurves | None") -> Self:
        """Return these curves as the continuation of an earlier round's."""
        if not (earlier and earlier.epochs):
            return self
        start = earlier.epochs[-1]["epoch"]
        later = (row | {"epoch": round(start + row["epoch"], 2)} for row in self.epochs)
        return self.model_copy(update={"epochs": (*earlier.epochs, *later)})


@dataclass(frozen=True)
class CurveSets:
    """The images that a network learns and those that it does not, each with its right answer."""

    learned: TrainingImages
    learned_truths: np.ndarray
    held_out: Sequence[Sample]
    held_out_truths: np.ndarray
    held_out_on: HeldOutOn | None

    @classmethod
    def with_labels(
        cls,
        run: RunContext,
        learned: TrainingImages,
        truths: np.ndarray,
        truths_of: Callable[[Sequence[Sample]], np.ndarray],
    ) -> Self:
        """Hold out the validation set. The test images are shown only if there is none."""
        validator, seen = run.validator, {sample.surveyed.digest for sample in learned.samples}
        holdout = validator.train[validator.holdout].samples
        choices: dict[HeldOutOn, list[Sample]] = {
            "validation": validator.val.samples,
            "holdout": [sample for sample in holdout if sample.surveyed.digest not in seen],
            "test": validator.test.samples,
        }
        name = next((name for name, samples in choices.items() if samples), None)
        held_out = choices[name] if name else []
        return cls(learned, truths, held_out, truths_of(held_out), name)

    def recorder(self, preprocessing: Preprocessing, seed: int) -> "HistoryRecorder":
        from fewlabel.training.history import HistoryRecorder, MeasuredImages

        def shuffled(images: TrainingImages, truths: np.ndarray) -> MeasuredImages:
            rows = np.random.default_rng(seed).permutation(len(truths))
            return MeasuredImages(len(rows), lambda i: (np.array(images[rows[i]]), truths[rows[i]]))

        sets = {"train": shuffled(self.learned, self.learned_truths)}
        if self.held_out:
            images = TrainingImages(self.held_out, preprocessing)
            sets["held_out"] = shuffled(images, self.held_out_truths)
        return HistoryRecorder(sets)
