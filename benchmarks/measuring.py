"""What the benchmarks share: their data folder, timed processes, and caches in a known state."""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

FEWLABEL = (sys.executable, "-m", "fewlabel")


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("data", type=Path, help="the folder that holds datasets/ and darknet/")
    return made


def timed(*command: object, cache: Path | None = None) -> tuple[float, str]:
    """The seconds that a whole process takes, and what it prints."""
    environment = os.environ | ({"FEWLABEL_CACHE": str(cache)} if cache else {})
    start = time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout


def forget_images(cache: Path) -> None:
    """Leave only the backbones and their compiled graphs."""
    for part in ("features", "data"):
        shutil.rmtree(cache / part, ignore_errors=True)


def row(*cells: object) -> None:
    text = (f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(text)} |", flush=True)


def core_seconds() -> float:
    """The processor time of all child processes that have ended."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
