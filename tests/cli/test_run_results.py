"""What `run --listen` reports of messages that an operator's commands have acted on."""

import pytest

from bustriage.cli.run.output import print_summary
from tests.support.operating import DAY, invalid, mended, throttled


def outcomes(desk):
    desk.settle()
    return [result.outcome for result in desk.call(desk.host.results)]


def test_a_retry_that_was_discarded_is_not_reported_as_completed(live, capsys):
    live.fault = throttled
    live.feed(2)
    live.run("retries discard jobs --where body.n=0 --yes")
    assert outcomes(live) == ["removed", "pending"]
    print_summary(live.call(live.host.results), DAY)
    assert (
        "0 completed (0 after a retry), 0 dead-lettered, 1 still waiting, 1 removed"
        in capsys.readouterr().out
    )


@pytest.mark.parametrize(("fault", "command"), [(throttled, "retries release"), (invalid, "dlq resubmit")])
def test_a_message_that_was_sent_back_counts_once(live, fault, command):
    live.fault = fault
    live.feed(2)
    live.fault = mended
    live.run(f"{command} jobs --yes")
    assert outcomes(live) == ["completed"] * 2


@pytest.mark.parametrize("kind", ["queue", "subscription"])
def test_a_resume_adds_no_messages_of_its_own(open_bank, kind):
    bank = open_bank(kind)
    bank.broken = {2}
    bank.feed(3)
    bank.resume("--set body.fixed=true")
    assert outcomes(bank) == ["completed"] * 3


def test_the_causes_add_up_after_a_dead_letter_is_discarded(live, capsys):
    live.feed(2)
    live.run("dlq discard jobs --where body.n=1 --yes")
    print_summary(live.call(live.host.results), DAY)
    assert "2 dead-lettered\n     1  PERMANENT_VALIDATION\n     1  (since removed)" in capsys.readouterr().out


def test_messages_from_outside_are_numbered_as_they_were_sent(open_bank):
    bank = open_bank()
    bank.broken = {3}
    bank.call(lambda: [bank.arrive(session) for session in "aabb"])
    bank.settle()
    by_line = {result.line: result.outcome for result in bank.call(bank.host.results)}
    assert by_line == {1: "completed", 2: "completed", 3: "dead-lettered", 4: "dead-lettered"}
