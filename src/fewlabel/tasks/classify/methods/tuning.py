"""Training a classifier's layers on pixels, as a fine-tune and a student both do."""

from fewlabel.pipeline.budget import Budget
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
) -> ClassifierCandidate:
    """Train the network and its head."""
    embedder, losses = tune_network(run, stage, network, head, objective, checkpoint, budget)
    return ClassifierCandidate(
        run,
        stage,
        embedder,
        head.plain(),
        losses=tuple(losses),
        augmentation=objective.augmentation,
    )
