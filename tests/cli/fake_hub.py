"""A Hub on local ports, which speaks the real one's protocol and can misbehave."""

import hashlib
import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

SIGNATURE = "signature=a%2Fb&expires=1"


def is_large(path):
    return path.endswith(".safetensors")


def hash_of(path, content):
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def in_shards(weights):
    """A safetensors file as two shards and their index, by their names."""
    length = int.from_bytes(weights[:8], "little")
    entries, data = json.loads(weights[8 : 8 + length]), weights[8 + length :]
    entries.pop("__metadata__", None)
    files, places = {}, {}
    for number in (1, 2):
        shard, header, body = f"model-0000{number}-of-00002.safetensors", {}, b""
        for name in sorted(entries)[number - 1 :: 2]:
            begin, end = entries[name]["data_offsets"]
            header[name] = entries[name] | {"data_offsets": [len(body), len(body) + end - begin]}
            body += data[begin:end]
            places[name] = shard
        text = json.dumps(header).encode()
        files[shard] = len(text).to_bytes(8, "little") + text + body
    return files | {"model.safetensors.index.json": json.dumps({"weight_map": places}).encode()}


@dataclass
class Seen:
    port: int
    method: str
    url: str
    headers: dict


class FakeHub:
    """Small files redirect within the first port, and large ones to a second, as to a CDN."""

    def __init__(self):
        self.commits = {}  # The files of each.
        self.revisions = {}  # By repository: commits by their names.
        self.tokens = set()
        self.private, self.gated = set(), set()
        self.moved = {}  # New names of repositories.
        self.errors = []  # For the next requests to the Hub: (status, headers).
        self.faults = []  # For the next large downloads.
        self.seen = []
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage = (f"http://127.0.0.1:{s.server_port}" for s in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.resume.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit] = files
        self.revisions.setdefault(repository, {}).update({revision: commit, commit: commit})
        return commit

    def downloads(self):
        """The requests that reached the second port."""
        return [seen for seen in self.seen if seen.port == self.servers[1].server_port]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, headers=(), body=b"", send=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:send])

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.seen.append(Seen(self.server.server_port, self.command, self.path, dict(self.headers)))
        steps = [unquote(step) for step in url.path.split("/")[1:]]
        if steps[0] != "stored":
            self.resolve(hub, "/".join(steps[:2]), steps[3], "/".join(steps[4:]))
        elif url.query != SIGNATURE:
            self.reply(403)
        else:
            self.send_file(hub, steps[1], "/".join(steps[2:]))

    do_HEAD = do_GET

    def resolve(self, hub, repository, revision, path):
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        commit = hub.revisions.get(repository, {}).get(revision)
        if hub.errors:
            self.reply(*hub.errors.pop(0))
        elif token and token not in hub.tokens:
            self.reply(401)
        elif repository in hub.moved:
            moved = self.path.replace(repository, hub.moved[repository])
            self.reply(308, {"Location": hub.url + moved})
        elif repository not in hub.revisions or (repository in hub.private and not token):
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif repository in hub.gated:
            self.reply(403, {"X-Error-Code": "GatedRepo"})
        elif not commit:
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif path not in hub.commits[commit]:
            self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            content = hub.commits[commit][path]
            stored = f"/stored/{commit}/{self.path.split('/', 5)[5]}?{SIGNATURE}"
            facts = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{hash_of(path, content)}"'}
            if is_large(path):
                facts |= {"X-Linked-Size": len(content), "Location": hub.storage + stored}
                self.reply(302, facts)
            else:
                self.reply(307, facts | {"Location": stored})

    def send_file(self, hub, commit, path):
        content = hub.commits[commit][path]
        fault = hub.faults.pop(0) if is_large(path) and hub.faults else None
        headers = {"ETag": f'W/"{hash_of(path, content)}"', "X-Repo-Commit": commit}
        first = int(self.headers.get("Range", "bytes=0-")[6:-1]) if fault != "no range" else 0
        if first:
            headers["Content-Range"] = f"bytes {first}-{len(content) - 1}/{len(content)}"
        body = content[first:]
        if fault == "fail":
            self.reply(503, {"Retry-After": 0}, b"an error page")
            return
        if fault == "damage":
            body = body[:-1] + bytes([body[-1] ^ 1])
        send = len(body) * 2 // 5 if fault in ("cut", "stall", "pause") else None
        self.reply(206 if first else 200, headers, body, send)
        if fault in ("stall", "pause"):
            hub.stalled.set()
            hub.resume.wait()
        if fault == "pause":
            self.wfile.write(body[send:])
