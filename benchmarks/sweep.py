"""Every command and its Python function, for both tasks, with time, peak memory and the peer.

The inputs are made up, so nothing was tuned on them, and the scores mean little. Each row starts
with no image in the cache; backbones are downloaded and compiled beforehand. `label` waits for a
person, so suggest_speed.py times it. POSIX only.
"""

import argparse
import fnmatch
import importlib.util
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from measuring import FEWLABEL, forget_images, row
from scale import measured
from scale_data import write_pictures, write_scenes

HERE = Path(__file__).parent
PHOTO, SMALL = (4000, 3000), (320, 240)
NO_BF16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
ARGUMENTS = {"output": "-o", "n": "-n"}
COMMANDS = {"import_darknet": "import", "predict_to": "predict", "clear_cache": "cache --clear"}


@dataclass(frozen=True)
class Case:
    """A name with @ is an input or another case's output, which is made when first needed."""

    function: str
    inputs: tuple
    options: dict = field(default_factory=dict)
    environment: dict = field(default_factory=dict)
    peer: tuple = ()
    quick: bool = True  # whether --quick has it
    first: bool = False  # it starts from an empty cache, and compiles its backbones

    @property
    def command(self):
        name = COMMANDS.get(self.function, self.function).split()
        flags = ((ARGUMENTS.get(key, f"--{key}"), value) for key, value in self.options.items())
        return (*name, *self.inputs, *(part for flag in flags for part in flag))


def inputs(quick):
    def some(full, few, first=0):
        return range(first, first + (few if quick else full))

    return {
        "few": lambda to: write_pictures(to, range(20), 4, SMALL),
        "test": lambda to: write_pictures(to, some(200, 40, 10_000), 4, SMALL),
        "pool": lambda to: write_pictures(to, some(1000, 150, 20_000), 4, SMALL, flat=True),
        "hundred": lambda to: write_pictures(to, some(1000, 300), 100, SMALL),
        "hundred-test": lambda to: write_pictures(to, some(200, 100, 10_000), 100, SMALL),
        "photos": lambda to: write_pictures(to, some(60, 16), 4, PHOTO),
        "one": lambda to: write_pictures(to, [0], 4, SMALL, flat=True),
        "boxes": lambda to: write_scenes(to, range(20), SMALL),
        "boxes-test": lambda to: write_scenes(to, some(200, 30, 10_000), SMALL),
        "scenes": lambda to: (
            write_scenes(to, some(400, 100, 20_000), SMALL) / "boxes.csv"
        ).unlink(),
        "boxes-hundred": lambda to: write_scenes(to, some(200, 60), SMALL, 100, 5, 0.2),
        "boxes-photos": lambda to: write_scenes(to, some(20, 8), PHOTO, 2, 6, 0.1),
        "darknet": write_darknet,
    }


def write_darknet(folder):
    from fewlabel.darknet.builtin_cfgs import builtin_cfg
    from fewlabel.darknet.network import DarknetNetwork
    from fewlabel.darknet.spec import parse_cfg
    from fewlabel.darknet.weights import write_weights
    from fewlabel.darknet.weights_layout import WeightsRecord

    folder.mkdir()
    (folder / "a.cfg").write_text(cfg := builtin_cfg("yolov3-tiny"))
    write_weights(folder / "a.weights", DarknetNetwork(parse_cfg(cfg)), WeightsRecord())


def cases(quick):
    """In a quick sweep, what trains from pixels does one epoch or less."""
    brief = {"epochs": 0.25} if quick else {}
    briefly = {"epochs": 1} if quick else {}
    script = (HERE / "script_peer.py", "@hundred", "@hundred-test")
    yolo_classifier = (HERE / "ultralytics_peer.py", "--predict", 128, "@yolo11n-cls.pt")
    yolo_detector = (HERE / "ultralytics_peer.py", "--predict", 448, "@yolo11n.pt")

    def train(data, **options):
        return Case("train", (data,), {"output": "@", **options})

    def predict(model, images, peer=(), **more):
        peer = peer and (*peer, images)
        return Case("predict_to", (model, images), {"output": "@.jsonl"}, peer=peer, **more)

    classifier, detector, student = "@classify-train", "@detect-train", "@classify-distill"
    hundred = {"output": "@", "method": "probe", "test": "@hundred-test"}
    return {
        "classify-train": train("@few"),
        "classify-train-first": Case("train", ("@few",), {"output": "@"}, first=True),
        "classify-train-pool": train("@few", unlabeled="@pool"),
        "classify-train-100-classes": Case("train", ("@hundred",), hundred, peer=script),
        "classify-train-12mp": train("@photos"),
        "classify-train-no-bf16": Case("train", ("@few",), {"output": "@"}, NO_BF16),
        "classify-finetune": train("@few", method="finetune", **briefly),
        "classify-distill": Case("distill", (classifier, "@pool"), {"output": "@", **briefly}),
        "classify-predict-one": predict(classifier, "@one"),
        "classify-predict": predict(classifier, "@pool"),
        "classify-predict-12mp": predict(classifier, "@photos"),
        "classify-predict-no-bf16": predict(classifier, "@test", environment=NO_BF16),
        "student-predict-one": predict(student, "@one", yolo_classifier),
        "student-predict": predict(student, "@pool", yolo_classifier),
        "classify-evaluate": Case("evaluate", (classifier, "@test")),
        "classify-suggest": Case("suggest", ("@pool",), {"n": 20, "model": classifier}),
        "classify-inspect": Case("inspect", ("@test",)),
        "classify-inspect-model": Case("inspect", (classifier,)),
        "classify-export": Case("export", (classifier,), {"output": "@.onnx"}),
        "detect-train": train("@boxes", **brief),
        "detect-train-pool": Case(
            "train", ("@boxes",), {"output": "@", "unlabeled": "@scenes"}, quick=False
        ),
        "detect-train-100-classes": Case(
            "train", ("@boxes-hundred",), {"output": "@"}, quick=False
        ),
        "detect-train-12mp": Case("train", ("@boxes-photos",), {"output": "@"}, quick=False),
        "detect-train-no-bf16": Case("train", ("@boxes",), {"output": "@"}, NO_BF16, quick=False),
        "detect-distill": Case("distill", (detector, "@scenes"), {"output": "@"}, quick=False),
        "detect-predict-one": predict(detector, "@one", yolo_detector),
        "detect-predict": predict(detector, "@boxes-test", yolo_detector),
        "detect-predict-12mp": predict(detector, "@boxes-photos", yolo_detector),
        "detect-student-predict-one": predict(
            "@detect-distill", "@one", yolo_detector, quick=False
        ),
        "detect-evaluate": Case("evaluate", (detector, "@boxes-test")),
        "detect-suggest": Case("suggest", ("@scenes",), {"n": 5, "model": detector}),
        "detect-inspect": Case("inspect", ("@boxes-hundred",)),
        "detect-export": Case("export", (detector,), {"output": "@.onnx"}),
        "import": Case("import_darknet", ("@darknet/a.cfg", "@darknet/a.weights"), {"output": "@"}),
        "demo": Case("demo", (), quick=False),
        "cache": Case("clear_cache", (), first=True),
    }


class Sweep:
    def __init__(self, scratch, quick, cache_folder):
        self._scratch, self._cache = scratch, cache_folder or scratch / "cache"
        self._inputs, self.cases = inputs(quick), cases(quick)

    def run(self, name, python=False):
        """The whole process of the command, or of a script that calls the function."""
        case = self.cases[name]
        if python:
            options = {key: self._place(value, name) for key, value in case.options.items()}
            call = [case.function, [self._place(part, name) for part in case.inputs], options]
            command = [sys.executable, HERE / "network_time.py", json.dumps(call)]
        else:
            command = [*FEWLABEL, *(self._place(part, name) for part in case.command)]
        self._warm(tuple(case.environment.items()))
        if output := case.options.get("output"):
            shutil.rmtree(output := self._place(output, name), ignore_errors=True)
            Path(output).unlink(missing_ok=True)
        forget_images(self._cache)
        cache_folder = tempfile.mkdtemp() if case.first else self._cache
        return measured(*command, cache=cache_folder, **case.environment)

    def peer(self, name):
        if not (peer := self.cases[name].peer):
            return None
        if "ultralytics" in peer[0].name and not importlib.util.find_spec("ultralytics"):
            return None
        command = [sys.executable, *(self._place(part, name) for part in peer)]
        if "--predict" in peer and not Path(command[-2]).exists():
            measured(*command[:-1], self._place("@one", name), cache=self._cache)
        return measured(*command, cache=self._cache)

    def _place(self, value, own):
        if not str(value).startswith("@"):
            return value
        if value == "@" or value.startswith("@."):
            return str(self._scratch / (own + value[1:]))
        name = value[1:].split("/")[0]
        if not (self._scratch / name).exists():
            if name in self._inputs:
                self._inputs[name](self._scratch / name)
            elif name in self.cases:
                self.run(name)
        return str(self._scratch / value[1:])

    @cache  # noqa: B019
    def _warm(self, environment):
        data = write_pictures(self._scratch / "warm", range(4), 2, SMALL)
        for method in ("auto", "probe"):
            command = ("train", data, "-o", self._scratch / "warmed", "--overwrite")
            measured(
                *FEWLABEL, *command, "--method", method, cache=self._cache, **dict(environment)
            )


def cells(usage):
    return (usage.seconds, usage.megabytes) if usage else ("", "")


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--quick", action="store_true", help="small inputs, and fewer rows")
    options.add_argument("--only", nargs="+", metavar="PATTERN", help="rows, as in 'detect-*'")
    options.add_argument("--list", action="store_true", help="name the rows")
    options.add_argument("--ways", nargs="+", choices=["command", "python", "peer"])
    options.add_argument("--cache", type=Path, help="one to reuse; its features are deleted")
    given = options.parse_args()
    names = [
        name
        for name, case in cases(given.quick).items()
        if any(fnmatch.fnmatch(name, pattern) for pattern in given.only or ["*"])
        and (case.quick or given.only or not given.quick)
    ]
    if given.list:
        return print("\n".join(names))
    ways = given.ways or ["command", "peer", *["python"] * (not given.quick)]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TMPDIR"] = scratch
        sweep = Sweep(Path(scratch), given.quick, given.cache)
        row("Row", "Command, s", "MB", "Function, s", "In networks", "MB", "Peer, s", "MB")
        for name in names:
            if name.endswith("-one"):  # a model's first prediction compiles it
                sweep.run(name)
            command = sweep.run(name) if "command" in ways else None
            python = sweep.run(name, python=True) if "python" in ways else None
            peer = sweep.peer(name) if "peer" in ways else None
            inside = json.loads(python.printed.splitlines()[-1]) if python else ["", ""]
            row(name, *cells(command), *inside, cells(python)[1], *cells(peer))
        if not given.only:
            for name, command in (
                ("--help", (*FEWLABEL, "--help")),
                ("import onnxruntime", (sys.executable, "-c", "import onnxruntime")),
            ):
                best = min(measured(*command, cache=scratch) for _ in range(5))
                row(name, f"{best.seconds:.2f}", best.megabytes, *[""] * 5)


if __name__ == "__main__":
    main()
