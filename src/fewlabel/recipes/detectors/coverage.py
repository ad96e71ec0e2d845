"""Which classes an image's labels speak for, when a model is extended or distilled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewlabel.data.annotation import Annotation
from fewlabel.data.dataset import Sample
from fewlabel.detect.pseudo_boxes import joined
from fewlabel.recipes.findings import Findings

# By an image's name: the ids of the classes of which every object in it has a box.
Coverage = dict[str, frozenset[int]]


def coverage_of(samples: Sequence[Sample], classes: Sequence[str], known: int) -> Coverage:
    """An image covers the classes that have a box anywhere in its folder.

    The classes from `known` on are new. They go together, and a folder without any box is their
    background; with no new class, it is that of all that are labeled elsewhere. Where two label
    files list one image, neither covers what only the other marks.
    """
    id_of = {name: class_id for class_id, name in enumerate(classes)}
    own = [{id_of[label] for label in sample.labels if label in id_of} for sample in samples]
    in_folder: dict[Path | None, set[int]] = defaultdict(set)
    in_picture: dict[str, set[int]] = defaultdict(set)
    for sample, class_ids in zip(samples, own, strict=True):
        in_folder[_folder(sample)] |= class_ids
        in_picture[sample.surveyed.digest] |= class_ids
    new = set(range(known, len(classes)))
    sought = new or set().union(*own) or set(id_of.values())
    for class_ids in in_folder.values():
        if not class_ids:
            class_ids |= sought
        elif class_ids & new:
            class_ids |= new
    return {
        s.name: frozenset(in_folder[_folder(s)] - (in_picture[s.surveyed.digest] - class_ids))
        for s, class_ids in zip(samples, own, strict=True)
    }


def partly_labeled_note(findings: Findings | None, covered: Coverage, classes: int) -> str:
    """Return what the source of a score must add if these images do not cover every class."""
    if findings and any(len(covered[sample.name]) < classes for sample in findings.samples):
        return ", for the classes that are labeled there"
    return ""


def where_covered(findings: Findings, covered: Coverage, classes: Sequence[str]) -> Findings:
    """A find of a class that its image does not cover is neither right nor wrong."""
    ids = [covered[sample.name] for sample in findings.samples]
    return replace(
        findings,
        truths=[_of(t, own, classes) for t, own in zip(findings.truths, ids, strict=True)],
        found=[d[np.isin(d.class_ids, [*own])] for d, own in zip(findings.found, ids, strict=True)],
    )


def completed(
    findings: Findings, supplied: Findings, covered: Coverage, classes: Sequence[str]
) -> Findings:
    """With the truths of `supplied` for the classes that an image does not cover."""
    everything = frozenset(range(len(classes)))
    rows = zip(findings.samples, findings.truths, supplied.truths, strict=True)
    truths = [
        joined(own, _of(more, everything - covered[s.name], classes)) for s, own, more in rows
    ]
    return replace(findings, truths=truths)


def _of(boxes: Annotation, class_ids: frozenset[int], classes: Sequence[str]) -> Annotation:
    names = {classes[class_id] for class_id in class_ids}
    return boxes[[row for row, label in enumerate(boxes.labels) if label in names]]


def _folder(sample: Sample) -> Path | None:
    return sample.source.parent if isinstance(sample.source, Path) else None
