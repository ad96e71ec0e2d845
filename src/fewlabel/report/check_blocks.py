"""What the data checks found, as parts of a report."""

from collections.abc import Sequence

from fewlabel.checks.records import Checks, Duplicates, MissingBox, Outlier, Suspect
from fewlabel.data.dataset import Sample
from fewlabel.data.survey import Unreadable
from fewlabel.report.check_text import described, findings_of
from fewlabel.report.page import Block, BoxOverlay, Figure, Gallery, Table, Text, Tiles, short
from fewlabel.report.thumbnails import Thumbnails, close_up, within

_PICTURED, _PAIRS = 12, 6
_LISTED = 200
_NOTES = {
    "Leaks between splits": "They make a score too good. `train` leaves out the training side.",
    "Duplicates": "Copies of one picture. Those whose labels disagree come first.",
    "Doubtful labels": "Another class fits better, by a model that did not learn this label. The "
    "share is its confidence. Look before you relabel: some are only hard images.",
    "Probably missing boxes": "These look like the labeled objects, yet have no box. In training "
    "they count as background, and in scoring as false finds.",
    "Outliers": "Far from every other image. Remove those that do not belong, and keep the rare.",
}


def check_tiles(checks: Checks, leaks: int | None) -> Tiles:
    """Count each kind of finding. `leaks` is None where nothing could leak."""
    counts = {
        title: None if found is None else len(found) for title, found in findings_of(checks).items()
    }
    counts["Leaks between splits"] = leaks
    return Tiles(
        [(f"{n:,}", title.lower(), bool(n)) for title, n in counts.items() if n is not None]
    )


def finding_blocks(
    checks: Checks, samples: Sequence[Sample], thumbnails: Thumbnails
) -> list[Block]:
    """Show the findings as pictures and tables. `samples` are the images that they name."""
    named = {sample.name: sample for sample in samples}
    blocks: list[Block] = []
    for title, findings in findings_of(checks).items():
        if not findings:
            continue
        copies = [found for found in findings[:_PAIRS] if isinstance(found, Duplicates)]
        lone = [found for found in findings[:_PICTURED] if not isinstance(found, Duplicates)]
        figures = _pairs(copies, named, thumbnails) + _singles(lone, named, thumbnails)
        blocks.append(Gallery(title, _NOTES[title], figures, "pair" if copies else "small"))
        if len(findings) > len(figures):
            rest = findings[len(figures) : _LISTED]
            note = _cut_short(findings)
            rows = list(map(described, rest))
            blocks.append(Table("", ("Image", "Finding"), rows, note, 0, names_images=True))
    return blocks + [Text(note) for note in checks.notes]


def left_out_blocks(leaked: Sequence[str], unreadable: Sequence[Unreadable]) -> list[Block]:
    """List the files that were left out, each with the reason."""
    leak = "a copy of it, or its group, is in the validation or test data"
    rows = [(name, leak) for name in leaked] + [(file.name, file.reason) for file in unreadable]
    note = _cut_short(rows)
    table = Table("Files left out", ("File", "Why"), rows[:_LISTED], note, 6, names_images=True)
    return [table] if rows else []


def _cut_short(items: Sequence[object]) -> str:
    return f"The first {_LISTED} of {len(items):,}." if len(items) > _LISTED else ""


def _pairs(
    found: list[Duplicates], named: dict[str, Sample], thumbnails: Thumbnails
) -> list[Figure]:
    """Show the first and last of each set of copies, which lie in different splits if any do."""
    pictures = thumbnails.pictures(
        [named[copies.names[end]] for copies in found for end in (0, -1)]
    )
    figures = []
    for copies, first, last in zip(found, pictures[::2], pictures[1::2], strict=True):
        matter = described(copies)[1]
        names = f"{short(copies.names[0])}, {short(copies.names[-1])}"
        figures.append(Figure(first + last, f"{len(copies.names):,} images", matter, names))
    return figures


def _singles(
    found: list[Suspect | MissingBox | Outlier], named: dict[str, Sample], thumbnails: Thumbnails
) -> list[Figure]:
    samples = [named[finding.name] for finding in found]
    boxes = [None if isinstance(finding, Outlier) else finding.box for finding in found]
    regions = [box and close_up(sample, box) for sample, box in zip(samples, boxes, strict=True)]
    figures = []
    for finding, box, region, pictures in zip(
        found, boxes, regions, thumbnails.pictures(samples, regions=regions), strict=True
    ):
        if isinstance(finding, Outlier):
            caption = f"{finding.distance:.1f} times as far"
        else:
            caption = f"Likely {short(finding.likely)}, {finding.confidence:.0%}"
        label = None if isinstance(finding, MissingBox) else finding.label
        detail = "" if label is None else f"Labeled {short(label)}"
        marks = [BoxOverlay("doubt", within(box, region))] if box and region else []
        figures.append(Figure(pictures, caption, detail, finding.name, marks))
    return figures
