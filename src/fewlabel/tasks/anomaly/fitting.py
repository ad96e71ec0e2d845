"""Fitting a memory bank, and scoring each good image by a bank that has not seen it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fewlabel.backbones.engines import open_engine
from fewlabel.data.dataset import Sample
from fewlabel.data.images.decode import UnreadableImage
from fewlabel.data.images.preprocess import prepare
from fewlabel.errors import FewlabelError
from fewlabel.pipeline.budget import UNLIMITED, Budget
from fewlabel.pipeline.subset import Subset
from fewlabel.progress import track
from fewlabel.runtime.manifest import Precision
from fewlabel.runtime.network import Network
from fewlabel.tasks.anomaly.calibration import find_outliers
from fewlabel.tasks.anomaly.memory_bank import GoodPatches, MemoryBank
from fewlabel.tasks.anomaly.postprocess import image_distance

FEWEST_IMAGES = 2  # one to leave out, and one to compare it with
_MOST_VALUES = 64 * 625 * 768  # of the features that feed a bank; further images only set the limit


@dataclass(frozen=True)
class FittedBank:
    """A bank, and the distances of each good image's patches from a bank without that image."""

    bank: MemoryBank
    images: Subset
    maps: np.ndarray  # (images, rows, columns)
    outliers: np.ndarray  # rows, the farthest first; they are not in the bank
    variety: float  # the share of the last block's variance that lies between images

    @property
    def distances(self) -> np.ndarray:
        return np.array(list(map(image_distance, self.maps)))


def fit_bank(
    network: Network,
    images: Subset,
    seed: int = 0,
    precision: Precision = "auto",
    device: str = "cpu",
    budget: Budget = UNLIMITED,
) -> FittedBank:
    """Fit a bank to the leading images, and score as many of them all as the budget allows."""
    images = _by_shuffled_groups(images, seed)
    stream = _embedded(network, images.samples, precision, device, budget)
    held = []
    for features in stream:
        held.append(features)
        if len(held) >= max(FEWEST_IMAGES, _MOST_VALUES // features.size):
            break
    features, groups = np.stack(held), images.groups[: len(held)]
    del held
    bank, maps = _leave_each_out(features, groups, np.ones(len(features), bool), seed)
    if len(outliers := find_outliers(np.array(list(map(image_distance, maps))))):
        kept = ~np.isin(np.arange(len(features)), outliers)
        bank, maps = _leave_each_out(features, groups, kept, seed)
    maps += [bank.distances(each) for each in stream]
    distances = np.array(list(map(image_distance, maps)))
    later = [row for row in find_outliers(distances) if row >= len(features)]
    found = np.array(sorted([*outliers, *later], key=lambda row: -distances[row]), int)
    plain = np.split(features.reshape(len(features), -1, features.shape[-1]), 2, -1)[1]
    between, within = plain.mean(1).var(0, ddof=1).sum(), plain.var(1).mean(0).sum()
    variety = float(between / (between + within + 1e-12))
    return FittedBank(bank, images[: len(maps)], np.stack(maps), found, variety)


def _by_shuffled_groups(images: Subset, seed: int) -> Subset:
    """Order the images at random, but with those of a group together."""
    groups, ids = np.unique(images.groups, return_inverse=True)
    places = np.random.default_rng(seed).permutation(len(groups))
    return images[np.argsort(places[ids], kind="stable")]


def _leave_each_out(
    features: np.ndarray, groups: np.ndarray, kept: np.ndarray, seed: int
) -> tuple[MemoryBank, list[np.ndarray]]:
    """Return the bank of the `kept` images, and each image's distances without its group."""
    patches = GoodPatches.of(features[kept].reshape(kept.sum(), -1, features.shape[-1]), seed)
    if len(set(groups[kept])) < FEWEST_IMAGES:
        groups = np.arange(len(groups))
    maps: dict[int, np.ndarray] = {}
    for group in np.unique(groups):
        bank = patches.bank(groups[kept] != group)
        rows = np.flatnonzero(groups == group).tolist()
        maps |= {row: bank.distances(features[row]) for row in rows}
    return patches.bank(kept[kept]), [maps[row] for row in range(len(features))]


def _embedded(
    network: Network,
    samples: Sequence[Sample],
    precision: Precision,
    device: str,
    budget: Budget,
) -> Iterator[np.ndarray]:
    """Yield the (rows, columns, D) features of each image, until the budget is spent."""
    engine = open_engine(network, precision, device)
    results = engine.run(
        samples, lambda s: prepare(s.source, network.preprocessing), repeatable=True
    )
    for count, (sample, outputs) in enumerate(track(results, "Embedding", len(samples)), 1):
        if isinstance(outputs, UnreadableImage):
            raise sample.changed(outputs)
        if not np.isfinite(outputs.arrays[0]).all():
            raise FewlabelError(f"the backbone overflows on {sample.name}.")
        yield outputs.arrays[0]
        if count >= FEWEST_IMAGES and budget.is_spent:
            return
