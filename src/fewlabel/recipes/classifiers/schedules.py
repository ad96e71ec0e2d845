"""The rates at which a classifier's layers train."""

import math

from fewlabel.recipes.options import Options
from fewlabel.runtime.network import Network
from fewlabel.training.schedule import Schedule


def tuning_schedule(
    options: Options,
    views: float,
    batch_size: int,
    own: Network | None,
    trained: bool,
    share: float = 0.1,
    decay: float = 0.05,
) -> Schedule:
    """`own` is a backbone that the user chose. Trained layers get a `share` of the head's rate."""
    optimizer = options.optimizer or "adamw"
    lr = {"adamw": 2e-3, "sgd": 0.02}[optimizer] if options.lr is None else options.lr
    is_transformer = own and any(tower.taps for tower in own.towers)
    share = 1 if not trained else 0.01 if is_transformer else share
    return Schedule(
        steps=max(1, math.ceil(views / batch_size)),
        batch_size=batch_size,
        lr=lr,
        backbone_lr=lr * share if options.backbone_lr is None else options.backbone_lr,
        optimizer=optimizer,
        weight_decay={"adamw": decay, "sgd": 1e-4}[optimizer],
        frozen_statistics=trained,
        seed=options.seed,
    )
