"""Several labels an image: mean average precision from 40 labeled images, against a script.

The script fits a logistic regression for each class on DINOv2's class token.
"""

import csv
import json
import random
import tempfile
from pathlib import Path

import numpy as np
from measuring import parser, row
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.multiclass import OneVsRestClassifier

import fewlabel
from fewlabel.data.read import read_dataset
from fewlabel.tasks.multilabel.held_out import truths_of

SETS, IMAGES = ("scenes", "coffee"), 40


def write_table(path: Path, samples, pool=()) -> Path:
    rows = [(sample.source, json.dumps(sample.labels)) for sample in samples]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("file", "labels"), *rows, *((s.source, "") for s in pool)])
    return path


def script_scores(draws, test, classes) -> list[float]:
    from script_peer import embed, load_backbone

    model, transform = load_backbone()

    def features(samples):
        return embed(model, [(transform(Image.open(s.source).convert("RGB")), 0) for s in samples])

    scored, scores = features(test), []
    for draw in draws:
        heads = OneVsRestClassifier(LogisticRegression())
        heads.fit(features(draw), truths_of(draw, classes))
        found = heads.decision_function(scored)
        scores.append(100 * average_precision_score(truths_of(test, classes), found))
    return scores


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--pool", action="store_true", help="the other images are unlabeled")
    arguments.add_argument("--no-script", action="store_true")
    given = arguments.parse_args()
    errors = np.zeros(2)
    row("Set", "fewlabel", "Each seed", "Script")
    for name in SETS:
        folder = given.data.resolve() / "datasets" / name
        data = read_dataset([folder / "train.csv"])
        draws = [random.Random(seed).sample(data.train, IMAGES) for seed in range(given.seeds)]
        ours = []
        for draw in draws:
            pool = [s for s in data.train if s not in draw] if given.pool else []
            with tempfile.TemporaryDirectory() as scratch:
                table = write_table(Path(scratch) / "train.csv", draw, pool)
                ours.append(100 * fewlabel.train(table, None, test=folder / "test.csv").score.value)
        test = read_dataset([folder / "test.csv"]).labeled
        theirs = [np.nan] if given.no_script else script_scores(draws, test, data.classes)
        errors += 100 - np.array([np.mean(ours), np.mean(theirs)])
        row(name, np.mean(ours), ", ".join(f"{score:.1f}" for score in ours), np.mean(theirs))
    print(f"Errors, as a share of the script's: {errors[0] / errors[1]:.2f}")


if __name__ == "__main__":
    main()
