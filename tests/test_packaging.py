import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_works_outside_the_checkout(colour_model, colours, tmp_path):
    def run(*command, **settings):
        return subprocess.run(
            command, check=True, capture_output=True, text=True, **settings
        ).stdout

    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--target",
        tmp_path / "site",
        wheel,
    )
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}}
    home = run(sys.executable, "-c", "import fewlabel; print(fewlabel.__file__)", **outside)
    assert home.startswith(str(tmp_path))
    said = run(
        tmp_path / "site/bin/fewlabel", "predict", colour_model, colours / "test/red", **outside
    )
    assert said.count("\tred\t") == 5
