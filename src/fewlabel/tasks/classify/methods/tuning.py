"""Training a classifier's layers on pixels, as a fine-tune and a student both do."""

from collections.abc import Sequence

import numpy as np

from fewlabel.data.dataset import Sample
from fewlabel.pipeline.budget import Budget
from fewlabel.pipeline.curves import CurveSets
from fewlabel.pipeline.plan import Stage
from fewlabel.pipeline.tuning import tune_network
from fewlabel.runtime.network import Network
from fewlabel.tasks.classify.candidate import ClassifierCandidate
from fewlabel.tasks.classify.objectives import CrossEntropy, DistillationLoss
from fewlabel.tasks.classify.run import ClassifierRun
from fewlabel.training.head import TrainableHead


def tune(
    run: ClassifierRun,
    stage: Stage,
    network: Network,
    head: TrainableHead,
    objective: CrossEntropy | DistillationLoss,
    checkpoint: str,
    budget: Budget,
    sets: CurveSets | None = None,
) -> ClassifierCandidate:
    """Train the network and its head. Without `sets`, its curves are on the run's labels."""
    sets = sets or _labeled_sets(run, objective)
    embedder, losses, curves = tune_network(
        run, stage, network, head, objective, checkpoint, budget, sets
    )
    return ClassifierCandidate(
        run,
        stage,
        embedder,
        head.plain(),
        losses=tuple(losses),
        augmentation=objective.augmentation,
        curves=curves,
    )


def _labeled_sets(run: ClassifierRun, objective: CrossEntropy | DistillationLoss) -> CurveSets:
    index = {name: class_id for class_id, name in enumerate(run.classes)}

    def ids_of(samples: Sequence[Sample]) -> np.ndarray:
        return np.array([index[sample.labels[0]] for sample in samples], np.int64)

    ids = (
        objective.labels.ids if isinstance(objective, CrossEntropy) else objective.logits.argmax(1)
    )
    return CurveSets.with_labels(run, objective.pictures, ids, ids_of)
