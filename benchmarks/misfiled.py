"""How many of five misfiled images among 60 the training report lists, with the default model.

python benchmarks/misfiled.py DATASETS
"""

import argparse
import csv
import random
import tempfile
from pathlib import Path

import numpy as np
from protocol import labeled

import fewlabel

LABELS, MISFILED = 60, 5


def draw(train: Path, seed: int, count: int) -> tuple[dict[str, list[Path]], set[Path]]:
    """Return files by class, of which `count` are in a random other class, and those files."""
    chance = random.Random(seed)
    classes = labeled(train, LABELS // len(list(train.iterdir())), seed)
    moved = chance.sample([path for paths in classes.values() for path in paths], count)
    for path in moved:
        classes[path.parent.name].remove(path)
        classes[chance.choice(sorted(classes.keys() - {path.parent.name}))].append(path)
    return classes, set(moved)


def listed(classes: dict[str, list[Path]]) -> dict[Path, float]:
    """Train, and return the doubtful labels of the report, each with its doubt."""
    with tempfile.TemporaryDirectory() as folder:
        fewlabel.train(classes, Path(folder, "model"))
        with Path(folder, "model-private/report.findings.csv").open(encoding="utf-8-sig") as file:
            rows = [row for row in csv.DictReader(file) if row["finding"] == "doubtful label"]
    return {Path(row["file"]): float(row["doubt"]) for row in rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("--sets", nargs="+", default=["clothing", "textures"])
    parser.add_argument("--draws", type=int, default=10)
    given = parser.parse_args()
    print('| Set | Found of 5 | False | Found as "likely" | False as "likely" | False, clean |')
    print("|---|---|---|---|---|---|")
    for name in given.sets:
        train, figures = given.datasets.absolute() / name / "train", []
        for seed in range(given.draws):
            classes, moved = draw(train, seed, MISFILED)
            doubts = listed(classes)
            found, likely = set(doubts), {path for path in doubts if doubts[path] >= 0.5}
            clean = listed(draw(train, seed, 0)[0])
            sets = found & moved, found - moved, likely & moved, likely - moved, clean
            figures.append(list(map(len, sets)))
        means = " | ".join(f"{mean:.1f}" for mean in np.mean(figures, 0))
        print(f"| {name} | {means} |", flush=True)


if __name__ == "__main__":
    main()
