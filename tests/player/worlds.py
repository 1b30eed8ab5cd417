"""Worlds for the Story panel's tests. They stay paused, which takes no CPU time."""

import json

from tests.director_endpoint import completion
from worldloom import v1


def paused(page):
    page.use("pause")
    page.says("#state", "Paused")
    return page


def name_of(page):
    return "sessions/" + page.url.partition("world=")[2].partition("&")[0]


def gateway_call(page, method, **fields):
    """Make one of the page's own calls behind its back, as another tab could."""
    origin, request = page.url.partition("/play")[0], getattr(v1, f"{method}Request")(name=name_of(page), **fields)
    reply = page.request.post(f"{origin}/api/{method}", data=request.SerializeToString(), headers={"Origin": origin})
    assert reply.ok, reply.text()
    return reply.body()


def description_of(page):
    return v1.Session.FromString(gateway_call(page, "GetSession")).description


def reply(line, event="", **more):
    return completion(json.dumps({"line": line, "event": event, "facts": [], **more}))


def send(page, mode, text):
    page.select_option("#mode", label=mode)
    page.fill("#words", text)
    page.click("#send")
    page.wait_for_selector("#log .pending", state="detached")


def conversation(page):
    """The log's lines, without what it says about the model and its speed."""
    lines = page.locator("#log li:nth-child(n + 3):not(.DIRECTOR_SLOW)").all_inner_texts()
    return [" ".join(line.split()) for line in lines if "will run slow" not in line]


def chips(page):
    return page.locator("#lasting span").all_inner_texts()
