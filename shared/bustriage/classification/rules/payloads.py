"""Data that cannot be parsed or has the wrong shape. The data itself is never quoted."""

from collections.abc import Mapping, Sequence
from typing import Any

from bustriage.classification.categories import Category
from bustriage.classification.evidence import Finding, Raised, Rules

MAX_PROBLEMS = 5


def _pydantic(raised: Raised) -> Finding:
    problems = raised.get("errors")(include_url=False)
    if problems[0]["type"] == "json_invalid" and not problems[0]["loc"]:
        return Finding(Category.PERMANENT_MALFORMED, "pydantic:json_invalid", problems[0]["msg"])
    message = "; ".join(map(_describe, problems[:MAX_PROBLEMS]))
    if len(problems) > MAX_PROBLEMS:
        message += f"; and {len(problems) - MAX_PROBLEMS} more"
    return Finding(Category.PERMANENT_VALIDATION, f"pydantic:{problems[0]['type']}", message)


def _describe(problem: Mapping[str, Any]) -> str:
    field = _path(problem["loc"])
    if problem["type"] == "missing":
        return f"Missing required field: {field}{_other_spelling(problem)}"
    return f"Invalid field {field}: {problem['msg']}" if field else f"Invalid value: {problem['msg']}"


def _path(location: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).lstrip(".")


def _other_spelling(problem: Mapping[str, Any]) -> str:
    def plain(name: object) -> str:
        return str(name).replace("_", "").lower()

    given = problem["input"] if isinstance(problem["input"], dict) and problem["loc"] else ()
    return next((f" (found {key})" for key in given if plain(key) == plain(problem["loc"][-1])), "")


def _json(raised: Raised) -> Finding:
    return Finding(Category.PERMANENT_MALFORMED, "type:json.JSONDecodeError", f"Invalid JSON: {raised.text}")


def _unicode(raised: Raised) -> Finding:
    message = f"Not valid {raised.get('encoding')}: {raised.get('reason')} at byte {raised.get('start')}"
    return Finding(Category.PERMANENT_MALFORMED, "type:builtins.UnicodeDecodeError", message)


RULES: Rules = {
    "pydantic_core.ValidationError": _pydantic,
    "json.JSONDecodeError": _json,
    "builtins.UnicodeDecodeError": _unicode,
}
