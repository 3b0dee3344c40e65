"""A real `greenroom serve`, and a client for it."""

import base64
import json
import urllib.error
import urllib.request
from contextlib import contextmanager
from typing import NamedTuple


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict

    def json(self):
        return json.loads(self.body)


class _Stay(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_):
        return None


class Server(NamedTuple):
    link: str

    @property
    def url(self):
        return self.link.partition("/?")[0]

    @property
    def token(self):
        return self.link.partition("token=")[2]

    def send(self, path, body=None, **headers):
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        opener = urllib.request.build_opener(_Stay, urllib.request.ProxyHandler({}))
        try:
            reply = opener.open(urllib.request.Request(self.url + path, data, headers))
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return Reply(reply.status, reply.read(), reply.headers)

    def call(self, operation, arguments=None, token=None, release=None):
        path = f"/api/{operation}" + (f"?release={release}" if release else "")
        return self.send(path, arguments or {}, Authorization=f"Bearer {token or self.token}")

    def ok(self, *what, **how):
        reply = self.call(*what, **how)
        assert reply.status == 200, reply.body
        return reply.json()


@contextmanager
def serving(project, *arguments):
    with (project.root.parent / "server.log").open("w+") as log:
        process = project.start("serve", "--port", "0", "--json", *arguments, stderr=log)
        try:
            yield Server(json.loads(process.stdout.readline())["url"])
        finally:
            process.terminate()
            process.communicate(timeout=60)
        log.seek(0)
        assert "Traceback" not in (text := log.read()), text[-4000:]


def upload(name, text):
    return {"name": name, "content": base64.b64encode(text.encode()).decode()}
