"""The default detector on five sets: accuracy, times, the pool, the student and other scenes.

Each result is kept in --work, so a stopped run goes on where it was, and the table shows all that
is there. The whole table takes hours. For speeds, hold the libraries to AVX2:
ONEDNN_MAX_CPU_ISA=AVX2 ATEN_CPU_CAPABILITY=avx2 MKL_ENABLE_INSTRUCTIONS=AVX2
"""

import json
import shutil
import sys
from functools import cached_property
from pathlib import Path
from statistics import mean

from measuring import FEWLABEL, core_seconds, parser, row, timed
from protocol import detection_split, link_pool, write_yolo

# The set, its labeled images, and the peer's epochs.
ROWS = {
    "bccd20": ("bccd", 20, 100),
    "aquarium50": ("aquarium", 50, 60),
    "chess50": ("chess", 50, 60),
    "aerial50": ("aerial", 50, 60),
    "pcb50": ("pcb", 50, 60),
    "bccd205": ("bccd", 205, 25),
}
FEW = list(ROWS)[:5]
POOLS = ("bccd20", "aquarium50", "aerial50")
MEASURES = ("default", "foreign", "earlier", "pool", "student", "rates", "peer")
PEER = (sys.executable, Path(__file__).with_name("ultralytics_peer.py"))
FOREIGN, WARM_UP, TIMED = 10, 8, 48  # images; the first is of each other set


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--work", type=Path, required=True, help="keeps models and results")
    arguments.add_argument("--rows", nargs="+", default=list(ROWS), choices=list(ROWS))
    arguments.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    arguments.add_argument("--only", nargs="*", default=MEASURES, choices=MEASURES)
    arguments.add_argument("--earlier", type=Path, help="a checkout of the version to compare with")
    given = arguments.parse_args()
    runs = [Run(given, name, seed) for seed in given.seeds for name in given.rows]
    for measure in given.only:
        for run in runs:
            run.measure(measure)
    row("Row", "Seed", "Measure", "Figures")
    for run in runs:
        for measure, figures in run.results.items():
            row(run.name, run.seed, measure, ", ".join(f"{k} {v:.1f}" for k, v in figures.items()))
    summarise(runs)


class Run:
    """One draw of one set. A method named in MEASURES returns figures, or None if it has none."""

    def __init__(self, given, name, seed):
        self.given, self.name, self.seed = given, name, seed
        self.folder = given.work / f"{name}-{seed}"
        self.file = self.folder / "results.json"
        self.results = json.loads(self.file.read_bytes()) if self.file.exists() else {}

    def measure(self, name):
        if name not in self.results and (figures := getattr(self, name)()):
            self.results[name] = figures
            self.file.write_text(json.dumps(self.results))

    def default(self):
        figures = self.trained("default", "train", self.data / "labeled")
        score = json.loads((self.folder / "default/model.json").read_bytes())["score"]
        low, high = score["interval"] or (0, 1)
        return figures | {
            "own score": 100 * (score["value"] or 0),
            "from": 100 * low,
            "to": 100 * high,
        }

    def earlier(self):
        if not self.given.earlier:
            return None
        program = ("env", f"PYTHONPATH={self.given.earlier / 'src'}", *FEWLABEL)
        return self.trained("earlier", "train", self.data / "labeled", program=program)

    def pool(self):
        if self.name not in POOLS:
            return None
        return self.trained(
            "pool", "train", self.data / "labeled", "--unlabeled", self.data / "rest"
        )

    def student(self):
        if self.name not in FEW:
            return None
        self.measure("default")
        images = self.data / "labeled", self.data / "rest"
        return self.trained("student", "distill", self.folder / "default", *images)

    def foreign(self):
        self.measure("default")
        files = []
        for other in FEW:
            if ROWS[other][0] != ROWS[self.name][0]:
                files += Run(self.given, other, self.seed).scored_files[:FOREIGN]
        lines = self.predicted("default", [*files, *self.scored_files[:TIMED]]).splitlines()
        answers = {answer["path"]: answer for answer in map(json.loads, lines)}
        others = [answers.pop(str(file)) for file in files]
        return {
            "% boxed": 100 * mean(bool(a["detections"]) for a in others),
            "% boxed and sure": 100
            * mean(bool(a["detections"]) and not a["unsure"] for a in others),
            "% of own unsure": 100 * mean(a["unsure"] for a in answers.values()),
        }

    def rates(self):
        """Return images a core-second. A run on a few images gives the start-up to subtract."""
        few, many = (self.data / name for name in ("few", "many"))
        weights = self.given.work / "yolo11n.pt"
        programs = {"peer": lambda images: timed(*PEER, "--predict", 448, weights, images)}
        for model in {"default", "student"} & self.results.keys():
            programs[model] = lambda images, model=model: self.predicted(model, [images])
        rates = {}
        for name, program in programs.items():
            program(few)  # it may compile
            marks = [core_seconds()]
            for images in (few, many):
                program(images)
                marks.append(core_seconds())
            rates[name] = (TIMED - WARM_UP) / (marks[2] - 2 * marks[1] + marks[0])
        return rates

    def peer(self):
        _, text = timed(*PEER, self.data / "labeled", ROWS[self.name][2])
        return json.loads(text)

    def trained(self, name, *command, program=FEWLABEL):
        model, before = self.folder / name, core_seconds()
        seconds, _ = timed(*program, *command, "-o", model, "--overwrite", "--seed", self.seed)
        times = {"seconds": seconds, "core-seconds": core_seconds() - before}
        figures = json.loads(timed(*program, "evaluate", model, self.data / "scored", "--json")[1])
        return {"AP50": 100 * figures["ap50"], "AP": 100 * figures["ap"], **times}

    def predicted(self, model, paths):
        return timed(*FEWLABEL, "predict", self.folder / model, *paths, "--json")[1]

    @property
    def scored_files(self):
        return sorted((self.data / "scored/images").iterdir())

    @cached_property
    def data(self):
        folder, draft = self.folder / "data", self.folder / "draft"
        if not folder.exists():
            shutil.rmtree(draft, ignore_errors=True)
            name, count, _ = ROWS[self.name]
            dataset, train, scored = detection_split(
                self.given.data / "datasets" / name, count, self.seed
            )
            write_yolo(train, dataset.classes, draft / "labeled")
            write_yolo(scored, dataset.classes, draft / "scored")
            taken = {sample.name for sample in train}
            link_pool([s.source for s in dataset.train if s.name not in taken], draft / "rest")
            link_pool([s.source for s in scored[:WARM_UP]], draft / "few")
            link_pool([s.source for s in scored[:TIMED]], draft / "many")
            draft.rename(folder)
        return folder


def summarise(runs):
    """Print each measure over the runs that have its figures."""
    few = [run.results for run in runs if run.name in FEW]

    def show(title, needs, figure, combine=mean):
        if having := [results for results in few if results.keys() >= {"default", *needs}]:
            row(title, f"{combine([figure(results) for results in having]):.2f}", len(having))

    def gain(new, old, metric):
        return lambda results: results[new][metric] - results[old][metric]

    def errors(results):
        return [100 - results[version]["AP50"] for version in ("default", "earlier")]

    def ratio_of_sums(pairs):
        return sum(new for new, _ in pairs) / sum(old for _, old in pairs)

    def holds(results):
        figures = results["default"]
        return figures["from"] <= figures["AP50"] <= figures["to"]

    def faster(model):
        return lambda results: results["rates"].get(model, float("nan")) / results["rates"]["peer"]

    def training(results):
        return results["default"]["core-seconds"] / results["peer"]["core-seconds"]

    print()
    row("Measure", "Figure", "Runs")
    show("100 less AP50, against the earlier version", ["earlier"], errors, ratio_of_sums)
    show("Mean gain in AP", ["earlier"], gain("default", "earlier", "AP"))
    show("Worst gain in AP", ["earlier"], gain("default", "earlier", "AP"), min)
    show("Training time, against the peer's", ["peer"], training)
    show("The default's rate, against the peer's", ["rates"], faster("default"))
    show("The student's rate, against the peer's", ["rates", "student"], faster("student"))
    show("The student's loss of AP50", ["student"], gain("default", "student", "AP50"))
    show("The pool's gain in AP", ["pool"], gain("pool", "default", "AP"))
    show("% of other sets boxed and sure", ["foreign"], lambda r: r["foreign"]["% boxed and sure"])
    show("Intervals that hold the test AP50", [], holds, sum)


if __name__ == "__main__":
    main()
