import pytest


@pytest.fixture
def opened(browser):
    """Opens a report on a phone, offline, and checks what must hold for every one."""
    context = browser.new_context(viewport={"width": 360, "height": 740}, offline=True)

    def open_report(path):
        assert path.stat().st_size < 5_000_000
        page, troubles = context.new_page(), []
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda request: request.url == path.as_uri() or troubles.append(request))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert not troubles
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.locator("script").count() == 0
        return page

    yield open_report
    context.close()
