"""The top bar and the keys, a tab that has lost its world, and a page that loads badly."""

import signal
import socket

from worldloom import v1

PATHS_DRAWN = "[...mute.querySelectorAll('use')].filter((icon) => icon.getBoundingClientRect().width).length"
# Notes each state that the view button takes, and the view of each frame.
WATCH_VIEWS = """() => {
  window.presses = [];
  new MutationObserver(() => view.ariaPressed !== presses.at(-1) && presses.push(view.ariaPressed))
    .observe(view, { attributes: true });
  presses.push(view.ariaPressed);
  stage.addEventListener("frame", ({ detail }) => (window.seen = detail.action.perspective));
}"""


def test_the_buttons_show_what_was_chosen_and_leave_the_keys_to_the_world(player, open_page):
    page = open_page(player.url, viewport={"width": 900, "height": 520}).start("meadow")
    page.says("#hints", "←↑→↓")
    page.evaluate(WATCH_VIEWS)
    for view in (v1.PERSPECTIVE_THIRD_PERSON, v1.PERSPECTIVE_FIRST_PERSON) * 2:
        page.click("#view")
        page.until(lambda view=view: page.evaluate("window.seen") == view)
    assert page.evaluate("presses") == ["false", "true", "false", "true", "false"]

    for _ in range(2):
        page.click("#mute")
        assert page.evaluate(PATHS_DRAWN) == 1

    for open_keys in (lambda: page.click("#help"), lambda: page.press("#help", "Enter")):
        open_keys()
        page.wait_for_selector("#keys[open]")
        page.keyboard.press("Escape")
        page.keyboard.down("Space")
        page.holds("KEY_JUMP")
        page.keyboard.up("Space")
        page.holds()
        assert page.is_hidden("#keys")


def test_a_tab_that_has_lost_its_world_takes_no_input_until_it_plays_again(player, open_page):
    first = open_page(player.url).start("meadow")
    first.fill("#words", "night")
    second = open_page(first.url)
    first.says("#veil", "another tab")
    first.until(lambda: first.evaluate("document.activeElement.id") != "words")
    for key in ("Enter", "x", "Enter", "p", "v", "r", "t"):
        first.keyboard.press(key)
    for control in ("#send", "#pause", "#history"):
        box = first.locator(control).bounding_box()
        first.mouse.click(box["x"] + 20, box["y"] + 20)
    second.plays()
    assert first.locator("dialog[open], #log .own, #toasts p, nav [aria-pressed=true]:not(#instant)").count() == 0

    first.click("#veil-action")
    first.plays()
    first.write(" falls")
    first.says("#log .own", "night falls")


def test_the_page_plays_though_each_of_its_requests_fails_once(player, open_page):
    page = open_page(player.url).start("meadow")
    paths = "static/page.js", "static/play.css", "api/setup", "api/CreateSessionToken", "api/token/ListModels"
    failed = []
    for path in paths:
        page.route(f"**/{path}", lambda route: (failed.append(route.request.url), route.abort()), times=1)
    page.reload(wait_until="commit")
    page.wait_for_selector("#view")  # Only the model's description shows it.
    page.plays()
    assert len(failed) == len(paths) and page.evaluate("getComputedStyle(document.body).display") == "grid"


def test_a_page_that_leaves_while_it_connects_leaves_no_traceback(player, open_page):
    headers = f"Host: {player.address}\r\nOrigin: {player.url[:-1]}\r\n"
    upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
    upgrade += f"Sec-WebSocket-Protocol: worldloom.v1\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
    requests = [f"GET /api/{name} HTTP/1.1\r\n{headers}{upgrade}\r\n" for name in ("Play", "ExportVideo")]
    requests.append(f"POST /api/ListModels HTTP/1.1\r\n{headers}Content-Length: 9\r\n\r\n")
    host, port = player.address.split(":")
    before = len(player.log.read_text())
    player.signal_all(signal.SIGSTOP)  # It will find each request with its sender gone.
    try:
        for request in requests:
            with socket.create_connection((host, int(port))) as connection:
                connection.sendall(request.encode())
    finally:
        player.signal_all(signal.SIGCONT)
    open_page(player.url).wait_for_selector("#example-meadow")
    assert "Traceback" not in player.log.read_text()[before:]
