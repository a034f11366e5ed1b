import asyncio
import inspect

from bustriage import classify
from bustriage.classification.description import safe_stack
from tests.support import raised_by


def failure(call):
    """What a sync or async call raises."""

    def run():
        if inspect.iscoroutine(result := call()):
            asyncio.run(result)

    return raised_by(run)


def expect(call, category, *, wait=None, hides=(), keeps=()):
    """`category` is the last part of a category's name. `call` may also be an exception."""
    error = call if isinstance(call, BaseException) else failure(call)
    result = classify(error)
    assert result.category.removeprefix("TRANSIENT_").removeprefix("PERMANENT_") == category, (result, error)
    assert (result.retry_after and result.retry_after.total_seconds()) == wait
    shown = repr(result) + safe_stack(error)
    assert [secret for secret in hides if secret in shown] == [], shown
    assert [text for text in keeps if text not in result.message] == [], result.message
    return result
