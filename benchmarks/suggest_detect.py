"""AP50 from 20 suggested images against 20 random ones, as whole processes.

`at once` is one batch with no model. `in rounds` is two of 10, the second guided by a detector
trained on the first. Options that this script does not know go to `train`.
"""

import json
import random
import tempfile
from pathlib import Path
from statistics import mean

from measuring import FEWLABEL, parser, row, timed
from protocol import detection_split, write_yolo

COUNT = 20
ARMS = ("random", "at once", "in rounds")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["bccd", "aquarium"])
    arguments.add_argument("--arms", nargs="+", default=ARMS, choices=ARMS)
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments.add_argument("--validation", action="store_true", help="never score a test split")
    given, options = arguments.parse_known_args()
    row("Set", "Images", "AP50", "Each seed", "Boxes", "Classes")
    for name in given.sets:
        dataset, _, scored = detection_split(given.data / "datasets" / name, COUNT)
        scored = dataset.val if given.validation else scored
        for arm in given.arms:
            scores, boxes, classes = zip(
                *(measure(dataset, scored, arm, seed, options) for seed in given.seeds), strict=True
            )
            each = ", ".join(f"{score:.1f}" for score in scores)
            row(name, arm, mean(scores), each, float(mean(boxes)), float(mean(classes)))


def measure(dataset, scored, arm, seed, options):
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (pool := scratch / "pool").mkdir()
        samples = {f"{i:04}{s.source.suffix}": s for i, s in enumerate(dataset.train)}
        for name, sample in samples.items():
            (pool / name).symlink_to(sample.source.resolve())

        def suggested(count, *flags):
            command = ("suggest", pool, "-n", count, "--json", "--seed", seed, *flags)
            lines = timed(*FEWLABEL, *command)[1].splitlines()
            return [samples[Path(json.loads(line)["path"]).name] for line in lines]

        def trained(chosen):
            data = write_yolo(chosen, dataset.classes, scratch / f"labeled-{len(chosen)}")
            model = scratch / f"model-{len(chosen)}"
            timed(*FEWLABEL, "train", data, "-o", model, "--seed", seed, *options)
            return model

        if arm == "random":
            chosen = random.Random(seed).sample(dataset.train, COUNT)
        elif arm == "at once":
            chosen = suggested(COUNT)
        else:
            chosen = suggested(COUNT // 2)
            chosen += suggested(COUNT // 2, "--model", trained(chosen))
        held_out = write_yolo(scored, dataset.classes, scratch / "scored")
        figures = json.loads(timed(*FEWLABEL, "evaluate", trained(chosen), held_out, "--json")[1])
    labels = [label for sample in chosen for label in sample.labels]
    return 100 * figures["ap50"], len(labels), len(set(labels))


if __name__ == "__main__":
    main()
