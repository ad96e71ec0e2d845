"""Text files, and the numbers in them, as people save them."""

import math
import re
from pathlib import Path

from fewlabel.errors import FewlabelError
from fewlabel.progress import log

# Tried in order, after any byte order mark. Statistical detectors misread short files, even UTF-8.
_ENCODINGS = ["utf-8", "cp949", "cp1252"]


def read_text(path: Path, *, quiet: bool = False) -> str:
    from bs4 import UnicodeDammit  # slow to import, and class folders do without it

    try:
        content = path.read_bytes()
    except OSError as error:
        raise FewlabelError(f"cannot read {path}: {error.strerror}") from error
    if not content:  # the library would log a complaint
        return ""
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    encoding = decoded.original_encoding or "utf-8"
    if not (quiet or encoding.startswith("utf")):
        log.warning("Read %s as %s. If names look wrong, save it as UTF-8.", path, encoding)
    return decoded.unicode_markup or ""


def read_lines(path: Path) -> list[str]:
    """The filled lines, without the space around them."""
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def number(written: object) -> float:
    """A coordinate, with a decimal point or a decimal comma."""
    text = "" if written is None else str(written).strip()
    if "," in text and re.fullmatch(r"[1-9],\d{3}", text):
        raise FewlabelError(f"the comma in '{text}' could mark thousands. Write it without.")
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not abs(value) < 1e9:
        raise FewlabelError(
            f"'{text}' is not a coordinate." if text else "a coordinate is missing."
        )
    return value


def declared_size(width: object, height: object) -> tuple[int, int] | None:
    """An image's size as a label file gives it. Tools write 0, or nothing, if they do not know."""
    try:
        size = round(number(width)), round(number(height))
    except FewlabelError:
        return None
    return size if min(size) > 0 else None
