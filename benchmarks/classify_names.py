"""Errors with class names and a pool, against the script. Give DATA, which holds `datasets/`.

Each image is embedded once, and the steps of a default `train` are then run on its features.
Without --test it scores the training images that had no label.
"""

import argparse
import random
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from protocol import SETS, labeled
from sklearn.linear_model import LogisticRegression

from fewlabel.api.models import samples_of
from fewlabel.backbones.embedding import Embedder
from fewlabel.backbones.loading import BackboneRequest, load_backbone
from fewlabel.data.dataset import Dataset
from fewlabel.data.survey import survey
from fewlabel.pipeline.costs import DINO, TEXT_PAIR
from fewlabel.pipeline.self_training import self_train
from fewlabel.probing.feature_weighting import feature_blocks
from fewlabel.probing.labels import Labels
from fewlabel.probing.name_vectors import name_vectors
from fewlabel.probing.probe import fit_probe
from fewlabel.probing.tower_choice import choose_towers, columns_of, names_within
from fewlabel.tasks.classify.methods.pseudo_labeling import LeaveOneOutLabeling

PHOTOS = ("clothing", "textures", "leukocytes", "beans")
# Of the larger sets, so many training images are used, and 500 test images.
SUBSETS = {"intel": 1200, "cifar10": 1200, "eurosat": 800, "mnist": 800}
SEEDS = (0, 1, 2)


@cache
def embedders():
    """Return ours and the script's, whose first features are DINOv2's class token."""
    ours, dino = (load_backbone(BackboneRequest(name, 224)) for name in (TEXT_PAIR, DINO))
    cropping = dino.preprocessing.model_copy(update={"fit": "short_side_crop"})
    return Embedder(ours), Embedder(replace(dino, preprocessing=cropping))


def files_of(name: str, split: str) -> list[Path]:
    """List a split's images, or a sample that holds all those that are drawn as labels."""
    folder = arguments.data / "datasets" / name / split
    files = [path for paths in labeled(folder, None, 0).values() for path in paths]
    if name not in SUBSETS:
        return files
    if split == "test":
        return sorted(random.Random(0).sample(files, 500))
    draws = [labeled(folder, k, seed) for seed in SEEDS for k in (1, 4, 10)]
    drawn = {path for each in draws for paths in each.values() for path in paths}
    rest = [path for path in files if path not in drawn]
    return sorted([*drawn, *random.Random(0).sample(rest, SUBSETS[name] - len(drawn))])


@cache
def load(name: str, split: str):
    """Return the rows by class and file name, the class ids, our features and the script's."""
    files = files_of(name, split)
    samples = survey(Dataset(unlabeled=samples_of(files))).dataset.unlabeled
    ids = np.unique([path.parent.name for path in files], return_inverse=True)[1]
    ours, script = (embedder.embed(samples) for embedder in embedders())
    rows = {(path.parent.name, path.name): row for row, path in enumerate(files)}
    return rows, ids, ours, script[:, :384]


def draw(name: str, k: int, seed: int):
    """Return the rows of the labeled images and of the pool, and the class names."""
    rows = load(name, "train")[0]
    classes = labeled(arguments.data / "datasets" / name / "train", k or 1, seed)
    known = np.array([rows[c, path.name] for c in classes for path in classes[c][:k]], int)
    return known, np.setdiff1d(np.arange(len(rows)), known), list(classes)


def scored(name: str, rest: np.ndarray):
    """Return the ids, our features and the script's, of the images to score."""
    if arguments.test:
        return load(name, "test")[1:]
    return [array[rest] for array in load(name, "train")[1:]]


@cache
def script(name: str, k: int, seed: int) -> float:
    (known, rest, _), (_, ids, _, features) = draw(name, k, seed), load(name, "train")
    truths, _, new = scored(name, rest)
    return LogisticRegression().fit(features[known], ids[known]).score(new, truths)


@cache
def ours(name: str, k: int, seed: int, pool: str = "", names: str = "true") -> float:
    (known, rest, classes), (_, ids, features, _) = draw(name, k, seed), load(name, "train")
    towers = embedders()[0].network.towers
    chance = np.random.default_rng(seed)
    labels = Labels(ids[known], np.arange(len(known)), len(classes))
    typed = {"true": classes, "shuffled": chance.permutation(classes), "numbers": range(99)}[names]
    vectors = name_vectors([str(each) for each in typed][: len(classes)], towers)
    kept = choose_towers(features[known], labels, towers, seed, vectors) if k else [0, 1]
    columns, blocks = columns_of(towers, kept), feature_blocks([towers[index] for index in kept])
    vectors = names_within(vectors, columns)
    given = features[known][:, columns], labels
    head = fit_probe(*given, blocks, "linear", seed, vectors).head if k else None
    if pool:
        unlabeled = features[rest]
        if pool == "foreign":
            others = [load(other, "train")[2] for other in (*PHOTOS, "intel") if other != name]
            unlabeled = chance.permutation(np.vstack(others))[: len(rest)]
        steps = LeaveOneOutLabeling(*given, unlabeled[:, columns], blocks, "linear", seed, vectors)
        head = self_train(steps, head or steps.zero_shot())[0]
    truths, new, _ = scored(name, rest)
    return (head.logits(new[:, columns]).argmax(1) == truths).mean()


def report(title: str, sets, k: int, **settings) -> None:
    def means(method, **settings):
        return np.array([np.mean([method(n, k, s, **settings) for s in SEEDS]) for n in sets])

    accuracies = means(ours, **settings)
    cells = [
        title,
        ", ".join(f"{100 * a:.1f}" for a in accuracies),
        f"{100 * accuracies.mean():.1f}",
    ]
    if k:
        peer = means(script)
        cells += [f"{100 * peer.mean():.1f}", f"{(1 - accuracies).sum() / (1 - peer).sum():.2f}"]
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    print("| Measure | Accuracy on each set | Mean | Script | Errors, as a share of the script's |")
    for k in (10, 4):
        report(f"k={k}, labels only", PHOTOS, k)
        report(f"k={k}, with the pool", PHOTOS, k, pool="own")
        report(f"k={k}, a wholly foreign pool", PHOTOS, k, pool="foreign")
    for names in ("numbers", "shuffled"):
        report(f"k=4, labels only, names: {names}", PHOTOS, 4, names=names)
        report(f"k=4, with the pool, names: {names}", PHOTOS, 4, pool="own", names=names)
    report("k=1, labels only: clothing, textures, intel", ("clothing", "textures", "intel"), 1)
    sets = ("clothing", "textures", "intel", "cifar10")
    report(f"No labels, with the pool: {', '.join(sets)}", sets, 0, pool="own")
    for k in (10, 4):
        report(f"k={k}, labels only: {', '.join(SETS)}", SETS, k)
        report(f"k={k}, with the pool: the same", SETS, k, pool="own")
