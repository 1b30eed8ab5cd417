"""The <worldloom-player> element on another site, through a keyless gateway."""

import re
import time
from pathlib import Path

import pytest

from tests.player.pages import MARKUP, PHONE
from worldloom import v1

NIGHT = 70  # a mean grey level
PLAYER = "document.querySelector('worldloom-player')"

# Counts what a page has open, and the animation frames that it asks for.
RESOURCES = """
window.opened = [];
for (const name of ["WebSocket", "AudioContext", "VideoDecoder", "AudioDecoder"]) {
  window[name] = class extends window[name] {
    constructor(...given) {
      super(...given);
      opened.push(this);
    }
  };
}
window.stillOpen = () => opened.filter(({ state, readyState }) => state !== "closed" && readyState !== 3).length;
const request = requestAnimationFrame;
window.requested = 0;
window.requestAnimationFrame = (act) => (requested++, request(act));
"""


@pytest.fixture
def visit(game, open_page):
    return lambda url, **context: open_page(url, also=game.url, **context)


def reaches(page, state, selector="worldloom-player"):
    page.wait_for_selector(f'{selector}[state="{state}"]', state="attached")


def outcome(page, call):
    return page.evaluate(f"{PLAYER}.{call}.then(() => 'done', (error) => `${{error.name}} ${{error.reason}}`)")


def test_the_docs_page_plays_renews_its_token_and_stays_out_once_ejected(game, visit):
    text, name = (Path(__file__).parents[2] / "docs" / "browser.md").read_text(), game.world()
    html, script = (re.search(f"```{kind}\n(.*?)```", text, re.DOTALL)[1] for kind in ("html", "js"))
    game.files["/docs.html"] = html.replace("http://127.0.0.1:8642", game.url[:-1]).replace("sessions/ID", name)
    game.files["/game.js"], game.tokens_given = script, 0
    game.token = lambda: game.backend.create_token(name, "player").token
    expiring = game.backend.create_token(name, "player", seconds=1).token
    page = visit(f"{game.origin}/docs.html")
    page.says("#news", "Live")
    page.click("#night")
    page.until(lambda: page.times() and page.picture().mean() < NIGHT)
    page.until(lambda: page.evaluate("sounds.length"))

    time.sleep(1)
    page.evaluate(f"token => {{ {PLAYER}.token = token; {PLAYER}.start(); }}", expiring)
    page.until(lambda: game.tokens_given == 2)
    reaches(page, "playing")
    page.evaluate(f"{PLAYER}.addEventListener('ended', ({{ detail }}) => (window.ending = detail.error.name))")
    game.backend.eject(name)
    page.says("#veil", "You have been removed from this world.")
    assert page.is_hidden("#veil-action") and page.evaluate("ending") == "EjectedError"
    assert outcome(page, "sendEvent('rain')") == "EjectedError EJECTED" and game.tokens_given == 2
    page.evaluate(f"token => {PLAYER}.setAttribute('token', token)", game.token())
    reaches(page, "playing")


def test_two_share_a_page_take_only_their_own_keys_and_leave_nothing_behind(game, visit):
    names = game.world(), game.world()
    page = visit(game.page())
    page.context.add_init_script(RESOURCES)
    page.goto(game.page("<input>", game.element(names[0], "id=first"), game.element(names[1], "id=second")))
    reaches(page, "playing", "#first"), reaches(page, "playing", "#second")
    page.evaluate("taken = []; addEventListener('keydown', (event) => event.defaultPrevented && taken.push(event.key))")
    page.keyboard.press("w")
    page.locator("input").press_sequentially("a wasp")
    assert page.input_value("input") == "a wasp" and not any(each.keys for each in page.controls)

    page.keyboard.press("Tab")
    page.keyboard.press("p")
    page.keyboard.down("ArrowRight")
    page.until(lambda: game.backend.get_world_state(names[0]).pose.yaw)
    page.focus("input")
    page.holds()
    page.keyboard.up("ArrowRight")
    assert page.evaluate("taken") == ["ArrowRight"] and not game.backend.get_world_state(names[1]).pose.yaw

    sockets = page.evaluate("opened.filter((each) => each.url).length")
    page.evaluate("document.body.prepend(second)")  # Moving it is not leaving.
    assert page.evaluate("opened.filter((each) => each.url).length") == sockets == 2
    page.evaluate("window.kept = first; first.remove(); second.remove()")
    page.until(lambda: page.evaluate("stillOpen()") == 0)
    requested = page.evaluate("requested")
    page.wait_for_timeout(200)
    assert page.evaluate("requested") == requested
    page.evaluate("document.body.append(kept)")
    reaches(page, "playing", "#first")


def test_it_keeps_to_its_scopes_and_to_the_backends_pause(game, visit):
    name = game.world()
    page = visit(game.page(game.element(name, scopes=["events"])), **PHONE)
    reaches(page, "playing")
    page.until(lambda: page.evaluate(f"Boolean({PLAYER}.model)"))
    page.focus("worldloom-player")
    page.keyboard.press("w")
    assert page.evaluate(f"{PLAYER}.scopes") == ["events"] and page.locator("#walk").count() == 0
    assert outcome(page, "setPrompt('a desert')") == "AccessError FORBIDDEN"
    assert outcome(page, "sendEvent('rain')") == "done" and page.controls == []

    token = game.backend.create_token(name, "player", scopes=["controls", "pictures"]).token
    page.evaluate(f"token => {{ {PLAYER}.token = token; {PLAYER}.start(); }}", token)
    page.tap("#walk", position={"x": 42, "y": 4})
    page.until(lambda: any(v1.KEY_FORWARD in each.keys for each in page.controls))
    assert outcome(page, "sendPicture(new Blob([new Uint8Array(2 ** 23)]))") == "InvalidRequestError INVALID_ARGUMENT"
    page.until(lambda: page.evaluate(f"{PLAYER}.listStory().then((page) => page.storyEntries[0]?.text)") == "rain")
    assert page.evaluate(f"{PLAYER}.getThumbnail(0).then(createImageBitmap).then(({{ width }}) => width)") == 128

    reaches(page, "playing")
    game.backend.pause_session(name)
    reaches(page, "paused")
    page.wait_for_timeout(500)
    page.tap("#veil-action")
    reaches(page, "playing")


def test_a_world_that_has_ended_goes_on_once_its_cap_is_lifted(game, visit):
    name = game.world(max_seconds=1)
    page = visit(game.page(game.element(name)))
    page.says("#veil", "The end")
    page.evaluate(f"text => {{ {PLAYER}.reword = ({{ error }}) => error && {{ text }}; }}", MARKUP)
    game.backend.update_session(name, max_seconds=600)
    page.evaluate(f"{PLAYER}.start()")
    page.until(lambda: page.times() and page.times()[-1] > 2)
    game.backend.delete_session(name)
    page.says("#veil", MARKUP)


def test_a_page_that_is_set_up_wrongly_says_how(game, visit):
    name = game.world()
    right = game.element(name)
    wrong = {
        "must be like sessions/ID": right.replace(name, "mine"),
        "must be like https://": right.replace('gateway="http', 'gateway="ws'),
        "is not valid": re.sub('token="[^"]*"', 'token="wl_an_api_key"', right),
        "only allows": game.element(name, role="spectator"),
    }
    page = visit(game.page(*wrong.values()))
    for index, cause in enumerate(wrong):
        page.says(f"worldloom-player >> nth={index} >> #veil", cause)
    stranger = visit(game.page(right).replace("localhost", "127.0.0.1"))
    stranger.says("#veil", f"does not serve http://127.0.0.1:{game.site.server_port}; start it with --allow-origin")
