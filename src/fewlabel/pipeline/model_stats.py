"""A teacher or a student, measured for the table that sets them side by side."""

import time
from collections.abc import Sequence
from itertools import cycle, islice

from fewlabel.data.dataset import Sample
from fewlabel.distributed import from_rank_zero
from fewlabel.pipeline.records import ModelStats
from fewlabel.pipeline.scoring import HeldOutPredictions
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions

TIMING_SECONDS = 5  # that a budget leaves for both
_SECONDS = 1.5
_TIMED = 200  # images
_WARM_UP = 8  # images


@from_rank_zero
def measure_model(
    model: Model, engine: Engine, samples: Sequence[Sample], held_out: HeldOutPredictions
) -> ModelStats:
    """Score a model, and time `predict` on the files of some of the samples."""
    metrics, score = held_out.score(model.manifest.postprocess)
    answers = predictions(model, engine, cycle(sample.source for sample in samples[:_TIMED]))
    list(islice(answers, _WARM_UP))
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _SECONDS:
        count += len(list(islice(answers, 4)))
    tensors = model.weights.values()
    return ModelStats(
        name=model.manifest.architecture.name,
        score=score if metrics else None,
        parameters=sum(tensor.size for tensor in tensors),
        megabytes=sum(tensor.nbytes for tensor in tensors) / 1e6,
        images_a_second=count / seconds,
    )
