"""Figures and tables as text for a terminal. Users' text in them is shown, never obeyed."""

from collections.abc import Iterable, Sequence
from unicodedata import east_asian_width


def shown(text: object) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Lay rows out in columns. The first `left` are text, the others figures."""

    def width(cell: str) -> int:
        return sum(1 + (east_asian_width(c) in "WF") for c in cell)

    cells = [[shown(cell) for cell in row] for row in rows]
    widths = [max(map(width, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (room - width(cell)) for cell, room in zip(row, widths, strict=True)]
        padded = (
            c + g if i < left else g + c for i, (c, g) in enumerate(zip(row, gaps, strict=True))
        )
        lines.append("  ".join(padded).rstrip())
    return "\n".join(lines)


def counted(count: int, noun: str, plural: str = "") -> str:
    """Write a count with its noun, as in "1 image" or "2 images"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def with_article(noun: str) -> str:
    """Write a noun after "a" or "an"."""
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def listed(names: Sequence[str], most: int = 10) -> str:
    """Join the first names with commas, and count the rest."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def percent(share: float | None) -> str:
    """Write a share as a percentage, or a dash for None."""
    return "-" if share is None else f"{share:.1%}"


def with_interval(share: float, interval: tuple[float, float] | None) -> str:
    """Write a share as a percentage, with its 95% interval if it has one."""
    if interval is None:
        return percent(share)
    return f"{share:.1%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
