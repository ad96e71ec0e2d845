"""Pseudo-labels for the pixels between scribbles, and for those of unlabeled images."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from fewlabel.data.masks.mask import UNLABELED
from fewlabel.tasks.segment.objective import PixelObjective, logits_of

_SURE = 0.9
_DROPOUT = 0.35  # a student needs more noise than its teacher had
_CHUNK = 8192  # pixels


@torch.no_grad()
def with_pseudo_labels(
    heads: nn.ModuleList,
    learned: PixelObjective,
    labeled: PixelObjective,
    unlabeled: PixelObjective,
    prior_power: float,
    share: float,
) -> PixelObjective:
    """Return as many pixels as `labeled` has, of which a `share` are sure answers for `unlabeled`.

    Each head answers for itself, so that no fold learns of its own images from another. Its logits
    are adjusted from the classes' shares in what it has `learned` to a power of their shares in
    the images, since strokes make a small class look as common as a large one.
    """
    chunks = torch.from_numpy(unlabeled.features).split(_CHUNK)
    logits = torch.cat([logits_of(heads, chunk.float()) for chunk in chunks])
    targets, classes = np.full_like(unlabeled.targets, UNLABELED), logits.shape[2]
    for head, own in enumerate(logits.unbind(1)):
        seen, taught = (
            torch.bincount(ids.long(), minlength=256)[:classes].log1p()
            for ids in (own.argmax(1), torch.tensor(learned.targets[:, head]))
        )
        sure, ids = (own + prior_power * seen - taught).softmax(1).max(1)
        kept = (sure.numpy() >= _SURE) & (unlabeled.targets[:, head] != UNLABELED)
        targets[kept, head] = ids.numpy()[kept]
    first = targets[:, 0]
    weights = np.where(first == UNLABELED, 0, np.bincount(first)[first] ** -0.5)
    if not weights.any():
        return labeled
    random, count = np.random.default_rng(0), len(labeled.targets)
    new = random.choice(len(weights), round(share * count), p=weights / weights.sum())
    old = random.permutation(count)[len(new) :]
    features = np.vstack([labeled.features[old], unlabeled.features[new]])
    targets = np.vstack([labeled.targets[old], targets[new]])
    return replace(labeled, features=features, targets=targets, dropout=_DROPOUT)
