"""Call a function of fewlabel; print its seconds, and the share of them spent in a network.

Give the function's name, its arguments and its options, as one JSON list.
"""

import json
import sys
import threading
import time
from collections import Counter

import fewlabel

# The calls that run a network forwards or backwards, or move its weights, and their libraries.
ARITHMETIC = {
    "infer": "openvino",
    "run": "onnxruntime",
    "_call_impl": "torch",
    "_engine_run_backward": "torch",
    "wrapper": "optimizer.py",
}


def computes(frame):
    """Tracing a network for ONNX runs it too, but is compiling."""
    found = False
    while frame:
        code, frame = frame.f_code, frame.f_back
        if code.co_name in ("to_onnx", "_find_and_load"):
            return False
        found |= code.co_name in ARITHMETIC and ARITHMETIC[code.co_name] in code.co_filename
    return found


def sample(seconds):
    """A moment counts for the networks if any thread is in one."""
    while True:
        start = time.perf_counter()
        busy = any(map(computes, sys._current_frames().values()))
        time.sleep(0.02)
        seconds[busy] += time.perf_counter() - start


if __name__ == "__main__":
    name, arguments, options = json.loads(sys.argv[1])
    function, seconds = getattr(fewlabel, name), Counter()
    threading.Thread(target=sample, args=[seconds], daemon=True).start()
    start = time.perf_counter()
    function(*arguments, **options)
    whole = time.perf_counter() - start
    print(json.dumps([whole, f"{min(1, seconds[True] / whole):.0%}"]))
