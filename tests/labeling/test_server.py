import io
import os
import random
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from http.client import HTTPException
from urllib.parse import quote, urlsplit

import pytest
from made_up import COLOURS, QUICK, picture, python
from PIL import Image

import fewlabel
from fewlabel.backbones.embedding import Embedder
from fewlabel.data.read import read_dataset
from fewlabel.errors import FewlabelError


def colour(card):
    return card["name"].rpartition("/")[2].split()[0]


def answer_batch(client, state, label=colour):
    for card in state["batch"]:
        state = client.ask("answer", {"name": card["name"], "label": label(card)})
    return state


def test_the_loop_goes_on_after_a_restart_and_train_reads_it(labeling, photos, tmp_path):
    names = {"red": "=1+1", "green": '<b>, "x"', "blue": "고양이"}
    file = photos / "labels.csv"
    with labeling(file) as client:
        state = client.ready()
        assert {colour(card) for card in state["batch"]} == set(COLOURS)
        first = {card["name"] for card in state["batch"]}
        state = answer_batch(client, state, lambda card: names[colour(card)])
        assert all(card["guess"] == names[colour(card)] for card in state["batch"])
        skipped = state["batch"][0]["name"]
        client.ask("answer", {"name": skipped, "label": None})
    assert {sample.name for sample in read_dataset([file]).train} == first
    with labeling(file) as client:
        state, seen = client.ready(), [*first, skipped]
        assert (state["saved"], state["skipped"]) == (4, 1)
        assert client.ask("undo", {})["batch"][0]["name"] == seen.pop()
        while (state := client.ask("state"))["batch"]:
            seen += [card["name"] for card in state["batch"]]
            answer_batch(client, state, lambda card: names[colour(card)])
        assert len(seen) == len(set(seen)) == 24 and state["curve"] == [1] * 20
    trained = fewlabel.train(file, **QUICK).model
    assert trained.predict(picture(COLOURS["red"], 99))[0].label == "=1+1"
    assert set(trained.classes) == set(names.values())


def test_earlier_labels_give_the_first_guesses(labeling, colours, photos):
    with labeling(labeled=colours / "test") as client:
        state = client.ready()
        assert state["saved"] == 0
        assert all(card["guess"] == colour(card) for card in state["batch"])
        assert client.raw(f"image?name={quote('--labeled red/100.png')}")[0] == 404


def test_the_first_batch_comes_before_the_rest_is_embedded(labeling, monkeypatch):
    embed, gate, calls = Embedder.embed, threading.Event(), []

    def slow(self, samples):
        calls.append(len(calls) == 0 or gate.wait(60))
        return embed(self, samples)

    monkeypatch.setattr(Embedder, "embed", slow)
    monkeypatch.setattr("fewlabel.labeling.background_embedder._FIRST", 8)
    monkeypatch.setattr("fewlabel.labeling.background_embedder._STEP", 8)
    with labeling() as client:
        while not (state := client.ask("state"))["batch"]:
            gate.wait(0.05)
        assert (state["embedded"], state["total"]) == (8, 24)
        gate.set()
        assert client.ready()["batch"] == state["batch"]


def test_it_answers_only_its_own_page_about_its_own_images(labeling, photos, tmp_path):
    picture(COLOURS["red"], 0).save(tmp_path / "outside.png")
    with labeling() as client:
        card = client.ready()["batch"][0]
        url, given = urlsplit(client.address), {"name": card["name"], "label": "x"}
        assert url.hostname == "127.0.0.1"
        refused = [
            client.raw("/"),
            client.raw("/wrong/state"),
            client.raw("state", Host=f"example.com:{url.port}", Origin=None),
            client.raw("state", Origin="http://example.com"),
            client.raw("answer", given, Origin=f"http://127.0.0.1:{url.port + 1}"),
            client.raw("answer", given, Origin=None),
        ]
        assert {status for status, _ in refused} == {403}
        for name in (
            "outside.png",
            "photos/../outside.png",
            tmp_path / "outside.png",
            "labels.csv",
        ):
            assert client.raw(f"image?name={quote(str(name))}")[0] == 404
        assert client.raw("server.py")[0] == 404
        for bad in ({"name": "outside.png"}, {"label": " "}, {"label": "a\0"}):
            assert client.raw("answer", given | bad)[0] == 409
        assert client.ask("state")["saved"] == 0
        shown = Image.open(io.BytesIO(client.raw(f"image?name={quote(card['name'])}")[1]))
        assert shown.size == (40, 32)
    with labeling() as other:
        assert urlsplit(other.address).path != url.path


def test_an_answer_counts_only_once_it_is_on_the_disk(labeling, monkeypatch, tmp_path):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    file = tmp_path / "labels.csv"
    with labeling() as client:
        first, second, *_ = ({"name": c["name"], "label": "x"} for c in client.ready()["batch"])
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            status, content = client.raw("answer", first)
        assert status == 409 and b"No space" in content and client.ask("state")["saved"] == 0
        client.ask("answer", first)
        file.write_text(f"Note;Label;Path;model_label\ndark;mended;{first['name']};\n")
        client.ask("answer", second)
    assert [sample.label for sample in read_dataset([file]).train] == ["mended", "x"]
    assert "mended,,dark" in file.read_text("utf-8")


def test_another_file_is_never_replaced(photos, tmp_path):
    (file := tmp_path / "mine.csv").write_text("file,label\nred 0.png,red\n")
    for output, message in ((file, "--labeled"), (tmp_path / "labels", r"\.csv")):
        with pytest.raises(FewlabelError, match=message):
            fewlabel.label(photos, output)
    assert file.read_text() == "file,label\nred 0.png,red\n"


def test_two_rows_for_one_image_are_not_thinned_to_one(photos, tmp_path):
    (file := tmp_path / "joined.csv").write_text("path,label,model_label\na.png,red,\na.png,,\n")
    with pytest.raises(FewlabelError, match="line 3"):
        fewlabel.label(photos, file)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_ends_with_the_summary(photos, tmp_path, colour_model, client_of):
    # A shell has its background jobs ignore the signal, and so their children.
    code = "import signal; signal.signal(2, signal.default_int_handler); import fewlabel.__main__"
    command = ["label", photos, "-o", tmp_path / "labels.csv", "--backbone", colour_model]
    arguments = [sys.executable, "-c", code, *command, "--no-browser", "--device", "cpu"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = client_of(server.stdout.readline().strip())
            client.ask("answer", {"name": client.ready()["batch"][0]["name"], "label": "mine"})
            server.send_signal(signal.SIGINT)
            summary = server.communicate(timeout=60)[0]
        finally:
            server.kill()
    assert server.returncode == 0 and "mine" in summary and "fewlabel train" in summary


def test_stopping_neither_aborts_nor_waits_for_a_backbone_that_is_loading(photos, tmp_path):
    code = f"""
import sys, threading
from fewlabel.api import labeling
from fewlabel.cli.main import main

def loading(*_):
    assert not threading.current_thread().daemon
    threading.Event().wait(60)
    print("waited")

labeling.embedder_for, labeling.serve = loading, lambda *_: None
sys.argv[1:] = ["label", {str(photos)!r}, "-o", "labels.csv"]
main()
"""
    assert python(code, tmp_path).splitlines()[-1].startswith("Next: fewlabel train")


def test_no_saved_answer_is_lost_to_a_kill(photos, tmp_path, colour_model, client_of):
    file, chance, saved = tmp_path / "labels.csv", random.Random(0), {}
    command = ["-m", "fewlabel", "label", photos, "-o", file, "--backbone", colour_model]
    for _ in range(int(os.environ.get("FEWLABEL_KILLS", 3))):
        arguments = [sys.executable, *command, "--no-browser", "--device", "cpu"]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
            try:
                client = client_of(server.stdout.readline().strip())
                state = client.ready()
                assert state["saved"] == len(saved)
                # One image is answered again and again, so that the server is always writing.
                sent = {"name": state["batch"][0]["name"], "label": str(chance.random())}
                client.ask("answer", sent)
                threading.Timer(chance.uniform(0, 0.2), server.kill).start()
                with suppress(OSError, HTTPException):
                    while True:
                        saved[sent["name"]] = sent["label"]
                        sent = sent | {"label": str(chance.random())}
                        client.ask("answer", sent)
            finally:
                server.kill()
        found = {sample.name: sample.label for sample in read_dataset([file]).train}
        assert found in (saved, saved | {sent["name"]: sent["label"]})
        saved = found
