"""Training a classifier's layers on pixels, as a fine-tune and a student both do."""

from fewlabel.backbones.assemble import network_of
from fewlabel.backbones.trunk import build_trunk
from fewlabel.pipeline.budget import Budget
from fewlabel.pipeline.costs import Cost
from fewlabel.pipeline.plan import Stage
from fewlabel.runtime.network import Network
from fewlabel.tasks.classify.candidate import ClassifierCandidate
from fewlabel.tasks.classify.objectives import CrossEntropy, DistillationLoss
from fewlabel.tasks.classify.run import ClassifierRun
from fewlabel.training.head import TrainableHead
from fewlabel.training.objective import Learner


def tune(
    run: ClassifierRun,
    stage: Stage,
    network: Network,
    head: TrainableHead,
    objective: CrossEntropy | DistillationLoss,
    checkpoint: str,
    budget: Budget,
) -> ClassifierCandidate:
    """Train the network. The stage's `frozen` setting is the share of it that stays as it is."""
    trunk = build_trunk(network)
    parameters = list(trunk.parameters())
    frozen = int(len(parameters) * stage.settings.get("frozen", 0))
    for index, parameter in enumerate(parameters):
        parameter.requires_grad_(index >= frozen)
    # On a CPU, depthwise convolutions train slower in bf16, and light networks are mostly those.
    is_free = run.device == "cpu" and run.config.run.precision == "auto"
    assert stage.schedule
    losses = run.train_network(
        Learner(trunk, head),
        objective,
        stage.schedule,
        checkpoint,
        budget,
        float32=is_free and Cost.of(network).is_light,
        may_fork=True,
    )
    embedder = run.embedder(network_of(trunk, network))
    return ClassifierCandidate(
        run,
        stage,
        embedder,
        head.plain(),
        losses=tuple(losses),
        augmentation=objective.augmentation,
    )
