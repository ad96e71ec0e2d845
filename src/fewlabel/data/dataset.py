"""What every label format is read into. It holds paths, never decoded files."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from fewlabel.data.depth import Levels
from fewlabel.data.images import Source

Split = Literal["train", "val", "test", "unlabeled"]
SPLITS: tuple[Split, ...] = ("train", "val", "test", "unlabeled")


@dataclass(frozen=True, slots=True)
class ImageInfo:
    """What the survey learns of a readable image."""

    digest: str  # of the file's content, or of the pixels of an image in memory
    width: int
    height: int
    deep: bool  # more than 8 bits
    levels: Levels | None = None  # of a deep image
    encoding: int = 0  # equal for one lossy format with equal settings; 0 if lossless
    fingerprint: bytes = field(default=b"", repr=False)


@dataclass(frozen=True, slots=True)
class Sample:
    source: Source
    name: str  # a relative path, unique in the dataset
    label: str | None
    group: str | None = None
    info: ImageInfo | None = None

    @property
    def surveyed(self) -> ImageInfo:
        """`info`, for code that runs after the survey."""
        if self.info is None:
            raise ValueError(f"{self.name} has not been surveyed")
        return self.info


@dataclass(frozen=True)
class Role:
    """What a folder or file was taken for."""

    place: str
    role: Split
    count: int

    def __str__(self) -> str:
        return f"{self.place}: {self.role}, {self.count:,} image{'s' * (self.count != 1)}"


@dataclass
class Dataset:
    train: list[Sample] = field(default_factory=list)
    val: list[Sample] = field(default_factory=list)
    test: list[Sample] = field(default_factory=list)
    unlabeled: list[Sample] = field(default_factory=list)
    roles: list[Role] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        """The sorted names of the classes that can be learned."""
        labels = {sample.label for split in (self.train, self.val) for sample in split}
        return sorted(label for label in labels if label is not None)

    def split(self, name: Split) -> list[Sample]:
        return getattr(self, name)

    def samples(self) -> Iterator[Sample]:
        """Those of every split, the unlabeled last."""
        for name in SPLITS:
            yield from self.split(name)

    def add(self, place: object, split: Split, samples: list[Sample]) -> None:
        """Add samples, and record where they came from."""
        if samples:
            self.split(split).extend(samples)
            self.roles.append(Role(str(place), split, len(samples)))
