"""What every reader of a labeling format gathers, and the dataset that it makes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from fewlabel.data.annotation import BACKGROUND, Annotation
from fewlabel.data.dataset import SPLITS, Dataset, Sample, Split
from fewlabel.data.files import relative_name
from fewlabel.data.formats.tags import Fields, class_field, only_class
from fewlabel.data.read_options import MissingLabels
from fewlabel.data.split_names import split_mentioned, split_named
from fewlabel.data.text import EncodingError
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
    """The boxes, or the tags of whole images, in the files of one format.

    Errors and notes wait here, since the files may prove to be strays in other data.
    """

    format: str
    label_column: str | None = None  # the field of the class, where a tool has several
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
    tags: dict[Path, Fields] = field(default_factory=dict)  # by image
    skipped: dict[Path, set[str]] = field(default_factory=dict)  # classes of shapes without a box
    skipped_kinds: set[str] = field(default_factory=set)
    files: list[Path] = field(default_factory=list)  # that were read, besides `origins`
    damaged: bool = False  # a file that plainly holds labels could not be parsed

    def add(self, image: Path, annotation: Annotation, origin: Path) -> None:
        known = self.annotations.setdefault(image, annotation)
        first = self.origins.setdefault(image, origin)
        if known is not annotation and known != annotation:
            raise FewlabelError(f"{first} has other boxes for {image.name}. Keep one of the two.")
        if first != origin:
            self.files.append(origin)

    def tag(self, image: Path, fields: Fields, origin: Path) -> None:
        """Record what a file says of a whole image."""
        if not (filled := {name: values for name, values in fields.items() if values}):
            return
        known = self.tags.get(image, {})
        self.tags[image] = {**known} | {
            name: list(dict.fromkeys([*known.get(name, ()), *values]))
            for name, values in filled.items()
        }
        if self.origins.setdefault(image, origin) != origin:
            self.files.append(origin)

    def skip_shape(self, image: Path, kind: str, *names: str) -> None:
        """Record a shape that gives no box, such as a point or a line, and its class."""
        self.skipped.setdefault(image, set()).update(names)
        self.skipped_kinds.add(str(kind))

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

    @property
    def label_files(self) -> list[Path]:
        return list(dict.fromkeys([*self.origins.values(), *self.files]))

    @property
    def classifies(self) -> bool:
        """Whether the labels are classes of whole images. Where there are boxes, those count."""
        return bool(self.tags) and not any(self.annotations.values())

    def dataset(self, root: Path, others: Iterable[Path], missing: MissingLabels) -> Dataset:
        """Return the dataset of these images and of `others`, named relative to `root`."""
        if self.errors:
            more = f" ({len(self.errors) - 1:,} more to mend.)" if self.errors[1:] else ""
            raise FewlabelError(f"{self.errors[0]}{more}")
        stated = self._stated_splits()
        images = sorted({*self.annotations, *self.tags, *stated, *others}, key=os.fspath)
        names = {image: relative_name(image, root) for image in images}
        by_folder = _folder_splits({name.rpartition("/")[0] for name in names.values()})
        place = self.format
        if self.classifies:
            tag_field, classes = self._image_classes()
            dataset, annotations, place = Dataset(), {}, f"{place}, {tag_field}"
        else:
            classes, annotations = {}, self._usable_annotations(images, missing)
            dataset = Dataset(task="detect", declared=[c for c in self.classes if c != MARKER])
            dataset.category_ids = {c: i for c, i in self.category_ids.items() if c != MARKER}
        for note in dict.fromkeys(self.notes):
            log.warning(note)
        found: dict[Split, list[Sample]] = {split: [] for split in SPLITS}
        for image, name in names.items():
            split = stated.get(image) or by_folder[name.rpartition("/")[0]] or "train"
            label, annotation = classes.get(image), annotations.get(image)
            if (label is None and annotation is None) or split == "unlabeled":
                split, label, annotation = "unlabeled", None, None
            found[split].append(
                Sample(image, name, label, self.groups.get(image), None, annotation)
            )
        for split, samples in found.items():
            dataset.add(f"{root} ({place})", split, samples)
        dataset.label_files = self.label_files
        return dataset

    def _image_classes(self) -> tuple[str, dict[Path, str]]:
        """Return the field that holds the classes, and the class of each image that has one."""
        with at(self.origins[next(iter(self.tags))]):
            chosen = class_field(self.tags.values(), self.label_column) or ""
        if unused := sorted({name for fields in self.tags.values() for name in fields} - {chosen}):
            self.notes.append(
                f"The classes come from the field '{chosen}', and not from {', '.join(unused)}. "
                "--label-column picks another."
            )
        classes = {}
        for image, fields in self.tags.items():
            if fields.get(chosen):
                with at(self.origins[image]):
                    classes[image] = only_class(fields[chosen], image.name)
        return chosen, classes

    def _usable_annotations(
        self, images: Iterable[Path], missing: MissingLabels
    ) -> dict[Path, Annotation]:
        """Return the annotations that can be trained on, and note what is odd about them."""
        annotations = self.annotations | self._in_fractions()
        self._note_backward_boxes()
        if missing == "background":  # a folder without any labels is a pool even so
            folders = {image.parent for image in annotations}
            annotations = {i: BACKGROUND for i in images if i.parent in folders} | annotations
        left_out = self.unaccepted | self._marked() | self._incomplete()
        return {image: found for image, found in annotations.items() if image not in left_out}

    def _marked(self) -> set[Path]:
        marked = {image for image, found in self.annotations.items() if MARKER in found.labels}
        if marked:
            self.notes.append(
                f"{len(marked):,} of the images, such as {min(marked).name}, count as unlabeled: "
                f"they still have the box {MARKER}. Delete it from each image that is done."
            )
        return marked

    def _incomplete(self) -> set[Path]:
        """Return the images in which an object with a skipped shape would pass for background."""
        boxed = {name for found in self.annotations.values() for name in found.labels}
        incomplete = set()
        for image, names in self.skipped.items():
            own = self.annotations.get(image, BACKGROUND).labels
            if not own or (names & boxed).difference(own):
                incomplete.add(image)
        if self.skipped:
            note = (
                f"Shapes that give no box ({', '.join(sorted(self.skipped_kinds))}) are skipped "
                f"in {len(self.skipped):,} of the images."
            )
            if incomplete:
                note += (
                    f" {len(incomplete):,} of them, such as {min(incomplete).name}, count as "
                    "unlabeled, so that those objects are not learned as background."
                )
            self.notes.append(note)
        return incomplete

    def _in_fractions(self) -> dict[Path, Annotation]:
        """Return the annotations of the files that hold fractions where their format has pixels."""
        by_file: dict[Path, dict[Path, Annotation]] = defaultdict(dict)
        for image, found in self.annotations.items():
            if found and not found.fractions:
                by_file[self.origins[image]][image] = found
        mended: dict[Path, Annotation] = {}
        for annotations in by_file.values():
            if all(found.boxes.max() <= LARGEST_FRACTION for found in annotations.values()) and any(
                (found.boxes % 1).any() for found in annotations.values()
            ):
                mended |= {i: replace(found, fractions=True) for i, found in annotations.items()}
        if mended:
            self.notes.append(
                f"The boxes in {self.origins[min(mended)]} are read as fractions of the image, "
                "since as pixels they would all lie in its first one."
            )
        return mended

    def _note_backward_boxes(self) -> None:
        counts = {
            image: int((found.boxes[:, 2:] < found.boxes[:, :2]).any(axis=1).sum())
            for image, found in self.annotations.items()
        }
        if backward := [image for image, count in counts.items() if count]:
            self.notes.append(
                f"{sum(counts.values()):,} of the boxes, as in {self.origins[backward[0]]}, end "
                "before they start, and are turned round. Check that a width and height were not "
                "written in place of the second corner."
            )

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
        if isinstance(error, EncodingError):  # it names its file
            raise
        joint = ", " if str(error).startswith(_PLACES) else ": "
        raise FewlabelError(f"{place}{joint}{error}") from None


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
