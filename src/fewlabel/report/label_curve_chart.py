"""The curve of score against the number of labels, as a chart and in words."""

import numpy as np

from fewlabel.checks.label_curve import LabelCurve
from fewlabel.report.charts import Axis, Chart, Series


def label_chart(curve: LabelCurve) -> Chart:
    return Chart(
        "Score against number of labels",
        "Quick probes on frozen features, cross-validated on the training images, so the level "
        f"may differ from the score. The last doubling gave {gain_text(curve)}.",
        Axis("labels", curve.labels, ",.0f", logarithmic=True),
        Axis.shares("balanced accuracy", min(np.subtract(curve.scores, curve.errors))),
        [Series("", curve.labels, curve.scores, "dotted", curve.errors)],
    )


def gain_text(curve: LabelCurve) -> str:
    low, high = (100 * end for end in curve.gain_interval)
    return f"{100 * curve.gain:+.1f} points (95% interval {low:+.1f} to {high:+.1f})"
