"""Which classes a run has, and how labels are matched to them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from unicodedata import normalize

from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.formats.box_labels import distinct
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.runtime.model import Model

MAX_CLASSES = 10_000


def same_spelling(samples: list[Sample], classes: Sequence[str]) -> list[Sample]:
    """Labels spelled as in `classes`, where they differ only in Unicode form."""
    spelling = {normalize("NFC", name): name for name in classes}

    def spelled(label: str) -> str:
        return spelling.get(normalize("NFC", label), label)

    return [sample.relabeled(tuple(map(spelled, sample.labels))) for sample in samples]


def unknown_classes(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, int]:
    """Each with its number of images, or of boxes."""
    known = set(classes)
    return dict(Counter(label for s in samples for label in s.labels if label not in known))


def class_names(model: Model | None) -> list[str]:
    """An imported model may repeat a name."""
    return distinct(model.manifest.classes) if model else []


def fit_to_teacher(dataset: Dataset, task: Any, classes: list[str]) -> None:
    """Labels that mean nothing to the teacher, such as the name of any folder, are dropped."""
    known = {normalize("NFC", name) for name in classes} if dataset.task == task else set()
    strange = Counter(
        label
        for sample in dataset.samples()
        for label in sample.labels
        if normalize("NFC", label) not in known
    )
    if strange:
        log.warning(f"Taken as no label, since the teacher lacks them: {listed(list(strange))}.")
    none_known = all(label in strange for s in dataset.samples() for label in s.labels)
    for name in ("train", "val", "test"):
        kept = []
        for sample in dataset.split(name):
            if none_known or sample.label in strange:
                dataset.unlabeled.append(replace(sample, label=None, annotation=None))
            elif (boxes := sample.annotation) is not None:
                rows = [row for row, label in enumerate(boxes.labels) if label not in strange]
                kept.append(replace(sample, annotation=boxes[rows]))
            else:
                kept.append(sample)
        dataset.split(name)[:] = kept
    dataset.task = task


def check_classes(dataset: Dataset, samples: list[Sample], old: list[str], when: str) -> list[str]:
    """`old` are the classes of a model that is being extended, which keep their ids."""
    classes = sorted({label for sample in samples for label in sample.labels})
    if dataset.task == "detect":
        if not any((~s.annotation.ignored).any() for s in samples if s.annotation):
            raise FewlabelError(f"there is no box on a readable image to train on{when}.")
        # A declared class keeps its id even with no box, so that the ids stay the user's.
        classes = [*dataset.declared, *(name for name in classes if name not in dataset.declared)]
    if not classes:
        raise FewlabelError(
            f"there is no readable, labeled image to train on{when}. "
            "Give a folder per class, or a CSV of file and label."
        )
    classes = [*old, *(name for name in classes if name not in old)]
    if len(classes) == 1 and dataset.task == "classify":
        raise FewlabelError(
            f"there is only one class{when}, {classes[0]!r}. A classifier needs two or more: "
            "add images of what it must be told apart from."
        )
    if len(classes) > MAX_CLASSES:
        raise FewlabelError(f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}.")
    return classes
