"""A classifier's rules for doubt and recall, in words."""

from fewlabel.report.scores import percent
from fewlabel.report.text import shown
from fewlabel.runtime.manifest import Manifest, Promise


def unsure_line(manifest: Manifest) -> str:
    """Empty for a detector."""
    caution = manifest.caution
    unlike = ", or unlike the training images" * (caution.farthest is not None)
    unsure = f"An answer is marked unsure under a confidence of {caution.least_confidence:.2f}"
    return f"{unsure}{unlike}." if manifest.task == "classify" else ""


def promise_lines(manifest: Manifest) -> list[str]:
    return [_promise(p, shown(manifest.classes[p.class_id])) for p in manifest.caution.promises]


def _promise(promise: Promise, name: str) -> str:
    cost = (
        f" False alarms: {percent(promise.false_alarms)} of the other held-out images, "
        f"against {percent(promise.usual_false_alarms)} without it."
    ) * (promise.false_alarms is not None)
    recall, threshold = f"{100 * promise.recall:g}% of {name}", f"{promise.threshold:.3g}"
    if not promise.examples:
        return (
            f"Cannot promise {recall}: no held-out example has tried the threshold of "
            f"{threshold} on this model. Check it with `evaluate`."
        )
    if promise.contested:
        return (
            f"Cannot promise {recall}: another class of --recall takes some of the images that "
            f"reach its threshold of {threshold}. Ask for less, or for one class.{cost}"
        )
    if promise.examples >= promise.needed:
        return f"A threshold of {threshold} catches {recall}.{cost}"
    return (
        f"Too few examples to promise {recall}: it takes {promise.needed} that are held out, and "
        f"there are {promise.examples}.\n  The threshold of {threshold} catches them all.{cost}"
    )
