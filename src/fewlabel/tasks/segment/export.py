"""A segmenter's answers as a table of areas, or as mask files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fewlabel.data.files import relative_name, shared_folder
from fewlabel.data.formats.labeled_image import write_lines
from fewlabel.data.layout.image_locator import name_key
from fewlabel.data.tables.sheet import write_sheet
from fewlabel.data.writing.output_folder import replacing_folder
from fewlabel.runtime.prediction import Prediction
from fewlabel.tasks.segment.output import as_png


def answer_table(
    predictions: Iterable[Prediction], classes: Sequence[str]
) -> Iterator[list[object]]:
    """Yield the heading, and each image's pixels of every class."""
    yield ["path", *classes, "total", "error"]
    for p in predictions:
        areas = [*p.areas.values(), p.mask.size] if p.output else [""] * (len(classes) + 1)
        yield [p.path, *areas, p.error or ""]


def write_masks(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    classes: Sequence[str],
    output: Path,
    overwrite: bool,
) -> None:
    """Write a folder with a mask for each image, `classes.txt` and a table of areas."""
    with replacing_folder(output, overwrite, paths) as draft:
        write_lines(draft / "classes.txt", classes)
        with (draft / "areas.csv").open("wb") as file:
            write_sheet(file, answer_table(_saved(predictions, paths, draft / "masks"), classes))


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
