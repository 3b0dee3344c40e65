"""An agent behind HTTP: one that speaks the protocol, or any API by a template and paths."""

from typing import Any
from urllib.parse import quote
from weakref import WeakKeyDictionary

from msgspec.structs import replace
from yarl import URL

from greenroom.models.connection import Connection, read_url
from greenroom.models.credentials import validate_headers
from greenroom.project.folder import CONFIG, Project
from greenroom.spec.cells import from_json
from greenroom.spec.config import HttpConfig, TargetConfig
from greenroom.spec.errors import Invalid
from greenroom.spec.eval import Case, Eval
from greenroom.spec.paths import parse_path
from greenroom.spec.values import dump, plain
from greenroom.targets.play import Play
from greenroom.targets.remote.base import values_of
from greenroom.targets.remote.endpoint import fetch
from greenroom.targets.remote.protocol import ProtocolTarget
from greenroom.targets.remote.streams import Events
from greenroom.targets.remote.templates import Values, fill, fill_text, names_in

_METHODS = ("POST", "PUT", "PATCH", "GET")


class HttpTarget(ProtocolTarget):
    def __init__(
        self, http: HttpConfig, config: TargetConfig, eval: Eval, project: Project
    ) -> None:
        super().__init__(config, eval, project)
        self.paths = self._http = http
        if "[secret " in http.url:
            fix = f"Name the target in {CONFIG}, and run the eval again."
            raise Invalid(f"the credentials in the target's URL were not stored. {fix}")
        server = read_url(http.url, "the target")
        if "{{" in (server.host or ""):
            raise Invalid("a case cannot choose the target's host. Use ${VARIABLE} there.")
        self.title = f"the agent at {server.host_port_subcomponent}"
        self._method = http.method.upper()
        if self._method not in _METHODS:
            raise Invalid(f"the target's method must be one of {', '.join(_METHODS)}.")
        validate_headers(http.headers, server)
        for path in filter(None, (http.reply, http.tool_calls, http.handoff)):
            parse_path(path.removesuffix("?"))
        self._body = _body_template(http.body)
        self._template = [http.url, http.headers, self._body]
        self._is_custom = self._body is not None or self._method == "GET"
        self._used = names_in(self._template)
        if self._is_custom:
            self._note_what_is_not_sent()
        shown = {kind for kind, p in (("tool", http.tool_calls), ("handoff", http.handoff)) if p}
        self.sight = replace(self.sight, kinds=self.sight.kinds | shown)
        self._connection = Connection(server, None, config.max_bytes)
        self._previous = WeakKeyDictionary[Play, Any]()

    def _note_what_is_not_sent(self) -> None:
        if "mocks" not in self._used:
            self.mockable, self.mock_advice = (), "Its `body` has no {{mocks}} to send them in."
        for kind in self.pinned.keys() - self._used:
            self.refuse_pins(f"its `body` has no {{{{{kind}}}}}.")

    def vet(self, case: Case) -> None:
        super().vet(case)
        if self._is_custom:
            self.vet_template(self._template, case)
            if case.history and "messages" not in self._used:
                raise Invalid("the target's template needs {{messages}} to send this.", "history")
        if self._used:
            self._address(values_of(self.sample(case)))

    async def exchange(self, request: Values, play: Play) -> Events:
        values = {"previous": self._previous.get(play)} | values_of(request)
        body = fill(self._body, values) if self._is_custom else request
        data = None if body is None else dump(body)
        events = await fetch(self._connection, self._method, *self._address(values), data)
        if "previous" in self._used:
            self._previous[play] = _merged(events)
        return events

    async def close(self) -> None:
        await self._connection.close()

    def _address(self, values: Values) -> tuple[URL, dict[str, str]]:
        text = fill_text(self._http.url, values, lambda value: quote(value, safe=""))
        if {".", ".."} & set(text.partition("?")[0].split("/")):
            raise Invalid("'.' or '..' in the URL's path would lead to another address.")
        url = URL(text)
        headers = {name: fill_text(value, values) for name, value in self._http.headers.items()}
        validate_headers(headers, url)
        return url, headers


def _body_template(body: Any) -> Any:
    if not isinstance(body, str):
        return plain(body)
    is_one_placeholder = body.startswith("{{") and body.endswith("}}") and body.count("{{") == 1
    if isinstance(parsed := from_json(body), str) and not is_one_placeholder:
        raise Invalid('the target\'s `body` must be JSON. Write it like {text: "{{message}}"}.')
    return parsed


def _merged(events: Events) -> Any:
    """Return a reply as one value. Of a stream's events, the last to give a key wins."""
    if not events.streamed:
        return events.items[0]
    return {k: v for event in events.items if isinstance(event, dict) for k, v in event.items()}
