"""Finding, in source code, the tools and agents that a factory builds only when it is called."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

# Calls whose positional list arguments hold tools. Any call may also have `tools=[…]`.
_TOOL_LIST_CALLS = frozenset(
    {"ToolNode", "FunctionToolset", "bind_tools", "create_agent", "create_react_agent"}
)
_TOOL_FACTORIES = frozenset({"tool", "tool_plain", "function_tool", "from_function", "Tool"})
_NAME_KEYWORDS = ("name", "name_override", "tool_name")


@dataclass
class SourceNames:
    tools: set[str] = field(default_factory=set)
    nodes: set[str] = field(default_factory=set)
    mentioned: set[str] = field(default_factory=set)  # every function name and string literal
    imports: set[str] = field(default_factory=set)  # dotted names


def scan_sources(paths: Iterable[Path]) -> SourceNames:
    names = SourceNames()
    listed_names: set[str] = set()
    plain_function_names: set[str] = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                names.mentioned.add(node.name)
                tool_names = list(_iter_decorated_tool_names(node))
                names.tools.update(tool_names)
                if not tool_names:
                    plain_function_names.add(node.name)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                names.mentioned.add(node.value)
            elif isinstance(node, ast.Call):
                _add_named_part(node, names)
                listed_names.update(_iter_listed_tool_names(node))
            elif isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names.imports.update(prefix + alias.name for alias in node.names)
    names.tools |= listed_names & plain_function_names
    return names


def _iter_decorated_tool_names(function: ast.FunctionDef | ast.AsyncFunctionDef) -> Iterator[str]:
    for decorator in function.decorator_list:
        if isinstance(decorator, ast.Call) and _get_name(decorator.func) in _TOOL_FACTORIES:
            yield _get_literal_name(decorator) or function.name
        elif _get_name(decorator) in _TOOL_FACTORIES:
            yield function.name


def _add_named_part(call: ast.Call, names: SourceNames) -> None:
    callee = _get_name(call.func)
    if callee in ("Agent", "add_node"):
        # The first argument of Pydantic AI's Agent is a model, such as "openai:NAME".
        name = _get_literal_name(call)
        if name and ":" not in name:
            names.nodes.add(name)
    elif callee in _TOOL_FACTORIES or callee in ("as_tool", "FunctionTool"):
        name = _get_literal_name(call) or (_get_name(call.args[0]) if call.args else None)
        if name:
            names.tools.add(name)


def _iter_listed_tool_names(call: ast.Call) -> Iterator[str]:
    lists = [keyword.value for keyword in call.keywords if keyword.arg == "tools"]
    if _get_name(call.func) in _TOOL_LIST_CALLS:
        lists += call.args
    for tools in lists:
        if isinstance(tools, ast.List | ast.Tuple):
            yield from filter(None, map(_get_name, tools.elts))


def _get_literal_name(call: ast.Call) -> str | None:
    named = [keyword.value for keyword in call.keywords if keyword.arg in _NAME_KEYWORDS]
    for argument in (*named, *call.args[:1]):
        if isinstance(argument, ast.Constant) and isinstance(argument.value, str):
            return argument.value
    return None


def _get_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Subscript):  # Agent[Context]
        return _get_name(node.value)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else None
