"""What the readers of JSON formats are given."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fewlabel.data.dataset import Split
from fewlabel.data.formats.file_pairing import locate, only_image
from fewlabel.data.layout.image_locator import ImageLocator

Record = dict[str, Any]


@dataclass(frozen=True)
class LabelFile:
    """A parsed label file, and where its images are sought."""

    path: Path
    content: Any
    locator: ImageLocator
    split: Split | None = None
    alone: bool = False  # given as DATA, and not found in a folder
    namesakes: Sequence[Path] = ()  # the images that the file is named after

    def image(self, written: str) -> Path:
        """Return the image that the file means by a name."""
        return locate(self.locator, written, self.split)

    def own_image(self, written: str) -> Path:
        """Return the image of a file that labels one. The name inside is stale after a renaming."""
        if not self.namesakes:
            return self.image(written)
        name = written.replace("\\", "/").rpartition("/")[2]
        return only_image([path for path in self.namesakes if path.name == name] or self.namesakes)
