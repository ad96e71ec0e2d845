"""The guides' commands run as they stand, on made-up data and with a tiny backbone added."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from made_up import COLOURS, QUICK_FLAGS, write_classes
from made_up_videos import write_clip
from painted import write_scenes
from PIL import Image
from typer.main import get_command
from yolo_cfg import convolution, small_cfg

from fewlabel.cli.main import build_app
from fewlabel.darknet.network import DarknetNetwork
from fewlabel.darknet.spec import parse_cfg
from fewlabel.darknet.weights import write_weights
from fewlabel.darknet.weights_layout import WeightsRecord
from fewlabel.pipeline import model_stats

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TINY = "--backbone test_resnet --no-pretrained --size 64"
STUDENT = "--student test_resnet --no-pretrained --size 64 --epochs 0.2"
CLASSIFIER = (
    "[net]\nwidth=32\nheight=32\nchannels=3\n"
    + convolution(8, stride=2)
    + ("[convolutional]\nfilters=2\nsize=1\nactivation=linear\n[avgpool]\n[softmax]\n")
)


def run_page(page, quick):
    """`quick` gives the flags to add to a line, by its first match, or None to pass it over."""
    blocks = re.findall(r"```(?:sh)?\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    lines = [
        line for block in blocks for line in block.splitlines() if line.startswith("fewlabel ")
    ]
    assert lines
    for line in lines:
        flags = next((flags for start, flags in quick.items() if start in line), "")
        if flags is not None:
            words = [*shlex.split(line, comments=True)[1:], *flags.split()]
            assert not build_app()(words, standalone_mode=False), line
            assert "-o" not in words or Path(words[words.index("-o") + 1]).exists()


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch, colour_model):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(model_stats, "_SECONDS", 0.02)
    for seed, name in enumerate(("photos", "more-photos", "new")):
        write_classes(tmp_path / name, 6, first_seed=1000 + 10 * seed)
    write_classes(tmp_path / "new-photos", 4, colours={"yellow": (220, 210, 40)})
    write_classes(
        tmp_path / "parts", 6, colours={"good": COLOURS["green"], "defect": COLOURS["red"]}
    )
    for name, cfg in (("yolov4-tiny", small_cfg(2)), ("tiny", CLASSIFIER)):
        torch.manual_seed(0)
        Path(f"{name}.cfg").write_text(cfg)
        write_weights(Path(f"{name}.weights"), DarknetNetwork(parse_cfg(cfg)), WeightsRecord())
    Path("coco.names").write_text("cat\ndog\n")


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/classify.md", "docs/unlabeled.md", "docs/trust.md", "docs/report.md"],
)
def test_the_guides_to_training_a_classifier(page):
    quick = {
        "--extend": "",
        "pseudo_labels.csv": None,  # a person checks the file first; tests/store has that line
        "fewlabel train": " ".join(QUICK_FLAGS),
        "fewlabel distill": STUDENT,
        "fewlabel inspect": "--check-images 0",
        "fewlabel label": None,  # it waits for a person
    }
    run_page(page, quick)


@pytest.mark.parametrize("page", ["docs/distill.md", "docs/export.md"])
def test_the_guides_that_start_from_a_model(page, colour_model):
    Path("model").symlink_to(colour_model)
    run_page(page, {"fewlabel distill": STUDENT})


@pytest.mark.parametrize("page", ["docs/detect.md", "docs/detect-teaching.md"])
def test_the_guides_to_detectors(page):
    write_scenes(Path("cells"), range(10), classes=("lime",), mixed=True)
    write_scenes(Path("more-cells"), range(10, 14), classes=("lime",), mixed=True)
    write_scenes(Path("platelets"), range(14, 24), classes=("red",), mixed=True)
    for name in ("more", "images", "negatives"):
        write_scenes(Path(name), range(30, 42), classes=())
    quick = {
        "--extend": "--epochs 0.2",
        "fewlabel train": f"{TINY} --no-colour --epochs 1",
        "fewlabel distill": STUDENT,
        "fewlabel inspect": "--check-images 0",
    }
    run_page(page, quick)


def test_the_guide_to_predicting():
    images = [Image.open(file) for file in sorted(Path("new").glob("*/*"))]
    write_clip(Path("clip.mp4"), [image.resize((64, 48)) for image in images])
    flags = " ".join(QUICK_FLAGS)
    run_page("docs/predict.md", {"fewlabel train": flags, "fewlabel suggest": "--model model"})
    (program,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/predict.md").read_text(), re.S)
    exec(program, {})
    assert Path("last.jpg").exists()


def test_the_guide_to_darknet():
    # Darknet-53's weights would take 160 MB; tests/store has that line's work.
    run_page("docs/darknet.md", {"darknet53": None, "fewlabel train": "--epochs 1"})


def test_the_command_reference_has_every_option():
    sections = (ROOT / "docs/commands.md").read_text().split("\n## ")[1:]
    written = {text.split()[0]: text for text in sections}
    for name, command in get_command(build_app()).commands.items():
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("-")]
        assert all(flag in written[name] for flag in flags), "run `make commands`"


def test_every_link_leads_to_a_page_and_a_heading():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name}: {target}"
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
            assert not anchor or anchor in slugs, f"{page.name}: {target}#{anchor}"
