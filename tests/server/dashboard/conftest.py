import pytest
from playwright.sync_api import expect
from server.dashboard.browsing import DESKTOP, chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running, which other tests could not share."""
    with chromium() as started:
        yield started


@pytest.fixture
def screen():
    return DESKTOP


@pytest.fixture
def visit(browser, screen):
    """Opens a page. The test fails on any error in its console but those `allowed`, and any request elsewhere."""
    faults = []
    context = browser.new_context(**screen, timezone_id="UTC")

    def open_page(url, allowed=()):
        page, home = context.new_page(), url.partition("#")[0]

        def logged(message):
            if message.type in ("error", "warning") and not any(each in message.text for each in allowed):
                faults.append(message.text)

        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(home) or faults.append(request.url))
        page.goto(url)
        return page

    yield open_page
    context.close()
    assert faults == []
