"""Kill `train`, `distill` and `predict` at random moments, and fill the disk. POSIX only.

Every run has an empty cache, so a blow may fall in compiling, embedding, training or saving. The
same command is then run to its end, and must give what an undisturbed run gives, byte for byte.
"""

import argparse
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from measuring import row
from scale_data import write_pictures, write_scenes

import fewlabel

MODELS = Path(__file__).parents[1] / "tests/fixtures/format-1"
TINY = MODELS / "darknet-classifier"
# Runs are forked from a process that has these, so that the blows fall in fewlabel's own work.
PRELOADED = [
    "fewlabel.api.training",
    "fewlabel.training.loop",
    "fewlabel.backbones.assemble",
    "onnx",
    "sklearn.linear_model",
    "torch._dynamo",
    "torch.onnx",
    "typer",
]


def commands(data):
    labeled, pool, boxes = data / "labeled", data / "pool", data / "boxes"
    write_pictures(labeled, range(30), classes=3)
    write_pictures(pool, range(100, 220), classes=3, flat=True)
    write_scenes(boxes, range(10), (96, 64))
    write_pictures(data / "many", range(1500), classes=3, flat=True)
    teacher = MODELS / "own-module"
    return {
        "train": ["train", labeled, "--method", "finetune", "--backbone", TINY, "--epochs", 40],
        "distill": ["distill", teacher, pool, "--student", TINY, "--epochs", 12],
        "self-train": [
            *("train", labeled, "--unlabeled", pool, "--method", "self-train"),
            *("--backbone", TINY, "--epochs", 6),
        ],
        "detect": ["train", boxes, "--backbone", TINY, "--size", 96, "--epochs", 1],
        "predict": ["predict", teacher, data / "many", "--format", "csv"],
    }


def command_line(arguments, folder, room):
    from fewlabel.api import resuming
    from fewlabel.cli.main import main
    from fewlabel.training import loop

    loop.CHECKPOINT_SECONDS = resuming.SAVE_SECONDS = 0.05  # so that short runs save often
    os.environ["FEWLABEL_CACHE"] = str(folder / "cache")
    sys.argv = ["fewlabel", *map(str, arguments), "-o", str(folder / "output")]
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(folder / "stderr", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    if room:  # no file may grow past it, which is a full disk to whoever writes one
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    (folder / "started").touch()
    main()


def run(context, arguments, folder, blow=None, after=None, room=None):
    """The exit status, what it said, and the seconds from its start, or from the blow."""
    folder.mkdir(exist_ok=True)
    (folder / "started").unlink(missing_ok=True)
    process = context.Process(target=command_line, args=(arguments, folder, room))
    process.start()
    while process.is_alive() and not (folder / "started").exists():
        time.sleep(0.002)
    started = time.perf_counter()
    process.join(after)
    if process.is_alive():
        started = time.perf_counter()
        os.kill(process.pid, blow)
        process.join()
    return process.exitcode, (folder / "stderr").read_text(), time.perf_counter() - started


def result(folder):
    """None if there is no output yet. One that is there must be whole."""
    output = folder / "output"
    if output.is_file():
        return output.read_bytes()
    if not any(output.glob("model.json")) and not any(output.glob(".ready")):
        return None
    model = fewlabel.load(output).model
    tensors = model.weights
    return {name: tensor.tobytes() for name, tensor in tensors.items()}


def trial(context, arguments, folder, expected, **fault):
    """Whether the fault struck, the run resumed, and all was well; and the seconds to exit."""
    status, said, seconds = run(context, arguments, folder, **fault)
    while status == 0 and "after" in fault:  # it was quicker this time, and the blow came too late
        shutil.rmtree(folder)
        fault["after"] *= 0.7
        status, said, seconds = run(context, arguments, folder, **fault)
    clean = "Traceback" not in said
    if status and fault.get("blow") == signal.SIGINT and result(folder) is None:
        clean &= status == 130 and "same command" in said
    if status and "room" in fault:
        clean &= status == 1 and "Make room" in said
    more = run(context, arguments, folder)[1] if result(folder) is None else ""
    if not (well := clean and result(folder) == expected):
        print(f"{fault} went wrong:\n{said}\nThen:\n{more}", file=sys.stderr)
    shutil.rmtree(folder)
    return status != 0, "Resuming" in more, well, seconds


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--only", nargs="+", default=["train", "distill"], metavar="JOB")
    options.add_argument("--kills", type=int, default=20)
    options.add_argument("--interrupts", type=int, default=3)
    options.add_argument("--full-disks", type=int, default=3)
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    chance, failures = random.Random(given.seed), 0
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    row("Job", "Fault", "Runs", "Struck", "Resumed mid-way", "Same result", "Slowest exit, s")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        known = commands(scratch)
        for name in given.only:
            status, said, seconds = run(context, known[name], scratch / name)
            if status:
                raise SystemExit(said)
            expected = result(scratch / name)

            def blows(blow, count, seconds=seconds):
                """One in each equal part of the run."""
                moments = ((part + chance.random()) / count for part in range(count))
                return [{"blow": blow, "after": seconds * moment} for moment in moments]

            rooms = [round(10 ** chance.uniform(3.3, 4.8)) for _ in range(given.full_disks)]
            faults = {
                "kill": blows(signal.SIGKILL, given.kills),
                "Ctrl-C": blows(signal.SIGINT, given.interrupts),
                "full disk": [{"room": room} for room in rooms],
            }
            for fault, cases in filter(lambda pair: pair[1], faults.items()):
                trials = [trial(context, known[name], scratch / "t", expected, **c) for c in cases]
                struck, resumed, well, waits = zip(*trials, strict=True)
                slowest = max(waits) if fault == "Ctrl-C" else ""
                row(name, fault, len(cases), sum(struck), sum(resumed), sum(well), slowest)
                failures += len(cases) - sum(well)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
