"""Predicting into a file or folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from fewlabel.api.models import PathLike, Predictor, as_path, as_predictor, sources_of
from fewlabel.api.resuming import Journal
from fewlabel.data.images.decode import Source
from fewlabel.errors import FewlabelError
from fewlabel.processes.joining import together
from fewlabel.report.prediction_files import write_predictions
from fewlabel.runtime.prediction import Prediction


def predict_to(
    model: PathLike | Predictor,
    images: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    format: str | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    watch: Callable[[Iterator[Prediction]], Iterator[Prediction]] = iter,
) -> None:
    """Write the answers for image files and folders. Without a `format`, the suffix tells it.

    `watch` is given the predictions and passes them on, to print them or show progress.
    If it is interrupted, the same call goes on where it stopped.
    """

    def write() -> None:
        predictor, target = as_predictor(model), as_path(output)
        paths = list(dict.fromkeys(map(_file, sources_of(images))))
        journal = Journal(predictor, threshold, target)
        with closing(journal.predictions(paths)) as predictions:
            write_predictions(
                watch(predictions),
                paths,
                predictor.model,
                target,
                format,
                overwrite,
                journal.key,
            )
        journal.discard()

    together(write)


def _file(source: Source) -> Path:
    if not isinstance(source, Path):
        raise FewlabelError("only files can be written about. For images in memory, use predict.")
    return source
