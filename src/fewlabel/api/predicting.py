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
    write_predictions(predictions, paths, predictor.manifest, as_path(output), format, overwrite)
