"""What `inspect` prints."""

from fewlabel.api.inspection import DataSummary, ModelSummary
from fewlabel.recipes.intake import listed
from fewlabel.report.text import score_text, shown, skipped_text, table


def data_text(summary: DataSummary) -> str:
    blocks = ["\n".join(map(shown, summary.roles))]
    if summary.classes:
        splits = list(next(iter(summary.classes.values())))
        rows = [(name, *(f"{n:,}" for n in by.values())) for name, by in summary.classes.items()]
        blocks.append(table([(f"{len(rows):,} classes", *splits), *rows]))
    if summary.mean and summary.std:
        sizes = ", ".join(f"{name} {w}x{h}" for name, (w, h) in summary.sizes.items())
        lines = [f"Sizes: {sizes}"]
        if summary.window:
            lines.append(f"More than 8 bits; values {summary.window[0]:g} to {summary.window[1]:g}")
        figures = {"mean": summary.mean, "std": summary.std}
        rows = [(name, *(f"{v:.6f}" for v in values)) for name, values in figures.items()]
        blocks.append("\n".join([*lines, table([("", "red", "green", "blue"), *rows])]))
    if summary.unreadable:
        lines = [shown(f"{file.name}: {file.reason}") for file in summary.unreadable]
        blocks.append("\n".join([*lines, skipped_text(len(lines))]))
    return "\n\n".join(blocks)


def model_text(summary: ModelSummary) -> str:
    manifest, rule = summary.manifest, summary.manifest.preprocessing
    rows = [
        (x.name, x.kind, "x".join(map(str, x.shape)), f"{x.parameters:,}", f"{x.multiply_adds:,}")
        for x in summary.layers
    ]
    lines = [
        table([("layer", "kind", "output", "parameters", "multiply-adds"), *rows], left=3),
        "",
        shown(
            f"{manifest.architecture.name}: {manifest.task}, by {manifest.training.get('method')}"
        ),
        shown(f"{len(manifest.classes):,} classes: {listed(manifest.classes)}"),
        f"Input: {rule.width}x{rule.height}, {rule.fit}, {rule.interpolation}",
        f"{summary.parameters:,} parameters, {summary.multiply_adds:,} multiply-adds an image",
    ]
    return "\n".join(lines + ([score_text(manifest.score)] if manifest.score else []))
