"""From DATA to readable samples, with no picture on both sides of a split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Self

import numpy as np

from fewlabel.data.dataset import Dataset, Sample
from fewlabel.data.groups import assign_groups
from fewlabel.data.images import Window
from fewlabel.data.read import Data, read_dataset
from fewlabel.data.related import find_related
from fewlabel.data.splits import split_groups
from fewlabel.data.survey import Survey, Unreadable, fit_window, survey
from fewlabel.errors import FewlabelError
from fewlabel.progress import listed, log
from fewlabel.recipes.classes import (
    check_classes,
    class_names,
    fit_to_teacher,
    same_spelling,
    unknown_classes,
)
from fewlabel.recipes.learned import marks_of
from fewlabel.recipes.options import TEACHING, Options


@dataclass(frozen=True)
class Part:
    """Samples, and for each an id that it shares with its group and its copies."""

    samples: list[Sample]
    groups: np.ndarray

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        indices = np.arange(len(self))[rows]
        return type(self)([self.samples[index] for index in indices], self.groups[indices])

    def __add__(self, other: "Part") -> "Part":
        return Part(self.samples + other.samples, np.concatenate([self.groups, other.groups]))

    def ids(self, classes: Sequence[str]) -> np.ndarray:
        index: dict[str | None, int] = {name: i for i, name in enumerate(classes)}
        return np.array([index[sample.label] for sample in self.samples], np.int64)


@dataclass(frozen=True)
class Intake:
    task: Literal["classify", "detect"]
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
    read = partial(read_dataset, options=options.reading)
    dataset = read(data) if data or not options.teacher else Dataset()
    old = class_names(options.elder)
    if options.teacher:
        fit_to_teacher(dataset, options.teacher.manifest.task, old)
    options.check_task(dataset.task)
    if test is not None:
        _use_as_test(dataset, read([test]))
    pool = _pool(dataset, unlabeled, options)
    for role in dataset.roles:
        log.info(f"{role}{' (not used)' * (role.role == 'unlabeled' and not pool)}")
    surveyed = survey(replace(dataset, unlabeled=[]))
    if dataset.train and not surveyed.dataset.train and not options.teacher:
        first = surveyed.unreadable[0]
        raise FewlabelError(f"no training image can be read. {first.name}: {first.reason}")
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
        return old if options.teacher else check_classes(dataset, samples, old, when)

    classes_of(dataset.train)

    samples = list(dataset.samples())
    related = find_related(samples)
    everything = Part(samples, split_groups(samples, related))
    ends = np.cumsum([len(dataset.train), len(dataset.val)])
    train, val, held = everything[: ends[0]], everything[ends[0] : ends[1]], everything[ends[1] :]
    leaks = np.isin(train.groups, everything.groups[ends[0] :])
    if leaked := [sample.name for sample in train[leaks].samples]:
        log.warning(
            "Kept out of training, since the test or validation data holds a copy, edited or not, "
            f"or the same group: {listed(leaked)}."
        )
    if leaked and leaks.all() and not options.teacher:
        raise FewlabelError(
            "no image is left to train on, since each has a copy, edited or not, or its group in "
            "the test or validation data. Test on other photos, or give only the training images, "
            "which are then scored on held-out ones among them."
        )
    repeats = np.isin(val.groups, held.groups)
    if repeated := [sample.name for sample in val[repeats].samples]:
        log.info(
            "Kept out of validation, since the test data holds a copy, edited or not, or the same "
            f"group: {listed(repeated)}."
        )
    train, val = train[~leaks], val[~repeats]
    _note_related(train.samples, related[: ends[0]][~leaks])
    classes = classes_of(train.samples, ", once copies of the test images are left out")
    val, held = _known(val, classes, "validation"), _known(held, classes, "test")
    spoiled = np.isin(marks_of(train.samples), _with_related(learned, samples, related))
    learned = np.union1d(learned, elder.learned) if elder else learned
    learned = _with_related(learned, samples, related)
    in_splits = [np.isin(marks_of(part.samples), learned) for part in (val, held)]
    if count := sum(int(flags.sum()) for flags in (spoiled, *in_splits)):
        log.info(
            f"The given model was trained on {count:,} of these images or their copies, "
            "so they give no score."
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


def _note_related(samples: list[Sample], related: np.ndarray) -> None:
    ids, counts = np.unique(related, return_counts=True)
    if len(shared := ids[counts > 1]):
        example = [samples[row].name for row in np.flatnonzero(related == shared[0])[:2]]
        log.info(
            f"{counts[counts > 1].sum():,} training images are copies, edits or near frames of "
            f"one another, such as {' and '.join(example)}. Each such group stays on one side of "
            "every split."
        )


def _with_related(hashes: np.ndarray, samples: list[Sample], related: np.ndarray) -> np.ndarray:
    """Return the hashes of the samples that are related to one whose hash is among `hashes`."""
    own = marks_of(samples)
    return own[np.isin(related, related[np.isin(own, hashes)])]


def _pool(dataset: Dataset, given: list[Sample] | None, options: Options) -> list[Sample]:
    """A method that is named for learning from labels takes a pool only when it is handed one."""
    if given is not None:
        if not options.pool:
            raise FewlabelError("--unlabeled excludes --no-pool.")
        extra = Dataset(unlabeled=list(given))
        if options.group:
            assign_groups(extra, options.group)
        dataset.add("The pool", "unlabeled", extra.unlabeled)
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


def _known(part: Part, classes: list[str], role: str) -> Part:
    if unknown := unknown_classes(part.samples, classes):
        names = listed([f"{name!r} ({count:,})" for name, count in unknown.items()])
        log.warning(f"Not scored, since no training image has these {role} classes: {names}.")
    return part[np.array([sample.label not in unknown for sample in part.samples], bool)]
