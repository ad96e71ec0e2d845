"""How a model was trained, as parts of a report."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from fewlabel.recipes.outcome import Outcome
from fewlabel.report.album import SMALL, as_jpeg, within
from fewlabel.report.caution_text import promise_lines, unsure_line
from fewlabel.report.charts import Axis, Chart, Series
from fewlabel.report.page import Block, Figure, Gallery, Lines, Mark, Section, short
from fewlabel.report.teaching_text import (
    extension_text,
    pool_text,
    sides_table,
    student_lines,
)
from fewlabel.report.text import counted
from fewlabel.runtime.manifest import Manifest
from fewlabel.teaching.records import Extension

_METHODS = {
    "probe": "A classifier on the frozen features of {}",
    "finetune": "A fine-tune of {}",
    "spread": "A classifier on the frozen features of {}, with labels spread to unlabeled images",
    "pseudo-label": "A classifier on the frozen features of {}, with pseudo-labels",
    "self-train": "A noisy student, {}",
    "distill": "A student, {}",
    "extend": "An extension of a model on {}",
    "dense": "A detection head on the frozen feature maps of {}",
    "yolo": "A YOLO detector, {}",
    "rcnn": "An R-CNN on {}",
    "import": "An imported Darknet network, {}",
}
_MOST_MARKS = 100


def choice_text(manifest: Manifest) -> str:
    """What was chosen, and why."""
    history, rule = manifest.training, manifest.preprocessing
    method, name = history.get("method"), short(manifest.architecture.name.replace("+", " + "), 120)
    what = _METHODS[method].format(name) if method in _METHODS else f"{name}, by {method}"
    stages = history.get("plan", {}).get("stages", [])
    why = history.get("why") or (stages[0]["why"] if stages else "")
    if len(stages) > 1:
        why += (
            " Slower methods were in the plan too. Each is tried only while the score is low, "
            "and kept only if it clearly wins."
        )
    return f"{what}, at {rule.width}x{rule.height} px. {why}".strip()


def caution_facts(manifest: Manifest) -> list[tuple[str, str]]:
    promises = " ".join(promise_lines(manifest)).replace("\n", " ")
    facts = ("Unsure", unsure_line(manifest)), ("Recall", promises)
    return [(term, text) for term, text in facts if text]


def teaching_facts(outcome: Outcome, unlabeled: int) -> list[tuple[str, str]]:
    facts = []
    if outcome.distillation:
        facts.append(("Beside its teacher", " ".join(student_lines(outcome.distillation))))
    if outcome.extension:
        facts.append(("Old classes", _kept_text(outcome.extension)))
    if outcome.pool:
        facts.append(("Unlabeled images", " ".join(pool_text(outcome.pool).split())))
    elif not (outcome.distillation or outcome.extension):
        text = f"{counted(unlabeled, 'image')} came with the data, but the model used none."
        unused = "None were used. With `--unlabeled DIR` they can raise the score."
        facts.append(("Unlabeled images", text if unlabeled else unused))
    return facts


def _kept_text(extension: Extension) -> str:
    scored = [(c.new - c.old, c) for c in extension.classes if not (c.old is None or c.new is None)]
    if not scored:
        return "This model extends an earlier one, none of whose classes could be scored."
    gain, worst = min(scored, key=lambda pair: pair[0])
    fell = (
        f"'{short(worst.name)}' lost the most {extension.metric}, "
        f"from {worst.old:.1%} to {worst.new:.1%}"
    )
    return (
        f"This model extends an earlier one. Of its {counted(len(scored), 'class', 'classes')} "
        f"that could be scored, {fell if gain < 0 else f'none lost any {extension.metric}'}."
    )


def teaching_sections(outcome: Outcome) -> list[Section]:
    sections = []
    if outcome.distillation:
        figures = sides_table(outcome.distillation).splitlines()
        sections.append(Section("Teacher and student", [Lines(figures)]))
    if outcome.extension:
        lines = extension_text(outcome.extension).splitlines()
        sections.append(Section("Old and new classes", [Lines(lines)]))
    return sections


def loss_blocks(manifest: Manifest) -> list[Block]:
    losses = [loss for loss in manifest.training.get("losses") or () if math.isfinite(loss)]
    if len(losses) < 2:
        return []
    progress = np.linspace(0, 1, len(losses))
    high = float(np.quantile(losses, 0.98))  # so that a first spike does not flatten the rest
    return [
        Chart(
            "Training loss",
            "On augmented training images. It shows whether training settled, not how good the "
            "model is.",
            Axis.shares("share of the steps"),
            Axis.covering("loss", min(0, *losses), high),
            [Series("", progress, losses)],
        )
    ]


def view_blocks(views: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[Block]:
    figures = []
    for pixels, boxes in views:
        whole = (0, 0, pixels.shape[1], pixels.shape[0])
        marks = [Mark("right", within(box, whole)) for box in boxes[:_MOST_MARKS]]
        figures.append(Figure([as_jpeg(Image.fromarray(pixels), SMALL)], marks=marks))
    note = "If a change would alter the label, turn it off with `--no-flips` or `--no-colour`."
    return [Gallery("Examples of the augmentation", note, figures)] if figures else []
