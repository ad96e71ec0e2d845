"""What `predict -o` writes: a CSV, JSON lines, or a folder of pictures with the answers drawn."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fewlabel.data.files import OUTPUT_MARKER
from fewlabel.data.images import decode
from fewlabel.errors import FewlabelError
from fewlabel.outputs import inert, refuse_existing, replacing
from fewlabel.parallel import thread_map
from fewlabel.report.drawing import draw_prediction
from fewlabel.runtime.manifest import Manifest
from fewlabel.runtime.prediction import Prediction

_SMALLEST_PICTURE = 160  # px; room for a label


def written(
    predictions: Iterable[Prediction],
    output: Path,
    paths: Sequence[Path],
    manifest: Manifest,
    overwrite: bool,
) -> Iterator[Prediction]:
    """Pass on the predictions of `paths`, writing each to `output` on the way."""
    suffix = "" if output.is_dir() else output.suffix.lower()
    if suffix in (".csv", ".json", ".jsonl"):
        refuse_existing(output, overwrite=overwrite)
        return (
            _to_csv(predictions, output, manifest)
            if suffix == ".csv"
            else _to_json(predictions, output)
        )
    if suffix:
        raise FewlabelError(
            f"cannot write {output}. Give a .csv, a .jsonl, or a folder for pictures."
        )
    return _to_pictures(predictions, _picture_paths(output, paths, overwrite), output, manifest)


def json_line(prediction: Prediction) -> str:
    line = json.dumps(prediction.as_json(), ensure_ascii=False)
    return line.encode(errors="backslashreplace").decode()  # for names that are not UTF-8


def _to_json(predictions: Iterable[Prediction], output: Path) -> Iterator[Prediction]:
    with replacing(output) as draft, draft.open("w", encoding="utf-8") as file:
        for prediction in predictions:
            file.write(json_line(prediction) + "\n")
            yield prediction


def _to_csv(
    predictions: Iterable[Prediction], output: Path, manifest: Manifest
) -> Iterator[Prediction]:
    corners = ["x1", "y1", "x2", "y2"] * (manifest.task == "detect")
    # The byte-order mark tells a spreadsheet that this is UTF-8.
    with (
        replacing(output) as draft,
        draft.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(["path", "predicted_label", "confidence", *corners, "error"])
        for prediction in predictions:
            for answer in prediction.detections or [prediction]:
                box = (
                    [f"{v:.1f}" for v in answer.box]
                    if hasattr(answer, "box")
                    else [""] * len(corners)
                )
                confidence = "" if answer.confidence is None else f"{answer.confidence:.4f}"
                cells = [inert(str(prediction.path)), inert(answer.label or ""), confidence]
                writer.writerow([*cells, *box, prediction.error or ""])
            yield prediction


def _picture_paths(output: Path, paths: Sequence[Path], overwrite: bool) -> dict[Path, Path]:
    """Each image keeps its place below the folder that all of them share."""
    taken = output.exists() and (not output.is_dir() or any(output.iterdir()))
    if taken and not (output / OUTPUT_MARKER).exists():
        raise FewlabelError(f"{output} holds files that are not ours. Give a new folder.")
    absolute = [Path(os.path.normpath(path.absolute())) for path in paths]
    root = os.path.commonpath([path.parent for path in absolute])
    if any(path.is_relative_to(output.absolute()) for path in absolute):
        raise FewlabelError(f"{output} holds the images to be read. Give a new folder.")
    targets: dict[Path, Path] = {}
    known = set(absolute)
    for path, full in zip(paths, absolute, strict=True):
        name = full.name if full.suffix == ".jpg" else f"{full.name}.jpg"
        while name != full.name and full.with_name(name) in known:
            name += ".jpg"
        targets[path] = output / full.relative_to(root).with_name(name)
    refuse_existing(*targets.values(), overwrite=overwrite)
    return targets


def _to_pictures(
    predictions: Iterable[Prediction], targets: dict[Path, Path], output: Path, manifest: Manifest
) -> Iterator[Prediction]:
    def save(prediction: Prediction) -> Prediction:
        if prediction.path and prediction.error is None:
            image = decode(prediction.path, window=manifest.preprocessing.window).image
            if manifest.task == "classify" and (factor := _SMALLEST_PICTURE // image.width) > 1:
                image = image.resize((image.width * factor, image.height * factor))
            with replacing(targets[prediction.path], durable=False) as draft:
                draw_prediction(image, prediction).save(draft, quality=90)
        return prediction

    output.mkdir(parents=True, exist_ok=True)
    (output / OUTPUT_MARKER).touch()
    return thread_map(save, predictions)
