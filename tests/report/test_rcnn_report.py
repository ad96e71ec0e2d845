import pytest
from painted import write_scenes

import fewlabel


def test_an_rcnn_that_searched_a_part_of_the_images_says_so(tmp_path, monkeypatch):
    pytest.importorskip("cv2.ximgproc")
    monkeypatch.setattr("fewlabel.tasks.detect.methods.rcnn.plan._SEARCHING", 0)  # leaves 8 images
    small = {"backbone": "test_resnet", "pretrained": False, "size": 32, "epochs": 0.1}
    fewlabel.train(
        write_scenes(tmp_path / "data", range(18)), tmp_path / "model", method="rcnn", **small
    )
    report = (tmp_path / "model/report.html").read_text()
    assert "from 8 of 18 labeled images" in report and "learns from 8 of the images" in report
    assert "With the default method and <code>--unlabeled" in report
