"""Reads the sentence that an expression puts together."""

import ast
from copy import deepcopy
from functools import lru_cache

from bustriage.classification.fingerprints.bytecode import Template, Wording, template_from, template_in


@lru_cache(maxsize=4096)
def sentences_at(node: ast.AST, *, is_an_item: bool) -> list[Template]:
    match node:
        case ast.Constant(str(text)):
            pieces = template_from(text)
            has_room = len(pieces) > 1 or text != text.strip()
            is_one_word = text.isascii() and " " not in text
            # As in `text = "no stock of "`, before `text += product`.
            pieces += (Wording(""),) if text[-2:-1].isalpha() and text.endswith(" ") else ()
            return [pieces] if has_room or (is_an_item and not is_one_word) else []
        case ast.JoinedStr() | ast.Call(ast.Attribute(ast.Constant(), "format")):
            return [_template_of(node)]
        case ast.BinOp(left, ast.Add() | ast.Mod(), right):
            # Of a longer chain, each link is read on its own.
            left = left.right if isinstance(left, ast.BinOp) else left
            if isinstance(left, ast.Constant) or isinstance(right, ast.Constant):
                return [_template_of(ast.copy_location(ast.BinOp(left, node.op, right), node))]
    return []


def _template_of(node: ast.expr) -> Template:
    """Without the sentences of a comprehension in it, which are read on their own."""
    whole = deepcopy(ast.Expression(node))
    for each in ast.walk(whole):
        if isinstance(each, ast.ListComp | ast.GeneratorExp) and sentences_at(each.elt, is_an_item=False):
            each.elt = ast.copy_location(ast.Constant(None), each.elt)
    return template_in(compile(whole, "", "eval", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT))
