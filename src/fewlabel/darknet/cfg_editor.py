"""Changing a cfg line by line, so that its comments and line endings stay."""

import re

from fewlabel.darknet.cfg_sections import Section, split_sections
from fewlabel.darknet.spec import NetworkSpec

# Key, value, then trailing blanks and comment.
_OPTION = re.compile(r"([^=]*=[ \t]*)([^#;\r\n]*[^#;\s]|)(.*)", re.DOTALL)


class CfgEditor:
    """Edits a cfg's text and lists the changes. Line numbers are those of the original."""

    def __init__(self, text: str) -> None:
        self._lines = re.findall(r"[^\n]*\n|[^\n]+", text)
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._changes: list[tuple[int, str]] = []

    @property
    def text(self) -> str:
        return "".join(self._lines)

    @property
    def changes(self) -> list[str]:
        return [change for _, change in sorted(self._changes)]

    def set(self, section: Section, key: str, value: int | str) -> None:
        option = section.options.get(key)
        if option is None:
            self._add_after(section.line, [f"{key}={value}"])
            self._changes.append((section.line, f"after line {section.line}: added {key}={value}"))
            return
        parts = _OPTION.fullmatch(self._lines[option.line - 1])
        assert parts
        start, old, rest = parts.groups()
        if isinstance(value, str):  # Darknet would read a comment as part of the name
            old, rest = option.value, rest[len(rest.rstrip("\r\n")) :]
        self._lines[option.line - 1] = f"{start}{value}{rest}"
        self._changes.append((option.line, f"line {option.line}: {key}={old} -> {key}={value}"))

    def replace_from(self, section: Section | None, lines: list[str]) -> None:
        """Drop `section` and all after it, if one is given, and end the cfg with `lines`."""
        last = len(self._lines)
        if section:
            del self._lines[section.line - 1 :]
            self._changes.append((section.line, f"lines {section.line}-{last}: removed"))
        self._add_after(len(self._lines), ["", *lines] if self._lines[-1].strip() else lines)
        self._changes.append((last + 1, f"at the end: added {' '.join(filter(None, lines))}"))

    def _add_after(self, number: int, lines: list[str]) -> None:
        if not self._lines[number - 1].endswith("\n"):
            self._lines[number - 1] += self._newline
        self._lines[number - 1] += "".join(line + self._newline for line in lines)


def cfg_for_training(
    spec: NetworkSpec, width: int, height: int, layer_count: int | None = None
) -> CfgEditor:
    """Set the input size, and clear flags that keep the first layers' values out of the file."""
    editor, net = CfgEditor(spec.text), split_sections(spec.text)[0]
    for key, old, new in (("width", spec.width, width), ("height", spec.height, height)):
        if new != old:
            editor.set(net, key, new)
    for section in spec.sections[:layer_count]:
        for key in filter(section.flag, ("dontload", "dontloadscales")):
            editor.set(section, key, 0)
    return editor
