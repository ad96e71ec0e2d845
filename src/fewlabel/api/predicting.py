"""Predicting into a file or folder."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fewlabel.api.models import PathLike, Predictor, as_path, as_predictor, sources_of
from fewlabel.errors import FewlabelError
from fewlabel.report.prediction_files import Format, write_predictions
from fewlabel.runtime.prediction import Prediction


def predict_to(
    model: PathLike | Predictor,
    images: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    format: Format | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    watch: Callable[[Iterator[Prediction]], Iterator[Prediction]] = iter,
) -> None:
    """Write the answers for image files and folders. Without a `format`, the suffix tells it.

    `watch` is given the predictions and passes them on, to print them or show progress.
    """
    predictor, sources = as_predictor(model), list(sources_of(images))
    paths = list(dict.fromkeys(source for source in sources if isinstance(source, Path)))
    if not all(isinstance(source, Path) for source in sources):
        raise FewlabelError("only files can be written about. For images in memory, use predict.")
    predictions = watch(predictor.stream(paths, threshold=threshold))
    ids = _coco_image_ids(paths) if predictor.manifest.category_ids else {}
    write_predictions(
        predictions, paths, predictor.manifest, as_path(output), format, overwrite, ids
    )


def _coco_image_ids(paths: list[Path]) -> dict[Path, int]:
    """Those of a COCO file that lies beside the images, so that COCO's tools can score ours."""
    from fewlabel.data.read import read_dataset

    folders = {path.parent for path in paths}
    files = list(folders.pop().glob("*.coco.json")) if len(folders) == 1 else []
    if len(files) != 1:
        return {}
    samples = read_dataset(files).samples()
    pairs = ((s.source, s.annotation.image_id) for s in samples if s.annotation is not None)
    return {path.resolve(): i for path, i in pairs if isinstance(path, Path) and i is not None}
