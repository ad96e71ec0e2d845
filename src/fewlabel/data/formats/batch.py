"""The folder that `suggest` writes: images to label, and guesses that cannot pass for labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fewlabel.data.formats.cvat import write_cvat
from fewlabel.data.formats.label_studio import write_tasks
from fewlabel.data.formats.labeled_image import LabeledImage, copy_images
from fewlabel.data.output_folder import replacing_folder
from fewlabel.data.sheet import GUESS_COLUMN, write_sheet

SUGGESTIONS = "suggestions.csv"


def write_batch(
    folder: Path,
    images: Sequence[LabeledImage],
    notes: Sequence[tuple[str, str]],
    box_classes: Sequence[str] | None,
    overwrite: bool,
) -> None:
    """`notes` are each image's guessed class, or "", and its reason.

    With `box_classes` come the files that CVAT and Label Studio import.
    """
    with replacing_folder(folder, overwrite) as draft:
        copied = copy_images(images, draft / "images")
        copies = [replace(image, name=copy.name) for copy, image in copied]
        rows = (
            (f"images/{image.name}", "", *note, image.path_from(folder))
            for image, note in zip(copies, notes, strict=True)
        )
        with (draft / SUGGESTIONS).open("wb") as file:
            write_sheet(file, [("path", "label", GUESS_COLUMN, "reason", "original"), *rows])
        if box_classes is not None:
            write_cvat(draft, copies, box_classes)
            write_tasks(draft, copies, box_classes, f"{folder.resolve().name}/images")
