"""The classification protocol: which images of a set are labeled."""

import random
from pathlib import Path

SETS = ("intel", "cifar10", "eurosat", "mnist")


def labeled(train: Path, k: int | None, seed: int) -> dict[str, list[Path]]:
    """k files of each class, or all of them."""
    chance = random.Random(seed)
    files = {folder.name: sorted(folder.iterdir()) for folder in sorted(train.iterdir())}
    return {name: chance.sample(paths, k) if k else paths for name, paths in files.items()}


def link_classes(classes: dict[str, list[Path]], folder: Path) -> Path:
    for name, paths in classes.items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for path in paths:
            (folder / name / path.name).symlink_to(path.resolve())
    return folder
