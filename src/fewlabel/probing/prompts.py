"""From class names, as users type them, to texts for a text-image backbone."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

_TEMPLATES = ("{}", "a photo of {}.")
# Words that only number a class, as in "classB" or "type_3".
_PLACEHOLDER = re.compile(
    "class|cls|label|category|group|type|cluster|folder|part|item|sku|no|id"
    "|클래스|라벨|레이블|분류|그룹|유형"
)
_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[^\W\d_]{3})(?=\d)")
_LEADING_NUMBER = re.compile(
    r"^[a-z]?\d+(?:[._)](?!\d)|-(?=[A-Z])| -)\s*"
)  # "001.Wren", "n0208-Pug"
_PART_NUMBER = re.compile(r"(?:[a-z]{1,3}\W)?\d+(?:\W[a-z]{1,2})?")  # "xk-2041-b"


def readable_name(name: str) -> str:
    """Return a class name as plain words, or "" if it has none, like "0" or "classB"."""
    name = _LEADING_NUMBER.sub("", unicodedata.normalize("NFKC", name))
    words = _WORD_BREAK.sub(" ", name).replace("_", " ").lower().split()
    pieces = re.split(r"[\s.,/#()-]+", " ".join(w for w in words if not _PART_NUMBER.fullmatch(w)))
    return " ".join(words) if any(map(_is_word, pieces)) else ""


def _is_word(piece: str) -> bool:
    if _PLACEHOLDER.fullmatch(piece) or any(character.isdigit() for character in piece):
        return False
    # One Korean or Chinese character can be a word, but one Latin letter is not.
    return any(map(str.isalpha, piece)) and (len(piece) > 1 or not piece.isascii())


def prompts_for(name: str, description: str | None = None) -> list[str]:
    """Return the texts that stand for a class, or none if it has neither words nor a description.

    More templates made no fewer errors, and each costs about 0.1 s a class.
    """
    subjects = [readable_name(name), " ".join((description or "").split()).rstrip(".")]
    return [template.format(subject) for subject in subjects if subject for template in _TEMPLATES]


def has_words(classes: Sequence[str], descriptions: Mapping[str, str] | None = None) -> bool:
    """Tell whether the words of at least two classes differ, so that they can be evidence."""
    texts = {tuple(prompts_for(name, (descriptions or {}).get(name))) for name in classes}
    return len(texts - {()}) > 1
