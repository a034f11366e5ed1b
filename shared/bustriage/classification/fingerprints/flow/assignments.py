"""Tells apart the uses of one name in a function, as of `error` in two `except` clauses."""

import ast
from collections.abc import Iterator
from functools import lru_cache

from bustriage.classification.fingerprints.flow.scopes import Function, Source, Target

_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Placed = ast.expr | ast.stmt | Target


@lru_cache(maxsize=4096)
def assignments_before(name: ast.Name, source: Source) -> list[Target] | None:
    """Those from the last that is sure to have run. Nothing, if there is no such one."""
    if not (targets := source.targets.get(name.id)):
        return None
    node: ast.AST = name
    last: _Placed = name
    # A function inside another may be called at any time.
    while not isinstance(node, Function) and (parent := source.parents.get(node)):
        last = node if isinstance(node, ast.stmt) and last is name else last
        for sure in (each for target in _run_before(node, parent) for each in _parts_of(target)):
            if sure in targets:
                start, end = _start_of(sure), max(_start_of(sure), _end_of(last))
                return [each for each in targets if start <= _start_of(each) <= end]
        # The rest of a loop runs before its next round.
        last = parent if isinstance(parent, ast.For | ast.AsyncFor | ast.While) else last
        node = parent
    return None


def _run_before(node: ast.AST, parent: ast.AST) -> Iterator[_Placed]:
    """The targets that are set just before it in its parent, the nearest first."""
    for block in (getattr(parent, each, None) for each in ("body", "orelse", "finalbody")):
        for line in reversed(block[: block.index(node)] if isinstance(block, list) and node in block else []):
            match line:
                case ast.Assign(targets):
                    yield from targets
                case ast.AnnAssign(value=ast.expr()):
                    yield line.target
    match parent:
        case ast.For(target) | ast.AsyncFor(target) if node in parent.body:
            yield target
        case ast.ExceptHandler():
            yield parent
        case _ if isinstance(parent, _Comprehension) and not isinstance(node, ast.comprehension):
            yield from (each.target for each in parent.generators)


def _parts_of(target: _Placed) -> list[_Placed]:
    return [target, *getattr(target, "elts", ())]


def _start_of(node: _Placed) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end_of(node: _Placed) -> tuple[int, int]:
    return node.end_lineno or node.lineno, node.end_col_offset or 0
