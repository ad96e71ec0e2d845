"""Reading and writing `model.json`: the manifest, and the digests of the model's files."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydantic

from fewlabel.cache import digest
from fewlabel.data.text_files import load_json
from fewlabel.errors import FewlabelError
from fewlabel.runtime.manifest import FORMAT, Manifest
from fewlabel.store.migration import migrate

MANIFEST = "model.json"
_DIGESTS, _FIRST_WITH_DIGESTS = "digests", 3
_MAX_DEPTH = 32


@dataclass(frozen=True)
class ManifestFile:
    """The JSON as it was read, which need not be a valid manifest."""

    path: Path
    content: dict[str, Any]  # without the digests
    digests: dict[str, str] | None  # by file name; None in formats 1 and 2

    @property
    def is_unchanged(self) -> bool:
        """Whether it says what fewlabel wrote. Formats 1 and 2 cannot tell, and pass."""
        return self.digests is None or self.digests.get(MANIFEST) == _digest_of(self.content)

    def manifest(self) -> Manifest:
        """Return the validated manifest, in the current format."""
        try:
            return Manifest.model_validate(migrate(self.content))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place = ".".join(str(step) for step in first["loc"] if step != "[key]")
            if first["type"] == "extra_forbidden" or "[key]" in first["loc"]:
                raise FewlabelError(
                    f"{self.path} has the unknown key '{place}'. Correct or remove it."
                ) from error
            raise FewlabelError(f"{self.path} is not valid: {place} {first['msg']}.") from error
        except ValueError as error:
            raise FewlabelError(f"{self.path} is not valid: {error}.") from error


def read_manifest_file(path: Path) -> ManifestFile:
    content = load_json(path)
    _check_depth(content, path)
    version = content.get("format") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise FewlabelError(f"{path} is not valid: it needs a 'format' from 1 to {FORMAT}.")
    if version > FORMAT:
        raise FewlabelError(
            f"{path} has format {version}, and this version reads up to {FORMAT}. Upgrade fewlabel."
        )
    digests = content.pop(_DIGESTS, None)
    if not isinstance(digests, dict):
        if version >= _FIRST_WITH_DIGESTS:
            raise FewlabelError(f"{path} is not valid: it lacks '{_DIGESTS}'. Copy it again.")
        digests = None
    return ManifestFile(path, content, digests)


def manifest_bytes(manifest: Manifest, digests: Mapping[str, str]) -> bytes:
    """Return the content of `model.json`. `digests` are those of the model's other files."""
    content = manifest.model_dump()
    content[_DIGESTS] = {MANIFEST: _digest_of(content), **digests}
    text = json.dumps(content, indent=2, ensure_ascii=False) + "\n"
    # A file name that is not UTF-8 leaves surrogates, which JSON can spell only as escapes.
    return text.encode(errors="backslashreplace")


def _digest_of(content: Mapping[str, Any]) -> str:
    """Return a digest of the values, which line endings and indentation do not change."""
    return digest(json.dumps(content))


def _check_depth(content: object, path: Path) -> None:
    """Refuse what the parser can read, but would be too deep to copy or save."""
    level = [content]
    for _ in range(_MAX_DEPTH):
        lists = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [value for values in lists for value in values]
    if level:
        raise FewlabelError(f"{path}: its JSON is nested too deeply, over {_MAX_DEPTH} levels.")
