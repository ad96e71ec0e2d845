"""Labeling images in the browser."""

import threading
import webbrowser
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewlabel.active_learning.candidates import embedder_for
from fewlabel.active_learning.known_labels import read_given_labels
from fewlabel.api.inputs import PathLike, as_path, samples_of
from fewlabel.api.models import Predictor, as_backbone
from fewlabel.data.dataset import Sample
from fewlabel.data.read import Data, as_sources, same_file_test
from fewlabel.data.read_options import ReadOptions
from fewlabel.errors import FewlabelError
from fewlabel.labeling.answers import AnswerFile
from fewlabel.labeling.background_embedder import BackgroundEmbedder
from fewlabel.labeling.server import serve
from fewlabel.labeling.session import LabelingSession
from fewlabel.pipeline.config import BackboneConfig, RunConfig
from fewlabel.pipeline.pool import sampled
from fewlabel.progress import log

_LARGEST_BATCH = 100


@dataclass(frozen=True)
class LabelingResult:
    """The labels that `label` has written."""

    path: Path  # of the CSV file
    counts: dict[str, int]  # by class
    skipped: int


def open_page(address: str) -> None:
    """Open the labeling page in the user's browser."""
    log.info(f"Label at {address}\nPress Ctrl-C to stop. The same command goes on from there.")
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()


def label(
    images: PathLike,
    output: PathLike,
    *,
    labeled: Data | Sequence[Data] = (),
    label_column: str | None = None,
    label_pattern: str | None = None,
    encoding: str | None = None,
    batch: int = 10,
    backbone: PathLike | Predictor | None = None,
    size: int | None = None,
    device: str = "auto",
    seed: int = 0,
    port: int = 0,
    on_ready: Callable[[str], object] = open_page,
) -> LabelingResult:
    """Serve the page until it says to finish, or Ctrl-C. The answers go to the CSV file `output`.

    `on_ready` is given the page's address. The options are the command's; see docs/label.md.
    """
    if not 1 <= batch <= _LARGEST_BATCH:
        raise FewlabelError(f"--batch is 1 to {_LARGEST_BATCH} images, not {batch}.")
    backbone_config = BackboneConfig.checked(backbone=as_backbone(backbone), size=size)
    run_config = RunConfig.checked(device=device, seed=seed)
    if (folder := as_path(images).resolve()).is_file():
        raise FewlabelError(f"{images} is a file. Give a folder of images.")
    samples = sampled(pool := samples_of(folder), len(pool), seed)
    reading = ReadOptions(label_column=label_column, label_pattern=label_pattern, encoding=encoding)
    dataset = read_given_labels(as_sources(labeled), samples, reading)
    if any(sample.label is None for sample in dataset.labeled):
        raise FewlabelError("the page gives each image one class. For boxes, use `suggest -o`.")
    answers = AnswerFile(as_path(output))
    samples = _named(samples, answers)
    answered = [sample for sample in samples if sample.name in answers.rows]
    is_answered = same_file_test(answered)
    others = (sample for sample in dataset.labeled if not is_answered(sample))
    earlier = [replace(sample, name=f"--labeled {sample.name}") for sample in others]
    is_known = same_file_test([*earlier, *answered])
    new = [sample for sample in samples if not is_known(sample)]

    feed = BackgroundEmbedder(
        [*answered, *earlier], new, lambda: embedder_for(samples, backbone_config, run_config, None)
    )
    labels = {sample.name: sample.label for sample in earlier if sample.label}
    feed.start()
    try:
        serve(LabelingSession(feed, answers, labels, batch, seed), port, on_ready)
    finally:
        feed.stop()
    if feed.error and feed.ready is None:
        raise feed.error
    counts = Counter(answer.label for answer in answers.rows.values())
    skipped = counts.pop("", 0)
    return LabelingResult(answers.path, dict(counts), skipped)


def _named(samples: list[Sample], answers: AnswerFile) -> list[Sample]:
    named = []
    for sample in samples:
        if name := answers.name_of(Path(sample.name)):
            named.append(replace(sample, name=name))
        else:
            log.warning(f"Skipping {sample.name!a}: a CSV file cannot hold its name.")
    return named
