"""A segmenter's answers as a table of areas, or as mask files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fewlabel.data.files import relative_name, shared_folder
from fewlabel.data.formats.labeled_image import write_lines
from fewlabel.data.layout.image_locator import name_key
from fewlabel.data.tables.sheet import write_sheet
from fewlabel.data.writing.output_folder import replacing_folder
from fewlabel.data.writing.overwrite import replacing_files
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import Prediction
from fewlabel.tasks.segment.output import as_png


def write_masks_or_areas(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    model: Model,
    output: Path,
    format: str,
    overwrite: bool,
) -> None:
    """Write a CSV of areas, or a folder with that, `classes.txt` and a mask for each image."""
    classes = model.manifest.classes
    if format == "csv":
        with replacing_files(output, overwrite=overwrite, inputs=paths) as (draft,):
            _write_areas(draft, predictions, classes)
        return
    with replacing_folder(output, overwrite, paths) as draft:
        write_lines(draft / "classes.txt", classes)
        _write_areas(draft / "areas.csv", _saved(predictions, paths, draft / "masks"), classes)


def _write_areas(path: Path, predictions: Iterable[Prediction], classes: Sequence[str]) -> None:
    def rows() -> Iterator[list[object]]:
        yield ["path", *classes, "total", "error"]
        for one in predictions:
            areas = (
                [*one.areas.values(), one.mask.size] if one.output else [""] * (len(classes) + 1)
            )
            yield [one.path, *areas, one.error or ""]

    with path.open("wb") as file:
        write_sheet(file, rows())


def _saved(
    predictions: Iterable[Prediction], paths: Sequence[Path], folder: Path
) -> Iterator[Prediction]:
    """Save each mask, and pass its prediction on. Namesakes keep their folders and suffixes."""
    root, uses = shared_folder(paths), Counter(name_key(path.stem) for path in paths)
    for prediction in predictions:
        if prediction.output and (path := prediction.path):
            name = path.stem if uses[name_key(path.stem)] == 1 else relative_name(path, root)
            (target := folder / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(as_png(prediction.mask))
        yield prediction
