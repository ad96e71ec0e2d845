import json
import queue
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from made_up import COLOURS, picture

import fewlabel


@dataclass
class Client:
    """Speaks to a server that the test started, as its page does."""

    address: str

    def raw(self, path, body=None, **headers):
        url = urlsplit(self.address)
        usual = {"Origin": f"http://{url.netloc}", "Content-Type": "application/json"}
        headers = {name: value for name, value in (usual | headers).items() if value}
        connection = HTTPConnection(url.netloc, timeout=60)
        try:
            method, target = "GET" if body is None else "POST", path
            if not path.startswith("/"):
                target = url.path + path
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            reply = connection.getresponse()
            return reply.status, reply.read()
        finally:
            connection.close()

    def ask(self, path, body=None):
        status, content = self.raw(path, body)
        assert status == 200, content
        return json.loads(content)

    def ready(self):
        return self.when(lambda state: not state["reading"])

    def when(self, holds):
        while not holds(state := self.ask("state")):
            assert not state["error"]
            threading.Event().wait(0.05)
        return state

    def change(self, path, **body):
        """Make a change as a page that is up to date does."""
        return self.ask(path, {"revision": self.ask("state")["revision"], **body})

    def answer(self, name, label):
        marks = None if label is None else [{"label": label}]
        return self.change("answer", answers=[{"name": name, "marks": marks}])


@pytest.fixture(scope="session")
def client_of():
    return Client


@pytest.fixture
def photos(tmp_path):
    """Named by colour and number."""
    (folder := tmp_path / "photos").mkdir()
    for name, colour in COLOURS.items():
        for seed in range(8):
            picture(colour, seed).save(folder / f"{name} {seed}.png")
    return folder


@pytest.fixture
def labeling(photos, tmp_path, colour_model):
    """Runs `label` on the photos, and gives a client."""

    @contextmanager
    def run(output=tmp_path / "labels.csv", folder=photos, **options):
        addresses = queue.Queue()
        options = {"backbone": colour_model, "batch": 4, "on_ready": addresses.put} | options
        thread = threading.Thread(target=fewlabel.label, args=(folder, output), kwargs=options)
        thread.start()
        client = Client(addresses.get(timeout=60))
        try:
            yield client
        finally:
            with suppress(OSError):  # the test has finished it
                client.raw("finish", {})
            thread.join()

    return run


@pytest.fixture
def quick_detector(monkeypatch):
    """The page's detector, cut to a few steps, and showing even its unsure boxes."""
    from fewlabel.tasks.detect import online

    monkeypatch.setattr(online, "_ROUND", online._ROUND.scaled(8))
    for name, value in {
        "_IDLE_ROUNDS": 0,
        "_FIRST_VIEWS": 8,
        "_THRESHOLDS": np.array([0.02]),
        "_FAINT": 0.01,
    }.items():
        monkeypatch.setattr(online, name, value)
