"""A public player in front of a server with keys and one slot, as the chart deploys it."""

import hashlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from aiohttp import web

from tests.end_to_end.servers import IMAGE, Server, wait_until, worldloom
from tests.player.pages import MARKUP, Player
from tests.player.test_keyless import attach, post
from worldloom import v1
from worldloom.client import Client
from worldloom.player.users import MAX_WORLDS


@pytest.fixture(scope="module")
def site(tmp_path_factory, moderator):
    folder = tmp_path_factory.mktemp("site")
    key = worldloom("keys", "create", "player", "--keys-file", folder / "keys.json").stdout.split()[0]
    flags = ("--data", folder / "data", "--keys-file", folder / "keys.json", "--slots", 1, "--disconnect-timeout", 0.5)
    flags += ("--moderation-url", moderator.url, "--moderation-frame-seconds", 2)
    server = Server(folder, "serve", *flags).launch()
    site = Player(folder, "--server", server.address, "--api-key", key)
    site.command += ["--public-url", site.url, "--allow-origin", "https://game.example.com"]
    site.key, site.server, site.origin = key, server, site.url.rstrip("/")
    try:
        site.start(), server.wait_ready()
        yield site
    finally:
        site.stop(), server.stop()


class Browser:
    def __init__(self, site, cookies=()):
        self.site, self.http = site, requests.Session()
        self.http.trust_env, self.http.headers["Origin"] = False, site.origin
        self.http.cookies.update(cookies)
        self.post("setup")

    def post(self, method, data=b""):
        response = self.http.post(f"{self.site.url}api/{method}", data)
        assert self.site.key.encode() not in response.content + str(response.headers).encode()
        return response

    def call(self, method, **fields):
        return self.post(method, getattr(v1, f"{method}Request")(**fields).SerializeToString())

    def create(self, request_id="", **fields):
        session = v1.Session(image=IMAGE.read_bytes(), prompt=v1.Prompt(text="a meadow"), **fields)
        return v1.Session.FromString(self.call("CreateSession", session=session, request_id=request_id).content)

    def worlds(self):
        names, token = [], ""
        while True:
            page = v1.ListSessionsResponse.FromString(self.call("ListSessions", page_size=20, page_token=token).content)
            names += [session.name for session in page.sessions]
            if not (token := page.next_page_token):
                return names

    def token(self, name, role):
        return v1.SessionToken.FromString(self.call("CreateSessionToken", name=name, role=role).content).token


def test_the_second_visitor_queues_and_both_outlast_the_server(site, open_page):
    first, second = open_page(site.url).start("meadow"), open_page(site.url)
    assert second.locator("#saved li").count() == 0
    second.click("#example-meadow")
    second.says("#veil", "You are next")
    first.close()
    second.plays()
    site.server.stop()
    second.says("#veil", "Nothing is lost")
    site.server.start()
    second.until(lambda: second.is_hidden("#veil"))
    second.plays()


@pytest.mark.soak
def test_the_players_own_server_has_as_many_slots_as_it_is_given(open_page, tmp_path):
    player = Player(tmp_path, "--data", tmp_path / "data", "--slots", 1).start()
    try:
        first = open_page(player.url).start("meadow")
        first.use("pause")  # It keeps its slot.
        second = open_page(player.url)
        second.click("#example-meadow")
        second.says("#veil", "You are next")
    finally:
        player.stop()


def test_an_image_on_the_command_line_starts_at_once(site, open_page, tmp_path):
    flags = ("--prompt", "night falls", "--server", site.server.address, "--api-key", site.key)
    player = Player(tmp_path, IMAGE, *flags).start()
    try:
        page = open_page(wait_until(lambda: re.search(r"playing at (\S+)", player.log.read_text()))[1])
        page.plays()
        page.until(lambda: page.picture().mean() < 70)
        assert page.text_content("#title") == IMAGE.stem
    finally:
        player.stop()


def test_a_visitor_reaches_only_its_own_worlds(site):
    owner, stranger = Browser(site), Browser(site)
    name, theirs = owner.create("same").name, stranger.create("same").name
    assert owner.create("same").name == name != theirs
    with Client(site.server.address, api_key=site.key) as backend:
        others = backend.create_session(IMAGE, "a backend's").name
    wish = stranger.call(
        "ListSessions", labels=v1.Session.FromString(owner.call("GetSession", name=name).content).labels
    )
    assert [session.name for session in v1.ListSessionsResponse.FromString(wish.content).sessions] == [theirs]
    methods = "GetSession DeleteSession GetWorldState PauseSession RewindSession ForkSession CreateSessionToken"
    for method in (*methods.split(), "GetThumbnail", "ListStoryEntries"):
        assert [stranger.call(method, name=world).status_code for world in (name, others)] == [404, 404], method
    assert owner.call("GetSession", name=name).ok
    for field, reason in (("title", "SESSION_NOT_FOUND"), ("labels", "FORBIDDEN"), ("max_duration", "FORBIDDEN")):
        change = {"session": {"name": name}, "update_mask": {"paths": [field]}}
        assert (stranger if field == "title" else owner).call("UpdateSession", **change).json()["reason"] == reason
    renaming = {"session": {"name": name, "title": "mine", "labels": {"a": "b"}}, "update_mask": {"paths": ["title"]}}
    assert v1.Session.FromString(owner.call("UpdateSession", **renaming).content).title == "mine"
    assert all(owner.call(method, name=name).ok for method in ("GetThumbnail", "ListStoryEntries"))
    assert owner.call("ListUsageRecords").json()["reason"] == "FORBIDDEN"
    assert owner.post("GetSession", b"\xff").json()["reason"] == "INVALID_ARGUMENT"


def test_a_visitor_steers_only_its_own_world_and_only_by_its_description(site):
    owner, stranger = Browser(site), Browser(site)
    name = owner.create().name
    edit = {"description": {"subjects": [{"name": "Troll", "persona": "grumpy"}]}}
    assert stranger.call("SteerSession", name=name, story=edit).status_code == 404
    for other in ({"prompt": {"text": "a desert"}}, {"story": {"event": {"text": "it rains"}}}, {}):
        assert owner.call("SteerSession", name=name, **other).json()["reason"] == "FORBIDDEN"
    assert owner.call("SteerSession", name=name, story=edit).ok
    assert v1.Session.FromString(owner.call("GetSession", name=name).content).description.subjects[0].persona


def test_a_session_token_is_enough_to_learn_the_models_controls(site):
    owner, invited = Browser(site), Browser(site)
    token = owner.token(owner.create().name, v1.ROLE_SPECTATOR)
    (model,) = v1.ListModelsResponse.FromString(invited.call("ListModels").content).models
    assert v1.KEY_JUMP in model.capabilities.keys
    with Client(site.server.address, api_key=token) as client:
        assert "space" in client.list_models()[0].keys


def test_tabs_that_open_together_are_one_visitor_with_every_world(site, open_page):
    page = open_page(f"{site.url}static/logo.svg")
    tabs = [page.context.new_page() for _ in range(2)]
    held = []
    page.context.route("**/api/setup", lambda route: held.append(route), times=2)
    for tab in tabs:
        tab.goto(site.url)
    for number in range(2):  # The second tab's answer comes only after the first has made its world.
        page.until(lambda number=number: len(held) > number)
        assert len(held) == number + 1
        held[number].continue_()
        tabs[number].click("#example-meadow")
        tabs[number].wait_for_url("**/play#*")
    made = {tab.url.partition("#")[2] for tab in tabs}
    for tab in tabs:
        tab.close()
    page.goto(site.url)
    page.wait_for_selector("#saved a")
    assert {link.get_attribute("href").partition("#")[2] for link in page.locator("#saved a").all()} == made


def test_the_cookie_alone_finds_a_visitors_worlds(site):
    """The label's form is stored with worlds, and so cannot change."""
    secret = "5e" * 32
    label = hashlib.sha256(f"{secret} label".encode()).hexdigest()[:32]
    with Client(site.server.address, api_key=site.key) as backend:
        stored = backend.create_session(IMAGE, "a meadow", labels={"player-visitor": label}).name
    first, second = (Browser(site, {"worldloom-visitor": secret}) for _ in range(2))
    made = [first.create().name, second.create().name]
    assert first.worlds() == second.worlds() == [*reversed(made), stored]


def test_the_limit_holds_against_parallel_tabs_and_replicas_and_loses_no_world(site, tmp_path):
    replica = Player(tmp_path, "--server", site.server.address, "--api-key", site.key, "--public-url", site.url)
    replica.key, replica.origin = site.key, site.origin
    replica.start()
    try:
        visitor = Browser(site)
        name, cookies = visitor.create().name, visitor.http.cookies.get_dict()

        def forks(gateways):
            tabs = [Browser(gateway, cookies) for gateway in gateways]
            with ThreadPoolExecutor(len(tabs)) as pool:
                replies = list(pool.map(lambda tab: tab.call("ForkSession", name=name), tabs))
            assert all(reply.ok or reply.json()["reason"] == "TOO_MANY_WORLDS" for reply in replies)
            return [v1.Session.FromString(reply.content).name for reply in replies if reply.ok]

        given = [name, *forks([site] * (MAX_WORLDS + 5))]
        assert len(given) == MAX_WORLDS
        for _ in range(5):
            assert visitor.call("DeleteSession", name=given.pop()).ok
            given += forks([site, replica]) or forks([site])
            assert sorted(visitor.worlds()) == sorted(given) and len(given) == MAX_WORLDS
    finally:
        replica.stop()


def test_a_deleted_world_leaves_none_of_its_visitors_words(site, open_page):
    page = open_page(site.url).start_from(IMAGE, "the orchard of Aunt Ysolde")
    page.click("#share")
    page.wait_for_selector("#sharing[open]")
    spectator = open_page(page.input_value("#link"))
    spectator.says("#title", "the orchard of Aunt Ysolde")
    assert spectator.is_visible("#home")  # Here it leads to the spectator's own worlds.
    name = "sessions/" + page.url.partition("=")[2]
    page.goto(site.url)
    page.click("#saved .remove")
    page.click("#delete")
    page.wait_for_selector("#saved li", state="detached")
    with Client(site.server.address, api_key=site.key) as backend:
        records = wait_until(lambda: [record for record in backend.list_usage() if record.session == name])
    assert all(list(record.labels) == ["player-visitor"] for record in records)


def test_the_page_shows_the_backends_story_and_gets_back_from_a_flagged_frame(site, moderator, open_page, monkeypatch):
    page = open_page(site.url).start("troll")
    with Client(site.server.address, api_key=site.key) as backend:
        backend.send_event("sessions/" + page.url.partition("=")[2], MARKUP, lasting=True)
    page.says("#log .told", MARKUP)
    page.says("#lasting", MARKUP)
    assert page.locator("#lasting button").count() == 0 and "Say to Troll" in page.inner_text("#mode")

    with monkeypatch.context() as patch:
        patch.setattr(moderator, "answer", lambda: web.json_response({"results": [{"flagged": True}]}))
        page.says("#veil", "Moderation has flagged")
    assert not page.evaluate("stage.canvas.getContext('2d').getImageData(0, 0, 128, 64).data.some(Boolean)")
    page.click("#veil-action")
    page.wait_for_selector("#still[aria-busy=false]")
    assert page.evaluate("still.width") == 128
    page.click("#rewind")
    page.plays()


def test_a_visitor_cannot_choose_what_a_world_costs(site):
    world = Browser(site).create(mode=v1.MODE_STEPPED, settings=v1.Settings(memory_budget=200), labels={"a": "b"})
    assert (world.mode, world.settings.memory_budget, "a" in world.labels) == (v1.MODE_REAL_TIME, 24, False)


@pytest.mark.parametrize("path", ["api/setup", "api/ListSessions", "api/ExportVideo"])
def test_other_sites_are_refused(site, player, path):
    for url in (site.url, player.url):
        ask = requests.get if path.endswith("Video") else requests.post
        for origin in (None, "null", "https://other.example", "http://127.0.0.1:1", "https://game.example.com"):
            assert ask(url + path, headers={"Origin": origin}).status_code == 403
        rebound = {"Host": "other.example", "Origin": "http://other.example"}
        assert ask(url + path, headers=rebound).status_code == 421


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--host", "0.0.0.0"], "--public-url"),
        (["--public-url", "https://a.example/play"], "with no path"),
        (["--server", "localhost:1", "--data", "x"], "cannot go with --server"),
        (["--no-page", "--allow-origin", "https://a.example"], "needs --server"),
        (["--server", "localhost:1", "--moderation-url", "http://localhost:1/v1"], "cannot go with --server"),
        (["--server", "localhost:1", "--slots", "2"], "cannot go with --server"),
        (["missing.png"], "missing.png"),
    ],
)
def test_a_bad_flag_is_refused_at_once(flags, cause):
    result = worldloom("play", "--no-open", *flags, timeout=60)
    assert result.returncode and cause in result.stderr and "Traceback" not in result.stderr


def test_a_token_route_never_uses_the_gateways_key(site):
    browser = Browser(site)
    name = browser.create().name
    spectator = browser.token(name, v1.ROLE_SPECTATOR)
    for origin in (site.origin, "https://game.example.com"):
        assert attach(site, name, spectator, origin, v1.ROLE_SPECTATOR) == "attached"
        assert attach(site, name, spectator, origin) == "FORBIDDEN"
        assert post(site, "PauseSession", spectator, origin, name=name).json()["reason"] == "FORBIDDEN"
        for credential in (site.key, None):
            assert attach(site, name, credential, origin) == "UNAUTHENTICATED"
            assert post(site, "GetSession", credential, origin, name=name).json()["reason"] == "UNAUTHENTICATED"
    assert attach(site, name, spectator, "https://other.example", v1.ROLE_SPECTATOR) == 403
