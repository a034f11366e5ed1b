"""`PollAgain`: a handler's way to say "not finished, look again later"."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

MAX_STATE_BYTES = 4096


class PollAgain:
    """Return this to be called again after `after`, with `state` as `ctx.poll_state`.

    It spends no attempt, and holds no lock except in a session. `state` is a dict, at most 4 KB as JSON.
    It travels on the message unredacted, so keep secrets out of it.
    """

    __slots__ = ("after", "state_json")

    def __init__(self, after: timedelta, *, state: Mapping[str, Any] | None = None) -> None:
        if not isinstance(after, timedelta):
            raise TypeError("after must be a timedelta")
        if not isinstance(state, Mapping | None):
            raise TypeError("state must be a dict, such as {'job': job_id}")
        self.after = after
        self.state_json = json.dumps(dict(state or {}), separators=(",", ":"))
        if len(self.state_json) > MAX_STATE_BYTES:
            raise ValueError(
                f"Poll state is {len(self.state_json):,} bytes of JSON; the limit is {MAX_STATE_BYTES:,}"
            )
