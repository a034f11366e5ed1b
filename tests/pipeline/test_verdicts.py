"""Telling a bug from an outage."""

import asyncio
import json
from datetime import timedelta
from functools import reduce

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bustriage import Policy
from bustriage.policy.verdicts import Evidence
from tests.support import raised_by
from tests.support.traffic import HOUR, MINUTE, Traffic, events

# A message each 30 s, of which every fourth meets the bug.
EVERY = 30


def status(code):
    return raised_by(httpx.Response(code, request=httpx.Request("GET", "http://127.0.0.1/")).raise_for_status)


def is_hit(number):
    return number % (4 * EVERY) == 0


def with_bug(error=lambda: status(500), *, hours=3, fixed_at=99 * HOUR, **options):
    traffic = Traffic(lambda number, second: is_hit(number) and second < fixed_at and error(), **options)
    return traffic.send(range(0, hours * HOUR, EVERY))


def calls_of_late_victims(traffic):
    return [len(calls) for number, calls in traffic.calls.items() if is_hit(number) and number > 2 * HOUR]


@pytest.mark.parametrize("error", [lambda: status(500), lambda: KeyError("price")])
def test_a_bug_is_suspected_then_confirmed_and_costs_two_attempts(error, caplog):
    traffic = with_bug(error, hours=5).run(5 * HOUR)
    assert events(caplog, "verdict") == ["suspected", "confirmed"]
    # Suspicion changed nothing.
    assert [len(traffic.calls[number]) for number in range(0, 4 * 4 * EVERY, 4 * EVERY)] == [10] * 4
    calls = calls_of_late_victims(traffic)
    assert 0.8 < calls.count(2) / len(calls) < 1
    assert all(calls == [number] for number, calls in traffic.calls.items() if not is_hit(number))
    letter = traffic.results[
        max(n for n, stop in traffic.stops().items() if stop == "confirmed-bug")
    ].dead_letter
    assert f"whole retry window on {letter.properties['bustriage.fingerprint']}" in letter.description


def test_a_sample_keeps_its_full_retries():
    traffic = with_bug(hours=6).run()
    late = [stop for number, stop in traffic.stops().items() if 2 * HOUR < number < 5 * HOUR]
    assert 0 < late.count("attempts-exhausted") < len(late) / 5


@pytest.mark.parametrize(
    "options", [{"error": lambda: status(503)}, {"policy": Policy(detect_bugs=False)}], ids=["503", "off"]
)
def test_no_verdict_is_reached(options, caplog):
    traffic = with_bug(**options).run()
    assert (set(calls_of_late_victims(traffic)), events(caplog, "verdict")) == ({10}, [])
    assert traffic.sandbox.host.store.rows == {}


def test_one_recovery_clears_the_verdict(caplog):
    lucky = 2 * HOUR + 4 * EVERY
    traffic = Traffic(lambda n, second: is_hit(n) and not (n == lucky and second > lucky) and status(500))
    stops = traffic.send(range(0, 3 * HOUR, EVERY)).run().stops()
    assert events(caplog, "verdict")[:3] == ["suspected", "confirmed", "none"]
    assert {stops[n] for n in range(lucky + 4 * EVERY, lucky + 5 * MINUTE, 4 * EVERY)} != {"confirmed-bug"}
    assert len(traffic.calls[lucky + 4 * EVERY]) > 5


def test_a_verdict_lapses_when_its_fingerprint_goes_quiet():
    traffic = Traffic(
        lambda n, _: is_hit(n) and (n < 2 * HOUR or 5 * HOUR <= n < 5 * HOUR + 300) and status(500)
    )
    stops = traffic.send(range(0, 7 * HOUR, EVERY)).run().stops()
    assert "confirmed-bug" in stops.values()
    assert [stop for number, stop in stops.items() if number >= 5 * HOUR] == ["attempts-exhausted"] * 3


def test_nothing_is_confirmed_while_nothing_succeeds(caplog):
    traffic = Traffic(lambda number, second: status(500), policy=Policy(max_postponement=timedelta(0)))
    assert set(traffic.send(range(0, 3 * HOUR, 120)).run().stops().values()) == {"attempts-exhausted"}
    assert events(caplog, "verdict") == []


def test_a_confirmed_verdict_is_not_applied_in_an_outage_with_the_same_fingerprint():
    def behave(number, second):
        return (is_hit(number) or 2 * HOUR <= second < 3 * HOUR) and status(500)

    stops = Traffic(behave).send(range(0, 4 * HOUR, EVERY)).run().stops()
    assert "confirmed-bug" in stops.values()
    assert [number for number in stops if not is_hit(number)] == []


def test_a_partial_outage_shorter_than_the_retry_window_loses_nothing():
    assert with_bug(hours=1, fixed_at=30 * MINUTE).run().stops() == {}


class DownStore:
    async def update(self, *_):
        raise ConnectionRefusedError("AccountKey=opensesame")


class SlowStore:
    def __init__(self, clock):
        self.clock = clock

    async def update(self, *_):
        await self.clock.sleep(timedelta(minutes=5))
        await asyncio.Event().wait()


@pytest.mark.parametrize("store", [lambda clock: DownStore(), SlowStore], ids=["down", "slow"])
def test_without_the_store_messages_get_ordinary_retries_and_none_waits(store, caplog):
    traffic = with_bug()
    traffic.sandbox.host.store = store(traffic.sandbox.host.clock)
    traffic.run()
    assert set(calls_of_late_victims(traffic)) == {10}
    assert all(calls[0] == number for number, calls in traffic.calls.items())
    assert 0 < events(caplog, "event").count("store") < 30
    assert "opensesame" not in caplog.text


def test_a_confirmed_verdict_is_not_applied_once_the_store_is_gone():
    traffic = with_bug().run(2 * HOUR - 5 * MINUTE)
    assert "confirmed-bug" in traffic.stops().values()
    traffic.sandbox.host.store.update = DownStore().update
    assert set(calls_of_late_victims(traffic.run())) == {10}


def test_a_new_instance_uses_what_others_have_learned():
    first = with_bug().run(3 * HOUR)
    second = Traffic(lambda number, _: number == 3 * HOUR + 60 and status(500))
    second.sandbox.host.store = first.sandbox.host.store
    assert second.send(range(3 * HOUR, 3 * HOUR + 120)).run().stops() == {3 * HOUR + 60: "confirmed-bug"}


@pytest.mark.parametrize(
    ("text", "is_kept"), [("{", False), ('{"version":1}', False), ('{"version":2}', True)]
)
def test_a_damaged_row_is_replaced_and_a_newer_releases_is_kept(text, is_kept):
    traffic = with_bug().run(10 * MINUTE)
    store = traffic.sandbox.host.store
    store.rows = {key: (text, time) for key, (_, time) in store.rows.items()}
    stops = traffic.run().stops()
    assert {stored == text for stored, _ in store.rows.values()} == {is_kept}
    assert ("confirmed-bug" in stops.values()) is not is_kept


def test_rows_are_bounded_and_expire():
    def behave(number, second):
        return second == number and KeyError(str(number).translate(str.maketrans("0123456789", "ghijklmnop")))

    traffic = Traffic(behave, policy=Policy(max_postponement=timedelta(0))).send(range(1500)).run()
    store = traffic.sandbox.host.store
    assert 200 < len(store.rows) <= 257
    assert max(len(text) for text, _ in store.rows.values()) < 1000
    assert {json.loads(text)["version"] for text, _ in store.rows.values()} == {1}
    traffic.send([48 * HOUR]).run()
    assert len(store.rows) == 2


times = st.integers(1, 3000).map(float)
messages = st.dictionaries(st.sampled_from("abcdefgh"), st.none()).map(
    lambda keys: {key: ord(key) * 20.0 for key in keys}
)
evidence = st.builds(Evidence, st.just("f"), st.just(1.0), times, st.just(0.0) | times, messages, messages)


@given(st.lists(evidence, min_size=2, max_size=5), st.randoms())
def test_instances_agree_whatever_the_order_in_which_they_hear_things(pieces, random):
    shuffled = random.sample(pieces * 2, len(pieces) * 2)
    assert reduce(Evidence.merge, pieces) == reduce(Evidence.merge, shuffled)
