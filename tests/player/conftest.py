import asyncio
import shutil
import threading

import pytest
from playwright.sync_api import sync_playwright

from tests.director_endpoint import director_endpoint
from tests.media.speech import ffmpeg, spoken_wav
from tests.moderation_endpoint import moderation_endpoint
from tests.player.pages import Page, Player
from tests.player.sites import Game

CHROMIUM_FLAGS = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """Playwright runs an event loop of its own, so it must be gone before another module's tests."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The player's tests need chromium.")
    speech = tmp_path_factory.mktemp("microphone") / "speech.wav"
    # The file plays from when the microphone opens. Like a person, it waits for the page to say that it listens.
    ffmpeg("-i", "-", "-af", "adelay=1500", speech, given=spoken_wav("May I cross the bridge?"))
    with sync_playwright() as playwright:
        flags = [*CHROMIUM_FLAGS, f"--use-file-for-fake-audio-capture={speech}%noloop"]
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def open_page(browser):
    """Each is another visitor. An uncaught error or a request to another site than `also` fails the test."""
    pages = []

    def open_page(url, also="blob:", **context):
        pages.append(Page(browser.new_context(**{"viewport": {"width": 900, "height": 500}} | context), url, also))
        return pages[-1]

    yield open_page
    for page in pages:
        page.context.close()
    assert [fault for page in pages for fault in page.faults] == []


@pytest.fixture(scope="package")
def director():
    with director_endpoint() as server:
        yield server


@pytest.fixture(scope="package")
def moderator():
    """In a thread, because Playwright's loop has this one."""
    loop, endpoint = asyncio.new_event_loop(), moderation_endpoint()
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    yield asyncio.run_coroutine_threadsafe(endpoint.__aenter__(), loop).result()
    asyncio.run_coroutine_threadsafe(endpoint.__aexit__(None, None, None), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture(scope="package")
def player(tmp_path_factory, director, moderator):
    """With its own server."""
    folder = tmp_path_factory.mktemp("player")
    flags = ("--data", folder / "data", "--seed", 1, "--director-url", director.url, "--recall-model", "off")
    player = Player(folder, *flags, "--moderation-url", moderator.url, "--slots", 16).start()
    yield player
    player.stop()


@pytest.fixture(scope="package")
def game(tmp_path_factory):
    with Game(tmp_path_factory.mktemp("game")).running() as game:
        yield game
