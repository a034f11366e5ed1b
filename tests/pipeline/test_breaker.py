"""Outages, and the failures that must not be taken for one."""

from datetime import timedelta
from random import Random

import pytest

from bustriage import Category, MessageProcessingError, Policy
from tests.support import outage
from tests.support.traffic import HOUR, MINUTE, Traffic, events


def down(start, end):
    return lambda number, second: outage() if start <= second < end else None


def test_a_40_minute_outage_costs_few_calls_and_no_dead_letters(caplog):
    end = 41 * MINUTE
    traffic = Traffic(down(MINUTE, end)).send(range(end + 5 * MINUTE)).run()
    assert all(result.completed for result in traffic.results.values())
    assert traffic.calls_between(MINUTE, end) <= 0.2 * 40 * MINUTE
    assert traffic.calls_between(end + 20 * MINUTE, 24 * HOUR) == 0
    assert events(caplog, "circuit") == ["open", "recovering", "closed"]
    assert "the service is down" in next(r.message for r in caplog.records if hasattr(r, "circuit"))


def test_an_outage_longer_than_the_retry_window_spends_no_more_attempts():
    traffic = Traffic(down(0, 3 * HOUR)).send(range(0, 3 * HOUR, 30)).run()
    assert all(result.completed for result in traffic.results.values())
    assert {result.attempts for number, result in traffic.results.items() if number > HOUR} == {1}


def test_a_backlog_that_is_all_there_at_once_is_not_dead_lettered_either():
    traffic = Traffic(down(0, 3 * HOUR))
    results = [traffic.sandbox.send("jobs", number)[0] for number in range(100)]
    traffic.run()
    assert all(result.completed for result in results)


def test_postponing_backs_off():
    traffic = Traffic(down(0, 2 * HOUR)).send(range(120)).run()
    delays = [delay.total_seconds() for delay in traffic.results[100].delays]
    assert delays[0] <= 20
    assert all(7.5 * MINUTE <= delay <= 15 * MINUTE for delay in delays[-4:])


def test_recovery_is_a_ramp():
    traffic = Traffic(down(0, 5 * MINUTE)).send(range(5 * MINUTE)).run(5 * MINUTE)
    for burst in range(60):
        for _ in range(20):
            traffic.sandbox.send("jobs", -1, after=timedelta(seconds=burst * 2))
    traffic.run()
    first = min(second for seconds in traffic.calls.values() for second in seconds if second >= 5 * MINUTE)
    steps = [traffic.calls_between(first + 5 * step, first + 5 * step + 5) for step in range(4)]
    assert steps == [1 + 4, 8, 16, 32]


def test_a_false_dawn_opens_the_circuit_again(caplog):
    def behave(number, second):
        return None if 600 <= second < 650 or second >= 1800 else outage()

    traffic = Traffic(behave).send(range(0, 1900, 2)).run()
    assert events(caplog, "circuit") == ["open", "recovering", "open", "recovering", "closed"]
    assert traffic.stops() == {}
    assert traffic.calls_between(650, 700) < 30


def rejected():
    return MessageProcessingError(Category.PERMANENT_BUSINESS_RULE, "no")


@pytest.mark.parametrize(
    ("behave", "numbers"),
    [
        pytest.param(lambda n, _: outage(), range(10), id="a few poison messages and nothing else"),
        pytest.param(lambda n, _: 50 <= n < 65 and outage(), range(600), id="a run of poison messages"),
        pytest.param(lambda n, _: rejected(), range(600), id="permanent errors"),
        pytest.param(lambda n, _: n % 5 < 2 and outage(), range(600), id="a minority"),
        pytest.param(lambda n, s: Random(s).random() < 0.5 and outage(), range(600), id="a flaky service"),
    ],
)
def test_what_is_no_outage_holds_nothing_up(behave, numbers):
    assert Traffic(behave).send(numbers).run().postponed() == []


def test_a_burst_of_poison_messages_does_not_hold_up_the_healthy_ones_behind_it():
    traffic = Traffic(lambda number, second: number < 0 and outage())
    for number in range(-100, 0):
        traffic.sandbox.send("jobs", number)
    assert traffic.send(range(1, 300)).run().postponed() == []


def test_permanent_failures_do_not_use_up_the_probes():
    def behave(number, second):
        return outage() if second < 600 else number % 20 and rejected()

    traffic = Traffic(behave).send(range(900)).run()
    assert traffic.calls[680] == [680]


def test_postponing_ends_with_the_real_cause():
    policy = Policy(max_postponement=timedelta(hours=1))
    traffic = Traffic(down(0, 24 * HOUR), policy=policy).send(range(100)).run()
    assert set(traffic.stops().values()) == {"postponed-too-long"}
    letter = traffic.results[99].dead_letter
    assert (letter.reason, "the service is down" in letter.description) == ("TRANSIENT_SERVICE", True)
    assert traffic.calls[99][-1] == pytest.approx(99 + HOUR, abs=1)


def test_the_default_bound_is_six_hours():
    traffic = Traffic(down(0, 24 * HOUR)).send(range(60)).run()
    assert traffic.calls[59][-1] == pytest.approx(59 + 6 * HOUR, abs=1)


def test_a_postponed_message_is_dead_lettered_before_it_expires():
    traffic = Traffic(down(0, 24 * HOUR)).send(range(100), time_to_live=timedelta(minutes=30)).run()
    assert traffic.stops() == dict.fromkeys(range(100), "message-expires")
    assert traffic.results[99].dead_letter.reason == "TRANSIENT_SERVICE"


def test_a_bad_body_is_dead_lettered_at_once_during_an_outage():
    traffic = Traffic(down(0, HOUR)).send(range(100)).run(100)
    results = [traffic.sandbox.send("jobs", "not a number")[0] for _ in range(3)]
    traffic.run(1)
    assert [result.outcome for result in results] == ["dead-lettered"] * 3


def test_zero_turns_the_breaker_off():
    traffic = Traffic(down(0, 24 * HOUR), policy=Policy(max_postponement=timedelta(0))).send(range(60)).run()
    assert {len(calls) for calls in traffic.calls.values()} == {10}
