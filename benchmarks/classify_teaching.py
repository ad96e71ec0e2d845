"""What unlabeled images add to a classifier, and what its student keeps, as whole processes.

The first seed of each set starts from an empty cache, unless one is shared. Options that this
script does not know go to `train`, or with --distill to `distill`.
"""

import json
import tempfile
from pathlib import Path
from statistics import mean

from measuring import FEWLABEL, parser, row, timed
from protocol import SETS, labeled, link_classes, link_pool, unlabeled


def main():
    arguments = parser(__doc__)
    arguments.add_argument("-k", type=int, nargs="+", default=[10])
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--pools", nargs="+", default=["even"], help="even, tail or foreign")
    arguments.add_argument("--distill", action="store_true", help="a probe teaches a student")
    arguments.add_argument("--cache", type=Path, help="share this cache; times are then warm")
    given, options = arguments.parse_known_args()
    measure = student if given.distill else with_pool
    columns = ("Teacher", "Student", "Times as fast", "Agreement")
    columns = columns if given.distill else ("Labels only", "With the pool", "Saved", "Kept, %")
    row("Set", "Labels a class", "Pool", *columns, "Seconds, first seed")
    for k, kind in ((k, kind) for k in given.k for kind in given.pools):
        means = []
        for name in given.sets:
            with tempfile.TemporaryDirectory() as scratch:
                cache, runs = given.cache or Path(scratch, "cache"), []
                for seed in range(given.seeds):
                    datasets, folder = given.data / "datasets", Path(scratch, str(seed))
                    taken = labeled(datasets / name / "train", k, seed)
                    link_classes(taken, folder / "train")
                    link_pool(unlabeled(datasets, name, taken, seed, kind), folder / "pool")
                    common = ("--test", datasets / name / "test", "--seed", seed, *options)
                    runs.append(measure(folder, common, cache))
            means.append([mean(column) for column in zip(*runs, strict=True)][:-1])
            row(name, k, kind, *means[-1], runs[0][-1])
        row("mean", k, kind, *(mean(column) for column in zip(*means, strict=True)), "")


def with_pool(folder, options, cache):
    command = ("train", folder / "train", "--unlabeled", folder / "pool", "-o", folder / "model")
    seconds, _ = timed(*FEWLABEL, *command, *options, cache=cache)
    manifest = json.loads((folder / "model/model.json").read_bytes())
    use = manifest["training"]["pool"]
    scores = use["labels_only"], use["with_pool"], manifest["score"]
    return *(100 * score["value"] for score in scores), 100.0 * use["kept"], seconds


def student(folder, options, cache):
    teacher, model = folder / "teacher", folder / "student"
    timed(*FEWLABEL, "train", folder / "train", "--method", "probe", "-o", teacher, cache=cache)
    command = ("distill", teacher, folder / "train", folder / "pool", "-o", model)
    seconds, _ = timed(*FEWLABEL, *command, *options, cache=cache)
    result = json.loads((model / "model.json").read_bytes())["training"]["distillation"]
    sides = result["teacher"], result["student"]
    times = sides[1]["images_a_second"] / sides[0]["images_a_second"]
    scores = (100 * side["score"]["value"] for side in sides)
    return *scores, times, 100 * result["agreement"]["value"], seconds


if __name__ == "__main__":
    main()
