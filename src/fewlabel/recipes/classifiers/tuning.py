"""Training a classifier's layers on pixels, as a fine-tune and a student both do."""

from pathlib import Path

from fewlabel.backbones.assemble import network_of
from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.trunk import build_trunk
from fewlabel.classify.finetune import Classification, TrainableHead
from fewlabel.classify.imitation import Imitation
from fewlabel.devices import trains_in_bf16
from fewlabel.recipes.classifiers.candidate import Candidate
from fewlabel.recipes.costs import Cost
from fewlabel.recipes.options import Options
from fewlabel.recipes.plan import Stage
from fewlabel.runtime.network import Network
from fewlabel.training.checkpoint import Checkpoint
from fewlabel.training.loop import train
from fewlabel.training.task import Learner


def tune(
    network: Network,
    head: TrainableHead,
    task: Classification | Imitation,
    stage: Stage,
    options: Options,
    device: str,
    checkpoints: Path,
    deadline: float,
) -> Candidate:
    """The stage's `frozen` setting is the share of the network, from its input, that stays."""
    trunk = build_trunk(network)
    parameters = list(trunk.parameters())
    frozen = int(len(parameters) * stage.settings.get("frozen", 0))
    for index, parameter in enumerate(parameters):
        parameter.requires_grad_(index >= frozen)
    # On a CPU, depthwise convolutions train slower in bf16, and light networks are mostly those.
    prefers_float32 = device == "cpu" and options.precision == "auto" and Cost.of(network).is_light
    assert stage.schedule
    losses = train(
        Learner(trunk, head),
        task,
        stage.schedule,
        device=device,
        bf16=trains_in_bf16(device, options.precision) and not prefers_float32,
        checkpoint=Checkpoint(checkpoints),
        deadline=deadline,
        may_fork=True,
    )
    embedder = Embedder(network_of(trunk, network), options.precision, device)
    return Candidate(
        stage, embedder, head.plain(), losses=tuple(losses), augmentation=task.augmentation
    )
