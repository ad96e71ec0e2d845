"""Converting the `model.json` of an earlier format to the current one, before it is validated."""

from collections.abc import Callable
from typing import Any

from fewlabel.runtime.manifest import FORMAT

Json = dict[str, Any]


def migrate(content: Json) -> Json:
    """Return `content`, whose `format` is a released one, in the current format."""
    for version in range(content["format"], FORMAT):
        content = _STEPS[version](content) | {"format": version + 1}
    return content


def _from_format_1(content: Json) -> Json:
    """Change nothing: format 2 only added keys that have defaults."""
    return content


def _from_format_2(content: Json) -> Json:
    """Turn colour profiles off, since these models learned from unconverted pixels."""
    preprocessing = content.get("preprocessing")
    if not isinstance(preprocessing, dict):
        return content  # validation names the fault
    return content | {"preprocessing": preprocessing | {"colour_profiles": False}}


_STEPS: dict[int, Callable[[Json], Json]] = {1: _from_format_1, 2: _from_format_2}
