import numpy as np

from fewlabel.boxes.detections import Detections
from fewlabel.data.annotation import Annotation
from fewlabel.report.page import ReportPage, Section
from fewlabel.tasks.detect.held_out import BoxPredictions, headline
from fewlabel.tasks.detect.report import class_table, curve_charts, matches_of

CLASSES = [f"c{index}" for index in range(12)]


def test_classes_that_are_never_found_leave_no_chart_empty():
    """Of one box each, c0 is found only under the threshold, and c1 to c7 not at all."""
    boxes = np.array([[10 * i, 0, 10 * i + 8, 8] for i in range(12)])
    seen = [0, 8, 9, 10, 11]
    found = Detections(boxes[seen], [0.1, 0.9, 0.9, 0.9, 0.9], seen)
    findings = BoxPredictions([Annotation(boxes, CLASSES)] * 3, [found] * 3, np.arange(3), [], [])
    metrics = findings.measure(CLASSES, 0.5)
    chart, _ = curve_charts(matches_of(findings, CLASSES), metrics)
    reach = {series.name: max(series.x) for series in chart.series}
    assert reach == {"all classes": 5 / 12} | {CLASSES[index]: 1 for index in seen}

    table = class_table(metrics, None)
    assert headline(metrics, "").worst_class == table.rows[0][0] == "c1"
    page = ReportPage("", "", None, "", [], "", [Section("", [table])]).html().decode()
    assert '<td class="n">-1.00</td>' in page and '<td class="n">+0.00</td>' in page
