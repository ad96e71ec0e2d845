"""Converting the `model.json` of an earlier format to the current one, before it is validated."""

from typing import Any

from fewlabel.runtime.manifest import FORMAT, postprocess_type

_BOX_KEYS = ("suppression", "tiling", "regions", "category_ids")
_CAUTION_KEYS = {
    "least_confidence": "min_confidence",
    "farthest": "max_distance",
    "promises": "recall_targets",
}


def migrate(content: dict[str, Any]) -> dict[str, Any]:
    """Return `content`, whose `format` is a released one, in the current format.

    Format 2 only added keys with defaults to format 1, so one conversion serves both. What is
    unknown or malformed is passed on, for validation to refuse.
    """
    if content["format"] == FORMAT:
        return content
    content = content | {"format": FORMAT}
    old = {key: value for key in _BOX_KEYS if (value := content.pop(key, None)) is not None}
    if isinstance(content.get("caution"), dict):
        old |= {_CAUTION_KEYS.get(key) or key: v for key, v in content.pop("caution").items()}
    # Every model had the keys of both tasks, and never read those of the other one.
    own = postprocess_type(content.get("task")).model_fields
    unread = {*_BOX_KEYS, *_CAUTION_KEYS.values()}.difference(own)
    if "postprocess" in content:
        raise ValueError("'postprocess' is not a key of formats 1 and 2")
    content["postprocess"] = {key: value for key, value in old.items() if key not in unread}
    if isinstance(content.get("preprocessing"), dict):  # these models never saw a profile applied
        content["preprocessing"] = content["preprocessing"] | {"colour_profiles": False}
    return content
