"""The Python functions in two processes on the loopback interface, against one."""

import json
import runpy
import sys
from pathlib import Path

import pytest

import fewlabel

TESTS = Path(__file__).parents[1]
MODEL = TESTS / "fixtures/format-1/own-module"
SCRIPT = """
import json, sys, fewlabel
model, data, output = sys.argv[1:]
picks = fewlabel.suggest(f"{data}/train", 3, model=model, output=f"{output}/batch")
scores = fewlabel.evaluate(model, data, f"{output}/scores.html")
print(json.dumps([[pick.index for pick in picks], scores.confusion]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback")
def test_suggest_and_evaluate_write_once_and_answer_everywhere(colours, tmp_path):
    launching = runpy.run_path(str(TESTS / "processes/test_processes.py"))
    processes = launching["two_machines"](["-c", SCRIPT, MODEL, colours, tmp_path], tmp_path)
    picks = fewlabel.suggest(colours / "train", 3, model=MODEL)
    alone = [[pick.index for pick in picks], fewlabel.evaluate(MODEL, colours).confusion]
    for printed, complaint, status in launching["ended"](processes):
        assert status == 0 and "cannot be sent" not in complaint, complaint
        assert json.loads(printed) == alone
    assert (tmp_path / "scores.html").exists() and (tmp_path / "batch/suggestions.csv").exists()
    assert list((tmp_path / "1/graphs").glob("*.onnx"))  # the helper did its share
