"""A teacher or a student, measured for the table that sets them side by side."""

import time
from collections.abc import Sequence
from itertools import cycle, islice

from fewlabel.data.dataset import Sample
from fewlabel.runtime.engine import Engine
from fewlabel.runtime.manifest import Score
from fewlabel.runtime.model import Model
from fewlabel.runtime.prediction import predictions
from fewlabel.teaching.records import Side

_SECONDS = 1.5
_WARM_UP = 8  # images


def side_of(model: Model, engine: Engine, samples: Sequence[Sample], score: Score | None) -> Side:
    """Its speed is that of `predict`, from the files of `samples`."""
    answers = predictions(model, engine, cycle(sample.source for sample in samples))
    list(islice(answers, _WARM_UP))
    start, count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _SECONDS:
        count += len(list(islice(answers, 4)))
    tensors = model.weights.values()
    return Side(
        name=model.manifest.architecture.name,
        score=score,
        parameters=sum(tensor.size for tensor in tensors),
        megabytes=sum(tensor.nbytes for tensor in tensors) / 1e6,
        images_a_second=count / seconds,
    )
