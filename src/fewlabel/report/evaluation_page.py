"""The report of `evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fewlabel.checks.twins import check_twins
from fewlabel.classify.metrics import ClassifierMetrics
from fewlabel.classify.metrics import headline as classifier_headline
from fewlabel.data.dataset import Dataset
from fewlabel.data.survey import Unreadable
from fewlabel.progress import listed
from fewlabel.recipes.findings import Findings
from fewlabel.recipes.findings import headline as detector_headline
from fewlabel.recipes.outcome import Guesses
from fewlabel.report.advice import data_step, model_step
from fewlabel.report.album import Album
from fewlabel.report.check_blocks import check_tiles, finding_blocks, left_out_blocks
from fewlabel.report.page import Page, Section, short
from fewlabel.report.scored_sections import Metrics, check_scored, score_facts, scored_sections
from fewlabel.report.text import counted, kind_text
from fewlabel.report.training_blocks import choice_text
from fewlabel.runtime.manifest import Manifest

_SPLITS = {"test": "test", "val": "validation", "train": "given"}


def evaluation_page(
    manifest: Manifest,
    metrics: Metrics,
    scored: Guesses | Findings,
    split: str,
    *,
    learned: int,
    unknown_classes: Mapping[str, int],
    unreadable: Sequence[Unreadable],
) -> Page:
    """`learned` counts the scored images that the model was trained on."""
    source = f"this model, on the {_SPLITS[split]} images"
    if learned:
        source += f", of which it was trained on {learned:,}"
    elif split == "val":
        source += ", which chose its settings if it was trained with them"
    score = (
        classifier_headline(metrics, source)
        if isinstance(metrics, ClassifierMetrics)
        else detector_headline(metrics, source)
    )
    samples = scored.part.samples
    twins = check_twins(Dataset(test=samples))
    checks = replace(check_scored(metrics, scored), duplicates=twins.duplicates)
    facts = [("The model", choice_text(manifest)), *score_facts(score, metrics)]
    if unknown_classes:
        names = listed([f"{short(name)} ({n:,})" for name, n in unknown_classes.items()])
        facts.append(("Not scored", f"Classes that the model lacks: {names}."))
    step = data_step(checks, sum(len(s.labels) for s in samples)) or model_step(score, None)
    if score.value is None:
        step = "Label more images to score on: these are too few to tell."
    if learned:
        step = (
            f"Score it on new images. It was trained on {learned:,} of these, so the figures are "
            "too good."
        )
    album = Album(manifest.preprocessing.window)
    data_checks = [
        check_tiles(checks, learned),
        *finding_blocks(checks, samples, album),
        *left_out_blocks([], unreadable),
    ]
    return Page(
        "Evaluation report",
        f"{kind_text(manifest).capitalize()}, on {counted(len(samples), 'image')}",
        score,
        "Too few labels to score",
        facts,
        step,
        [*scored_sections(manifest, metrics, scored, album), Section("Data checks", data_checks)],
    )
