"""The folder that `suggest` writes: images to label, and guesses that cannot pass for labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fewlabel.active_learning.suggestions import SuggestedImage
from fewlabel.data.dataset import Sample
from fewlabel.data.files import relative_name
from fewlabel.data.formats.labeled_image import SUGGESTIONS, LabeledImage, copy_images
from fewlabel.data.tables.sheet import MODEL_LABEL_COLUMN, write_sheet
from fewlabel.data.writing.output_folder import replacing_folder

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
        rows = (
            (
                f"images/{image.name}",
                "",
                pick.model_label or "",
                pick.reason,
                image.path_from(folder),
            )
            for image, pick in zip(copies, picks, strict=True)
        )
        with (draft / SUGGESTIONS).open("wb") as file:
            write_sheet(file, [("path", "label", MODEL_LABEL_COLUMN, "reason", "original"), *rows])
        guesses, address = [pick.guess for pick in picks], f"{folder.resolve().name}/images"
        for task in tasks:
            task.write_batch_files(draft, copies, guesses, classes, address)


def _as_image(sample: Sample, root: Path | None) -> LabeledImage:
    path, info = sample.source, sample.surveyed
    assert isinstance(path, Path)
    return LabeledImage(path, relative_name(path, root), (info.width, info.height))
