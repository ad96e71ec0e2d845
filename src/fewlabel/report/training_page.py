"""The report of `train` and `distill`."""

import math
import time
from collections import Counter
from dataclasses import replace

from fewlabel.checks.images import FEWEST_IMAGES, check_images
from fewlabel.checks.label_curve import LabelCurve, label_curve
from fewlabel.checks.records import Checks
from fewlabel.checks.sketch import Sketch
from fewlabel.checks.twins import check_twins
from fewlabel.classify.labels import Labels
from fewlabel.classify.weighting import parts_of
from fewlabel.data.dataset import Dataset, Sample
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.recipes.example_views import as_taught, example_views, is_probe
from fewlabel.recipes.intake import Intake
from fewlabel.recipes.options import Options
from fewlabel.recipes.outcome import Outcome
from fewlabel.report.advice import data_step, extension_step, model_step
from fewlabel.report.album import Album
from fewlabel.report.check_blocks import check_tiles, finding_blocks, left_out_blocks
from fewlabel.report.classifier_blocks import label_chart
from fewlabel.report.page import Block, Page, Section, Text
from fewlabel.report.scored_sections import check_scored, score_facts, scored_sections
from fewlabel.report.text import counted, kind_text
from fewlabel.report.training_blocks import (
    caution_facts,
    choice_text,
    loss_blocks,
    teaching_facts,
    teaching_sections,
    view_blocks,
)

_PICTURE_SECONDS, _PICTURE_SHARE = 0.8, 0.015  # of a budget; both are within what a run spares
_NO_VIEWS = "This model learned from fixed features, so it has no loss curve and no augmentation."
_NO_CURVE = (
    "There is no curve of score against number of labels, since each point would take a training "
    "run."
)
_FEW_BOXES = (
    " Under Classes, see whether the weakest classes are those with the fewest training boxes."
)


def training_page(outcome: Outcome, intake: Intake, options: Options) -> Page:
    manifest, metrics = outcome.model.manifest, outcome.metrics
    score, train, detects = manifest.score, intake.train.samples, manifest.task == "detect"
    assert score
    checks, checked, curve = _examined(outcome, intake, options.seed)
    twins = check_twins(Dataset(train=train))
    found = replace(checks, duplicates=twins.duplicates)
    seconds = _PICTURE_SECONDS + _PICTURE_SHARE * (options.budget or math.inf)
    album = Album(intake.window, time.monotonic() + seconds)

    boxes = Counter(label for sample in train for label in sample.labels)
    labels = sum(len(sample.labels) for sample in checked)
    doubts_labels = score.value is not None and not outcome.distillation  # a student errs boldly
    mending = data_step(found, labels or len(train)) if doubts_labels else None
    step = extension_step(outcome.extension) or mending or model_step(score, curve)
    if outcome.distillation and score.value is None:
        step = "Label some images and run `fewlabel evaluate`: agreeing is not being right."
    if score.value is None:  # its parts would mislead no less
        metrics = None
    curves: list[Block] = [label_chart(curve)] if curve else []
    examples = _examples(outcome, boxes)
    sections = scored_sections(manifest, metrics, outcome.scored, album, curves, examples)
    if isinstance(metrics, DetectorMetrics):
        note = Text(_NO_CURVE + _FEW_BOXES * bool(examples))
        sections[0] = replace(sections[0], blocks=[*sections[0].blocks, note])
    data_checks = [
        check_tiles(found, len(intake.leaked) if intake.scoring else None),
        *finding_blocks(twins, train, album),
        *finding_blocks(checks, checked, album),
        *left_out_blocks(intake.leaked, intake.unreadable),
    ]
    shown = train or as_taught(manifest, outcome.pseudo_labels)
    views = example_views(manifest, shown, options) if time.monotonic() < album.deadline else []
    training = [*loss_blocks(manifest), *view_blocks(views)]
    training += [Text(_NO_VIEWS)] * is_probe(manifest)

    learned = counted(len(train), f"{'new ' * bool(outcome.extension)}labeled image")
    learned += f" with {counted(boxes.total(), 'box', 'boxes')}" * detects
    return Page(
        "Distillation report" if outcome.distillation else "Training report",
        kind_text(manifest).capitalize() + f", from {learned}" * bool(train),
        score,
        "Too few labels to score",
        [
            ("What was chosen", choice_text(manifest)),
            *teaching_facts(outcome, len(intake.unlabeled)),
            *score_facts(score, metrics),
            *caution_facts(manifest),
        ],
        step,
        [
            *teaching_sections(outcome),
            *sections,
            Section("Data checks", data_checks if train or intake.scoring else []),
            Section("Training", training),
        ],
    )


def _examples(outcome: Outcome, labeled: Counter[str]) -> dict[str, int] | None:
    """What each class was learned from. A student's labels say little of that."""
    if outcome.extension:
        return {change.name: change.examples for change in outcome.extension.classes}
    return None if outcome.distillation else labeled


def _examined(
    outcome: Outcome, intake: Intake, seed: int
) -> tuple[Checks, list[Sample], LabelCurve | None]:
    """The checks that cost no further pass of a network, and the images that they looked at."""
    embedded, scored, classes = outcome.embedded, outcome.scored, intake.classes
    if embedded and len(embedded.part) >= FEWEST_IMAGES:
        part, ids = embedded.part, embedded.part.ids(classes)
        sketch = Sketch.of(embedded.features, ids, parts_of(embedded.towers))
        labels = Labels(ids, part.groups, len(classes))
        # A backbone that has learned these images would flatter every point.
        curve = None if intake.spoiled.any() else label_curve(sketch.points, labels, seed)
        return check_images(sketch, part.samples, ids, classes), part.samples, curve
    checks = check_scored(outcome.metrics, scored)
    if not (scored and checks.images):
        note = f"It takes {FEWEST_IMAGES} labeled images to look for wrong labels and outliers."
        if len(intake.train) >= FEWEST_IMAGES:
            note = "`fewlabel inspect DATA` looks for wrong labels and outliers."
        return replace(checks, notes=[*checks.notes, note]), [], None
    checks.notes.append(
        f"This model checked the labels of the {checks.images:,} scored images. "
        "`fewlabel inspect DATA` checks the training images, and looks for outliers."
    )
    return checks, scored.part.samples, None
