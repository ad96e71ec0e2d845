from playwright.sync_api import expect

from fewlabel.data.read import read_dataset

NAMES = {"red": "red", "green": "<b>green</b>", "blue": "ocean"}


def test_a_person_labels_with_the_keyboard(browser, labeling, tmp_path):
    page, errors, given = browser.new_page(), [], {}
    page.on("pageerror", lambda error: errors.append(error))
    expect.set_options(timeout=30_000)

    def shown():
        name = page.inner_text("#name")
        return name, NAMES[name.removeprefix("photos/").split()[0]]

    def wait_for(saved, skipped=""):
        expect(page.locator("#saved")).to_have_text(f"{saved} saved in labels.csv{skipped}")

    def on_disk():
        return {s.name: s.label for s in read_dataset([tmp_path / "labels.csv"]).train}

    with labeling() as client:
        page.goto(client.address)
        expect(page.locator("#new")).to_be_focused()
        expect(page.locator("#confirm")).to_be_disabled()
        for count in range(1, 5):
            name, given[name] = shown()
            page.keyboard.press("/")
            page.keyboard.type(f"{given[name]}\n")
            wait_for(count)
            assert on_disk() == given
        assert sorted(page.locator("#classes span").all_inner_texts()) == sorted(NAMES.values())
        expect(page.locator("#picture")).to_have_js_property("naturalWidth", 40)

        name, given[name] = shown()
        expect(page.locator("#guess")).to_contain_text(given[name])
        page.keyboard.press("Enter")
        wait_for(5)
        name, label = shown()
        page.keyboard.press("o" if label == "red" else "r")
        wait_for(6)
        expect(page.locator("#right")).to_have_text("50% of the last 2 guesses were right")
        page.keyboard.press("Backspace")
        wait_for(5)
        assert shown() == (name, label) and on_disk() == given
        page.locator("#classes button", has_text=label).click()
        given[name] = label
        wait_for(6)
        page.keyboard.press("Space")
        wait_for(6, ", 1 skipped")

        page.route("**/answer", lambda route: route.abort())
        name, _ = shown()
        page.keyboard.press("Enter")
        expect(page.locator("#problem")).to_contain_text("Not saved")
        page.reload()
        wait_for(6, ", 1 skipped")
        assert shown()[0] == name
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.click("#finish")
        expect(page.locator("#waiting")).to_contain_text("Finished")
    assert on_disk() == given and not errors
