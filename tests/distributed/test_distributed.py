"""Two processes on the loopback interface, against one."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from painted import write_scenes

import fewlabel
from fewlabel.training.checkpoint import Checkpoint

SCRIPT = Path(__file__).with_name("scenarios.py")
MODELS = Path(__file__).parents[1] / "fixtures/format-1"
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def two_machines(arguments, folder):
    """Started as a launcher would, each with an empty cache of its own."""
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": "2"}
    shared |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | shared | {"RANK": rank, "FEWLABEL_CACHE": str(folder / rank)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]


def ended(processes):
    try:
        return [(*process.communicate(timeout=180), process.returncode) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_the_loop_matches_one_process_and_a_failure_stops_all(tmp_path):
    (_, complaint, status), _ = ended(two_machines([SCRIPT, tmp_path], tmp_path))
    assert status == 1
    assert "another process of this job has stopped" in complaint.splitlines()[-1]

    script = runpy.run_path(str(SCRIPT))
    alone = script["losses_and_shards"]()
    for rank in "01":
        shared = np.load(tmp_path / f"{rank}.npz")
        for name in ("uneven", "one_row", "detector"):
            np.testing.assert_allclose(shared[name], alone[name], rtol=1e-4, atol=1e-4)
        assert (shared["hurried"], shared["in_time"], shared["rows"]) == (1, 6, 2 + int(rank))
        assert shared["unreadable"] == "an image is gone"
        assert shared["rank_zero"] == "only rank 0 looked"
        assert "different steps" in str(shared["out_of_step"])
        assert "not finite" in str(shared["diverged"])
        items, owners = shared["owners"].T
        assert items.tolist() == list(range(100))
        assert np.unique(owners, return_counts=True)[1].min() > 40

    checkpoint, rest = Checkpoint(tmp_path / "checkpoint"), script["Positives"]()
    resumed = script["trained"](script["network"](), rest, checkpoint=checkpoint)
    assert rest.calls == 3
    np.testing.assert_allclose(resumed, alone["uneven"], rtol=1e-4, atol=1e-4)


def on_two_machines(name, inputs, options, folder):
    flags = [f"--{option}={value}" for option, value in options.items()]
    command = ["-m", "fewlabel", name, *inputs, "-o", folder / "two", *flags]
    first, second = ended(two_machines(command, folder))
    assert (first[2], second) == (0, ("", "", 0)), first[1]
    assert list((folder / "1/graphs").glob("*.onnx"))  # it ran the network on its part
    assert not list(folder.glob("[01]/runs/*"))


def test_train_on_two_machines_matches_one(colours, tmp_path):
    options = {"method": "finetune", "backbone": MODELS / "darknet-classifier", "epochs": 2}
    options |= {"precision": "float32", "optimizer": "sgd"}
    on_two_machines("train", [colours], options, tmp_path)
    fewlabel.train(colours, tmp_path / "one", **options)
    one, two = (
        safetensors.numpy.load_file(tmp_path / each / "model.safetensors")
        for each in ("one", "two")
    )
    for key in one:
        np.testing.assert_allclose(two[key], one[key], rtol=1e-3, atol=1e-4)
    alone, shared = (
        fewlabel.load(tmp_path / each).manifest.training["curves"]["epochs"]
        for each in ("one", "two")
    )
    assert alone and shared == [pytest.approx(row, abs=2e-3) for row in alone]


def test_distill_a_detector_on_two_machines_within_a_budget(tmp_path):
    images = write_scenes(tmp_path / "images", range(20), classes=())
    options = {"student": MODELS / "darknet-classifier", "size": 96, "epochs": 0.05}
    on_two_machines("distill", [MODELS / "yolo", images], options | {"budget": "1h"}, tmp_path)
    assert fewlabel.load(tmp_path / "two").classes == fewlabel.load(MODELS / "yolo").classes


def test_predict_under_torchrun(colours, tmp_path):
    model = fewlabel.load(MODELS / "own-module")
    expected = model.predict(colours)
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = ["-m", "fewlabel", "predict", MODELS / "own-module", colours, "--json"]
    done = subprocess.run(
        [sys.executable, *launcher, "--master-port", free_port(), *command, "-o", "a.jsonl"],
        cwd=tmp_path,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout == (tmp_path / "a.jsonl").read_text()
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["path"], row["label"]) for row in rows] == [
        (str(one.path), one.label) for one in expected
    ]
