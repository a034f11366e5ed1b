"""Rewrites a call that has another function run, such as `to_thread(check, line)`, as `check(line)`."""

import ast
import re

_RUNS_ITS_FIRST_ARGUMENT = re.compile(
    r"(?i)(?:.*\.)?(?:to_thread|run_sync|partial)|map|.*(?:pool|exec|\bex\b).*\.(?:submit|map)"
)


class DirectCalls(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = ast.unparse(node.func) if isinstance(node.func, ast.Name | ast.Attribute) else ""
        options = {each.arg: each.value for each in node.keywords}
        if name.endswith(("Thread", "Process")) and "target" in options:
            node.func, node.args = options["target"], getattr(options.get("args"), "elts", [])
        elif name.endswith("run_in_executor") and node.args[1:]:
            _, node.func, *node.args = node.args
        elif _RUNS_ITS_FIRST_ARGUMENT.fullmatch(name[-100:]) and node.args:
            node.func, *node.args = node.args
        return node
