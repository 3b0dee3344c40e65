"""How the code that calls `interrupt()` reads the resume value, from its syntax tree.

`interrupt()` has no protocol of its own: one graph tests the value for truth, another compares it
with "yes", a third reads a key. A value of the wrong form can make a rejection read as approval.
"""

import ast
import gc
import linecache
import threading
from collections import ChainMap, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from itertools import islice
from traceback import walk_tb
from types import CodeType, FrameType
from typing import Any

KeyPath = tuple[str, ...]
_TEXT_METHODS = frozenset({"lower", "upper", "casefold", "strip", "lstrip", "rstrip", "title"})
_CONDITIONS = (ast.If, ast.IfExp, ast.While, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Match)
_UNKNOWN_CONSTANT = object()  # spells no decision, so the eval must give the resume value
_PARSE_LOCK = threading.Lock()
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.Module)


@dataclass
class ValueUsage:
    """What is done with the resume value, or with one of its keys."""

    literals: list[Any] = field(default_factory=list)  # that it is compared with
    is_truth_tested: bool = False
    is_text: bool = False  # a method of `str` is called on it


@dataclass
class ResumeUsage:
    by_key_path: dict[KeyPath, ValueUsage] = field(default_factory=lambda: defaultdict(ValueUsage))
    is_ignored: bool = False


def analyze_resume_usage(signal: BaseException) -> ResumeUsage:
    """Return how the callers of the `interrupt()` that raised `signal` use its result."""
    call_sites = []
    traceback = signal.__traceback__
    for frame, _ in walk_tb(traceback):
        assert traceback
        call_sites.append((frame, traceback.tb_lasti))
        traceback = traceback.tb_next
    usage = ResumeUsage()
    for frame, instruction_offset in reversed(call_sites[:-1]):
        tracker = _UsageTracker(frame, usage)
        call = tracker.find_call(frame.f_code, instruction_offset)
        if call is None or not tracker.track_expression(call, ()):
            break
    return usage


@lru_cache(maxsize=32)
def _map_parents(source: str) -> dict[ast.AST, ast.AST]:
    # Python 3.11 raises SystemError if a collection lets another thread parse meanwhile.
    with _PARSE_LOCK:
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            nodes = ast.walk(ast.parse(source))
        finally:
            if was_collecting:
                gc.enable()
    return {child: node for node in nodes for child in ast.iter_child_nodes(node)}


class _UsageTracker:
    def __init__(self, frame: FrameType, usage: ResumeUsage) -> None:
        filename = frame.f_code.co_filename
        self._variables = ChainMap(dict(frame.f_locals), frame.f_globals)
        linecache.checkcache(filename)
        try:
            self._parents = _map_parents("".join(linecache.getlines(filename)))
        except SyntaxError:
            self._parents = {}
        self._usage = usage
        self._visited_names: set[ast.AST] = set()

    def find_call(self, code: CodeType, instruction_offset: int) -> ast.AST | None:
        position = next(islice(code.co_positions(), instruction_offset // 2, None))
        for node in self._parents:
            is_call = isinstance(node, ast.Call | ast.Await)
            if is_call and position[1::2] == (node.end_lineno, node.end_col_offset):  # type: ignore[attr-defined]
                return node
        return None

    def track_expression(self, node: ast.AST, path: KeyPath) -> bool:
        """Record the uses of `node`, whose value is at `path`. Return whether it is returned."""
        parent, usages = self._parents[node], self._usage.by_key_path
        match parent:
            case ast.Return() | ast.Lambda():
                return not path
            case ast.Expr():
                self._usage.is_ignored = isinstance(node, ast.Call) and not usages
            case ast.Await():
                return self.track_expression(parent, path)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                return self._track_variable(parent, name, path)
            case ast.NamedExpr(target=ast.Name(id=name)):
                return self.track_expression(parent, path) | self._track_variable(
                    parent, name, path
                )
            case ast.Subscript(slice=ast.Constant(value=str(key))) if parent.value is node:
                return self._track_key(parent, (*path, key))
            case ast.Attribute(attr=name):
                return self._track_method(self._parents[parent], name, path)
            case ast.Call(func=ast.Name(id="str")):
                return self.track_expression(parent, path)
            case ast.Compare():
                operands = (item for item in (parent.left, *parent.comparators) if item is not node)
                usages[path].literals += (v for item in operands for v in self._iter_literals(item))
            case ast.Match():
                patterns = (item for case in parent.cases for item in ast.walk(case.pattern))
                for pattern in patterns:
                    if isinstance(pattern, ast.MatchValue):
                        usages[path].literals += self._iter_literals(pattern.value)
                    elif isinstance(pattern, ast.MatchSingleton) and pattern.value is not None:
                        usages[path].literals.append(pattern.value)
            case ast.BoolOp() | ast.IfExp() if getattr(parent, "test", None) is not node:
                return self.track_expression(parent, path)
            case ast.If() | ast.IfExp() | ast.While() | ast.Assert() | ast.UnaryOp(op=ast.Not()):
                usages[path].is_truth_tested = True
            case ast.Call(func=ast.Name(id="bool")):
                usages[path].is_truth_tested = True
            case ast.Call(func=ast.Name(id="isinstance" | "len" | "type" | "hasattr")):
                pass
            case ast.Call() if isinstance(self._parents[parent], _CONDITIONS):
                usages[path].literals.append(_UNKNOWN_CONSTANT)  # as in `if is_denied(answer)`
        return False

    def _track_key(self, node: ast.AST, path: KeyPath) -> bool:
        self._usage.by_key_path.setdefault(path, ValueUsage())
        return self.track_expression(node, path)

    def _track_method(self, call: ast.AST, name: str, path: KeyPath) -> bool:
        match name, call:
            case "get", ast.Call(args=[ast.Constant(value=str(key)), *_]):
                return self._track_key(call, (*path, key))
            case "startswith", ast.Call(args=[prefix]):
                self._usage.by_key_path[path].literals += self._iter_literals(prefix)
            case _, ast.Call() if name in _TEXT_METHODS:
                self._usage.by_key_path[path].is_text = True
                return self.track_expression(call, path)
        return False

    def _track_variable(self, assignment: ast.AST, name: str, path: KeyPath) -> bool:
        scope = assignment
        while not isinstance(scope, _FUNCTIONS):
            scope = self._parents[scope]
        is_returned = False
        for node in ast.walk(scope):
            is_read = isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            if is_read and node.id == name and node not in self._visited_names:  # type: ignore[attr-defined]
                self._visited_names.add(node)
                is_returned |= self.track_expression(node, path)
        return is_returned

    def _iter_literals(self, node: ast.AST) -> Iterator[Any]:
        """Yield the constants in `node`, with names resolved as they were at the interrupt."""
        if isinstance(node, ast.Tuple | ast.List | ast.Set):
            for element in node.elts:
                yield from self._iter_literals(element)
            return
        value = self._resolve_value(node)
        is_collection = isinstance(value, tuple | list | set | frozenset)
        for item in sorted(value, key=str) if is_collection else [value]:
            if isinstance(item, Enum):
                yield item.value if isinstance(item, str) else _UNKNOWN_CONSTANT
            elif item is not None:
                yield item if isinstance(item, str | int | float) else _UNKNOWN_CONSTANT

    def _resolve_value(self, node: ast.AST) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._variables.get(name, _UNKNOWN_CONSTANT)
            case ast.Attribute(value=owner_node, attr=name):
                return getattr(self._resolve_value(owner_node), name, _UNKNOWN_CONSTANT)
        return _UNKNOWN_CONSTANT
