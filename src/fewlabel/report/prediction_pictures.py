"""A folder of the images with their answers drawn on them, which a later run can finish."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from fewlabel.data.files import OUTPUT_MARKER, relative_name, shared_folder
from fewlabel.data.images import decode
from fewlabel.errors import FewlabelError
from fewlabel.outputs import DRAFT, refuse_existing, replacing
from fewlabel.parallel import thread_map
from fewlabel.report.drawing import draw_prediction
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.prediction import Prediction

_SMALLEST_PICTURE = 160  # px; room for a label
_UNFINISHED = ".fewlabel-unfinished"


def write_pictures(
    predictions: Iterable[Prediction],
    paths: Sequence[Path],
    manifest: Manifest,
    output: Path,
    overwrite: bool,
    run: str,
) -> None:
    taken = output.exists() and (not output.is_dir() or any(output.iterdir()))
    if taken and not (output / OUTPUT_MARKER).exists():
        raise FewlabelError(f"{output} holds files that are not ours. Give a new folder.")
    if taken and any(path.resolve().is_relative_to(output.resolve()) for path in paths):
        raise FewlabelError(f"{output} holds the images to be read. Give a new folder.")
    targets = _targets(paths, output)
    note = output / _UNFINISHED
    resumed = note.is_file() and note.read_bytes() == run.encode()
    began = _written(note) if resumed else math.inf
    refuse_existing(*(t for t in targets.values() if _written(t) < began), overwrite=overwrite)

    def is_drawn(path: Path) -> bool:
        return resumed and _written(targets[path]) > max(began, path.stat().st_ctime_ns)

    def save(prediction: Prediction) -> None:
        if prediction.path and prediction.error is None and not is_drawn(prediction.path):
            image = decode(prediction.path, window=manifest.preprocessing.window).image
            if manifest.task == "classify" and (factor := _SMALLEST_PICTURE // image.width) > 1:
                image = image.resize((image.width * factor, image.height * factor))
            with replacing(targets[prediction.path], durable=False) as draft:
                draw_prediction(image, prediction).save(draft, quality=90)

    output.mkdir(parents=True, exist_ok=True)
    (output / OUTPUT_MARKER).touch()
    if not resumed:
        note.write_text(run)
    for _ in thread_map(save, predictions):
        pass
    for draft in output.rglob(f"{DRAFT}*") if resumed else ():
        draft.unlink()
    note.unlink()


def _targets(paths: Sequence[Path], output: Path) -> dict[Path, Path]:
    """`a.png` becomes `a.png.jpg`, so that it does not take the place of `a.jpg`."""
    root = shared_folder(paths)
    names = {path: relative_name(path, root) for path in paths}
    used, targets = set(names.values()), {}
    for path, name in names.items():
        target = name
        while not target.endswith(".jpg") or (target != name and target in used):
            target += ".jpg"
        targets[path] = output / target
    return targets


def _written(path: Path) -> int:
    return path.stat().st_mtime_ns if path.is_file() else 0
