"""A hub on loopback whose branch can move and whose answers can fail, which the real one's cannot be made to."""

import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    """Every repository has the same history."""

    def __init__(self, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        self.url = f"http://{host}:{self.server_port}"
        self.commits, self.refs = {}, {}
        self.refused = None  # a pattern of the paths that fail
        self.asked, self.sent = [], []  # paths, and the names of files
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def push(self, files):
        commit = self.refs["main"] = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit] = files
        return commit


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.asked.append(path)
        parts = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/([^/]+)/?(.*)", path)
        if not parts or (hub.refused and re.search(hub.refused, path)):
            return self.answer(403)
        repository, kind, revision, name = parts.groups()
        commit = hub.refs.get(revision, revision)
        if (files := hub.commits.get(commit)) is None:
            return self.answer(404, headers={"X-Error-Code": "RevisionNotFound"})
        digests = {name: hashlib.sha1(text.encode()).hexdigest() for name, text in files.items()}
        if kind == "resolve":
            hub.sent += [name] * (self.command == "GET")
            return self.answer(200, files[name], {"X-Repo-Commit": commit, "ETag": f'"{digests[name]}"'})
        info = {"id": repository, "sha": commit, "siblings": [{"rfilename": name} for name in files]}
        tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": digests[name]} for name in files]
        return self.answer(200, json.dumps(tree if kind == "tree" else info))

    do_HEAD = do_GET

    def answer(self, status, text="", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
