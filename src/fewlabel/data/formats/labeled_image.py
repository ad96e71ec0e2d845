"""What the writers of labels are given, and what they share."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.files import is_image_name, relative_name
from fewlabel.data.images.decode import Size
from fewlabel.data.layout.image_locator import name_key

SUGGESTIONS = "suggestions.csv"  # in the folder that `suggest` writes
PREDICTION_NOTICE = "Predicted by a fewlabel model, and not checked by a person."


@dataclass(frozen=True)
class LabeledImage:
    """An image and the boxes to write for it."""

    path: Path
    name: str  # a relative path, unique among those written together
    size: Size  # upright
    # In pixels of the upright image.
    detections: Detections = field(default_factory=lambda: Detections(*np.zeros((3, 0))))
    error: str | None = None  # why it could not be read
    image_id: int | None = None  # for COCO
    unsure: bool = False  # the image is unlike those that the model learned

    def boxes(self) -> Iterator[tuple[int, float, list[float]]]:
        """Yield the class id, confidence and corners of each detection."""
        found = self.detections
        columns = found.class_ids.tolist(), found.confidences.tolist(), found.boxes.tolist()
        return zip(*columns, strict=True)

    def path_from(self, folder: Path) -> str:
        """Return the image's path from a label file's folder, so that both can move together."""
        return relative_name(self.path.parent.resolve() / self.path.name, folder.resolve())


def copy_images(
    images: Iterable[LabeledImage], folder: Path
) -> Iterator[tuple[Path, LabeledImage]]:
    """Copy into one flat folder, as labeling tools want, under names with distinct stems.

    A link would break when the folder is zipped, or let an edit reach the original.
    """
    folder.mkdir()
    taken = {"classes"}  # classes.txt lies among YOLO's label files
    for image in images:
        flat = "".join(c if c.isprintable() else "_" for c in re.sub(r'[/\\"]', "_", image.name))
        name = PurePosixPath((flat if is_image_name(flat) else f"{flat}.jpg").lstrip(". "))
        stems = (name.stem if n == 1 else f"{name.stem}_{n}" for n in count(1))
        stem = next(s for s in stems if taken.isdisjoint({name_key(s), name_key(s + name.suffix)}))
        copy = folder / f"{stem}{name.suffix}"
        taken |= {name_key(stem), name_key(copy.name)}
        shutil.copyfile(image.path, copy)
        yield copy, image


def write_lines(path: Path, lines: Sequence[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))
