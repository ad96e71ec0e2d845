"""The layer-by-layer result of a transplant."""

from dataclasses import dataclass

from fewlabel.errors import FewlabelError


@dataclass(frozen=True)
class LayerComparison:
    """One layer with weights, together with the weightless steps that follow it."""

    source: str
    target: str
    error: float | None  # the largest difference over the largest value; None if not compared
    matches: bool = True
    note: str = ""  # why it differs, or what was done other than a plain copy


@dataclass(frozen=True)
class Comparison:
    """The layers of both modules in order of execution. `print` shows them as a table."""

    layers: tuple[LayerComparison, ...]

    @property
    def first_difference(self) -> LayerComparison | None:
        return next((layer for layer in self.layers if not layer.matches), None)

    @property
    def matches(self) -> bool:
        return self.first_difference is None

    @property
    def worst_error(self) -> float:
        return max((layer.error or 0.0 for layer in self.layers), default=0.0)

    def __str__(self) -> str:
        rows = [("source", "target", "error", "")]
        for layer in self.layers:
            error = "-" if layer.error is None else f"{layer.error:.1e}"
            note = layer.note if layer.matches else f"DIFFERS {layer.note}"
            rows.append((layer.source, layer.target, error, note))
        left, right = (max(len(row[column]) for row in rows) for column in (0, 1))
        lines = [f"{a:{left}}  {b:{right}}  {error:>7}  {note}" for a, b, error, note in rows]
        if first := self.first_difference:
            lines.append(f"The first layer that differs is {first.target}.")
        else:
            lines.append(f"The modules match; the worst error is {self.worst_error:.1e}.")
        return "\n".join(line.rstrip() for line in lines)


class TransplantError(FewlabelError):
    """The modules differ, and the target was left as it was."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__(comparison)
        self.comparison = comparison

    def __str__(self) -> str:
        first = self.comparison.first_difference
        assert first
        return (
            f"The target first differs at {first.target} (source: {first.source}): {first.note}. "
            "The target is unchanged."
        )
