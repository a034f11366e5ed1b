"""Messages whose own properties leave little of the 64 KB, at every distance from that limit."""

from datetime import timedelta
from itertools import pairwise

import pytest

from bustriage import Category, Context, MessageProcessingError
from tests.support.rig import rig_for

PAUSE = timedelta(minutes=10)


def crowded(free):
    """Two names, and five bytes more for each name and value on the wire, make 22."""
    half, rest = divmod(64 * 1024 - free - 22, 2)
    return {"a": "-" * half, "b": "-" * (half + rest)}


def failing(calls, *categories):
    async def handler(body: bytes, ctx: Context):
        calls.append(ctx.delivered_at)
        raise MessageProcessingError(
            categories[min(len(calls), len(categories)) - 1], "No", retry_after=PAUSE
        )

    return handler


@pytest.mark.parametrize("sessions", [False, True])
def test_no_call_comes_early_and_the_letter_has_the_real_reason(sessions):
    for free in range(130 if sessions else 400, 3600, 70):
        calls = []
        rig = rig_for(failing(calls, Category.TRANSIENT_SERVICE), sessions=sessions)
        letter = rig.deliver("jobs", "x", properties=crowded(free), session_id="s").dead_letter
        assert letter.reason == "TRANSIENT_SERVICE", free
        assert all(later - earlier >= PAUSE for earlier, later in pairwise(calls)), free
        assert len(calls) >= (10 if not sessions else 4 if free >= 1200 else 1), free


def test_a_session_with_no_room_for_its_state_says_so():
    rig = rig_for(failing([], Category.TRANSIENT_SERVICE), sessions=True)
    letter = rig.deliver("jobs", "x", properties=crowded(500), session_id="s").dead_letter
    assert letter.description == "[Attempt 1] No | Its properties leave no room for its retry state"


def test_a_copy_always_leaves_room_for_a_reason():
    for free in range(130, 1500, 15):
        calls = []
        rig = rig_for(failing(calls, Category.TRANSIENT_SERVICE, Category.PERMANENT_BUSINESS_RULE))
        letter = rig.deliver("jobs", "x", properties=crowded(free), message_id="m1").dead_letter
        assert (letter.reason, len(calls)) == ("PERMANENT_BUSINESS_RULE", 2), free


def test_a_long_error_is_cut_to_the_room_that_is_left():
    def handler(body: bytes):
        raise MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, "It will not do. " * 30)

    result = rig_for(handler).deliver("jobs", "x", properties=crowded(150))
    assert (len(result.records), result.dead_letter.reason) == (1, "PERMANENT_BUSINESS_RULE")
    assert result.dead_letter.description.startswith("[Attempt 1] It will not do.")
