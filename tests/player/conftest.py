import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.end_to_end.servers import Server
from tests.player.pages import Page

CHROMIUM_FLAGS = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop of its own, so it must be gone before another module's tests."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The player's tests need chromium.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def open_page(browser):
    """Each is another visitor. An uncaught error or a request to another site fails the test."""
    pages = []

    def open_page(url, **context):
        pages.append(Page(browser.new_context(**{"viewport": {"width": 900, "height": 500}} | context), url))
        return pages[-1]

    yield open_page
    for page in pages:
        page.context.close()
    assert [fault for page in pages for fault in page.faults] == []


@pytest.fixture(scope="module")
def player(tmp_path_factory):
    """With its own server."""
    folder = tmp_path_factory.mktemp("player")
    player = Server(folder, "play", "--no-open", "--data", folder / "data", "--seed", 1).start()
    player.url = f"http://{player.address}/"
    yield player
    player.stop()
