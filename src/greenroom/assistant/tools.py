"""The operations as tools for someone else's assistant, whose context is small and paid for."""

from functools import cache
from typing import Any, NamedTuple

import msgspec

from greenroom.spec.errors import UsageError, suggest
from greenroom.spec.values import dump
from greenroom.workspace.base import Workspace
from greenroom.workspace.operations import Operation, operations

# Accounts, keys and addresses are left to people.
_AS_THEY_ARE = """add_cases add_template case_history create_release delete_case delete_eval
    describe_target draft_cases drop_release duplicate_eval estimate_run explain_run list_cases
    list_releases list_routines list_runs list_scorecards list_templates list_traces merge_release
    release_status remove_routine rename_eval rescore_run resume_run run_routine save_routine
    start_run stop_run tag_eval try_case"""
_NAMES = {name: name for name in _AS_THEY_ARE.split()} | {
    "list_evals": "eval_overview",
    "read_eval": "get_eval",
    "create_eval": "save_eval",
    "edit_eval": "change_eval",
    "edit_case": "save_case",
    "lint_evals": "lint",
    "read_run": "get_run",
    "read_results": "list_results",
    "read_trace": "get_trace",
    "read_trends": "trends",
    "read_quota": "get_quota",
    "compare_runs": "compare",
    "capture_trace": "capture",
}
_OVERWRITING = {"edit_eval", "edit_case", "rename_eval", "tag_eval", "save_routine"}
# What these return may be sent back as an edit, so it is whole or refused, and never cut.
_WHOLE = {"read_eval", "list_cases", "draft_cases"}
_BOOKKEEPING = ("files", "basis", "digests", "sight", "played", "judged")
_PAGE = 10
_MOST_BYTES = 40_000
_RELEASE = {"type": "string", "description": "Act in this release."}
_OFFSET = {"type": "integer", "minimum": 0, "default": 0}
_LIMIT = {"type": "integer", "minimum": 1, "maximum": 100, "default": _PAGE}


class _Page(msgspec.Struct):
    offset: int = 0
    limit: int = _PAGE
    release: str | None = None


class Tool(NamedTuple):
    name: str
    operation: Operation

    @property
    def is_destructive(self) -> bool:
        return self.operation.destructive or self.name in _OVERWRITING

    @property
    def _own(self) -> tuple[str, ...]:
        return self.operation.arguments.__struct_fields__

    @property
    def _is_paged(self) -> bool:
        is_list = getattr(self.operation.returns, "__origin__", None) is list
        return "offset" in self._own or (is_list and not self.operation.changes)

    @property
    def schema(self) -> dict[str, Any]:
        [whole], parts = msgspec.json.schema_components([self.operation.arguments])
        schema = parts.pop(whole["$ref"].rpartition("/")[2])
        schema["properties"] |= {"release": _RELEASE}
        schema["properties"] |= {"offset": _OFFSET, "limit": _LIMIT} if self._is_paged else {}
        if self.name == "create_eval":
            del schema["properties"]["version"]
        return dict(schema) | ({"$defs": parts} if parts else {})

    def call(self, workspace: Workspace, given: dict[str, Any]) -> dict[str, Any]:
        workspace.caller.require(self.operation.role, self.name.replace("_", " "))
        try:
            page = msgspec.convert(given, _Page)
        except ValueError as error:
            raise UsageError(f"the arguments of {self.name} are wrong: {error}.") from None
        if page.offset < 0 or not 0 < page.limit <= 100:
            raise UsageError("offset starts at 0, and limit is from 1 to 100.")
        view = workspace.view(page.release or workspace.release)
        ours = {"release", *(("offset", "limit") if self._is_paged else ())}
        arguments = {k: v for k, v in given.items() if k not in ours}
        # One more than a page is fetched, to tell whether there is another.
        skipped = 0 if "offset" in self._own else page.offset
        paging = {"offset": page.offset, "limit": skipped + page.limit + 1, "release": page.release}
        arguments |= {key: value for key, value in paging.items() if key in self._own}
        if self.name == "create_eval":
            arguments.pop("version", None)
        result = self.operation.function(view, **self.operation.read(dump(arguments)))
        reply = msgspec.json.decode(view.home.secrets.dump(result))
        if not isinstance(reply, dict):
            reply = {"rows": reply} if isinstance(reply, list) else {"done": True}
        if self._is_paged:
            rows = reply["rows"][skipped:]
            after = page.offset + page.limit if rows[page.limit :] else None
            reply |= {"rows": rows[: page.limit], "next_offset": after}
        return self._small(reply)

    def _small(self, reply: dict[str, Any]) -> dict[str, Any]:
        if "version" in reply and len(reply["data"].get("cases") or ()) > _PAGE:  # an eval's file
            del reply["data"]["cases"]
            reply["note"] = "Its cases are left out. Page through them with list_cases."
        if self.name == "draft_cases" or (self.name in _WHOLE and len(dump(reply)) <= _MOST_BYTES):
            return reply
        for text, items in () if self.name in _WHOLE else ((2000, 40), (400, 12), (100, 4)):
            if len(dump(cut := _cut(reply, text, items, 0))) <= _MOST_BYTES:
                return dict(cut)
        raise UsageError("the reply would be too large. Ask for less, with a smaller limit.")


def _cut(value: Any, text: int, items: int, depth: int) -> Any:
    """Shorten long texts and inner lists, saying so. The rows of a page are all kept."""
    if isinstance(value, str) and value[text:]:
        return f"{value[:text]}… ({len(value) - text:,} more characters)"
    if isinstance(value, list):
        kept = [_cut(item, text, items, depth + 1) for item in value[: items if depth else None]]
        return kept + [f"… ({len(value) - len(kept):,} more)"] * (len(kept) < len(value))
    if isinstance(value, dict):
        noise = _BOOKKEEPING if {"digests", "played"} & value.keys() else ()
        return {
            key: _cut(item, text, items, depth + (key != "rows"))
            for key, item in value.items()
            if key not in noise
        }
    return value


@cache
def tools() -> dict[str, Tool]:
    return {name: Tool(name, operations()[source]) for name, source in sorted(_NAMES.items())}


def call_tool(workspace: Workspace, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if name not in tools():
        raise UsageError(f"there is no tool '{name}'. {suggest(name, tools())}")
    return tools()[name].call(workspace, arguments)
