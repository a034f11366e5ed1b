"""What one delivery knows of its search for the messages that fail a call as a whole."""

from collections.abc import Mapping, Sequence
from random import Random

from bustriage.pipeline.attempt import Attempt
from bustriage.pipeline.calling.outcome import Call
from bustriage.policy import batches
from bustriage.policy.batches import SharedFailure
from bustriage.policy.decide import decide
from bustriage.policy.decision import DeadLetter, Failed, Succeeded, Unfinished

Part = Sequence[Attempt]


class BatchSearch:
    def __init__(self, seed: float) -> None:
        # Messages that are alike draw the same wait, and so come back as a batch.
        self.seed = seed
        self.calls = self.refusals_in_a_row = self._lone_failures = 0
        # A call succeeded, or failed in a way that may be about its messages.
        self.was_answered = False
        # The latest call got as far as the service, and was not sent away from a dependency.
        self.was_heard = False
        # A call failed, but was not throttled. Each such call brings the search nearer to its end.
        self.got_past_a_quota = False
        self.has_succeeded = self._has_probed = False

    def note_call(self, made: Sequence[Call]) -> None:
        failures = [each.result.failure for each in made if isinstance(each.result, Failed)]
        has_succeeded = any(map(_has_run_well, made))
        self.was_heard = has_succeeded or bool(failures)
        self.has_succeeded |= has_succeeded
        self.got_past_a_quota |= not all(map(batches.is_throttling, failures))
        self._lone_failures += len(made) == len(failures) == 1
        if has_succeeded or not all(map(batches.is_refusal, failures)):
            self.was_answered, self.refusals_in_a_row = True, 0
        elif failures:
            self.refusals_in_a_row += 1

    @property
    def everything_fails(self) -> bool:
        have_probes_failed = self._has_probed and self._lone_failures >= batches.PROBES
        is_down = self.refusals_in_a_row >= batches.REFUSALS_OF_AN_OUTAGE
        return is_down or (have_probes_failed and not self.has_succeeded)

    def shared_failure(self, calls: Mapping[Attempt, Call]) -> SharedFailure:
        """All that the next step may rest on."""
        first, most = next(iter(calls.values())), next(iter(calls)).route.policy.max_attempts
        assert isinstance(first.result, Failed)
        return SharedFailure(
            failure=first.result.failure,
            was_cut_off=first.was_cut_off,
            is_repeated=any(each.state.failing_since or each.state.attempts + 2 >= most for each in calls),
            is_final=any(map(is_final, calls, calls.values())),
            everything_fails=self.everything_fails,
            others_get_through=any(map(self._is_refused_while_others_pass, calls)),
        )

    def _is_refused_while_others_pass(self, attempt: Attempt) -> bool:
        until = attempt.state.search_until
        is_answered = self.was_answered or bool(until and until > attempt.received.now())
        return is_answered and attempt.is_in_search and batches.has_lasted(attempt.situation(None, None))

    def with_probes(self, parts: Sequence[Part]) -> Sequence[Part]:
        """If it is time, a few messages from all over the batch are called alone before anything else."""
        if self.has_succeeded or self._has_probed or self.calls < batches.FAILURES_BEFORE_PROBING:
            return parts
        self._has_probed = True
        chosen = self.probes([attempt for part in parts for attempt in part], batches.PROBES)
        rest = (without(chosen, part) for part in parts)
        return [*([attempt] for attempt in chosen), *filter(None, rest)]

    def probes(self, among: Part, most: int) -> Part:
        """Messages to call alone, to see whether the service takes any."""
        return Random(self.seed + self.calls).sample(among, min(most, len(among)))


def without(few: Part, part: Part) -> Part:
    return [attempt for attempt in part if attempt not in few]


def is_final(attempt: Attempt, made: Call) -> bool:
    """Whether that failure would dead-letter the message."""
    if not isinstance(result := made.result, Failed):
        return False
    is_last_delivery = attempt.received.deadlines.is_last_delivery
    situation = attempt.situation(result.cause, result.declared)
    return is_last_delivery or isinstance(decide(result, situation, Random(0)), DeadLetter)


def needs_a_probe(attempt: Attempt) -> bool:
    """Before its part is called, to see whether the service takes any message."""
    return attempt.state.failed_together and batches.has_lasted(attempt.situation(None, None))


def may_meet_a_quota(attempt: Attempt) -> bool:
    """Whether throttling at its last call would be news, and so may come from calls that are made alone."""
    situation = attempt.situation(None, None)
    is_news = not attempt.state.shared_pause or situation.health.others_succeed(situation.now)
    return bool(attempt.admitted.ending) and is_news


def is_too_late_for_a_call(attempt: Attempt) -> bool:
    """Its lock keeps it alive, but not the batches that wait behind it. It has a failure to die of."""
    is_short = batches.has_no_time_to_search(attempt.situation(None, None), attempt.received.time_spent)
    return is_short and attempt.state.last_failure is not None


def _has_run_well(made: Call) -> bool:
    return isinstance(made.result, Succeeded | Unfinished) and made.seconds is not None
