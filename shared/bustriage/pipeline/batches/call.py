"""One call of a batch handler, and what came of it for each message."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

from bustriage.handlers.batch import Batch
from bustriage.handlers.context import Context
from bustriage.handlers.dependency import Postponed
from bustriage.handlers.functions.user_function import CallResult
from bustriage.handlers.outbox import Outboxes
from bustriage.messages.state import KEY_SEPARATOR
from bustriage.pipeline.attempt import Attempt
from bustriage.pipeline.calling.call import new_scope, outcome_of, without_postponements
from bustriage.pipeline.calling.gate import DependencyGate, Siblings
from bustriage.pipeline.calling.outcome import SPOILED, Call, failed, share_errors
from bustriage.policy.decision import Failed, Queued, Succeeded, Unfinished


class BatchCall:
    def __init__(self, attempts: Sequence[Attempt], bodies: list[Any]) -> None:
        self._attempts, self._bodies = attempts, bodies
        # A block around the whole call is judged as for the message that has the least time, or a turn.
        self._leader = leader = max(attempts, key=lambda a: (bool(a.admitted.ending), bool(a.state.booking)))
        spent = leader.received.time_spent
        self._time = leader.received.endpoint.limits.handler_time_left(spent)
        self._time_limit = spent + self._time
        self._whole = DependencyGate(leader, self._time_limit, leader.admitted)
        self._gates: dict[int, DependencyGate] = {}
        self._siblings = Siblings()
        self._failures: dict[int, BaseException] = {}

    async def run(self, lent: Mapping[object, object]) -> list[Call]:
        attempts, route, received = self._attempts, self._attempts[0].route, self._attempts[0].received
        batch, scope = Batch(self._bodies, self._context, self._whole, self._failures), None
        if route.signature.takes_resources or route.resources.arounds:
            any_context = self._leader.context(self._whole, self._time_limit)
            scope = new_scope(
                self._leader, any_context, lambda: bool(self._whole.refusal), {**lent, Batch: batch}
            )

        def arguments() -> tuple[list[Any], dict[str, Any]]:
            return route.signature.arguments(
                self._bodies, lambda: batch, received.delivery, attempts[0].state
            )

        began, outboxes = perf_counter(), Outboxes([attempt.outbox for attempt in attempts])
        returned = await route.handler.call(arguments, outboxes, received.runtime.clock, self._time, scope)
        calls = await self._outcomes(returned, (perf_counter() - began) / len(attempts))
        if route.inbox and not all(isinstance(each.result, Succeeded | Unfinished) for each in calls):
            # The rows that were written for a message that failed cannot be told from the others.
            return [SPOILED if isinstance(each.result, Succeeded | Unfinished) else each for each in calls]
        return calls

    @property
    def turns_that_fitted(self) -> int | None:
        """If its time ran out while messages took turns under a rate: how many had one."""
        gates = self._gates.values()
        ran_out = any(isinstance(gate.refusal, Queued) for gate in gates)
        return (sum(gate.had_turn for gate in gates) or None) if ran_out else None

    def _context(self, index: int) -> Context:
        attempt = self._attempts[index]
        gate = DependencyGate(attempt, self._time_limit, attempt.admitted, self._siblings)
        return attempt.context(self._gates.setdefault(index, gate), self._time_limit)

    async def _outcomes(self, returned: CallResult, seconds: float) -> list[Call]:
        returned = without_postponements(returned)
        error = returned if isinstance(returned, BaseException) else None
        has_raised, is_of_several = error is not None, len(self._attempts) > 1
        if has_raised or self._failures or self._whole.refusal:
            share_errors(self._attempts)
        culprit, declared = (None, None) if error is None else self._blamed_for(error)
        await self._whole.share_answers(declared)
        if not (has_raised or self._whole.refusal):
            await self._whole.lift_removed_rate()
        calls = []
        for index, attempt in enumerate(self._attempts):
            gate, own = self._gates.get(index), error if index == culprit else self._failures.get(index)
            if own is not None or (gate and gate.refusal) or not (has_raised or self._whole.refusal):
                calls.append(
                    await outcome_of(
                        own if own is not None or has_raised else returned, attempt, gate, seconds
                    )
                )
            elif (refusal := self._whole.refusal) and not declared:
                calls.append(
                    Call(
                        refusal,
                        seconds,
                        is_shared=isinstance(refusal, Failed) and is_of_several,
                        was_cut_off=True,
                    )
                )
            elif error is None or culprit is not None or _is_postponement(error):
                calls.append(SPOILED)
            else:
                made = await outcome_of(None, attempt, gate if not declared else None, seconds)
                calls.append(failed(attempt, error, made, declared, is_shared=is_of_several))
        return (
            [each._replace(queued=each.queued + self._whole.queued) for each in calls]
            if self._whole.queued
            else calls
        )

    def _blamed_for(self, error: BaseException) -> tuple[int | None, str | None]:
        """The message whose own fault it is, as that of one tenant is; or else the dependency."""
        for index, gate in self._gates.items():
            if declared := gate.blamed_for(error):
                return (index, None) if KEY_SEPARATOR in declared else (None, declared)
        return None, self._whole.blamed_for(error)


def _is_postponement(error: BaseException) -> bool:
    return isinstance(error, Postponed) or (
        isinstance(error, BaseExceptionGroup) and not error.split(Postponed)[1]
    )
