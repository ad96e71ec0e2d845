"""Whole jobs in a real browser."""

import csv

import numpy as np
import pytest
from made_up import COLOURS
from playwright.sync_api import expect

from fewlabel.data.read import read_dataset

NAMES = {"red": "paper cup", "green": "<b>green</b>", "blue": "7up"}


class Person:
    """Waits until the page is ready, as someone who looks at it does."""

    def __init__(self, page, file):
        self.page, self.file = page, file

    def looks(self):
        expect(self.page.locator("main [aria-busy=false]")).to_be_visible()

    def shown(self):
        self.looks()
        name = self.page.inner_text("#file")
        return name, colour_of(name)

    def saved(self, count):
        expect(self.page.locator("#saved")).to_contain_text(f"{count} saved")

    def opens(self, screen):
        self.page.click(f"[data-screen={screen}]")

    def on_disk(self):
        return {s.name: s.labels for s in read_dataset([self.file]).train}


def colour_of(name):
    return name.removeprefix("photos/").split()[0]


@pytest.fixture
def person(browser, tmp_path):
    page, errors = browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", lambda error: errors.append(error))
    page.set_default_timeout(120_000)
    expect.set_options(timeout=120_000)
    yield Person(page, tmp_path / "labels.csv")
    page.close()
    assert not errors


def test_classes_from_the_first_name_to_the_report(person, labeling, tmp_path):
    page, keys, given = person.page, person.page.keyboard, {}
    with labeling() as client:
        page.goto(client.address)
        for count in range(1, 5):  # each name is typed as the first was, with no click
            name, colour = person.shown()
            given[name] = (NAMES[colour],)
            keys.type(f"{NAMES[colour]}\n")
            person.saved(count)
            if count == 3:
                assert set(given.values()) == {(name,) for name in NAMES.values()}
        assert person.on_disk() == given

        name, colour = person.shown()
        page.locator("#classes button", has_text=NAMES[colour]).dblclick(delay=200)
        given[name] = (NAMES[colour],)
        person.saved(5)
        name, colour = person.shown()
        assert person.on_disk() == given
        keys.type("pap\n")
        person.saved(6)
        assert person.on_disk()[name] == ("paper cup",)
        page.focus("#undo")
        keys.press("Enter")
        person.saved(5)
        assert person.shown()[0] == name
        keys.press("Enter")  # it confirms the guess, and does not undo again
        given[name] = (NAMES[colour],)
        person.saved(6)

        person.opens("classes")
        page.get_by_label("Name of 7up").fill("blue")
        keys.press("Enter")
        expect(page.get_by_label("Name of blue")).to_be_visible()
        person.opens("grid")
        person.looks()
        tiles = page.locator(".tile")
        unticked, count = tiles.first.get_attribute("title"), 5 + tiles.count()
        tiles.first.click()
        keys.press("Enter")
        person.saved(count)
        found = person.on_disk()
        assert unticked not in found
        assert all(found[n] == ((NAMES | {"blue": "blue"})[colour_of(n)],) for n in found)

        person.opens("gallery")
        name = next(name for name in given if colour_of(name) == "red")
        page.get_by_title(name).click()
        person.looks()
        key = page.locator("#classes button", has_text="blue").locator("kbd").inner_text()
        page.dispatch_event("body", "keydown", {"key": "é", "code": f"Digit{key}"})
        expect(page.locator(".tile.doubtful").first).to_have_attribute("title", name)
        assert person.on_disk() == found | {name: ("blue",)}
        keys.press("Control+z")
        expect(page.get_by_title(name)).to_have_text("paper cup")
        assert person.on_disk() == found

        person.opens("one")
        name, _ = person.shown()
        page.route("**/answer", lambda route: route.abort())
        keys.press("Enter")
        expect(page.locator("#problem")).to_contain_text("Not saved")
        assert person.shown()[0] == name

        person.opens("finish")
        page.click("#train")
        expect(page.locator("iframe, button:text('Try again')")).to_be_visible(timeout=600_000)
        expect(page.frame_locator("iframe").locator("body")).to_contain_text("paper cup")
        expect(page.frame_locator("iframe").locator("a.private")).to_have_count(0)
        page.click("#stop")
        expect(page.locator("body")).to_contain_text("Finished")
    with (tmp_path / "labels-predictions.csv").open(encoding="utf-8-sig") as file:
        assert len({row["path"] for row in csv.DictReader(file)} - set(found)) == 24 - len(found)
    assert person.on_disk() == found


def test_several_labels_among_forty_classes(person, labeling):
    page, classes = person.page, [f"kind {number}" for number in range(40)]
    with labeling(task="multilabel", classes=classes) as client:
        page.goto(client.address)
        first, _ = person.shown()
        expect(page.locator("#classes button").nth(39)).to_be_in_viewport(ratio=1)
        for key in ("1", "Shift+Digit2", "3", "3", "Enter"):
            page.keyboard.press(key)
        person.saved(1)
        second, _ = person.shown()
        page.keyboard.press("Enter")
        person.saved(2)
        person.looks()
        page.keyboard.press("Space")
        expect(page.locator("#saved")).to_contain_text("1 skipped")
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert person.on_disk() == {first: ("kind 0", "kind 11"), second: ()}


def test_a_description_finds_images_and_names_give_guesses(person, labeling, monkeypatch):
    """Colours stand in for the text-image space."""
    from fewlabel.api import labeling as api
    from fewlabel.labeling import background_embedder, text_search

    def embed(texts):
        return np.array([[name in text for name in COLOURS] for text in texts], np.float32)

    def add(self, samples):
        real_add(self, samples)
        return embed([sample.name.rpartition("/")[2] for sample in samples])

    real_add, real_embedder = background_embedder.CandidatePool.add, api._embedder
    with labeling(classes=["red", "green"]) as client:
        assert not client.ready()["guessing"]
        monkeypatch.setattr(text_search, "embed_texts", embed)
        monkeypatch.setattr(background_embedder.CandidatePool, "add", add)
        monkeypatch.setattr(background_embedder, "_text_columns", lambda _: np.arange(3))
        monkeypatch.setattr(api, "_embedder", lambda *given: real_embedder(*given[:3], False))
        (page := person.page).goto(client.address)
        person.opens("grid")
        page.get_by_text("Search and guess by name").click()
        expect(page.locator("h2", has_text="Are these all")).to_be_visible()
        page.fill("#search", "something blue")
        page.keyboard.press("Enter")
        expect(page.locator("h2", has_text="Like")).to_be_visible()
        person.looks()
        page.locator(".tile").first.click()
        page.locator(".tile").nth(7).click(modifiers=["Shift"])
        page.keyboard.type("sky\n")
        expect(page.locator("#accept")).to_contain_text("8 images: sky")
        page.keyboard.press("Enter")
        person.saved(8)
    assert person.on_disk() == {f"photos/blue {number}.png": ("sky",) for number in range(8)}


def test_boxes_are_drawn_changed_and_then_proposed(person, labeling, quick_detector):
    page, keys = person.page, person.page.keyboard

    def place(x, y):
        script = "(svg, [x, y]) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM()).toJSON()"
        point = page.locator("#canvas").evaluate(script, [x, y])
        return point["x"], point["y"]

    def drag(x1, y1, x2, y2):
        page.mouse.move(*place(x1, y1))
        page.mouse.down()
        page.mouse.move(*place(x2, y2), steps=2)
        page.mouse.up()

    with labeling(task="detect") as client:
        page.goto(client.address)
        first, _ = person.shown()
        drag(4, 4, 14, 12)
        keys.type("nut\n")
        expect(page.locator("#canvas text")).to_have_text("nut")
        drag(9, 8, 11, 9)  # moves it
        drag(16, 13, 18, 20)  # and then its corner
        drag(38, 30, 25, 20)
        keys.type("bolt\n")
        expect(page.locator("#canvas text")).to_have_text(["nut", "bolt"])
        page.mouse.click(*place(30, 25), button="right")
        expect(page.locator("#accept")).to_contain_text("1 box")
        keys.press("Control+z")
        page.get_by_label("Zoom in").click()
        drag(20, 8, 28, 14)
        keys.press("Delete")
        keys.press("Enter")
        person.saved(1)
        (sample,) = read_dataset([person.file]).train
        assert (sample.name, sample.labels) == (first, ("nut", "bolt"))
        expected = np.array([[6, 5, 18, 20], [25, 20, 38, 30]])
        assert sample.annotation.boxes == pytest.approx(expected, abs=0.2)

        client.when(lambda state: state["next"][0]["guess"] and not state["learning"])
        page.reload()
        second, _ = person.shown()
        expect(page.locator(".box.guess").first).to_be_attached()
        assert list(person.on_disk()) == [first]  # a guess is no answer
        page.get_by_label("Guesses").fill("0")
        expect(page.locator("#accept")).to_contain_text("Mark as empty")
        keys.press("Enter")
        person.saved(2)
    assert person.on_disk()[second] == ()
