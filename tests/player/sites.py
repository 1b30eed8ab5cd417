"""Another site, with a strict content policy, and the keyless gateway and the router behind its pages."""

import contextlib
import http.server
import threading

from tests.end_to_end.servers import IMAGE, router
from tests.player.pages import Player
from worldloom.client import Client

TYPES = {"html": "text/html; charset=utf-8", "js": "text/javascript"}


class Game:
    """Serves `files` by their paths. A POST is answered by `token()`, and counted."""

    def __init__(self, folder):
        self.files, self.token, self.tokens_given = {}, None, 0
        self.site = http.server.ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.origin = f"http://localhost:{self.site.server_port}"
        self.router = router(folder)  # It has no keys, and so takes a caller without a token for its operator.
        origins = ("--allow-origin", self.origin, "--allow-origin", "https://game.example.com")
        self.gateway = Player(folder, "--server", self.router.address, *origins)
        self.url = self.gateway.url

    @contextlib.contextmanager
    def running(self):
        with self.site, Client(self.router.address) as self.backend:
            threading.Thread(target=self.site.serve_forever, daemon=True).start()
            try:
                self.router.launch(), self.gateway.start(), self.router.wait_ready()
                yield self
            finally:
                self.gateway.stop(), self.router.stop(), self.site.shutdown()

    def world(self, **options):
        return self.backend.create_session(IMAGE, "a meadow", **options).name

    def element(self, name, attributes="", role="player", **options):
        token = self.backend.create_token(name, role, **options).token
        return (
            f'<worldloom-player gateway="{self.url}" session="{name}" token="{token}" {attributes}></worldloom-player>'
        )

    def page(self, *body):
        """Return the address of a page that loads the element."""
        self.files["/index.html"] = (
            f'<script type="module" src="{self.url}worldloom-player.js"></script>{"".join(body)}'
        )
        return f"{self.origin}/index.html"

    def _handler(game):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                self._reply(game.files.get(self.path, ""), TYPES.get(self.path.rpartition(".")[2], "text/plain"))

            def do_POST(self):
                game.tokens_given += 1
                self._reply(game.token(), "text/plain")

            def _reply(self, text, kind):
                sources = f"'self' {game.url}"
                policy = f"default-src 'none'; script-src {sources}; connect-src {sources} ws://{game.gateway.address}"
                self.send_response(200)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Security-Policy", f"{policy}; require-trusted-types-for 'script'")
                self.end_headers()
                self.wfile.write(text.encode())

            def log_message(self, *_):
                pass

        return Handler
