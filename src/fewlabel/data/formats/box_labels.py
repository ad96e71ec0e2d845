"""What every reader of boxes gathers, and the dataset that it makes."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fewlabel.data.annotation import BACKGROUND, Annotation
from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import relative_name
from fewlabel.data.read_options import MissingLabels
from fewlabel.data.split_names import split_mentioned, split_named
from fewlabel.errors import FewlabelError
from fewlabel.progress import log

MARKER = "DELETE_WHEN_CHECKED"  # the class of a box that marks its image as not yet labeled
GUESSES = (
    "it holds only a model's guesses, which are not labels. "
    "Check them in CVAT or Label Studio, and give that tool's export."
)
LARGEST_FRACTION = 1.5  # a box may reach outside its image, but beyond this it is in pixels
_PLACES = ("line ", "object ", "annotation ", "task ", "image ")


@dataclass
class BoxLabels:
    """Errors and notes wait here, since the files may prove to be strays in other data."""

    format: str
    annotations: dict[Path, Annotation] = field(default_factory=dict)  # by image
    origins: dict[Path, Path] = field(default_factory=dict)  # each image's label file, sound or not
    listed: dict[Split, dict[Path, None]] = field(default_factory=dict)  # ordered sets of images
    groups: dict[Path, str] = field(default_factory=dict)
    classes: list[str] = field(default_factory=list)
    category_ids: dict[str, int] = field(default_factory=dict)
    errors: list[FewlabelError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unaccepted: set[Path] = field(default_factory=set)  # images whose boxes no person has checked
    guess_files: list[Path] = field(default_factory=list)  # passed over

    def add(self, image: Path, annotation: Annotation, origin: Path) -> None:
        known = self.annotations.setdefault(image, annotation)
        first = self.origins.setdefault(image, origin)
        if known is not annotation and known != annotation:
            raise FewlabelError(f"{first} has other boxes for {image.name}. Keep one of the two.")

    def assign(self, split: Split | None, images: Iterable[Path]) -> None:
        if split:
            self.listed.setdefault(split, {}).update(dict.fromkeys(images))

    @contextmanager
    def reading(self, place: object) -> Iterator[None]:
        """Keep an error for later, with its place."""
        try:
            with at(place):
                yield
        except FewlabelError as error:
            self.errors.append(error)

    def dataset(self, root: Path, others: Iterable[Path], missing: MissingLabels) -> Dataset:
        """Of these images and of `others`, named relative to `root`."""
        if self.errors:
            more = f" ({len(self.errors) - 1:,} more to mend.)" if self.errors[1:] else ""
            raise FewlabelError(f"{self.errors[0]}{more}")
        marked = {image for image, found in self.annotations.items() if MARKER in found.labels}
        if marked:
            self.notes.append(
                f"{len(marked):,} of the images, such as {min(marked).name}, count as unlabeled: "
                f"they still have the box {MARKER}. Delete it from each image that is done."
            )
        for note in dict.fromkeys(self.notes):
            log.warning(note)
        stated = self._stated_splits()
        images = sorted({*self.annotations, *stated, *others}, key=os.fspath)
        names = {image: relative_name(image, root) for image in images}
        by_folder = _folder_splits({name.rpartition("/")[0] for name in names.values()})
        labeled_folders = {image.parent for image in self.annotations}
        found: dict[Split, list[Sample]] = {split: [] for split in SPLITS}
        for image, name in names.items():
            split = stated.get(image) or by_folder[name.rpartition("/")[0]] or "train"
            annotation = self.annotations.get(image)
            # A folder without any labels is a pool, even by YOLO's convention.
            if annotation is None and missing == "background" and image.parent in labeled_folders:
                annotation = BACKGROUND
            unchecked = image in marked or image in self.unaccepted
            if annotation is None or unchecked or split == "unlabeled":
                split, annotation = "unlabeled", None
            found[split].append(Sample(image, name, None, self.groups.get(image), None, annotation))
        classes = [name for name in self.classes if name != MARKER]
        ids = {name: number for name, number in self.category_ids.items() if name != MARKER}
        dataset = Dataset(task="detect", declared=classes, category_ids=ids)
        for split, samples in found.items():
            dataset.add(f"{root} ({self.format})", split, samples)
        return dataset

    def _stated_splits(self) -> dict[Path, Split]:
        """Held-out lists win, except one that repeats all of training for want of another."""
        train = self.listed.get("train", {}).keys()
        return {
            image: split
            for split in SPLITS
            if split == "train" or not (train and train <= self.listed.get(split, {}).keys())
            for image in self.listed.get(split, ())
        }


@contextmanager
def at(place: object) -> Iterator[None]:
    """Put the place before the message of an error."""
    try:
        yield
    except FewlabelError as error:
        joint = ", " if str(error).startswith(_PLACES) else ": "
        raise FewlabelError(f"{place}{joint}{error}") from None


def enclosing(points: Sequence[tuple[float, float]]) -> list[float]:
    """The corners of the upright box round some points."""
    xs, ys = zip(*points, strict=True)
    return [min(xs), min(ys), max(xs), max(ys)]


def distinct(names: Iterable[str]) -> list[str]:
    """Classes go by name, so a repeated one is numbered to stay a class of its own."""
    uses: Counter[str] = Counter()
    result = []
    for name in names:
        uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return result


def _folder_splits(folders: set[str]) -> dict[str, Split | None]:
    """`obj_test_data` is a split only beside another, such as `obj_train_data`."""
    mentions = {split_mentioned(part) for folder in folders for part in folder.split("/")}
    split_of = split_mentioned if len(mentions - {None}) > 1 else split_named

    def split_in(folder: str) -> Split | None:
        return next(filter(None, map(split_of, reversed(folder.split("/")))), None)

    return {folder: None if folder.startswith("..") else split_in(folder) for folder in folders}
