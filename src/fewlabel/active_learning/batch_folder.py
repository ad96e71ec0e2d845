"""The folder that `suggest` writes: images to label, and guesses that cannot pass for labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewlabel.active_learning.suggestions import SuggestedImage
from fewlabel.active_learning.uncertainty import ClassGuess
from fewlabel.data.dataset import Sample
from fewlabel.data.files import relative_name
from fewlabel.data.formats.labeled_image import SUGGESTIONS, LabeledImage, copy_images
from fewlabel.data.tables.sheet import MODEL_LABEL_COLUMN, write_sheet
from fewlabel.data.writing.output_folder import replacing_folder
from fewlabel.runtime.prediction import Output

if TYPE_CHECKING:
    from fewlabel.tasks.base import Task


def write_batch(
    folder: Path,
    picks: Sequence[SuggestedImage],
    root: Path | None,
    tasks: Sequence["Task"],
    classes: Sequence[str],
    overwrite: bool,
) -> None:
    """Copy the images, list them, and add what the labeling tools of these tasks import."""
    images = [_as_image(pick.sample, root) for pick in picks]
    with replacing_folder(folder, overwrite) as draft:
        copies = [
            replace(image, name=copy.name) for copy, image in copy_images(images, draft / "images")
        ]
        rows = [("path", "label", MODEL_LABEL_COLUMN, "reason", "original")]
        for image, pick in zip(copies, picks, strict=True):
            guess = pick.guess.model_label if isinstance(pick.guess, ClassGuess) else ""
            rows.append((f"images/{image.name}", "", guess, pick.reason, image.path_from(folder)))
        with (draft / SUGGESTIONS).open("wb") as file:
            write_sheet(file, rows)
        outputs = [pick.guess if isinstance(pick.guess, Output) else None for pick in picks]
        address = f"{folder.resolve().name}/images"
        for task in tasks:
            task.write_batch_files(draft, copies, outputs, classes, address)


def _as_image(sample: Sample, root: Path | None) -> LabeledImage:
    path, info = sample.source, sample.surveyed
    assert isinstance(path, Path)
    return LabeledImage(path, relative_name(path, root), (info.width, info.height))
