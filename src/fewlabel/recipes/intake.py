"""From DATA to readable samples, with no picture on both sides of a split."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from unicodedata import normalize

import numpy as np

from fewlabel.data.copies import find_copies
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.formats.box_labels import distinct
from fewlabel.data.groups import assign_groups
from fewlabel.data.images import Window
from fewlabel.data.read import Data, read_dataset
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Survey, Unreadable, fit_window, survey
from fewlabel.errors import FewlabelError
from fewlabel.progress import log
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import TEACHING, Options
from fewlabel.runtime.model import Model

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
    unlabeled: list[Sample]  # not yet surveyed; see `recipes.pool`
    scoring: list[Sample]  # every validation and test image, even those that give no score


def take_in(
    data: Sequence[Data],
    test: Data | None,
    options: Options,
    learned: np.ndarray,
    unlabeled: list[Sample] | None = None,
) -> Intake:
    """`learned` marks the images that the backbone was trained on.

    `unlabeled` joins the unlabeled images inside the data.
    """
    read = partial(read_dataset, group=options.group, missing_labels=options.missing_labels)
    dataset = read(data) if data or not options.teacher else Dataset()
    old = _class_names(options.elder)
    if options.teacher:
        _fit_to_teacher(dataset, options.teacher.manifest.task, old)
    options.check_task(dataset.task)
    if test is not None:
        _use_as_test(dataset, read([test]))
    pool = _pool(dataset, unlabeled, options)
    for role in dataset.roles:
        log.info(f"{role}{' (not used)' * (role.role == 'unlabeled' and not pool)}")
    surveyed = survey(replace(dataset, unlabeled=[]))
    dataset, unreadable = surveyed.dataset, surveyed.unreadable
    elder = options.elder
    window = elder.manifest.preprocessing.window if elder else fit_window(dataset.train)
    for split in (dataset.train, dataset.val, dataset.test):
        split[:], misfits = of_depth(split, window)
        unreadable += misfits
    for file in unreadable:
        log.warning(f"Skipping {file.name}: {file.reason}")
    note_mended_boxes(surveyed)
    for split in (dataset.train, dataset.val, dataset.test):
        split[:] = same_spelling(split, old)

    def classes_of(samples: list[Sample], when: str = "") -> list[str]:
        return old if options.teacher else _check_classes(dataset, samples, old, when)

    classes_of(dataset.train)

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
    classes = classes_of(train.samples, ", once copies of the test images are left out")
    val, held = _known(val, classes, "validation"), _known(held, classes, "test")
    spoiled = np.isin(marks_of(train.samples), learned)
    learned = np.union1d(learned, elder.learned) if elder else learned
    in_splits = [np.isin(marks_of(part.samples), learned) for part in (val, held)]
    if count := sum(int(flags.sum()) for flags in (spoiled, *in_splits)):
        log.info(
            f"The given model was trained on {count:,} of these images, so they give no score."
        )
    val, held, ids = val[~in_splits[0]], held[~in_splits[1]], dataset.category_ids
    parts, scoring = (train, val, held), samples[ends[0] :]
    return Intake(
        dataset.task, classes, *parts, window, unreadable, leaked, ids, spoiled, pool, scoring
    )


def of_depth(samples: list[Sample], window: Window | None) -> tuple[list[Sample], list[Unreadable]]:
    """Those of the training images' bit depth, and the others."""
    fitting = [s for s in samples if s.surveyed.deep == (window is not None)]
    misfits = [s for s in samples if s.surveyed.deep != (window is not None)]
    return fitting, [Unreadable(s.name, "another bit depth than in training") for s in misfits]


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


def _class_names(model: Model | None) -> list[str]:
    """An imported model may repeat a name."""
    return distinct(model.manifest.classes) if model else []


def _fit_to_teacher(dataset: Dataset, task: Any, classes: list[str]) -> None:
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


def _pool(dataset: Dataset, given: list[Sample] | None, options: Options) -> list[Sample]:
    """A method that is named for learning from labels takes a pool only when it is handed one."""
    if given is not None:
        if not options.pool:
            raise FewlabelError("--unlabeled excludes --no-pool.")
        extra = Dataset(unlabeled=list(given))
        if options.group:
            assign_groups(extra, options.group)
        dataset.add("--unlabeled", "unlabeled", extra.unlabeled)
    wanted = options.pool and (given is not None or options.method in ("auto", *TEACHING))
    if options.method in TEACHING and not dataset.unlabeled:
        raise FewlabelError(f"{options.method} needs unlabeled images. Add --unlabeled DIR.")
    if options.rounds and not (wanted and dataset.unlabeled) and not options.extend:
        raise FewlabelError("--rounds needs unlabeled images. Add --unlabeled DIR.")
    return dataset.unlabeled if wanted else []


def _use_as_test(dataset: Dataset, given: Dataset) -> None:
    """A test split inside DATA is set aside, never trained on."""
    if given.task != dataset.task:
        raise FewlabelError("either both the training and the test data have boxes, or neither.")
    split, samples = held_out_samples(given)
    dataset.test = same_spelling(samples, dataset.classes)
    dataset.roles = [role for role in dataset.roles if role.role != "test"]
    dataset.roles += [replace(r, role="test") for r in given.roles if r.role == split]


def _check_classes(dataset: Dataset, samples: list[Sample], old: list[str], when: str) -> list[str]:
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


def _known(part: Part, classes: list[str], role: str) -> Part:
    if unknown := unknown_classes(part.samples, classes):
        names = listed([f"{name!r} ({count:,})" for name, count in unknown.items()])
        log.warning(f"Not scored, since no training image has these {role} classes: {names}.")
    return part[np.array([sample.label not in unknown for sample in part.samples], bool)]
