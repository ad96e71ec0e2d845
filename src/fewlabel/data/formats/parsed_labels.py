"""What every reader of a labeling format gathers."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Split
from fewlabel.data.formats.tags import Fields
from fewlabel.data.text_files import EncodingError
from fewlabel.errors import FewlabelError

UNCHECKED_CLASS = (
    "DELETE_WHEN_CHECKED"  # the class of a box that marks its image as not yet labeled
)
ONLY_PREDICTIONS = (
    "it holds only a model's guesses, which are not labels. "
    "Check them in CVAT or Label Studio, and give that tool's export."
)
LARGEST_FRACTION = 1.5  # a box may reach outside its image, but beyond this it is in pixels
_PLACES = ("line ", "object ", "annotation ", "task ", "image ")


@dataclass
class ParsedLabels:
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
    unchecked: set[Path] = field(default_factory=set)  # images whose boxes no person has checked
    prediction_files: list[Path] = field(default_factory=list)  # passed over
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
            with located(place):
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


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the place before the message of an error."""
    try:
        yield
    except FewlabelError as error:
        if isinstance(error, EncodingError):  # it names its file
            raise
        joint = ", " if str(error).startswith(_PLACES) else ": "
        raise FewlabelError(f"{place}{joint}{error}") from None


def unique_names(names: Iterable[str]) -> list[str]:
    """Classes go by name, so a repeated one is numbered to stay a class of its own."""
    uses: Counter[str] = Counter()
    result = []
    for name in names:
        uses[name] += 1
        result.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return result
