"""How the time to resume a session grows with its parked messages, through the real SDK."""

import logging
import time
from contextlib import ExitStack

import pytest

from bustriage.operations.namespace import connection
from tests.support.bank import Bank


def seconds_for_each(parked: int) -> float:
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        # The pace that spares a Standard namespace would hide any growth.
        patch.setattr(connection, "STANDARD_SHARE", None)
        bank = Bank(stack, patch)
        bank.broken = {1}
        bank.feed(parked + 1)
        bank.broken, began = set(), time.perf_counter()
        bank.resume()
        assert bank.applied["a"] == list(range(1, parked + 2))
        return (time.perf_counter() - began) / parked


if __name__ == "__main__":
    logging.disable()
    few, many = seconds_for_each(1000), seconds_for_each(10_000)
    print(f"Each of 10,000 parked messages takes {many / few:.2f}x the time of each of 1,000")
