"""Converting the `model.json` of an earlier format to the current one, before it is validated."""

from collections.abc import Callable
from typing import Any

from fewlabel.runtime.manifest import FORMAT, postprocess_type

Json = dict[str, Any]

_BOX_KEYS = ("suppression", "tiling", "regions", "category_ids")
_DECISION_KEYS = {
    "least_confidence": "min_confidence",
    "farthest": "max_distance",
    "promises": "recall_targets",
}


def migrate(content: Json) -> Json:
    """Return `content`, whose `format` is a released one, in the current format."""
    for version in range(content["format"], FORMAT):
        content = _STEPS[version](content) | {"format": version + 1}
    return content


def _from_format_1(content: Json) -> Json:
    """Change nothing: format 2 only added keys that have defaults."""
    return content


def _from_format_2(content: Json) -> Json:
    """Gather the task's keys under `postprocess`, and leave colour profiles off, as they were."""
    content = dict(content)
    caution = content.pop("caution", None)
    gathered = {key: content.pop(key) for key in _BOX_KEYS if key in content}
    if isinstance(caution, dict):
        gathered |= {_DECISION_KEYS.get(key) or key: value for key, value in caution.items()}
    # Every model had the keys of both tasks, and those of the other task held only defaults.
    other = {*_BOX_KEYS, *_DECISION_KEYS.values()} - postprocess_type(
        content.get("task")
    ).model_fields.keys()
    content["postprocess"] = {key: value for key, value in gathered.items() if key not in other}
    if isinstance(
        preprocessing := content.get("preprocessing"), dict
    ):  # else validation refuses it
        content["preprocessing"] = preprocessing | {"colour_profiles": False}
    return content


_STEPS: dict[int, Callable[[Json], Json]] = {1: _from_format_1, 2: _from_format_2}
