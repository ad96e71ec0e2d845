"""From DATA to readable samples, with no picture on both sides of a split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from unicodedata import normalize

import numpy as np

from fewlabel.data.copies import find_copies
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.images import Window
from fewlabel.data.read import Data, read_dataset
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Survey, Unreadable, fit_window, survey
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import Options

MAX_CLASSES = 10_000
_NAMED = 10  # files in one message


@dataclass(frozen=True)
class Part:
    """Labeled samples, and for each an id that it shares with its group and its copies."""

    samples: list[Sample]
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: np.ndarray | slice) -> "Part":
        indices = np.arange(len(self))[rows]
        return Part([self.samples[index] for index in indices], self.groups[indices])

    def ids(self, classes: Sequence[str]) -> np.ndarray:
        index: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        return np.array([index[sample.label] for sample in self.samples], np.int64)


@dataclass(frozen=True)
class Intake:
    task: str
    classes: list[str]
    train: Part
    val: Part
    test: Part
    window: Window | None
    unreadable: list[Unreadable]
    leaked: list[str]  # training images left out for their copy or group in val or test
    category_ids: dict[str, int]  # COCO's
    spoiled: np.ndarray  # for each training image: the backbone has learned it, so it cannot score


def take_in(
    data: Sequence[Data], test: Data | None, options: Options, learned: np.ndarray
) -> Intake:
    """`learned` marks the images that the backbone was trained on."""
    read = partial(read_dataset, group=options.group, missing_labels=options.missing_labels)
    dataset = read(data)
    options.check_task(dataset.task)
    if test is not None:
        _use_as_test(dataset, read([test]))
    for role in dataset.roles:
        log.info(f"{role}{' (not used)' * (role.role == 'unlabeled')}")
    surveyed = survey(replace(dataset, unlabeled=[]))
    dataset, unreadable = surveyed.dataset, surveyed.unreadable
    window = fit_window(dataset.train)
    for split in (dataset.val, dataset.test):
        misfits = [s for s in split if s.surveyed.deep != (window is not None)]
        unreadable += [Unreadable(s.name, "another bit depth than in training") for s in misfits]
        split[:] = [s for s in split if s.surveyed.deep == (window is not None)]
    for file in unreadable:
        log.warning(f"Skipping {file.name}: {file.reason}")
    note_mended_boxes(surveyed)
    _check_classes(dataset, dataset.train, "")

    samples = list(dataset.samples())
    everything = Part(samples, split_groups(samples, find_copies(samples)))
    ends = np.cumsum([len(dataset.train), len(dataset.val)])
    train, val, held = everything[: ends[0]], everything[ends[0] : ends[1]], everything[ends[1] :]
    leaks = np.isin(train.groups, everything.groups[ends[0] :])
    if leaked := [sample.name for sample in train[leaks].samples]:
        log.warning(
            f"Kept out of training, since the test or validation data holds a copy or the same "
            f"group: {listed(leaked)}."
        )
    train, val = train[~leaks], val[~np.isin(val.groups, held.groups)]
    classes = _check_classes(
        dataset, train.samples, ", once copies of the test images are left out"
    )
    val, held = _known(val, classes, "validation"), _known(held, classes, "test")
    spoiled, *in_splits = (np.isin(marks_of(p.samples), learned) for p in (train, val, held))
    if count := sum(int(flags.sum()) for flags in (spoiled, *in_splits)):
        log.info(f"The backbone was trained on {count:,} of these images, so they give no score.")
    val, held, ids = val[~in_splits[0]], held[~in_splits[1]], dataset.category_ids
    return Intake(dataset.task, classes, train, val, held, window, unreadable, leaked, ids, spoiled)


def note_mended_boxes(surveyed: Survey) -> None:
    if surveyed.clipped_boxes or surveyed.dropped_boxes:
        log.info(
            f"Boxes clipped to their image: {surveyed.clipped_boxes:,}. "
            f"Dropped for having no area: {surveyed.dropped_boxes:,}."
        )


def held_out_samples(dataset: Dataset) -> tuple[str, list[Sample]]:
    """What to score on in data that is given for scoring: its test split, else val, else all."""
    for split in ("test", "val", "train"):
        if samples := dataset.split(split):
            return split, samples
    raise FewlabelError("these images have no labels. Give a folder per class, or a CSV file.")


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more


def same_spelling(samples: list[Sample], classes: Sequence[str]) -> list[Sample]:
    """Labels spelled as in `classes`, where they differ only in Unicode form."""
    spelling = {normalize("NFC", name): name for name in classes}

    def respelled(sample: Sample) -> Sample:
        labels = tuple(spelling.get(normalize("NFC", label), label) for label in sample.labels)
        if labels == sample.labels:
            return sample
        if sample.annotation is None:
            return replace(sample, label=labels[0])
        return replace(sample, annotation=replace(sample.annotation, labels=labels))

    return list(map(respelled, samples))


def unknown_classes(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, int]:
    """Each with its number of images, or of boxes."""
    known = set(classes)
    return dict(Counter(label for s in samples for label in s.labels if label not in known))


def _use_as_test(dataset: Dataset, given: Dataset) -> None:
    """A test split inside DATA is set aside, never trained on."""
    if given.task != dataset.task:
        raise FewlabelError("either both the training and the test data have boxes, or neither.")
    split, samples = held_out_samples(given)
    dataset.test = same_spelling(samples, dataset.classes)
    dataset.roles = [role for role in dataset.roles if role.role != "test"]
    dataset.roles += [replace(r, role="test") for r in given.roles if r.role == split]


def _check_classes(dataset: Dataset, samples: list[Sample], when: str) -> list[str]:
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
    if len(classes) == 1 and dataset.task == "classify":
        raise FewlabelError(
            f"there is only one class{when}, {classes[0]!r}. A classifier needs two or more: "
            "add images of what it must be told apart from."
        )
    if len(classes) > MAX_CLASSES:
        raise FewlabelError(f"{len(classes):,} classes are over the limit of {MAX_CLASSES:,}.")
    return classes


def _known(part: Part, classes: list[str], role: str) -> Part:
    if unknown := unknown_classes(part.samples, classes):
        names = listed([f"{name!r} ({count:,})" for name, count in unknown.items()])
        log.warning(f"Not scored, since no training image has these {role} classes: {names}.")
    return part[np.array([sample.label not in unknown for sample in part.samples], bool)]
