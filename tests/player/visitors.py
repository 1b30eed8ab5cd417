"""A visitor of a public player, with worlds that the backend has made for it."""

import hashlib
import io
import secrets

import numpy as np
from PIL import Image

from tests.end_to_end.servers import IMAGE
from worldloom.player.users import VISITOR_LABEL

DAY, NIGHT = 110, 70  # mean grey levels that lie between the two


class Visitor:
    def __init__(self, site, backend, open_page):
        self.site, self.backend, self._open_page, self._secret = site, backend, open_page, secrets.token_hex(32)
        self.labels = {VISITOR_LABEL: hashlib.sha256(f"{self._secret} label".encode()).hexdigest()[:32]}

    def browser(self, **context):
        """Return a page of a new browser that has this visitor's cookie, and has not yet been to the gallery."""
        page = self._open_page(f"{self.site.url}static/logo.svg", **context)
        page.context.add_cookies([{"name": "worldloom-visitor", "value": self._secret, "url": self.site.url}])
        return page

    def address(self, world):
        return f"{self.site.url}play#world={world.name.removeprefix('sessions/')}"

    def create(self, title, **options):
        return self.backend.create_session(IMAGE, "a meadow", title=title, labels=self.labels, **options)

    def fork(self, parent, chunks=None, title=None):
        return self.backend.fork_session(parent, chunks, mode="real_time", title=title, labels=self.labels)

    def worlds(self):
        return list(self.backend.list_sessions(labels=self.labels))


def brightness(locator):
    """Return the mean grey level of what the screen shows there."""
    return np.mean(Image.open(io.BytesIO(locator.screenshot())).convert("RGB"))


def fail(page, pattern, times=1):
    page.route(pattern, lambda route: route.abort(), times=times)
