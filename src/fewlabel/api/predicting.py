"""Predicting into a file or folder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from fewlabel.api.models import PathLike, Predictor, as_path, as_predictor, sources_of
from fewlabel.api.resuming import PredictionJournal
from fewlabel.data.images.decode import Source
from fewlabel.distributed import on_rank_zero, process_group, rank
from fewlabel.errors import FewlabelError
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
    with process_group():
        predictor, target = as_predictor(model), as_path(output)
        paths = on_rank_zero(lambda: list(dict.fromkeys(map(_file, sources_of(images)))))
        journal = PredictionJournal(predictor, threshold, target)
        done = on_rank_zero(lambda: journal.find_saved(paths))
        if rank():  # it computes its part, and rank 0 writes all
            missing = (path for path, is_done in zip(paths, done, strict=True) if not is_done)
            for _ in predictor.answers(missing, threshold):
                pass
            return
        with closing(journal.predictions(paths, done)) as predictions:
            write_predictions(
                watch(predictions), paths, predictor.model, target, format, overwrite, journal.key
            )
        journal.discard()


def _file(source: Source) -> Path:
    if not isinstance(source, Path):
        raise FewlabelError("only files can be written about. For images in memory, use predict.")
    return source
