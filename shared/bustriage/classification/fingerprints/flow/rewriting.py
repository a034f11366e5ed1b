"""Rewrites code into a plainer form with the same flow, as `to_thread(check, line)` into `check(line)`."""

import ast
import re
from collections.abc import Iterator
from typing import TypeVar

_RUNS_ITS_FIRST_ARGUMENT = re.compile(
    r"(?i)(?:.*\.)?(?:to_thread|run_sync)|map|.*(?:pool|exec|\bex\b).*\.(?:submit|map)"
)
_Node = TypeVar("_Node", bound=ast.AST)


class Plainer(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = ast.unparse(node.func) if isinstance(node.func, ast.Name | ast.Attribute) else ""
        options = {each.arg: each.value for each in node.keywords}
        if name.endswith(("Thread", "Process")) and "target" in options:
            node.func, node.args = options["target"], getattr(options.get("args"), "elts", [])
        elif name.endswith("run_in_executor") and node.args[1:]:
            _, node.func, *node.args = node.args
        elif _RUNS_ITS_FIRST_ARGUMENT.fullmatch(name[-100:]) and node.args:
            node.func, *node.args = node.args
        elif name.startswith(("list.", "set.")) and node.args:
            holder, *node.args = node.args
            node.func = _placed(ast.Attribute(holder, name.rpartition(".")[2], ast.Load()), node)
        elif name.rpartition(".")[2] == "partial" and node.args:
            return _as_a_lambda(node)
        return node

    def visit_Match(self, node: ast.Match) -> ast.Match:
        """Each case starts by assigning what it captures."""
        self.generic_visit(node)
        for case in node.cases:
            case.body[:0] = [
                _placed(ast.Assign([ast.Name(name, ast.Store())], value), case.pattern)
                for name, value in _captured_by(case.pattern, node.subject)
            ]
        return node


def _as_a_lambda(partial: ast.Call) -> ast.Lambda:
    rest = f"rest_{partial.lineno}_{partial.col_offset}"
    function, *given = partial.args
    call = ast.Call(function, [*given, ast.Starred(ast.Name(rest, ast.Load()), ast.Load())], partial.keywords)
    return _placed(ast.Lambda(ast.arguments([], [], ast.arg(rest), [], [], None, []), call), partial)


def _captured_by(pattern: ast.pattern, value: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
        yield name, value
    places: dict[ast.AST, ast.expr] = {}
    match pattern:
        case ast.MatchClass(kwd_attrs=names, kwd_patterns=parts):
            places = {each: ast.Attribute(value, n, ast.Load()) for n, each in zip(names, parts, strict=True)}
        case ast.MatchMapping(keys, parts):
            places = {each: ast.Subscript(value, k, ast.Load()) for k, each in zip(keys, parts, strict=True)}
    for part in ast.iter_child_nodes(pattern):
        if isinstance(part, ast.pattern):
            yield from _captured_by(part, places.get(part, value))


def _placed(node: _Node, at: ast.AST) -> _Node:
    return ast.fix_missing_locations(ast.copy_location(node, at))
