"""What a report says of a model's answers on labeled images, after training or on their own."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewlabel.checks.finds import check_finds
from fewlabel.checks.images import FEWEST_IMAGES, suspects
from fewlabel.checks.records import Checks
from fewlabel.checks.wrong_labels import doubts
from fewlabel.classify.metrics import ClassifierMetrics
from fewlabel.detect.metrics import DetectorMetrics
from fewlabel.recipes.findings import Findings
from fewlabel.recipes.outcome import Guesses
from fewlabel.report import classifier_blocks, detector_blocks
from fewlabel.report.album import Album
from fewlabel.report.page import Block, Section, short
from fewlabel.report.scores import counts_text
from fewlabel.runtime.manifest import Manifest, Score

Metrics = ClassifierMetrics | DetectorMetrics

_FIT_TO_JUDGE = 0.75  # the accuracy under which a disagreement says little of the label
_FIT_TO_FIND, _FEWEST_BOXES = 0.4, 10  # the same for AP50, and the boxes that it must rest on


def score_facts(score: Score, metrics: Metrics | None) -> list[tuple[str, str]]:
    if score.value is None:
        return []
    facts = []
    if score.worst_class is not None and (score.worst_recall or 0) < 1:
        facts.append(("Lowest recall", f"'{short(score.worst_class)}', {score.worst_recall:.1%}."))
    if isinstance(metrics, DetectorMetrics):
        facts.append(("Boxes and counts", counts_text(metrics)))
    return facts


def scored_sections(
    manifest: Manifest,
    metrics: Metrics | None,
    scored: Guesses | Findings | None,
    album: Album,
    curves: Sequence[Block] = (),
    learned: Mapping[str, int] | None = None,
) -> list[Section]:
    """`curves` join those that the answers give. `learned` counts a detector's training boxes."""
    classes = [figures.name for figures in metrics.classes] if metrics else []
    charts: list[Block] = []
    figures: list[Block] = []
    mistakes: list[Block] = []
    if isinstance(metrics, ClassifierMetrics):
        figures = classifier_blocks.class_blocks(metrics)
        if isinstance(scored, Guesses):
            charts = classifier_blocks.confidence_charts(scored, classes)
            answers = manifest.caution.decide(scored.probabilities)
            mistakes = classifier_blocks.mistake_blocks(scored, answers, classes, album)
    elif metrics:
        figures = [detector_blocks.class_table(metrics, learned)]
        if isinstance(scored, Findings):
            matches = detector_blocks.matches_of(scored, classes)
            charts = detector_blocks.curve_charts(matches, metrics)
            mistakes = detector_blocks.mistake_blocks(scored, matches, metrics, album)
    return [
        Section("Curves", [*curves, *charts]),
        Section("Classes", figures),
        Section("Mistakes", mistakes),
    ]


def check_scored(metrics: Metrics | None, scored: Guesses | Findings | None) -> Checks:
    """The labels of the scored images, as the model's own answers judge them."""
    classes = [figures.name for figures in metrics.classes] if metrics else []
    if isinstance(metrics, DetectorMetrics) and isinstance(scored, Findings):
        if metrics.boxes < _FEWEST_BOXES or metrics.ap50 < _FIT_TO_FIND:
            return Checks()
        return check_finds(scored.samples, scored.found, classes, metrics.threshold)
    if not (isinstance(metrics, ClassifierMetrics) and isinstance(scored, Guesses)):
        return Checks()
    if metrics.images < FEWEST_IMAGES or metrics.accuracy < _FIT_TO_JUDGE:
        return Checks()
    found = doubts(np.log(scored.probabilities + 1e-12), scored.part.ids(classes))
    samples = scored.part.samples
    return Checks(wrong_labels=suspects(found, samples, classes), images=len(samples))
