"""The notebook's cells run in order, with tiny data and networks in place of its settings."""

import json
from pathlib import Path

import pytest
import torch
from made_up import write_classes
from painted import write_scenes

from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.darknet.weights import write_weights
from fewlabel.darknet.weights_layout import WeightsRecord
from fewlabel.pipeline import model_stats

NOTEBOOK = Path(__file__).parents[1] / "examples/lessons.ipynb"
UNIT = (
    "[convolutional]\nbatch_normalize=1\nfilters={}\nsize={}\nstride={}\npad=1\nactivation=leaky\n"
)
FIRST_STAGE = (
    "[net]\nwidth=32\nheight=32\nchannels=3\n"
    + "".join(UNIT.format(*unit) for unit in ((32, 3, 1), (64, 3, 2), (32, 1, 1), (64, 3, 1)))
    + "[shortcut]\nfrom=-3\nactivation=linear\n[avgpool]\n"
    + "[convolutional]\nfilters=5\nsize=1\nactivation=linear\n[softmax]\n"
)
TINY = {"pretrained": False, "size": 32}
PROBE = {"backbone": "test_resnet", **TINY}
SETTINGS = {
    "CFG": "stage.cfg",
    "STAGES": [(64, 1)],
    "FINETUNE": {"size": 32, "epochs": 2},
    "RCNN": {**PROBE, "epochs": 1, "batch_size": 16},
    "PROBE": PROBE,
    "NOISY_STUDENT": {**PROBE, "epochs": 1, "rounds": 1},
    "DISTILL": {"student": "test_resnet", **TINY, "epochs": 1},
}


def test_the_three_lessons(tmp_path, monkeypatch, capsys):
    pytest.importorskip("cv2.ximgproc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_stats, "_SECONDS", 0.02)
    for seed, name in enumerate(("photos", "test-photos", "more-photos")):
        write_classes(tmp_path / name, 6, first_seed=10 * seed)
    write_scenes(Path("cells"), range(3))
    torch.manual_seed(0)
    Path("stage.cfg").write_text(FIRST_STAGE)
    network = DarknetNetwork(parse_cfg(FIRST_STAGE))
    write_weights(Path("darknet53.weights"), network, WeightsRecord())

    names = {"__name__": __name__}
    for cell in json.loads(NOTEBOOK.read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
            names.update(SETTINGS)

    assert all(layer.matches for layer in names["comparison"].layers)
    assert {"train_loss", "held_out_loss"} <= set(names["tuned"].history[-1])
    assert names["prediction"].error is None
    printed = capsys.readouterr().out
    assert "32 positives and 96 negatives" in printed
    table = printed.splitlines()[-4:]
    assert [row[:14].strip() for row in table] == list(names["results"])
    assert "100.0%" in table[0]
